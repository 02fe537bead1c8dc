//! What a command runs in turn: the command after `sudo`, the script of `sh -c`, and their like.

use std::sync::Arc;

use super::command::{COMPUTED_NAME, Invocation, Running, is_all_computed, is_stream};
use super::state::State;
use super::{Input, Read, Reader, join_quoted};
use crate::policy::action::Target;
use crate::policy::programs::{self, Role, Runs};
use crate::policy::word::{ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

/// The name that an unknown value has in a script that is parsed again.
const UNKNOWN_VARIABLE: &str = "__unknown";

impl Reader<'_> {
    /// Returns what the inner command prints, if that is what this one prints.
    pub(super) fn follow(&mut self, running: &Running<'_>) -> Read<Option<Input>> {
        let program = running.arguments.program;
        if running.arguments.has_any(&program.inert) {
            return Ok(None);
        }
        self.follow_settings(running)?;
        if !program.elsewhere {
            return self.follow_operands(running);
        }
        // What runs on another machine can make a verdict stricter, but writes no file here.
        let start = self.actions.len();
        self.as_hints(running, |reader| {
            reader.state = State::new(Some(&COMPUTED.to_string()));
            reader.follow_operands(running)
        })?;
        let inner = self.actions.split_off(start);
        self.actions.extend(inner.into_iter().filter(|action| !matches!(action.target, Target::Write(_))));
        Ok(None)
    }

    fn follow_operands(&mut self, running: &Running<'_>) -> Read<Option<Input>> {
        let Running { name, arguments, invocation, .. } = *running;
        let rest = running.rest(arguments.program.skip);
        for script in arguments.values(Role::Script) {
            // `env -S` puts the words of its value before its operands.
            let operands = if name == "env" { join_quoted(rest) } else { String::new() };
            self.script_in_new_shell(running, &format!("{script} {operands}"))?;
        }
        match (name, arguments.program.runs) {
            ("find" | "gfind" | "fd" | "fdfind", _) => self.follow_find(running)?,
            ("xargs" | "gxargs", _) => self.follow_xargs(running)?,
            ("parallel", _) => self.follow_parallel(running)?,
            ("git", None) => self.follow_git_alias(running)?,
            ("trap", _) if rest.len() > 1 && rest[0] != "-" => {
                // It sees the variables as they are when it runs, so it is read now and at the end.
                self.as_hints(running, |reader| reader.inner_script(running, &rest[0]))?;
                self.deferred.push(respelt(&rest[0]).into());
            }
            ("alias", _) => {
                for (alias, script) in rest.iter().filter_map(|operand| operand.split_once('=')) {
                    let body: Arc<str> = format!("{} \"$@\"", respelt(script)).into();
                    self.as_hints(running, |reader| reader.script(&body, &Input::Nothing))?;
                    self.define_function(alias, &body)?;
                }
            }
            ("source" | ".", _) if rest.first().is_some_and(|file| is_stream(file)) => {
                self.follow_input(running, &rest[0])?
            }
            ("su" | "at" | "batch", _) if !arguments.has("-c") && invocation.input != Input::Nothing => {
                self.in_subshell(|reader| reader.follow_input(running, "-"))?;
            }
            ("eval", _) => {
                self.actions[running.own].inferred = true;
                let words = running.words();
                let script = words.strip_prefix(&["--".to_owned()]).unwrap_or(words).join(" ");
                return self.inner_script(running, &script).map(Some);
            }
            (_, Some(Runs::Shell)) => return self.in_subshell(|reader| reader.follow_shell(running)),
            (_, Some(Runs::Script)) if rest.is_empty() => {
                self.in_subshell(|reader| reader.follow_input(running, "-"))?
            }
            (_, Some(Runs::Script)) => {
                self.script_in_new_shell(running, &rest.join(" "))?;
                // `watch -x` and `tmux` take several words as they are.
                if rest.len() > 1 && rest.iter().any(|word| word.contains(' ')) {
                    self.as_hints(running, |reader| reader.invoke(invocation.inner(rest)))?;
                }
            }
            (_, Some(Runs::Scripts)) => {
                arguments
                    .texts()
                    .into_iter()
                    .try_for_each(|script| self.script_in_new_shell(running, script).map(drop))?;
            }
            (_, Some(Runs::Code)) => {
                for module in
                    arguments.values_of("-m").into_iter().filter(|_| arguments.program.operands.is_none())
                {
                    let words = [&[module.to_owned()], rest].concat();
                    self.as_hints(running, |reader| reader.invoke(invocation.inner(&words)))?;
                }
            }
            (_, Some(runs)) => return self.follow_wrapper(running, runs, rest),
            _ => {}
        }
        Ok(None)
    }

    /// Commands in settings, as in `GIT_PAGER=less git log` and `git -c core.pager=less log`.
    fn follow_settings(&mut self, running: &Running<'_>) -> Read {
        let Running { name, arguments, invocation, .. } = *running;
        let assigned = invocation
            .assigned
            .iter()
            .flat_map(|(name, values)| values.iter().map(move |value| (name.as_str(), value.as_str())));
        let given = match name {
            "git" => arguments.values_of("-c"),
            "export" => arguments.texts(),
            _ => Vec::new(),
        };
        let settings = assigned.chain(given.into_iter().filter_map(|setting| setting.split_once('=')));
        for (_, script) in settings.filter(|(name, _)| programs::holds_command(name)) {
            self.as_hints(running, |reader| reader.script(&respelt(script), &Input::Nothing))?;
        }
        Ok(())
    }

    fn follow_git_alias(&mut self, running: &Running<'_>) -> Read {
        let Some((subcommand, rest)) = running.rest(0).split_first() else { return Ok(()) };
        let key = format!("alias.{subcommand}=");
        for meaning in
            running.arguments.values_of("-c").into_iter().filter_map(|setting| setting.strip_prefix(&key))
        {
            let command = meaning.strip_prefix('!').map_or_else(|| format!("git {meaning}"), str::to_owned);
            self.script_in_new_shell(running, &format!("{command} {}", join_quoted(rest)))?;
        }
        Ok(())
    }

    fn follow_wrapper(&mut self, running: &Running<'_>, runs: Runs, words: &[String]) -> Read<Option<Input>> {
        let words = words
            .split_first()
            .filter(|(first, _)| matches!(first.as_str(), "-" | "--"))
            .map_or(words, |(_, rest)| rest);
        let settings: Vec<_> = words
            .iter()
            .map_while(|word| {
                word.split_once('=').filter(|(name, _)| shuck_ast::is_shell_variable_name(name))
            })
            .collect();
        let mut inner = running.invocation.inner(&words[settings.len()..]);
        inner
            .assigned
            .extend(settings.into_iter().map(|(name, value)| (name.to_owned(), vec![value.to_owned()])));
        let output = match inner.words.as_slice() {
            // With no command, `sudo -s` and its like are shells.
            [] if runs == Runs::Command => return self.follow_input(running, "-").map(|()| None),
            [] => return Ok(None),
            // `flock FILE -c SCRIPT` puts its option after the operand.
            [option, script] if option == "-c" => self.script_in_new_shell(running, script)?,
            _ if runs == Runs::Tool => {
                let start = self.actions.len();
                // A package may be named with its version.
                let name = &mut inner.words[0];
                name.truncate(name.rfind('@').filter(|at| *at > 0).unwrap_or(name.len()));
                let output = self.in_subshell(|reader| reader.invoke(inner))?;
                self.actions[start..].iter_mut().for_each(|action| action.inferred = true);
                // Its first word is as often a file to run, as in `uv run "$script"`.
                self.actions[start].unreadable.take_if(|why| why == COMPUTED_NAME);
                output
            }
            // These alone run a builtin such as `cd` in this very shell.
            _ if matches!(running.name, "command" | "builtin" | "noglob" | "nocorrect") => {
                self.invoke(inner)?
            }
            _ => self.in_subshell(|reader| reader.invoke(inner))?,
        };
        if runs == Runs::Plainly {
            self.stand_aside(running);
        }
        Ok(Some(output))
    }

    /// The command adds nothing to what it runs, so it needs no allow of its own. But `./timeout` is
    /// whatever the project put there.
    pub(super) fn stand_aside(&mut self, running: &Running<'_>) {
        let Invocation { words, assigned, .. } = running.invocation;
        let is_system_program = words[0].rsplit_once('/').is_none_or(|(folder, _)| {
            matches!(folder, "/bin" | "/usr/bin" | "/usr/local/bin" | "/opt/homebrew/bin")
        });
        self.actions[running.own].inferred |=
            is_system_program && assigned.iter().all(|(name, _)| programs::is_harmless_variable(name));
    }

    fn follow_shell(&mut self, running: &Running<'_>) -> Read<Option<Input>> {
        let Running { arguments, invocation, .. } = running;
        let operands: Vec<String> = arguments.texts().into_iter().map(str::to_owned).collect();
        // Which of the variables are exported is not known.
        self.allow_for(State { variables: Arc::default(), ..self.state.clone() })?;
        invocation.assigned.iter().try_for_each(|(name, values)| self.set_variable(name, values.clone()))?;
        match operands.first() {
            Some(script) if arguments.has("-c") => {
                if !arguments.has("--rcfile") && !arguments.has("--init-file") {
                    self.stand_aside(running);
                }
                self.state.positional = Some(operands.get(2..).unwrap_or_default().into());
                operands
                    .get(1)
                    .into_iter()
                    .try_for_each(|zero| self.set_variable("0", vec![zero.clone()]))?;
                self.inner_script(running, script).map(Some)
            }
            Some(file) if !is_stream(file) && !arguments.has("-s") => Ok(None),
            file => {
                let stream = file.filter(|file| is_stream(file));
                self.state.positional = Some(operands[usize::from(stream.is_some())..].into());
                self.follow_input(running, stream.map_or("-", String::as_str)).map(|()| None)
            }
        }
    }

    /// Reads the script that a shell takes from its input or from another stream.
    fn follow_input(&mut self, running: &Running<'_>, stream: &str) -> Read {
        let is_input = matches!(stream, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0");
        match &running.invocation.input {
            Input::Text(script) if is_input => {
                let without_input = Invocation { input: Input::Nothing, ..running.invocation.clone() };
                self.inner_script(&Running { invocation: &without_input, ..*running }, script)?;
            }
            Input::Nothing | Input::File(_) if is_input => {}
            _ => {
                self.actions[running.own].unreadable =
                    Some("a shell runs another program's output".to_owned())
            }
        }
        Ok(())
    }

    pub(super) fn script_in_new_shell(&mut self, running: &Running<'_>, text: &str) -> Read<Input> {
        self.in_subshell(|reader| reader.inner_script(running, text))
    }

    /// Reads a script that was a word. If the word is all computed, its command is unreadable.
    fn inner_script(&mut self, running: &Running<'_>, text: &str) -> Read<Input> {
        if is_all_computed(text) {
            self.actions[running.own].unreadable = Some("it runs a script that is computed".to_owned());
            return Ok(Input::Unknown);
        }
        if text.contains([COMPUTED, SPLITS]) {
            self.forget(UNKNOWN_VARIABLE)?;
        }
        let read = if running.name == "eval" { Self::script } else { Self::whole_script };
        read(self, &respelt(text), &running.invocation.input)
    }

    /// For what a program may or may not run. It can make a verdict stricter, and is never unreadable.
    fn as_hints<T>(&mut self, running: &Running<'_>, read: impl FnOnce(&mut Self) -> Read<T>) -> Read {
        let (start, unreadable) = (self.actions.len(), self.actions[running.own].unreadable.take());
        self.in_subshell(read)?;
        self.actions[running.own].unreadable = unreadable;
        for action in &mut self.actions[start..] {
            (action.inferred, action.unreadable) = (true, None);
        }
        Ok(())
    }
}

/// A word's value as a script, with its marks spelt as a shell would.
fn respelt(text: &str) -> String {
    text.replace([COMPUTED, SPLITS], &format!("${{{UNKNOWN_VARIABLE}}}"))
        .replace(ANY_TEXT, "*")
        .replace(ANY_CHAR, "?")
}
