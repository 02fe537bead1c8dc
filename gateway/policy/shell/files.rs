//! The files that a command's arguments and redirects name.

use super::command::RecordedCommand;
use super::{Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::action::{Action, Target};
use crate::policy::budget::STEP;
use crate::policy::patch::read_patch;
use crate::policy::path::Extent;
use crate::policy::programs::{Access, Arguments, Role, Runs};
use crate::policy::word;

const STREAMS: [&str; 8] = [
    "/dev/null",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/tty",
    "/dev/zero",
    "/dev/random",
    "/dev/urandom",
];

/// The files that one command names, before they are resolved.
struct Files<'a, 'p> {
    shell: &'a Interpreter<'p>,
    named: Vec<(String, Access, Extent)>,
}

impl Interpreter<'_> {
    pub(super) fn file(&mut self, name: &str, access: Access, extent: Extent, inferred: bool) -> Limited {
        let others = if name.starts_with('/') { &[][..] } else { &self.state.other_directories };
        let directories = std::iter::once(&self.state.directory).chain(others);
        let paths = directories.map(|directory| self.resolve(name, directory.as_deref()));
        for (position, path) in paths.collect::<Limited<Vec<_>>>()?.into_iter().enumerate() {
            if name.is_empty() || STREAMS.contains(&path.text.as_str()) || path.text.starts_with("/dev/fd/") {
                continue;
            }
            let mut path = path.with_extent(if access == Access::Delete { Extent::Deleted } else { extent });
            path.is_replaced = access == Access::Replace;
            let origin = self.wrapper.clone();
            if matches!(access, Access::Read | Access::ReadWrite) {
                let target = Target::Read(path.clone());
                self.record(Action { inferred: true, origin: origin.clone(), ..Action::new(target) })?;
            }
            if access != Access::Read {
                let inferred = inferred || position > 0;
                self.record(Action { inferred, origin, ..Action::new(Target::Write(path)) })?;
            }
        }
        Ok(())
    }

    /// The shell leaves a `~` after `@` or `=` alone, and so may a language, but the model means home by it.
    pub(super) fn in_home(&self, path: &str) -> String {
        path.strip_prefix("~/")
            .map_or_else(|| path.to_owned(), |rest| format!("{}/{rest}", self.place.home()))
    }

    /// The first word of `tar` may hold options without a dash, and the value of `f` then follows it.
    pub(super) fn tar_words(&self, command: &RecordedCommand<'_>) -> Limited<Vec<String>> {
        self.keep(size_of_words(command.words()))?;
        let mut words = command.words().to_vec();
        if let Some(letters) = words.first_mut().filter(|word| !word.starts_with('-')) {
            *letters =
                format!("-{}{}", letters.replace('f', ""), if letters.contains('f') { "f" } else { "" });
        }
        Ok(words)
    }

    /// Notes whose output the files hold that the actions from `start` on write.
    pub(super) fn note_writers(&mut self, start: usize) -> Limited {
        let mut programs = Vec::new();
        self.spend(STEP / 4 * (self.actions.len() - start))?;
        for action in &self.actions[start..] {
            let Target::Write(path) = &action.target else { continue };
            if path.extent == Extent::Deleted {
                continue;
            }
            if programs.is_empty() {
                programs = self.upstream_programs()?;
            }
            self.spend(2 * (STEP + path.text.len()))?;
            if !self.written_by.contains_key(&path.text) {
                self.keep(3 * STRING_BYTES + path.text.len())?;
            }
            let writers = self.written_by.entry(path.text.clone()).or_default();
            for program in &programs {
                self.budget.spend(writers.len() * (8 + program.len() / 8))?;
                if !writers.contains(program) {
                    self.budget.keep(STRING_BYTES + program.len())?;
                    writers.push(program.clone());
                }
            }
        }
        Ok(())
    }

    pub(super) fn files(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, invocation, .. } = *command;
        let start = self.actions.len();
        let mut files = Files { shell: self, named: Vec::new() };
        files.add_option_values(arguments)?;
        if !arguments.is_inert() {
            files.add_operands(name, arguments)?;
        }
        files.add_own_forms(command)?;
        // Without `-f`, `ln` leaves a file that is there.
        let keeps = arguments.has_any(&arguments.program.keeps) || (name == "ln" && !arguments.has("-f"));
        for (file, access, extent) in files.named {
            let access = if keeps && access == Access::Replace { Access::Write } else { access };
            self.file(&self.in_home(&file), access, extent, true)?;
        }
        if matches!(name, "apply_patch" | "applypatch") {
            let input = if let Stream::Text(patch) = &invocation.input { patch } else { "" };
            for patch in arguments.texts().into_iter().chain([input]) {
                self.spend(16 * patch.len())?;
                self.keep(4 * patch.len())?;
                for file in read_patch(patch) {
                    let access = if file.is_deleted { Access::Delete } else { Access::Write };
                    self.file(&file.path, access, Extent::Untouched, false)?;
                }
            }
        }
        self.note_writers(start)
    }
}

impl Files<'_, '_> {
    fn add(&mut self, file: &str, access: Access, extent: Extent) -> Limited {
        self.shell.keep(STRING_BYTES + file.len())?;
        self.named.extend((file != "-").then(|| (file.to_owned(), access, extent)));
        Ok(())
    }

