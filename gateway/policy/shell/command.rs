//! One simple command: its action, and what it changes for the commands after it.

use std::sync::Arc;

use super::{Input, Read, Reader, join_quoted};
use crate::policy::action::{Action, Command, Target};
use crate::policy::programs::{self, Arguments, Role, Runs};
use crate::policy::word::{self, COMPUTED, SPLITS};

pub(super) const COMPUTED_NAME: &str = "a command's name is computed";
/// How far back in a pipeline the sources of a command's input are looked for.
const MAX_FEEDING_ACTIONS: usize = 64;

#[derive(Clone, Debug, Default)]
pub(super) struct Invocation {
    pub words: Vec<String>,
    pub spelt: Arc<str>,
    /// Variables set for it, each with the values that it may have.
    pub assigned: Vec<(String, Vec<String>)>,
    pub input: Input,
}

/// A command that has been recorded, while what it does in turn is read.
pub(super) struct Running<'a> {
    /// The position of its action.
    pub own: usize,
    pub name: &'a str,
    pub arguments: &'a Arguments<'a>,
    pub invocation: &'a Invocation,
}

impl Invocation {
    pub fn inner(&self, words: &[String]) -> Self {
        Self {
            words: words.to_vec(),
            spelt: Arc::default(),
            assigned: self.assigned.clone(),
            input: self.input.clone(),
        }
    }

    fn assignments(&self, matters: impl Fn(&str) -> bool) -> Vec<String> {
        self.assigned
            .iter()
            .filter(|(name, _)| matters(name))
            .map(|(name, values)| format!("{name}={}", values.join(" ")))
            .collect()
    }
}

impl<'a> Running<'a> {
    /// The words after the program's name.
    pub fn words(&self) -> &'a [String] {
        &self.invocation.words[1..]
    }

    /// The words from one of its own operands on.
    pub fn rest(&self, skip: usize) -> &'a [String] {
        self.arguments.own().get(skip).map_or(&[], |operand| &self.words()[operand.position..])
    }
}

