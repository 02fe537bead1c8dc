//! Written files that a command runs without naming them as its script.

use super::code::INLINE;
use super::command::{RecordedCommand, is_all_computed};
use super::content::Content;
use super::run_files::FileRun;
use super::{Interpreter, Limited, STRING_BYTES, size_of_words};
use crate::policy::programs::{Role, Runs};
use crate::policy::word;

impl Interpreter<'_> {
    pub(super) fn follow_indirect_runs(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, invocation, .. } = *command;
        let runs = arguments.program.runs;
        if !invocation.words[0].contains('/') {
            self.run_on_path(command)?;
        }
        if arguments.is_inert() {
            return Ok(());
        }
        if runs == Some(Runs::Shell) {
            let starters = [arguments.values_of("--rcfile"), arguments.values_of("--init-file")].concat();
            let given = self.values_for(command, "BASH_ENV")?;
            for file in given.iter().map(String::as_str).chain(starters) {
                self.run_named(Some(name), file, &[], true)?;
            }
        }
        let program = match (name, runs) {
            ("eval" | "source" | ".", _) => "bash",
            (_, Some(Runs::Shell | Runs::Code)) => name,
            ("at" | "batch", _) => {
                let files = arguments.values(Role::Read).into_iter().map(|file| self.file_content(file));
                let contents = [files.collect::<Limited<_>>()?, self.input_content()].concat();
                return self.run_contents("sh", &contents, &[]);
            }
            _ => return Ok(()),
        };
        // As in `bash -c "$(cat x)"` and `python <(cat x)`.
        let code = arguments.values(Role::Code).into_iter().chain(arguments.texts()).next();
        if code.is_some_and(|code| is_all_computed(code) || code.starts_with("/dev/fd/")) {
            let contents = std::mem::take(&mut self.substituted);
            self.run_contents(program, &contents, command.rest(1))?;
            for content in &contents {
                let Content::Text(text) = content else { continue };
                let run = FileRun { program: Some(program), path: INLINE, arguments: &[], is_sourced: false };
                self.run_text(run, text, Some(1))?;
            }
        }
        Ok(())
    }

    /// Runs the written files among `contents`. They are on this machine, also if the program is on another.
    pub(super) fn run_contents(
        &mut self,
        program: &str,
        contents: &[Content],
        arguments: &[String],
    ) -> Limited {
        self.spend(STRING_BYTES * contents.len())?;
        for content in contents {
            let Content::File(path) = content else { continue };
            for version in self.written.versions(path, self.budget)? {
                self.run_version(
                    FileRun { program: Some(program), path, arguments, is_sourced: false },
                    &version,
                )?;
            }
        }
        Ok(())
    }

    /// Only the folders that the script itself has put on `PATH` are known.
    fn run_on_path(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let list = self.values_for(command, "PATH")?.join(":");
        for folder in list.split(':').filter(|folder| !folder.is_empty() && !word::is_computed(folder)) {
            self.run_named(
                None,
                &format!("{folder}/{}", command.invocation.words[0]),
                command.words(),
                false,
            )?;
        }
        Ok(())
    }

    /// What the script has set a variable to, for this command or before it.
    pub(super) fn values_for(&self, command: &RecordedCommand<'_>, variable: &str) -> Limited<Vec<String>> {
        let own = command.invocation.assigned.iter().rfind(|(name, _)| name == variable);
        let before = || self.state.variables.get(variable).map(|values| &**values);
        let values = own.map(|(_, values)| &values[..]).or_else(before).unwrap_or_default();
        self.keep(2 * size_of_words(values))?;
        Ok(values.to_vec())
    }
}
