//! The files that a command's arguments and redirects name.

use super::command::Invocation;
use super::{Input, Reader};
use crate::policy::action::Target;
use crate::policy::patch::read_patch;
use crate::policy::programs::{Access, Arguments, Program};
use crate::policy::word::COMPUTED;

const STREAMS: [&str; 9] = [
    "/dev/null",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
    "",
];

impl Reader<'_> {
    pub(super) fn file(&mut self, name: &str, access: Access, inferred: bool) {
        let others = if name.starts_with('/') { &[][..] } else { &self.state.other_directories };
        let paths: Vec<_> = std::iter::once(&self.state.directory)
            .chain(others)
            .map(|directory| self.place.resolve(name, directory.as_deref()))
            .collect();
        for (position, path) in paths.into_iter().enumerate() {
            if name.is_empty()
                || (path.is_absolute() && STREAMS.contains(&path.text.as_str()))
                || path.text.starts_with("/dev/fd/")
            {
                continue;
            }
            self.work += path.text.len();
            if access != Access::Write {
                self.push(Target::Read(path.clone()), true);
            }
            if access != Access::Read {
                self.push(Target::Write(path), inferred || position > 0);
            }
        }
    }

    pub(super) fn files(
        &mut self,
        name: &str,
        program: &Program,
        arguments: &Arguments<'_>,
        invocation: &Invocation,
    ) {
        let mut files: Vec<(String, Access)> = Vec::new();
        let mut add =
            |file: &str, access: Access| files.extend((file != "-").then(|| (file.to_owned(), access)));
        arguments.values_of(&program.reads).into_iter().for_each(|file| add(file, Access::Read));
        arguments.values_of(&program.writes).into_iter().for_each(|file| add(file, Access::Write));
        arguments
            .values_of(&program.attaches)
            .into_iter()
            .filter_map(attached_file)
            .for_each(|file| add(file, Access::Read));
        let skipped =
            usize::from(program.text_first.as_ref().is_some_and(|options| !arguments.has_any(options)));
        let mut operands: Vec<&str> =
            arguments.operands.iter().skip(skipped).map(|operand| operand.text).collect();
        if let Some(access) =
            program.last.filter(|_| operands.len() > 1 && !arguments.has_any(&program.writes))
            && let Some(destination) = operands.pop().filter(|destination| !is_remote(destination))
        {
            add(destination, access);
            // The destination may be a folder, which the sources keep their names in.
            for source in &operands {
                add(&format!("{destination}/{}", source.rsplit('/').next().unwrap_or_default()), access);
            }
        }
        if let Some(access) = program.operands {
            let access = if arguments.has_any(&program.in_place) { Access::ReadWrite } else { access };
            operands
                .iter()
                .filter(|file| program.last.is_none() || !is_remote(file))
                .for_each(|file| add(file, access));
        }
        match (name, &invocation.input) {
            ("dd", _) => {
                operands
                    .iter()
                    .filter_map(|operand| operand.strip_prefix("if="))
                    .for_each(|file| add(file, Access::Read));
                operands
                    .iter()
                    .filter_map(|operand| operand.strip_prefix("of="))
                    .for_each(|file| add(file, Access::Write));
            }
            ("find", _) if arguments.has("-delete") => {
                add(&format!("{}/{COMPUTED}", operands.first().unwrap_or(&".")), Access::Write)
            }
            ("apply_patch" | "applypatch", input) => {
                let patch = if let Input::Text(patch) = input { patch } else { "" };
                [patch]
                    .iter()
                    .chain(&operands)
                    .flat_map(|patch| read_patch(patch))
                    .for_each(|file| add(&file.path, Access::Write));
            }
            _ => {}
        }
        let is_patch = name.contains("patch");
        files.iter().for_each(|(file, access)| self.file(file, *access, !is_patch));
    }
}

fn attached_file(value: &str) -> Option<&str> {
    let file = value
        .strip_prefix('@')
        .or_else(|| value.split_once("=@").or_else(|| value.split_once("=<")).map(|(_, file)| file))?;
    file.split(';').next()
}

/// `host:path`, as `scp` and `rsync` take it.
fn is_remote(operand: &str) -> bool {
    operand.split_once(':').is_some_and(|(host, _)| host.len() > 1 && !host.contains('/'))
}