    fn add_all<'a>(&mut self, files: impl IntoIterator<Item = &'a str>, access: Access) -> Limited {
        files.into_iter().try_for_each(|file| self.add(file, access, Extent::Untouched))
    }

    fn add_option_values(&mut self, arguments: &Arguments<'_>) -> Limited {
        self.add_all(arguments.values(Role::Read), Access::Read)?;
        self.add_all(arguments.values(Role::Write), Access::Replace)?;
        self.add_all(arguments.values(Role::Attachment).into_iter().filter_map(attached_file), Access::Read)
    }

    fn add_operands(&mut self, name: &str, arguments: &Arguments<'_>) -> Limited {
        let program = arguments.program;
        let mut operands = arguments.texts();
        // As in `sed -i ''` on macOS.
        let is_in_place = arguments.has_any(&program.in_place);
        operands.retain(|operand| !(is_in_place && operand.is_empty()));
        let runs_file = matches!(program.runs, Some(Runs::Shell | Runs::Code))
            && !arguments.has("-c")
            && arguments.values(Role::Code).is_empty();
        let first = program.first.or(runs_file.then_some(Access::Read));
        let has_text = program.text_first.as_ref().is_some_and(|options| !arguments.has_any(options));
        if (first.is_some() || has_text) && !operands.is_empty() {
            let operand = operands.remove(0);
            first.into_iter().try_for_each(|access| self.add(operand, access, Extent::Untouched))?;
        }
        let Some(access) = program.operands else { return Ok(()) };
        let access = if is_in_place { Access::ReadWrite } else { access };
        let extent = match &program.recursive {
            Some(options) if !options.is_empty() && !arguments.has_any(options) => Extent::Untouched,
            Some(_) if program.searches => Extent::Searched,
            Some(_) => Extent::Taken,
            None => Extent::Untouched,
        };
        if program.copies {
            self.add_destination(&mut operands, extent, arguments)?;
            operands.retain(|operand| !is_remote(operand));
        }
        if extent == Extent::Searched && operands.is_empty() && name != "diff" {
            operands.push(".");
        }
        for glob in arguments.values(Role::Filter).into_iter().filter(|glob| !glob.starts_with('!')).take(16)
        {
            operands
                .iter()
                .try_for_each(|folder| self.add(&word::filtered(folder, glob), access, Extent::Untouched))?;
        }
        for operand in operands {
            // git names a file of a commit as `HEAD:file`.
            self.add(
                operand.split_once(':').filter(|_| name == "git").map_or(operand, |(_, file)| file),
                access,
                extent,
            )?;
        }
        Ok(())
    }

    fn add_destination(
        &mut self,
        operands: &mut Vec<&str>,
        extent: Extent,
        arguments: &Arguments<'_>,
    ) -> Limited {
        let named = arguments.values(Role::Write).pop();
        let last = if named.is_none() && operands.len() > 1 { operands.pop() } else { None };
        let Some(destination) = named.or(last).filter(|destination| !is_remote(destination)) else {
            return Ok(());
        };
        let is_emptied = arguments.has("--delete") && operands.iter().any(|source| source.ends_with('/'));
        self.add(destination, if is_emptied { Access::Delete } else { Access::Replace }, Extent::Untouched)?;
        // The destination may be a folder, which the sources keep their names in.
        let has_extension = last_name(destination).trim_start_matches('.').contains('.');
        if named.is_some() || operands.len() > 1 || !has_extension {
            for name in operands
                .iter()
                .map(|source| last_name(source))
                .filter(|name| !matches!(*name, "" | "." | ".."))
            {
                let extent = if word::is_glob(name) { Extent::Untouched } else { extent };
                self.add(&format!("{destination}/{name}"), Access::Replace, extent)?;
            }
        }
        Ok(())
    }

    /// For the programs that the table cannot describe.
    fn add_own_forms(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let arguments = command.arguments;
        let operands = arguments.texts();
        let after =
            |prefix: &'static str| operands.iter().filter_map(move |operand| operand.strip_prefix(prefix));
        let saved = || operands.iter().map(|url| last_name(url.split(['?', '#']).next().unwrap_or_default()));
        match command.name {
            "dd" => {
                self.add_all(after("if="), Access::Read)?;
                self.add_all(after("of="), Access::Replace)?;
            }
            "find" | "gfind" if arguments.has("-delete") => {
                self.add_all(
                    self.shell.found_by(command.words())?.iter().map(String::as_str),
                    Access::Delete,
                )?;
            }
            "curl" if arguments.has("-O") => self.add_all(saved(), Access::Write)?,
            "curl" => self.add_all(after("file://"), Access::Read)?,
            "wget" if !["-O", "-P", "--spider"].iter().any(|option| arguments.has(option)) => {
                self.add_all(saved(), Access::Write)?;
            }
            "tar" | "gtar" | "bsdtar" => self.add_archive(command)?,
            _ => {}
        }
        Ok(())
    }

    fn add_archive(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let words = self.shell.tar_words(command)?;
        let arguments = self.shell.arguments(command.name, &words)?;
        let folder = arguments.values_of("-C").pop().unwrap_or(".");
        let packs = arguments.has("-c") || arguments.has("-r");
        self.add_all(arguments.values_of("-f"), if packs { Access::Write } else { Access::Read })?;
        for member in arguments.texts().into_iter().filter(|_| packs) {
            let path = if member.starts_with('/') { member.to_owned() } else { format!("{folder}/{member}") };
            self.add(&path, Access::Read, Extent::Taken)?;
        }
        if arguments.has("-x") && !arguments.has("-O") {
            self.add(folder, Access::Write, Extent::Untouched)?;
        }
        Ok(())
    }
}

pub(super) fn last_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

fn attached_file(value: &str) -> Option<&str> {
    let (field, file) = value.split_once('@').or_else(|| value.split_once("=<"))?;
    let is_field =
        field.trim_end_matches('=').chars().all(|letter| letter.is_alphanumeric() || "_-[]".contains(letter));
    file.split(';').next().filter(|_| is_field)
}

/// `host:path`, as `scp` and `rsync` take it.
fn is_remote(operand: &str) -> bool {
    operand.split_once(':').is_some_and(|(host, _)| host.len() > 1 && !host.contains('/'))
}
