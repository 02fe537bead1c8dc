//! One simple command: its action, and what it changes for the commands after it.

use std::sync::Arc;

use super::content::Content;
use super::state::State;
use super::{Callable, Interpreter, Limited, STRING_BYTES, Stream, size_of_words};
use crate::policy::action::{Action, Command, Target};
use crate::policy::budget::STEP;
use crate::policy::programs::{self, Arguments, Role, Runs};
use crate::policy::wildcard::wildcard_matches;
use crate::policy::word::{self, COMPUTED, SPLITS};

pub(super) const COMPUTED_NAME: &str = "a command's name is computed";
/// How far back in a pipeline the sources of a command's input are looked for.
pub(super) const MAX_UPSTREAM_ACTIONS: usize = 64;
/// The work of recording a command and following it, apart from its words.
const COMMAND_WORK: usize = 24 * STEP;
/// The work of looking an option or a variable up in the table of programs.
pub(super) const LOOKUP_WORK: usize = 6 * STEP;

#[derive(Clone, Debug, Default)]
pub(super) struct Invocation<'t> {
    pub words: Vec<String>,
    pub spelt: &'t str,
    /// Variables set for it, each with the values that it may have.
    pub assigned: Vec<(String, Vec<String>)>,
    pub input: Stream,
}

/// A command that has been recorded, while what it does in turn is read.
pub(super) struct RecordedCommand<'a> {
    /// The position of its action.
    pub action: usize,
    pub name: &'a str,
    pub arguments: &'a Arguments<'a>,
    pub invocation: &'a Invocation<'a>,
}

/// Where a command gets code that it does not spell out.
#[derive(Clone, Copy)]
pub(super) enum CodeSource<'a> {
    File(&'a str),
    /// The output of the commands before it.
    Upstream,
}

impl Invocation<'_> {
    pub fn inner(&self, words: &[String]) -> Self {
        Self { words: words.to_vec(), spelt: "", assigned: self.assigned.clone(), input: self.input.clone() }
    }

    fn assignments(&self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        self.assigned
            .iter()
            .filter(|(name, _)| matters(name))
            .map(|(name, values)| format!("{name}={}", values.join(" ")))
            .collect()
    }
}

impl<'a> RecordedCommand<'a> {
    /// The words after the program's name.
    pub fn words(&self) -> &'a [String] {
        &self.invocation.words[1..]
    }

    /// The words from one of its own operands on.
    pub fn rest(&self, skip: usize) -> &'a [String] {
        self.arguments.own().get(skip).map_or(&[], |operand| &self.words()[operand.position..])
    }
}

