//! Reading the code that a command gives to Python, Node.js, Perl or Ruby.
//!
//! What the code does comes back as commands, files and hosts. All of that has its [`Location`], and can
//! only make a verdict stricter.

use std::rc::Rc;
use std::sync::Arc;

use super::code_traffic::Answers;
use super::command::{Invocation, RecordedCommand, is_all_computed, is_stream};
use super::content::Content;
use super::state::{State, UNSET};
use super::wrappers::UNKNOWN_VARIABLE;
use super::{Interpreter, Limited, PastLimit, STRING_BYTES, Stream, size_of_words};
use crate::policy::action::{Action, Command, Location, Pipeline, Target};
use crate::policy::code::{Effect, FileUse, Host, Language, Program, Site, Stopped, Transfer, read_code};
use crate::policy::path::Extent;
use crate::policy::programs::{Access, Role, Runs};
use crate::policy::word::{self, COMPUTED};
use crate::policy::written::{Operation, Version};

/// Stands for the file of code that is in none.
pub(super) const INLINE: &str = "inline-code";

/// The shell, as the program that it has started sees it.
struct Parent<'s, 'p> {
    shell: &'s mut Interpreter<'p>,
    /// Where the command stands, if that is in a file.
    location: Option<Location>,
    answers: Answers,
    error: Option<PastLimit>,
}

pub(super) fn language_of(program: &str) -> Option<Language> {
    Some(match program.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.') {
        "python" | "pypy" | "ipython" | "py" => Language::Python,
        "node" | "nodejs" | "tsx" | "ts-node" | "zx" | "vite-node" | "bun" | "deno" => Language::JavaScript,
        "perl" => Language::Perl,
        "ruby" => Language::Ruby,
        _ => return None,
    })
}

