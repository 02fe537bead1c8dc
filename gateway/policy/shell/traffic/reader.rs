//! One command while its traffic is read, and what the readers of all kinds of operands share.

use super::flow::{self, Filled};
use crate::policy::budget::STEP;
use crate::policy::programs::{Arguments, Meaning, Operand};
use crate::policy::shell::command::{RecordedCommand, is_all_computed};
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, size_of_words};
use crate::policy::traffic::{Destination, Kind, Purpose, Traffic};
use crate::policy::word;

pub(super) struct Reader<'a, 'p> {
    pub shell: &'a Interpreter<'p>,
    pub command: &'a RecordedCommand<'a>,
    /// With the options that the command's entries know.
    pub arguments: &'a Arguments<'a>,
    /// Those after the subcommand.
    pub operands: &'a [Operand<'a>],
    pub purpose: Purpose,
    pub traffic: Traffic,
    /// The files and folders that get its input.
    pub filled: Vec<Filled>,
    pub takes_code_as_input: bool,
}

impl<'a> Reader<'a, '_> {
    /// All of it is computed, and the script has had no way to choose it.
    pub(super) fn is_from_environment(&self, text: &str) -> Limited<bool> {
        let spelt = self.command.invocation.spelt;
        self.shell.spend(text.len() + spelt.len())?;
        if !is_all_computed(text) || spelt.contains(['(', '`']) {
            return Ok(false);
        }
        self.shell.state.variables.values().try_fold(true, |so_far, values| {
            self.shell.spend(STEP + 2 * size_of_words(values))?;
            Ok(so_far && !values.iter().any(|value| word::is_computed(value)))
        })
    }

    pub(super) fn has(&self, meaning: Meaning) -> bool {
        self.arguments.options.iter().any(|flag| flag.meaning == Some(meaning))
    }

    pub(super) fn values(&self, meaning: Meaning) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.arguments
            .options
            .iter()
            .filter(move |flag| flag.meaning == Some(meaning))
            .filter_map(|flag| flag.value)
    }

    pub(super) fn texts(&self) -> impl DoubleEndedIterator<Item = &'a str> + Clone + use<'a> {
        self.operands.iter().map(|operand| operand.text)
    }

    /// Each that may be the first operand, since those before it may be the values of unknown options.
    pub(super) fn leading(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.texts().take(1 + self.operands.iter().take_while(|operand| operand.may_be_value).count())
    }

    pub(super) fn folder(&self) -> &'a str {
        self.values(Meaning::Folder).last().unwrap_or(".")
    }

    pub(super) fn add(&mut self, destination: Destination) -> Limited {
        self.shell.keep(2 * size_of::<Destination>() + destination.name.len() + destination.address.len())?;
        self.traffic.destinations.push(destination);
        Ok(())
    }

    pub(super) fn add_service(&mut self) -> Limited {
        // What is installed by name is the registry's to vouch for.
        let purpose = if self.purpose == Purpose::Install { Purpose::Read } else { self.purpose };
        let words = self.arguments.operands.iter().map(|operand| operand.text);
        // An answer about one way of publishing should not cover the program's others.
        let subcommand = words.take(self.arguments.operands.len() - self.operands.len());
        let name: Vec<_> = [self.command.name]
            .into_iter()
            .chain(subcommand.filter(|_| purpose == Purpose::Publish))
            .collect();
        self.add(Destination::new(Kind::Service, name.join(" "), purpose))
    }

    /// One for each folder that the script may be in.
    pub(super) fn paths(&self, name: &str) -> Limited<Vec<String>> {
        self.shell.keep(STRING_BYTES + name.len())?;
        self.shell.paths_of(&self.shell.in_home(name))
    }

    /// The same for a path whose origin matters. The agent's shell may still be in a folder that an earlier call entered.
    pub(super) fn paths_from_last_folder(&self, name: &str) -> Limited<Vec<String>> {
        let (shell, mut paths) = (self.shell, self.paths(name)?);
        if !name.starts_with(['/', '~']) && shell.state.previous_directory.is_none() {
            let folder = shell.written.entered_below(shell.budget)?;
            paths.extend(
                folder.map(|folder| shell.resolve(name, Some(folder))).transpose()?.map(|path| path.text),
            );
        }
        Ok(paths)
    }

    pub(super) fn runs(&mut self, name: &str) -> Limited {
        self.traffic.runs.extend(self.paths_from_last_folder(name)?);
        Ok(())
    }

    pub(super) fn saves(&mut self, name: &str) -> Limited {
        let paths = self.paths(name)?;
        flow::save(&mut self.traffic, &paths);
        Ok(())
    }
}

/// `name` in `folder`, unless it is absolute.
pub(super) fn joined(folder: &str, name: &str) -> String {
    if name.starts_with('/') || folder == "." { name.to_owned() } else { format!("{folder}/{name}") }
}