impl Reader<'_> {
    /// Records a command, and returns what it prints.
    pub(super) fn invoke(&mut self, invocation: Invocation) -> Read<Input> {
        let size = invocation.words.iter().map(|word| word.len() + size_of::<String>()).sum::<usize>();
        let assignments = invocation.assignments(|_| true);
        self.spend(64 + invocation.spelt.len() + size + assignments.iter().map(String::len).sum::<usize>())?;
        self.trace.push(join_quoted(&[assignments, invocation.words.clone()].concat()));
        let Some((first, rest)) = invocation.words.split_first() else { return self.assign(invocation) };
        let name = programs::name_of(first);
        let arguments = Arguments::new(&name, rest);
        let command = Arc::new(Command {
            words: invocation.words.clone(),
            source: invocation.spelt.to_string(),
            assignments: invocation.assignments(|name| !programs::is_harmless_variable(name)),
            directory: self.state.directory.clone(),
            input: if let Input::Text(text) = &invocation.input { Some(Arc::clone(text)) } else { None },
            code_from: self.code_sources(&name, &arguments, &invocation),
            wrapper: self.wrapper.clone(),
        });
        let running =
            Running { own: self.actions.len(), name: &name, arguments: &arguments, invocation: &invocation };
        self.actions.push(Action::new(Target::Execute(Arc::clone(&command))));
        if word::is_computed(&name) || word::is_glob(&name) || first.contains(SPLITS) {
            self.actions[running.own].unreadable = Some(COMPUTED_NAME.to_owned());
            return Ok(Input::Unknown);
        }
        if let Some(body) = self.state.functions.get(first).cloned().filter(|_| !self.calls.contains(first)) {
            self.call_function(body, &invocation)?;
        }
        let folders = arguments.values(Role::Folder);
        let outside = (!folders.is_empty()).then(|| self.state.clone());
        folders.iter().try_for_each(|folder| self.change_directory(folder))?;
        let outer = self.wrapper.replace(Arc::clone(&command));
        self.files(&running);
        let output = self.nested(|reader| reader.follow(&running))?;
        self.wrapper = outer;
        if let Some(outside) = outside {
            self.state = outside;
        }
        self.apply(&running)?;
        self.last_command = Some(command);
        Ok(output.unwrap_or_else(|| self.printed(&running)))
    }

    fn assign(&mut self, invocation: Invocation) -> Read<Input> {
        let assignments = invocation.assignments(programs::is_steering_variable);
        if !assignments.is_empty() {
            let command =
                Command { assignments, directory: self.state.directory.clone(), ..Command::default() };
            self.actions.push(Action::new(Target::Execute(command.into())));
        }
        invocation.assigned.into_iter().try_for_each(|(name, values)| self.set_variable(&name, values))?;
        Ok(Input::Unknown)
    }

    /// Its variables may be local, so the values from before it hold too.
    fn call_function(&mut self, body: Arc<str>, invocation: &Invocation) -> Read {
        let before = self.state.clone();
        invocation.assigned.iter().try_for_each(|(name, values)| self.set_variable(name, values.clone()))?;
        self.state.positional = Some(invocation.words[1..].into());
        self.calls.push(invocation.words[0].clone());
        self.with_early_exits(|reader| reader.script(&body, &invocation.input))?;
        self.calls.pop();
        self.called.insert(body);
        self.state.positional.clone_from(&before.positional);
        self.allow_for(before)
    }

    /// The programs whose output may flow into the current command.
    pub(super) fn feeders(&self) -> Vec<String> {
        let latest = self.actions.iter().skip(self.feed_start).rev().take(MAX_FEEDING_ACTIONS);
        let mut programs: Vec<_> = latest.filter_map(|action| Some(action.command()?.program())).collect();
        programs.sort();
        programs.dedup();
        programs
    }

    fn code_sources(&self, name: &str, arguments: &Arguments<'_>, invocation: &Invocation) -> Vec<String> {
        let writers = |file: &str| {
            let path = self.place.resolve(file, self.state.directory.as_deref());
            self.written_by.get(&path.text).cloned().unwrap_or_default()
        };
        let runs = arguments.program.runs;
        let takes_code =
            matches!(runs, Some(Runs::Shell | Runs::Code)) || matches!(name, "eval" | "source" | ".");
        if !takes_code || arguments.has_any(&arguments.program.inert) {
            return if invocation.words[0].contains('/') {
                writers(&invocation.words[0])
            } else {
                Vec::new()
            };
        }
        let operand = arguments.own().first().map(|operand| operand.text);
        let is_script = name == "eval" || (runs == Some(Runs::Shell) && arguments.has("-c"));
        let code = if is_script { operand } else { arguments.values(Role::Code).first().copied() };
        let file = operand.filter(|_| runs != Some(Runs::Shell) || !arguments.has("-s"));
        match (code, file, &invocation.input) {
            (Some(code), ..) if is_all_computed(code) => self.feeders(),
            (Some(_), ..) => Vec::new(),
            (_, Some(file), _) if !is_stream(file) => writers(file),
            (_, None, Input::File(file)) => writers(file),
            (_, Some(file), _) if file.contains("/fd/") => self.feeders(),
            (_, _, Input::Unknown) => self.feeders(),
            (_, _, Input::Text(text)) if is_all_computed(text) => self.feeders(),
            _ => Vec::new(),
        }
    }

    /// Applies what a builtin changes in the shell.
    fn apply(&mut self, running: &Running<'_>) -> Read {
        let Running { arguments, invocation, .. } = running;
        let mut operands = arguments.operands.iter().map(|operand| operand.text);
        match running.name {
            "cd" | "pushd" => self.change_directory(operands.next().unwrap_or(self.place.home()))?,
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