impl Interpreter<'_> {
    /// Reads the code among a command's words, or on its input.
    pub(super) fn follow_code(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, .. } = *command;
        let is_uv_script = name == "uv" && arguments.depth == 1 && arguments.texts().first() == Some(&"-");
        let Some(language) = language_of(name).or(is_uv_script.then_some(Language::Python)) else {
            return self.follow_unread_code(command);
        };
        let is_checked = arguments.has("--check") || (language != Language::Python && arguments.has("-c"));
        if is_checked || (language == Language::Python && arguments.has("-m")) {
            return Ok(());
        }
        let (code, rest) = code_and_arguments(command);
        let texts = match rest.first() {
            _ if !code.is_empty() => vec![code.join("\n")],
            Some(file) if !is_stream(file) => return Ok(()),
            _ if arguments.is_inert() => return Ok(()),
            _ => self.input_texts(command)?,
        };
        let rest = if code.is_empty() && name != "node" { rest.get(1..).unwrap_or_default() } else { rest };
        let preloaded = ["-r", "--require", "--import"].map(|option| arguments.values_of(option)).concat();
        for text in texts.iter().filter(|text| !is_all_computed(text)) {
            let program = Program {
                language,
                text,
                path: None,
                first_line: Some(1),
                arguments: rest,
                preloaded: &preloaded,
                earlier: std::mem::take(&mut self.earlier_code),
                is_test: false,
            };
            self.run_code(&program)?;
        }
        Ok(())
    }

    fn follow_unread_code(&mut self, command: &RecordedCommand<'_>) -> Limited {
        if command.arguments.program.runs != Some(Runs::Code) {
            return Ok(());
        }
        let code = command.arguments.values(Role::Code);
        let texts = if code.is_empty() { self.input_texts(command)? } else { vec![code.join("\n")] };
        texts.iter().try_for_each(|text| self.scan_code(text))
    }

    /// A written file on the input is read as that file.
    fn input_texts(&self, command: &RecordedCommand<'_>) -> Limited<Vec<String>> {
        let contents = self.input_content();
        let is_text = |content: &Content| matches!(content, Content::Text(_) | Content::Either(_));
        let mut texts = if contents.iter().any(is_text) { self.texts_of(&contents)? } else { Vec::new() };
        // Some shells' `echo` decodes escapes.
        if let Stream::Text(text) = &command.invocation.input {
            self.keep(2 * text.len())?;
            let text = word::without_globs(text);
            texts.extend((!texts.iter().any(|own| own.trim_end() == text.trim_end())).then_some(text));
        }
        Ok(texts)
    }

    pub(super) fn run_code(&mut self, program: &Program<'_>) -> Limited {
        let first_text = self.pipeline_text.len();
        let outer = (self.location.clone(), self.stdin.take(), self.may_have_exited, self.upstream_start);
        self.further_reading(|shell| {
            // Which of the variables are exported is not known.
            shell.merge_state(State { variables: Rc::default(), ..shell.state.clone() })?;
            (shell.state.functions, shell.state.positional) = (Rc::default(), Some(Rc::default()));
            let own = shell.wrapper.clone();
            for (name, value) in
                own.iter().flat_map(|own| &own.assignments).filter_map(|text| text.split_once('='))
            {
                shell.keep(STRING_BYTES + value.len())?;
                shell.set_variable(name, vec![value.to_owned()])?;
            }
            shell.forget(UNKNOWN_VARIABLE)?;
            shell.in_inner_script(|shell| {
                let budget = shell.budget;
                let mut parent = Parent {
                    location: shell.location.clone(),
                    shell,
                    answers: Answers::default(),
                    error: None,
                };
                // Whatever has stopped it is one of these.
                let _: Result<(), Stopped> = read_code(program, &mut parent, budget);
                parent.error.map_or(Ok(budget.check()?), Err)
            })
        })?;
        (self.location, self.stdin, self.may_have_exited, self.upstream_start) = outer;
        self.pipeline_text.truncate(first_text);
        Ok(())
    }

    fn record_effect(&mut self, effect: &Effect, answers: &mut Answers) -> Limited {
        let start = self.actions.len();
        self.upstream_start = start;
        let owned = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        let words = match effect {
            Effect::Script { text, directory, input } => {
                let input = self.prepare_command(directory, input.as_deref())?;
                let source = self.as_source(text)?;
                return self.in_dialect(true, |shell| shell.whole_script(&source, &input)).map(drop);
            }
            Effect::Command { words, directory, input } => {
                let input = self.prepare_command(directory, input.as_deref())?;
                self.nested(|shell| {
                    shell.invoke(Invocation { words: words.clone(), input, ..Invocation::default() })
                })?;
                words.clone()
            }
            Effect::File(FileUse::Delete, path) => self.use_files_as(owned(&["rm", "--", path]))?,
            Effect::File(FileUse::DeleteTree, path) => {
                self.use_files_as(owned(&["rm", "-rf", "--", path]))?
            }
            Effect::File(usage, path) => {
                let (verb, access, extent) = match usage {
                    FileUse::Read => ("read", Access::Read, Extent::Untouched),
                    FileUse::ReadTree => ("pack", Access::Read, Extent::Taken),
                    FileUse::Overwrite => ("overwrite", Access::Replace, Extent::Untouched),
                    _ => ("write", Access::Write, Extent::Untouched),
                };
                self.file(&self.in_home(path), access, extent, true)?;
                owned(&["code:", verb, path])
            }
            Effect::Transfer { kind, from, to } => {
                let program: &[&str] = match kind {
                    Transfer::Copy => &["cp"],
                    Transfer::CopyTree => &["cp", "-r"],
                    Transfer::Move => &["mv"],
                    Transfer::Link => &["ln", "-s"],
                };
                self.use_files_as(owned(&[program, &["--", from, to]].concat()))?
            }
            Effect::Change(path, operation) => {
                let mut operation = operation.clone();
                if let Operation::Copy(from) = &mut operation {
                    *from = self.resolve(from, self.state.directory.as_deref())?.text;
                }
                return self.change(&self.paths_of(&self.in_home(path))?, &operation, false);
            }
            Effect::RunDownload => {
                let Some(own) = self.wrapper.clone() else { return Ok(()) };
                self.keep(size_of::<Command>() + 2 * size_of_words(&own.words) + own.source.len())?;
                let fed = Command { code_from: owned(&["fetch"]), ..Command::clone(&own) };
                self.record(Action::new(Target::Execute(Arc::new(fed))))?;
                owned(&["code:", "run", "\0"])
            }
            Effect::Like(words) => {
                self.keep(size_of::<Command>() + 2 * size_of_words(words))?;
                let (directory, wrapper) = (self.state.directory.clone(), self.wrapper.clone());
                let like = Command { words: words.clone(), directory, wrapper, ..Command::default() };
                self.record(Action::new(Target::Execute(Arc::new(like))))?;
                words.clone()
            }
            Effect::Reach { address, .. } => {
                self.record_code_traffic(effect, answers)?;
                owned(&["code:", "fetch", address])
            }
            _ => return self.record_code_traffic(effect, answers),
        };
        // It has a grant of its own, so the grant for running a file does not cover what is edited into it.
        self.keep(4 * STRING_BYTES + 2 * size_of_words(&words))?;
        let pipeline =
            Arc::new(Pipeline { text: self.quoted(&words)?, directory: self.state.directory.clone() });
        for action in self.actions_from(start)? {
            action.pipeline.get_or_insert_with(|| Arc::clone(&pipeline));
        }
        Ok(())
    }

    fn prepare_command(&mut self, directory: &str, input: Option<&str>) -> Limited<Stream> {
        if directory != "." {
            self.change_directory(&self.in_home(directory))?;
        }
        self.keep(3 * input.map_or(0, str::len))?;
        self.stdin = input.map(|text| [Content::text(text)].into());
        Ok(input.map_or(Stream::Nothing, |text| Stream::Text(text.into())))
    }

    /// Records the files of a command that does the same as the code. It is not run, so it is no action
    /// itself, but a condition sees it as the one that names the files.
    fn use_files_as(&mut self, words: Vec<String>) -> Limited<Vec<String>> {
        let start = self.actions.len();
        self.nested(|shell| shell.invoke(Invocation { words: words.clone(), ..Invocation::default() }))?;
        self.actions.remove(start);
        Ok(words)
    }
}