impl Interpreter<'_> {
    /// Records a command, and returns what it prints.
    pub(super) fn invoke(&mut self, invocation: Invocation<'_>) -> Limited<Stream> {
        self.charge_invocation(&invocation)?;
        self.note_invocation(&invocation)?;
        let mut text = self.quoted(&invocation.assignments(|_| true))?;
        text.extend((!text.is_empty() && !invocation.words.is_empty()).then_some(' '));
        self.pipeline_text.push(text + &self.quoted(&invocation.words)?);
        let Some((first, rest)) = invocation.words.split_first() else { return self.assign(invocation) };
        let name = programs::name_of(first);
        let arguments = self.arguments(&name, rest)?;
        let code = self.code_source(&name, &arguments, &invocation)?;
        let executed = Arc::new(Command {
            words: invocation.words.clone(),
            source: invocation.spelt.to_owned(),
            assignments: self.assignments_for(&invocation, &arguments)?,
            directory: self.state.directory.clone(),
            other_directories: self.state.other_directories.clone(),
            fallback_directories: self.state.fallback_directories.clone(),
            input: if let Stream::Text(text) = &invocation.input { Some(Arc::clone(text)) } else { None },
            code_from: self.programs_behind(code)?,
            wrapper: self.wrapper.clone(),
        });
        let command = RecordedCommand {
            action: self.actions.len(),
            name: &name,
            arguments: &arguments,
            invocation: &invocation,
        };
        self.record(Action::new(Target::Execute(Arc::clone(&executed))))?;
        if word::is_computed(&name) || word::is_glob(&name) || first.contains(SPLITS) {
            self.actions[command.action].unreadable = Some(COMPUTED_NAME.to_owned());
            self.stdout.iter_mut().for_each(|printed| printed.push(Content::Unknown));
            return Ok(Stream::Unknown);
        }
        let function = self.state.functions.get(first.as_str()).filter(|_| !self.calls.contains(first));
        if let Some(function) = function.cloned() {
            self.call_function(&function, &invocation)?;
        }
        let folders = arguments.values(Role::Folder);
        let outside = (!folders.is_empty()).then(|| self.state.clone());
        folders.iter().try_for_each(|folder| self.change_directory(folder))?;
        let outer = self.wrapper.replace(Arc::clone(&executed));
        self.files(&command)?;
        self.fetches(&command)?;
        self.note_traffic(&command, code)?;
        let output = self.nested(|shell| shell.follow(&command))?;
        self.nested(|shell| shell.follow_written(&command).and_then(|()| shell.follow_task(&command)))?;
        self.nested(|shell| shell.follow_project_tool(&command))?;
        self.nested(|shell| shell.follow_code(&command))?;
        self.note_changes(&command)?;
        if output.is_none() {
            self.print(&command)?;
        }
        self.wrapper = outer;
        if let Some(outside) = outside {
            self.state = State { change_count: self.written.count(), ..outside };
        }
        self.apply(&command)?;
        self.last_command = Some(executed);
        output.map_or_else(|| self.printed(&command), Ok)
    }

    /// Those that can change what runs. For some programs, what the script has set before counts too.
    fn assignments_for(
        &self,
        invocation: &Invocation<'_>,
        arguments: &Arguments<'_>,
    ) -> Limited<Vec<String>> {
        let mut assignments = invocation.assignments(|name| !programs::is_harmless_variable(name));
        for pattern in &arguments.program.steered_by {
            for name in self.state.variables.keys() {
                self.spend(STEP + 4 * name.len())?;
                if wildcard_matches(pattern, name) {
                    self.keep(STRING_BYTES + name.len())?;
                    assignments.push(format!("{name}={COMPUTED}"));
                }
            }
        }
        Ok(assignments)
    }

    /// Covers the few copies of a command's words that are made for it, and the passes over them.
    fn charge_invocation(&self, invocation: &Invocation<'_>) -> Limited {
        let words = size_of_words(&invocation.words);
        self.spend(COMMAND_WORK + 3 * words)?;
        self.keep(size_of::<Command>() + 3 * STRING_BYTES + invocation.spelt.len() + 2 * words)?;
        for (name, values) in &invocation.assigned {
            self.spend((LOOKUP_WORK + 32 * name.len()) * (1 + values.len()))?;
            self.keep(2 * (name.len() + size_of_words(values)))?;
        }
        Ok(())
    }

    /// In a word such as `-abc`, each letter may be an option.
    pub(super) fn arguments<'a>(&self, name: &str, words: &'a [String]) -> Limited<Arguments<'a>> {
        let options = |word: &String| match word.as_bytes() {
            [b'-', b'-', ..] | [b'+', ..] => 1,
            [b'-', letters @ ..] => letters.len(),
            _ => 0,
        };
        self.spend(LOOKUP_WORK * words.iter().map(options).sum::<usize>())?;
        let arguments = Arguments::new(name, words);
        self.keep(2 * (size_of_val(&*arguments.options) + size_of_val(&*arguments.operands)))?;
        Ok(arguments)
    }

    fn assign(&mut self, invocation: Invocation<'_>) -> Limited<Stream> {
        // `$(< x)` stands for the file's text.
        if let (Stream::File(name), true) = (&invocation.input, self.substitutions > 0) {
            let content = self.file_content(name)?;
            self.stdout.iter_mut().for_each(|printed| printed.push(content.clone()));
        }
        let assignments = invocation.assignments(programs::is_steering_variable);
        if !assignments.is_empty() {
            let command =
                Command { assignments, directory: self.state.directory.clone(), ..Command::default() };
            self.record(Action::new(Target::Execute(command.into())))?;
        }
        invocation.assigned.into_iter().try_for_each(|(name, values)| self.set_variable(&name, values))?;
        Ok(Stream::Unknown)
    }

    /// Its variables may be local in a way that is not followed, so the values from before it hold too.
    fn call_function(&mut self, function: &Callable, invocation: &Invocation<'_>) -> Limited {
        let before = self.state.clone();
        invocation.assigned.iter().try_for_each(|(name, values)| self.set_variable(name, values.clone()))?;
        self.keep(size_of_words(&invocation.words))?;
        self.state.positional = Some(invocation.words[1..].into());
        self.calls.push(invocation.words[0].clone());
        // An alias has no variables of its own.
        let outer = (!function.is_text()).then(|| std::mem::take(&mut self.state.hidden));
        self.with_early_exits(|shell| shell.call(function, &invocation.input))?;
        outer.into_iter().try_for_each(|outer| self.drop_locals(outer))?;
        self.calls.pop();
        self.mark_as_read(function)?;
        self.state.positional.clone_from(&before.positional);
        self.merge_state(before)
    }

    /// The programs whose output may flow into the current command.
    pub(super) fn upstream_programs(&self) -> Limited<Vec<String>> {
        let latest = self.actions.iter().skip(self.upstream_start).rev().take(MAX_UPSTREAM_ACTIONS);
        let mut programs = Vec::new();
        for command in latest.filter_map(Action::command) {
            self.spend(2 * STEP + 4 * command.words.first().map_or(0, String::len))?;
            programs.push(command.program());
        }
        programs.sort();
        programs.dedup();
        self.keep(size_of_words(&programs))?;
        Ok(programs)
    }

    fn code_source<'a>(
        &self,
        name: &str,
        arguments: &Arguments<'a>,
        invocation: &'a Invocation<'_>,
    ) -> Limited<Option<CodeSource<'a>>> {
        let runs = arguments.program.runs;
        let takes_code =
            matches!(runs, Some(Runs::Shell | Runs::Code)) || matches!(name, "eval" | "source" | ".");
        if !takes_code || arguments.is_inert() {
            return Ok(invocation.words[0].contains('/').then(|| CodeSource::File(&invocation.words[0])));
        }
        let operand = arguments.own().first().map(|operand| operand.text);
        let is_script = name == "eval" || (runs == Some(Runs::Shell) && arguments.has("-c"));
        let code = if is_script { operand } else { arguments.values(Role::Code).first().copied() };
        let file = operand.filter(|_| runs != Some(Runs::Shell) || !arguments.has("-s"));
        Ok(match (code, file, &invocation.input) {
            (Some(code), ..) => is_all_computed(code).then_some(CodeSource::Upstream),
            (_, Some(file), _) if !is_stream(file) => Some(CodeSource::File(file)),
            (_, None, Stream::File(file)) => Some(CodeSource::File(file)),
            (_, Some(file), _) if file.contains("/fd/") => Some(CodeSource::Upstream),
            (_, _, Stream::Unknown) => Some(CodeSource::Upstream),
            (_, _, Stream::Text(text)) => {
                self.spend(4 * text.len())?;
                is_all_computed(text).then_some(CodeSource::Upstream)
            }
            _ => None,
        })
    }

    /// Those whose output the code may be.
    fn programs_behind(&self, code: Option<CodeSource<'_>>) -> Limited<Vec<String>> {
        match code {
            Some(CodeSource::File(file)) => {
                let path = self.resolve(file, self.state.directory.as_deref())?;
                let writers = self.written_by.get(&path.text).map_or(&[][..], Vec::as_slice);
                self.keep(size_of_words(writers))?;
                Ok(writers.to_vec())
            }
            Some(CodeSource::Upstream) => self.upstream_programs(),
            None => Ok(Vec::new()),
        }
    }

    /// Applies what a builtin changes in the shell.
    fn apply(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { arguments, invocation, .. } = command;
        let mut operands = arguments.operands.iter().map(|operand| operand.text);
        match command.name {
            "cd" | "pushd" => {
                let folder = operands.next().unwrap_or(self.place.home());
                self.try_directory(folder)?;
                // Then `..` leads to the parent of a link's target.
                if folder.contains("..") && arguments.has("-P") {
                    self.state.fallback_directories = vec![None];
                }
            }
            "popd" => {
                // Only the latest `pushd` is known.
                self.state.other_directories.truncate(1);
                self.state.other_directories.push(Some(COMPUTED.to_string().into()));
                self.change_directory("-")?;
            }
            "read" | "mapfile" | "readarray" | "getopts" | "unset" => {
                operands.try_for_each(|name| self.forget(name))?
            }
            "printf" if arguments.has("-v") => operands.take(1).try_for_each(|name| self.forget(name))?,
            "shift" => {
                let count = operands.next().map_or(Some(1), |count| count.parse().ok());
                let all = self.state.positional.take();
                self.keep(all.as_deref().map_or(0, size_of_words))?;
                self.state.positional =
                    all.zip(count).map(|(all, count)| all.get(count..).unwrap_or_default().into());
            }
            "set"
                if invocation
                    .words
                    .get(1)
                    .is_some_and(|word| word == "--" || !word.starts_with(['-', '+'])) =>
            {
                self.state.positional = Some(operands.map(str::to_owned).collect());
            }
            "set" if invocation.words.iter().any(|word| word == "--") => self.state.positional = None,
            _ => {}
        }
        Ok(())
    }
}

pub(super) fn is_all_computed(text: &str) -> bool {
    word::is_computed(text) && text.trim_matches([COMPUTED, SPLITS, ' ', '\n']).is_empty()
}

pub(super) fn is_stream(file: &str) -> bool {
    file == "-" || file == "/dev/stdin" || file.starts_with("/dev/fd/") || file.starts_with("/proc/self/fd/")
}
