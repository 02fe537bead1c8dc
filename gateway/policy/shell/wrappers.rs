//! What a command runs in turn: the command after `sudo`, the script of `sh -c`, and their like.

use std::rc::Rc;

use super::command::{COMPUTED_NAME, Invocation, LOOKUP_WORK, RecordedCommand, is_all_computed, is_stream};
use super::state::State;
use super::syntax::is_name;
use super::{Callable, Interpreter, Limited, STRING_BYTES, Stream};
use crate::policy::action::Target;
use crate::policy::programs::{self, Role, Runs};
use crate::policy::word::{ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

/// The name that an unknown value has in a script that is parsed again.
pub(super) const UNKNOWN_VARIABLE: &str = "__unknown";

impl Interpreter<'_> {
    /// Returns what the inner command prints, if that is what this one prints.
    pub(super) fn follow(&mut self, command: &RecordedCommand<'_>) -> Limited<Option<Stream>> {
        let program = command.arguments.program;
        if command.arguments.is_inert() {
            return Ok(None);
        }
        self.follow_settings(command)?;
        if !program.elsewhere {
            return self.follow_operands(command);
        }
        // What runs on another machine can make a verdict stricter, but writes no file here.
        let start = self.actions.len();
        let was_elsewhere = std::mem::replace(&mut self.is_elsewhere, true);
        self.as_inferred(command, |shell| {
            shell.state =
                State { change_count: shell.written.count(), ..State::new(Some(&COMPUTED.to_string())) };
            shell.follow_operands(command)
        })?;
        self.is_elsewhere = was_elsewhere;
        self.keep(size_of_val(&self.actions[start..]))?;
        let inner = self.actions.split_off(start);
        self.actions.extend(inner.into_iter().filter(|action| !matches!(action.target, Target::Write(_))));
        self.note_container(command, start)?;
        Ok(None)
    }

    fn follow_operands(&mut self, command: &RecordedCommand<'_>) -> Limited<Option<Stream>> {
        let RecordedCommand { name, arguments, invocation, .. } = *command;
        let rest = command.rest(arguments.program.skip);
        for script in arguments.values(Role::Script) {
            // `env -S` puts the words of its value before its operands.
            let operands = if name == "env" { self.quoted(rest)? } else { String::new() };
            self.script_in_new_shell(command, &format!("{script} {operands}"))?;
        }
        match (name, arguments.program.runs) {
            ("find" | "gfind" | "fd" | "fdfind", _) => self.follow_find(command)?,
            ("xargs" | "gxargs", _) => self.follow_xargs(command)?,
            ("parallel" | "env_parallel" | "sem", _) => self.follow_parallel(command)?,
            ("awk" | "gawk" | "mawk" | "nawk", _) => {
                let calls = rest.iter().take(1).flat_map(|program| program.split("system(\"").skip(1));
                for script in calls.filter_map(|call| call.split('"').next()) {
                    self.as_inferred(command, |shell| shell.inner_script(command, script))?;
                }
            }
            ("git", None) => self.follow_git_alias(command)?,
            ("trap", _) if rest.len() > 1 && rest[0] != "-" => {
                // It sees the variables as they are when it runs, so it is read now and at the end.
                self.as_inferred(command, |shell| shell.inner_script(command, &rest[0]))?;
                self.deferred.push(Callable::Text(self.as_source(&rest[0])?.into()));
            }
            ("alias", _) => {
                for (alias, script) in rest.iter().filter_map(|operand| operand.split_once('=')) {
                    let body: Rc<str> = format!("{} \"$@\"", self.as_source(script)?).into();
                    self.as_inferred(command, |shell| shell.script(&body, &Stream::Nothing))?;
                    self.define_function(alias, Callable::Text(body))?;
                }
            }
            ("source" | ".", _) if rest.first().is_some_and(|file| is_stream(file)) => {
                self.follow_input(command, &rest[0])?
            }
            ("su" | "at" | "batch", _) if !arguments.has("-c") && invocation.input != Stream::Nothing => {
                self.in_subshell(|shell| shell.follow_input(command, "-"))?;
            }
            ("eval", _) => {
                self.actions[command.action].inferred = true;
                let words = command.words();
                let script = words.strip_prefix(&["--".to_owned()]).unwrap_or(words).join(" ");
                return self.inner_script(command, &script).map(Some);
            }
            (_, Some(Runs::Shell)) => return self.in_subshell(|shell| shell.follow_shell(command)),
            (_, Some(Runs::Script)) if rest.is_empty() => {
                self.in_subshell(|shell| shell.follow_input(command, "-"))?
            }
            (_, Some(Runs::Script)) => {
                self.script_in_new_shell(command, &rest.join(" "))?;
                // `watch -x` and `tmux` take several words as they are.
                if rest.len() > 1 && rest.iter().any(|word| word.contains(' ')) {
                    self.as_inferred(command, |shell| shell.invoke(invocation.inner(rest)))?;
                }
            }
            (_, Some(Runs::Scripts)) => {
                arguments
                    .texts()
                    .into_iter()
                    .try_for_each(|script| self.script_in_new_shell(command, script).map(drop))?;
            }
            (_, Some(Runs::Code)) => {
                for module in
                    arguments.values_of("-m").into_iter().filter(|_| arguments.program.operands.is_none())
                {
                    let words = [&[module.to_owned()], rest].concat();
                    self.as_inferred(command, |shell| shell.invoke(invocation.inner(&words)))?;
                }
            }
            (_, Some(Runs::Windows)) => self.follow_windows(command)?,
            (_, Some(runs)) => return self.follow_wrapper(command, runs, rest),
            _ => {}
        }
        Ok(None)
    }

    /// Commands in settings, as in `GIT_PAGER=less git log` and `git -c core.pager=less log`.
    fn follow_settings(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, invocation, .. } = *command;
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
        for (name, script) in settings {
            self.spend(LOOKUP_WORK + 32 * name.len())?;
            if programs::holds_command(name) {
                let source = self.as_source(script)?;
                self.as_inferred(command, |shell| {
                    shell.in_dialect(true, |shell| shell.script(&source, &Stream::Nothing))
                })?;
            }
        }
        Ok(())
    }

    fn follow_git_alias(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let Some((subcommand, rest)) = command.rest(0).split_first() else { return Ok(()) };
        let key = format!("alias.{subcommand}=");
        for meaning in
            command.arguments.values_of("-c").into_iter().filter_map(|setting| setting.strip_prefix(&key))
        {
            let script = meaning.strip_prefix('!').map_or_else(|| format!("git {meaning}"), str::to_owned);
            self.script_in_new_shell(command, &format!("{script} {}", self.quoted(rest)?))?;
        }
        Ok(())
    }

    fn follow_wrapper(
        &mut self,
        command: &RecordedCommand<'_>,
        runs: Runs,
        words: &[String],
    ) -> Limited<Option<Stream>> {
        let words = words
            .split_first()
            .filter(|(first, _)| matches!(first.as_str(), "-" | "--"))
            .map_or(words, |(_, rest)| rest);
        let settings: Vec<_> =
            words.iter().map_while(|word| word.split_once('=').filter(|(name, _)| is_name(name))).collect();
        let mut inner = command.invocation.inner(&words[settings.len()..]);
        inner
            .assigned
            .extend(settings.into_iter().map(|(name, value)| (name.to_owned(), vec![value.to_owned()])));
        let output = match inner.words.as_slice() {
            // With no command, `sudo -s` and its like are shells.
            [] if runs == Runs::Command => return self.follow_input(command, "-").map(|()| None),
            [] => return Ok(None),
            // `flock FILE -c SCRIPT` puts its option after the operand.
            [option, script] if option == "-c" => self.script_in_new_shell(command, script)?,
            _ if runs == Runs::Tool => {
                let start = self.actions.len();
                // A package may be named with its version.
                let name = &mut inner.words[0];
                name.truncate(name.rfind('@').filter(|at| *at > 0).unwrap_or(name.len()));
                let output = self.in_subshell(|shell| shell.invoke(inner))?;
                self.actions_from(start)?.iter_mut().for_each(|action| action.inferred = true);
                // Its first word is as often a file to run, as in `uv run "$script"`.
                self.actions[start].unreadable.take_if(|why| why == COMPUTED_NAME);
                output
            }
            // These alone run a builtin such as `cd` in this very shell.
            _ if matches!(command.name, "command" | "builtin" | "noglob" | "nocorrect") => {
                self.invoke(inner)?
            }
            _ => self.in_subshell(|shell| shell.invoke(inner))?,
        };
        if runs == Runs::Plainly {
            self.waive_allow(command);
        }
        Ok(Some(output))
    }

    /// The command adds nothing to what it runs, so it needs no allow of its own. But `./timeout` is
    /// whatever the project put there.
    pub(super) fn waive_allow(&mut self, command: &RecordedCommand<'_>) {
        let Invocation { words, assigned, .. } = command.invocation;
        let is_system_program = words[0].rsplit_once('/').is_none_or(|(folder, _)| {
            matches!(folder, "/bin" | "/usr/bin" | "/usr/local/bin" | "/opt/homebrew/bin")
        });
        self.actions[command.action].inferred |=
            is_system_program && assigned.iter().all(|(name, _)| programs::is_harmless_variable(name));
    }

    fn follow_shell(&mut self, command: &RecordedCommand<'_>) -> Limited<Option<Stream>> {
        let RecordedCommand { arguments, invocation, .. } = command;
        let operands: Vec<String> = arguments.texts().into_iter().map(str::to_owned).collect();
        // Which of the variables are exported is not known.
        self.merge_state(State { variables: Rc::default(), ..self.state.clone() })?;
        invocation.assigned.iter().try_for_each(|(name, values)| self.set_variable(name, values.clone()))?;
        match operands.first() {
            Some(script) if arguments.has("-c") => {
                if !arguments.has("--rcfile") && !arguments.has("--init-file") {
                    self.waive_allow(command);
                }
                self.state.positional = Some(operands.get(2..).unwrap_or_default().into());
                operands
                    .get(1)
                    .into_iter()
                    .try_for_each(|zero| self.set_variable("0", vec![zero.clone()]))?;
                self.inner_script(command, script).map(Some)
            }
            Some(file) if !is_stream(file) && !arguments.has("-s") => Ok(None),
            file => {
                let stream = file.filter(|file| is_stream(file));
                self.state.positional = Some(operands[usize::from(stream.is_some())..].into());
                self.follow_input(command, stream.map_or("-", String::as_str)).map(|()| None)
            }
        }
    }

    /// Reads the script that a shell takes from its input or from another stream.
    fn follow_input(&mut self, command: &RecordedCommand<'_>, stream: &str) -> Limited {
        let is_input = matches!(stream, "-" | "/dev/stdin" | "/dev/fd/0" | "/proc/self/fd/0");
        match &command.invocation.input {
            Stream::Text(script) if is_input => {
                let without_input = Invocation { input: Stream::Nothing, ..command.invocation.clone() };
                self.inner_script(&RecordedCommand { invocation: &without_input, ..*command }, script)?;
            }
            Stream::Nothing | Stream::File(_) if is_input => {}
            _ => {
                self.actions[command.action].unreadable =
                    Some("a shell runs another program's output".to_owned())
            }
        }
        Ok(())
    }

    pub(super) fn script_in_new_shell(
        &mut self,
        command: &RecordedCommand<'_>,
        text: &str,
    ) -> Limited<Stream> {
        self.in_subshell(|shell| shell.inner_script(command, text))
    }

    /// Reads a script that was a word. If the word is all computed, its command is unreadable.
    fn inner_script(&mut self, command: &RecordedCommand<'_>, text: &str) -> Limited<Stream> {
        let source = self.as_source(text)?;
        if is_all_computed(text) {
            self.actions[command.action].unreadable = Some("it runs a script that is computed".to_owned());
            return Ok(Stream::Unknown);
        }
        if text.contains([COMPUTED, SPLITS]) {
            self.forget(UNKNOWN_VARIABLE)?;
        }
        let read = if command.name == "eval" { Self::script } else { Self::whole_script };
        let may_be_posix = match command.name {
            "eval" | "source" | "." | "trap" => self.may_be_posix,
            name => !matches!(name, "bash" | "zsh"),
        };
        self.in_dialect(may_be_posix, |shell| read(shell, &source, &command.invocation.input))
    }

    pub(super) fn in_dialect<T>(&mut self, may_be_posix: bool, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.may_be_posix, may_be_posix);
        let result = read(self);
        self.may_be_posix = outer;
        result
    }

    /// For what a program may or may not run.
    fn as_inferred<T>(
        &mut self,
        command: &RecordedCommand<'_>,
        read: impl FnOnce(&mut Self) -> Limited<T>,
    ) -> Limited {
        let unreadable = self.actions[command.action].unreadable.take();
        self.further_reading(read)?;
        self.actions[command.action].unreadable = unreadable;
        Ok(())
    }

    /// What this finds can make a verdict stricter, and is never unreadable.
    pub(super) fn further_reading<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited {
        let (start, changes) = (self.actions.len(), self.written.count());
        self.uncaptured(|shell| shell.in_subshell(read))?;
        self.written.doubt_from(changes, self.budget)?;
        for action in self.actions_from(start)? {
            (action.inferred, action.unreadable) = (true, None);
        }
        Ok(())
    }

    /// A word's value as a script, with its marks spelt as a shell would.
    pub(super) fn as_source(&self, text: &str) -> Limited<String> {
        self.spend(4 * STRING_BYTES + 12 * text.len())?;
        let unknown = format!("${{{UNKNOWN_VARIABLE}}}");
        self.keep(2 * (text.len() + text.matches([COMPUTED, SPLITS]).count() * unknown.len()))?;
        Ok(text.replace([COMPUTED, SPLITS], &unknown).replace(ANY_TEXT, "*").replace(ANY_CHAR, "?"))
    }
}