impl Parent<'_, '_> {
    fn attempt<T>(&mut self, read: impl FnOnce(&mut Interpreter<'_>) -> Limited<T>) -> Result<T, Stopped> {
        read(self.shell).map_err(|error| {
            self.error = Some(error);
            Stopped
        })
    }
}

impl Host for Parent<'_, '_> {
    fn report(&mut self, effect: &Effect, site: Site<'_>) -> Result<(), Stopped> {
        let own = || Location { file: site.path.unwrap_or(INLINE).into(), line: site.line };
        self.shell.location = Some(self.location.clone().filter(|_| site.path.is_none()).unwrap_or_else(own));
        let mut answers = std::mem::take(&mut self.answers);
        let result = self.attempt(|shell| {
            shell.keep(STRING_BYTES + site.path.map_or(0, str::len))?;
            // The branch that it is in may not run.
            shell.further_reading(|shell| shell.record_effect(effect, &mut answers))
        });
        self.answers = answers;
        result
    }

    fn written(&mut self, path: &str) -> Result<Vec<(String, Version)>, Stopped> {
        self.attempt(|shell| shell.written_as(path))
    }

    fn variable(&mut self, name: &str) -> Result<Vec<Option<String>>, Stopped> {
        self.attempt(|shell| {
            let Some(values) = shell.state.variables.get(name) else {
                let is_exported = name.starts_with(char::is_alphabetic) && name != "IFS";
                return Ok(vec![
                    shell.unbound_variable(name).filter(|_| is_exported).map(|own| own.to_string()),
                ]);
            };
            shell.spend(4 * size_of_words(values))?;
            let known = |value: &String| word::without_globs(&value.replace(UNSET, &COMPUTED.to_string()));
            Ok(values.iter().map(|value| (value != UNSET).then(|| known(value))).collect())
        })
    }

    fn absolute(&mut self, path: &str) -> Result<String, Stopped> {
        self.attempt(|shell| {
            Ok(shell.machine_values.note(shell.resolve(path, shell.state.directory.as_deref())?.text))
        })
    }
}

/// The pieces of code among a command's words, and the words that its program gets.
fn code_and_arguments<'a>(command: &RecordedCommand<'a>) -> (Vec<&'a str>, &'a [String]) {
    let words = command.words();
    let after = |at: usize| {
        (words.get(at).map(String::as_str).into_iter().collect(), words.get(at + 1..).unwrap_or_default())
    };
    let position =
        |wanted: &dyn Fn(&str) -> bool, from: usize| (from..words.len()).find(|at| wanted(&words[*at]));
    match (command.name, command.arguments.values(Role::Code)) {
        ("deno", _) if words.first().is_some_and(|word| word == "eval") => {
            after(position(&|word| !word.starts_with('-'), 1).unwrap_or(words.len()))
        }
        ("bun" | "deno", _) => {
            let is_code = |word: &str| ["-e", "--eval", "-p", "--print"].contains(&word);
            let is_own =
                |word: &str| is_code(word) || word == "-" || (word != "run" && !word.starts_with('-'));
            match position(&is_own, 0) {
                Some(at) if is_code(&words[at]) => after(at + 1),
                at => (Vec::new(), &words[at.unwrap_or(0)..]),
            }
        }
        // In `node -p -e CODE`, the first option has no value.
        (_, code) if code == ["-e"] => after(words.len() - command.rest(0).len()),
        (_, code) => (code, command.rest(0)),
    }
}
