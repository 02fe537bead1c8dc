//! One simple command: what it runs in turn, and what it changes for the commands after it.

use std::sync::Arc;

use super::{Input, Read, Reader, join_quoted};
use crate::policy::action::{Command, Target};
use crate::policy::programs::{self, Arguments, Program, Runs};
use crate::policy::word::{self, ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

/// The name that an unknown value has in a script that is parsed again.
const UNKNOWN_VARIABLE: &str = "__unknown";

#[derive(Clone, Debug)]
pub(super) struct Invocation {
    pub words: Vec<String>,
    pub spelt: String,
    /// Variables set for it, each with the values that it may have.
    pub assigned: Vec<(String, Vec<String>)>,
    pub input: Input,
}

impl Invocation {
    fn inner(&self, words: &[String]) -> Self {
        Self {
            words: words.to_vec(),
            spelt: String::new(),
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

impl Reader<'_> {
    /// Records a command, and returns what it prints.
    pub(super) fn invoke(&mut self, invocation: Invocation) -> Read<Input> {
        self.spend(
            64 + invocation.spelt.len()
                + invocation.words.iter().map(|word| word.len() + size_of::<String>()).sum::<usize>(),
        )?;
        let traced = [invocation.assignments(|_| true), invocation.words.clone()].concat();
        self.trace.push(join_quoted(&traced));
        let matters = |name: &str| {
            if invocation.words.is_empty() {
                programs::is_steering_variable(name)
            } else {
                !programs::is_harmless_variable(name)
            }
        };
        let command = Command {
            words: invocation.words.clone(),
            source: invocation.spelt.clone(),
            assignments: invocation.assignments(matters),
            directory: self.state.directory.clone(),
        };
        if invocation.words.is_empty() {
            if !command.assignments.is_empty() {
                self.push(Target::Execute(command), false);
            }
            invocation
                .assigned
                .into_iter()
                .try_for_each(|(name, values)| self.set_variable(&name, values))?;
            return Ok(Input::Unknown);
        }
        let name = command.program().to_owned();
        let own = self.actions.len();
        self.push(Target::Execute(command), false);
        if word::is_computed(&name) || word::is_glob(&name) || invocation.words[0].contains(SPLITS) {
            self.actions[own].unreadable = Some("a command's name is computed".to_owned());
            return Ok(Input::Unknown);
        }
        if let Some(body) =
            self.state.functions.get(&invocation.words[0]).cloned().filter(|_| !self.calls.contains(&name))
        {
            self.call_function(&name, &body, &invocation)?;
        }
        let program = programs::program(&name);
        let arguments = program.split(&invocation.words[1..]);
        let outer = self.state.directory.clone();
        let folders = arguments.values_of(&program.chdir);
        folders.iter().for_each(|folder| self.change_directory(folder));
        self.files(&name, program, &arguments, &invocation);
        let output = self.nested(|reader| reader.follow(own, &name, program, &arguments, &invocation))?;
        if !folders.is_empty() {
            self.state.directory = outer;
        }
        self.apply(&name, &arguments, &invocation)?;
        Ok(output.unwrap_or_else(|| self.printed(&name, &arguments, &invocation)))
    }

    fn call_function(&mut self, name: &str, body: &str, invocation: &Invocation) -> Read {
        let outer = self.state.positional.replace(invocation.words[1..].into());
        self.calls.push(name.to_owned());
        self.script(body, &invocation.input)?;
        self.calls.pop();
        self.state.positional = outer;
        Ok(())
    }

    /// Reads whatever the command runs in turn. `own` is the position of its own action.
    fn follow(
        &mut self,
        own: usize,
        name: &str,
        program: &Program,
        arguments: &Arguments<'_>,
        invocation: &Invocation,
    ) -> Read<Option<Input>> {
        let words = &invocation.words[1..];
        let from_operand = |index: usize| {
            arguments.operands.get(index).map_or(&[][..], |operand| &words[operand.position..])
        };
        if arguments.has_any(&program.inert) {
            return Ok(None);
        }
        for script in arguments.values_of(&program.scripts) {
            let script = if name == "env" {
                format!("{script} {}", join_quoted(from_operand(0)))
            } else {
                script.to_owned()
            };
            self.as_inferred(|reader| {
                reader.in_subshell(|reader| reader.inner_script(own, &script, invocation))
            })?;
        }
        let runs_rest = arguments
            .operands
            .first()
            .is_some_and(|first| program.runs_after.iter().any(|own| own == first.text));
        match (name, program.runs) {
            ("find", _) => self.follow_find(words, invocation)?,
            ("xargs", _) => self.follow_xargs(arguments, from_operand(0), invocation)?,
            ("trap" | "alias", _) => {
                let scripts = arguments.operands.iter().take(if name == "trap" { 1 } else { usize::MAX });
                for script in scripts.map(|operand| {
                    if name == "trap" {
                        operand.text
                    } else {
                        operand.text.split_once('=').unwrap_or_default().1
                    }
                }) {
                    self.as_inferred(|reader| {
                        reader.in_subshell(|reader| reader.inner_script(own, script, invocation))
                    })?;
                }
            }
            ("source" | ".", _) if arguments.operands.first().is_some_and(|file| is_stream(file.text)) => {
                self.follow_input(own, arguments.operands[0].text, invocation)?;
            }
            (_, Some(Runs::Shell)) => {
                return self.in_subshell(|reader| reader.follow_shell(own, arguments, invocation));
            }
            ("eval", _) => {
                self.actions[own].inferred = true;
                return self.inner_script(own, &words.join(" "), invocation).map(Some);
            }
            (_, Some(Runs::Script)) => {
                let script = from_operand(0)
                    .iter()
                    .take_while(|word| !word.starts_with(":::"))
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(" ");
                self.as_inferred(|reader| {
                    reader.in_subshell(|reader| reader.inner_script(own, &script, invocation))
                })?;
            }
            (_, Some(runs)) => return self.follow_wrapper(own, runs, from_operand(program.skip), invocation),
            _ if runs_rest => return self.follow_wrapper(own, Runs::Command, from_operand(1), invocation),
            _ => {}
        }
        Ok(None)
    }

    fn follow_wrapper(
        &mut self,
        own: usize,
        runs: Runs,
        words: &[String],
        invocation: &Invocation,
    ) -> Read<Option<Input>> {
        let settings: Vec<_> = words
            .iter()
            .map_while(|word| {
                word.split_once('=').filter(|(name, _)| shuck_ast::is_shell_variable_name(name))
            })
            .collect();
        let mut inner = invocation.inner(&words[settings.len()..]);
        inner
            .assigned
            .extend(settings.into_iter().map(|(name, value)| (name.to_owned(), vec![value.to_owned()])));
        // `flock FILE -c SCRIPT` puts its option after the operand.
        if let [option, script] = inner.words.as_slice()
            && option == "-c"
        {
            return self
                .as_inferred(|reader| {
                    reader.in_subshell(|reader| reader.inner_script(own, script, invocation))
                })
                .map(Some);
        }
        inner.words.extract_if(..1.min(inner.words.len()), |word| word == "-").for_each(drop);
        if inner.words.is_empty() {
            // With no command, `sudo -s` and its like are shells.
            return if runs == Runs::Command {
                self.follow_input(own, "-", invocation).map(|()| None)
            } else {
                Ok(None)
            };
        }
        if runs == Runs::Plainly && is_system_program(&invocation.words[0]) {
            self.actions[own].inferred = true;
            return self.invoke(inner).map(Some);
        }
        self.as_inferred(|reader| reader.invoke(inner)).map(Some)
    }

    fn follow_shell(
        &mut self,
        own: usize,
        arguments: &Arguments<'_>,
        invocation: &Invocation,
    ) -> Read<Option<Input>> {
        let operands: Vec<String> =
            arguments.operands.iter().map(|operand| operand.text.to_owned()).collect();
        invocation.assigned.iter().try_for_each(|(name, values)| self.set_variable(name, values.clone()))?;
        match operands.first() {
            Some(script) if arguments.has("-c") => {
                let is_plain = is_system_program(&invocation.words[0])
                    && invocation.assigned.iter().all(|(name, _)| programs::is_harmless_variable(name));
                self.actions[own].inferred |= is_plain;
                self.state.positional = Some(operands.get(2..).unwrap_or_default().into());
                if let Some(zero) = operands.get(1) {
                    self.set_variable("0", vec![zero.clone()])?;
                }
                self.inner_script(own, script, invocation).map(Some)
            }
            Some(file) if !is_stream(file) && !arguments.has("-s") => {
                self.file(file, programs::Access::Read, true);
                Ok(None)
            }
            file => self
                .follow_input(
                    own,
                    file.filter(|file| is_stream(file)).map_or("-", String::as_str),
                    invocation,
                )
                .map(|()| None),
        }
    }

    /// Reads the script that a shell takes from its input or from another stream.
    fn follow_input(&mut self, own: usize, stream: &str, invocation: &Invocation) -> Read {
        let is_input = matches!(stream, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0");
        match &invocation.input {
            Input::Text(script) if is_input => drop(self.inner_script(
                own,
                script,
                &Invocation { input: Input::Nothing, ..invocation.inner(&[]) },
            )?),
            Input::Nothing | Input::File if is_input => {}
            _ => self.actions[own].unreadable = Some("a shell runs another program's output".to_owned()),
        }
        Ok(())
    }

    fn follow_find(&mut self, words: &[String], invocation: &Invocation) -> Read {
        let start =
            words.first().filter(|word| !word.starts_with(['-', '(', '!'])).map_or(".", String::as_str);
        let mut rest = words;
        while let Some(at) =
            rest.iter().position(|word| matches!(word.as_str(), "-exec" | "-execdir" | "-ok" | "-okdir"))
        {
            let command = rest[at + 1..].iter().take_while(|word| !matches!(word.as_str(), ";" | "+"));
            let command: Vec<_> =
                command.map(|word| word.replace("{}", &format!("{start}/{COMPUTED}"))).collect();
            rest = &rest[at + 1 + command.len()..];
            self.as_inferred(|reader| reader.invoke(invocation.inner(&command)))?;
        }
        Ok(())
    }

    fn follow_xargs(&mut self, arguments: &Arguments<'_>, words: &[String], invocation: &Invocation) -> Read {
        let items: Vec<String> = match &invocation.input {
            Input::Text(text) => text.split_whitespace().map(str::to_owned).collect(),
            _ => vec![COMPUTED.to_string()],
        };
        let placeholder =
            arguments.values_of(&["-I".to_owned()]).pop().or_else(|| arguments.has("-i").then_some("{}"));
        let command = match placeholder.filter(|placeholder| !placeholder.is_empty()) {
            _ if words.is_empty() => return Ok(()),
            Some(placeholder) => {
                let line = items.join(" ");
                self.spend(words.iter().map(|word| word.matches(placeholder).count() * line.len()).sum())?;
                words.iter().map(|word| word.replace(placeholder, &line)).collect()
            }
            None => [words, &items].concat(),
        };
        self.as_inferred(|reader| {
            reader.invoke(Invocation { input: Input::Nothing, ..invocation.inner(&command) })
        })
        .map(drop)
    }

    /// Reads a script that was a word. If the word is all computed, its command is unreadable.
    fn inner_script(&mut self, own: usize, text: &str, invocation: &Invocation) -> Read<Input> {
        if word::is_computed(text) && text.trim_matches([COMPUTED, SPLITS, ' ', '\n']).is_empty() {
            self.actions[own].unreadable = Some("it runs a script that is computed".to_owned());
            return Ok(Input::Unknown);
        }
        self.forget(UNKNOWN_VARIABLE)?;
        let script = text
            .replace([COMPUTED, SPLITS], &format!("${{{UNKNOWN_VARIABLE}}}"))
            .replace(ANY_TEXT, "*")
            .replace(ANY_CHAR, "?");
        self.script(&script, &invocation.input)
    }

    fn as_inferred<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let outer = std::mem::replace(&mut self.inferred, true);
        let result = read(self);
        self.inferred = outer;
        result
    }

    /// Applies what a builtin changes in the shell.
    fn apply(&mut self, name: &str, arguments: &Arguments<'_>, invocation: &Invocation) -> Read {
        let mut operands = arguments.operands.iter().map(|operand| operand.text);
        match name {
            "cd" | "pushd" => self.change_directory(operands.next().unwrap_or(self.place.home())),
            "popd" => self.change_directory("-"),
            "read" | "mapfile" | "readarray" | "getopts" | "unset" => {
                operands.try_for_each(|name| self.forget(name))?
            }
            "printf" if arguments.has("-v") => operands.take(1).try_for_each(|name| self.forget(name))?,
            "shift" => {
                let count = operands.next().map_or(Some(1), |count| count.parse().ok());
                self.state.positional = self
                    .state
                    .positional
                    .take()
                    .zip(count)
                    .map(|(all, count)| all.get(count..).unwrap_or_default().into());
            }
            "set"
                if invocation.words.iter().any(|word| word == "--")
                    || (arguments.options.is_empty() && operands.next().is_some()) =>
            {
                self.state.positional = None
            }
            _ => {}
        }
        Ok(())
    }

    fn change_directory(&mut self, folder: &str) {
        let moved = |from: &Option<Arc<str>>| Some(self.place.resolve(folder, from.as_deref()).text.into());
        if folder == "-" {
            self.state.other_directories.extend([self.place.cwd.as_deref().map(Arc::from)]);
            self.state.other_directories.truncate(8);
            self.state.directory = Some(COMPUTED.to_string().into());
        } else {
            let directory = moved(&self.state.directory);
            self.state.other_directories =
                self.state.other_directories.iter().map(moved).filter(|other| *other != directory).collect();
            self.state.directory = directory;
        }
    }

    /// What a command prints, where its words tell.
    fn printed(&self, name: &str, arguments: &Arguments<'_>, invocation: &Invocation) -> Input {
        let operands: Vec<&str> = arguments.operands.iter().map(|operand| operand.text).collect();
        let lines = |text: &str| text.replace("\\n", "\n");
        let text = match (name, operands.as_slice()) {
            _ if self.state.functions.contains_key(name) => return Input::Unknown,
            ("echo", _) => lines(
                &invocation.words[1..]
                    .iter()
                    .skip_while(|word| matches!(word.as_str(), "-n" | "-e" | "-ne" | "-en"))
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            ("printf", [text]) if !text.contains('%') => lines(text),
            ("printf", ["%s" | "%s\\n", _, ..]) => {
                operands[1..].join(if operands[0] == "%s" { "" } else { "\n" })
            }
            ("cat", []) if arguments.options.is_empty() => return invocation.input.clone(),
            ("pwd", []) => return self.state.directory.clone().map_or(Input::Unknown, Input::Text),
            ("which", [program]) => format!("{COMPUTED}/{program}"),
            ("command", [program]) if arguments.has("-v") => format!("{COMPUTED}/{program}"),
            _ => return Input::Unknown,
        };
        // Other escapes could spell anything.
        if text.contains('\\') { Input::Unknown } else { Input::Text(text.into()) }
    }
}

fn is_stream(file: &str) -> bool {
    file == "-" || file == "/dev/stdin" || file.starts_with("/dev/fd/") || file.starts_with("/proc/self/fd/")
}

/// `./timeout` is whatever the project put there, so it does not count as a mere wrapper.
fn is_system_program(word: &str) -> bool {
    word.rsplit_once('/').is_none_or(|(folder, _)| {
        matches!(folder, "/bin" | "/usr/bin" | "/usr/local/bin" | "/opt/homebrew/bin")
    })
}
