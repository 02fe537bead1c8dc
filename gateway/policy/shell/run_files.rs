//! Reading a file that the model has written, when a command runs it.
//!
//! All that is found there has its [`Location`], and can only make a verdict stricter.

use std::rc::Rc;
use std::sync::Arc;

use super::code::language_of;
use super::command::{RecordedCommand, is_stream};
use super::content::Content;
use super::state::State;
use super::test_runners::PYTHON_TESTS;
use super::{Interpreter, Limited, MAX_SCRIPT_BYTES, PastLimit, STRING_BYTES, Stream, size_of_words, syntax};
use crate::policy::action::{Action, Command, Location, Pipeline, Target};
use crate::policy::code::Program;
use crate::policy::programs::{self, Role, Runs};
use crate::policy::word::{self, COMPUTED, SPLITS};
use crate::policy::written::Version;

/// What runs a file that has no `#!` line, by the end of its name. Any other is taken for a shell script.
const USUAL_PROGRAMS: [(&str, &str); 9] = [
    (".py", "python"),
    (".js", "node"),
    (".mjs", "node"),
    (".cjs", "node"),
    (".ts", "node"),
    (".mts", "node"),
    (".rb", "ruby"),
    (".pl", "perl"),
    (".ps1", "pwsh"),
];

/// Code from a file, and how it is started.
#[derive(Clone, Copy)]
pub(super) struct FileRun<'a> {
    /// `None` leaves it to the `#!` line.
    pub program: Option<&'a str>,
    pub path: &'a str,
    pub arguments: &'a [String],
    /// It runs in the current shell.
    pub is_sourced: bool,
}

impl Interpreter<'_> {
    pub(super) fn follow_written(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let RecordedCommand { name, arguments, invocation, .. } = *command;
        let first = &invocation.words[0];
        // A runner such as `uv run` takes a script by its bare name.
        let is_wrapped = self.wrapper.as_ref().is_some_and(|own| own.wrapper.is_some());
        if first.contains('/') || (is_wrapped && first.contains('.')) {
            self.run_named(None, first, command.words(), false)?;
        }
        self.follow_indirect_runs(command)?;
        if arguments.is_inert() {
            return Ok(());
        }
        self.follow_tests(command)?;
        self.follow_compiled(command)?;
        self.follow_image_build(command)?;
        let has_code = arguments.has("-c") || !arguments.values(Role::Code).is_empty();
        match (name, arguments.program.runs, command.rest(0)) {
            ("source" | ".", _, [file, rest @ ..]) => self.run_named(Some("bash"), file, rest, true),
            ("bun" | "deno", ..) => {
                let is_file = |word: &String| {
                    USUAL_PROGRAMS.iter().any(|(end, own)| *own == "node" && word.ends_with(end))
                };
                let words = command.words();
                let at = words
                    .iter()
                    .take_while(|word| !["fmt", "lint", "check", "build"].contains(&word.as_str()))
                    .position(is_file);
                at.map_or(Ok(()), |at| self.run_named(Some("node"), &words[at], &words[at + 1..], false))
            }
            (_, Some(Runs::Code), rest) if name.starts_with("py") && arguments.has("-m") => {
                let module = arguments.values_of("-m").concat().replace('.', "/");
                [".py", "/__main__.py"]
                    .iter()
                    .try_for_each(|end| self.run_named(Some(name), &format!("{module}{end}"), rest, false))
            }
            (_, Some(Runs::Shell | Runs::Code), _) if has_code || arguments.has("--check") => Ok(()),
            (_, Some(Runs::Shell | Runs::Code), [file, rest @ ..])
                if !is_stream(file) && !arguments.has("-s") =>
            {
                if name == "node" && !file.ends_with("js") {
                    self.run_named(Some(name), &format!("{file}.js"), rest, false)?;
                }
                self.run_named(Some(name), file, rest, false)
            }
            ("pdb" | "cprofile" | "profile" | "trace" | "coverage" | "streamlit", _, rest)
                if !matches!(name, "coverage" | "streamlit")
                    || rest.first().is_some_and(|verb| verb == "run") =>
            {
                let at = rest.iter().position(|word| word.ends_with(".py"));
                at.map_or(Ok(()), |at| self.run_named(Some("python"), &rest[at], &rest[at + 1..], false))
            }
            (_, Some(Runs::Shell | Runs::Code), rest) => self.run_contents(name, &self.input_content(), rest),
            (_, None, _) if arguments.program.repl || arguments.program.statements.is_some() => {
                self.follow_statements(command)
            }
            _ => Ok(()),
        }
    }

    /// The written files that a name stands for, with each of their versions.
    pub(super) fn written_as(&self, name: &str) -> Limited<Vec<(String, Version)>> {
        let mut found = Vec::new();
        for spelt in self.paths_of(name)?.into_iter().filter(|_| !self.is_elsewhere) {
            let paths = if let Some((_, end)) = spelt.rsplit_once([COMPUTED, SPLITS])
                && end.starts_with('/')
            {
                // As in `"$dir/x.sh"`, which may be anywhere.
                self.written.named_by(&format!("{COMPUTED}{end}"), self.budget)?
            } else if word::is_glob(&spelt) {
                self.written.named_by(&spelt, self.budget)?
            } else if self.place.is_windows() {
                self.written.spellings_of(spelt, self.budget)?
            } else {
                [spelt].into()
            };
            for path in paths {
                let versions = self.written.versions(&path, self.budget)?;
                self.keep(versions.len() * (STRING_BYTES + path.len()))?;
                found.extend(versions.into_iter().map(|version| (path.clone(), version)));
            }
        }
        Ok(found)
    }

    /// The paths of the written files at any depth below a folder. They matter only after outside content.
    pub(super) fn written_below(&self, folder: &str) -> Limited<Vec<String>> {
        let mut found = Vec::new();
        for path in self.paths_of(folder)?.into_iter().filter(|_| !self.is_elsewhere) {
            let glob = match path.trim_end_matches('/') {
                "" | "." => COMPUTED.to_string(),
                path if path.starts_with('/') => format!("{path}/{COMPUTED}"),
                path => format!("{COMPUTED}{path}/{COMPUTED}"),
            };
            found.extend(self.written.for_origins(|| self.written.named_by(&glob, self.budget))?);
        }
        Ok(found)
    }

    pub(super) fn run_named(
        &mut self,
        program: Option<&str>,
        name: &str,
        arguments: &[String],
        is_sourced: bool,
    ) -> Limited {
        for (path, version) in self.written_as(name)? {
            self.run_version(FileRun { program, path: &path, arguments, is_sourced }, &version)?;
        }
        Ok(())
    }

    pub(super) fn run_version(&mut self, run: FileRun<'_>, version: &Version) -> Limited {
        // A file that runs itself has been read with these arguments.
        self.keep(size_of_words(run.arguments) + run.path.len())?;
        let key = [&[run.path.to_owned()], run.arguments].concat();
        if self.running.iter().filter(|own| own[0] == run.path).count() > 1 || self.running.contains(&key) {
            return Ok(());
        }
        self.running.push(key);
        self.run_text(run, &version.text, (!version.is_partial).then_some(1))?;
        self.running.pop();
        Ok(())
    }

    /// `first_line` is `None` for a part of a file whose rest is unknown.
    pub(super) fn run_text(&mut self, run: FileRun<'_>, text: &str, first_line: Option<usize>) -> Limited {
        if text.len() > MAX_SCRIPT_BYTES {
            return Err(PastLimit::Size);
        }
        self.keep(STRING_BYTES + run.path.len())?;
        let location = Location { file: run.path.into(), line: first_line };
        let usual = USUAL_PROGRAMS
            .iter()
            .find(|(end, _)| run.path.ends_with(end))
            .map_or("bash", |(_, program)| program);
        let program =
            run.program.map(str::to_owned).or_else(|| program_in(text)).unwrap_or_else(|| usual.to_owned());
        let is_test = program == PYTHON_TESTS;
        let (before, first_change, first_text) =
            (self.state.clone(), self.written.count(), self.pipeline_text.len());
        let outer = (self.location.replace(location.clone()), self.stdin.take(), self.may_have_exited);
        self.uncaptured(|shell| match programs::program(&program).runs {
            _ if shell.run_windows_file((&program, run), text, &location)? => Ok(()),
            Some(Runs::Shell) => shell.run_shell_text(run, text, &location),
            _ => {
                let Some(language) = language_of(if is_test { "python" } else { &program }) else {
                    return shell.scan_code(text);
                };
                let (path, arguments) = (Some(run.path), run.arguments);
                shell.run_code(&Program {
                    earlier: &[],
                    language,
                    text,
                    path,
                    first_line,
                    arguments,
                    preloaded: &[],
                    is_test,
                })
            }
        })?;
        (self.location, self.stdin, self.may_have_exited) = outer;
        // What it holds has a grant of its own, so the grant for running it outlasts an edit.
        self.pipeline_text.truncate(first_text);
        self.written.doubt_from(first_change, self.budget)?;
        self.leave_file(before, run.is_sourced)
    }

    /// A sourced file may have changed the shell, which is a further reading of what follows.
    fn leave_file(&mut self, before: State, is_sourced: bool) -> Limited {
        let change_count = self.written.count();
        if is_sourced {
            self.merge_state(before.clone())?;
            let entered = std::mem::replace(&mut self.state.directory, before.directory.clone());
            self.state.other_directories.retain(|other| *other != before.directory);
            self.state.other_directories.extend((entered != before.directory).then_some(entered));
            self.state.positional = before.positional;
        } else {
            self.state = before;
        }
        self.state.change_count = change_count;
        Ok(())
    }

    fn run_shell_text(&mut self, run: FileRun<'_>, text: &str, location: &Location) -> Limited {
        self.keep(size_of_words(run.arguments))?;
        if !run.is_sourced {
            // Which of the variables are exported is not known.
            self.merge_state(State { variables: Rc::default(), ..self.state.clone() })?;
            self.state.functions = Rc::default();
            self.set_variable("0", vec![run.path.to_owned()])?;
        }
        self.set_variable("BASH_SOURCE", vec![run.path.to_owned()])?;
        if !run.is_sourced || !run.arguments.is_empty() {
            self.state.positional = Some(run.arguments.into());
        }
        self.forget(super::wrappers::UNKNOWN_VARIABLE)?;
        let source = self.as_source(text.trim_start_matches('\u{feff}'))?.replace("\r\n", "\n");
        let deferred = std::mem::take(&mut self.deferred);
        if !self.run_source(&source, location)? && location.line.is_none() {
            // A part may start or end in the middle of a compound command.
            for line in source.lines().map(without_keywords) {
                self.run_source(line, location)?;
            }
        }
        // A function that the file never calls does not run.
        let traps = std::mem::take(&mut self.deferred).into_iter().filter(super::Callable::is_text);
        self.deferred = traps.collect();
        self.read_deferred(source.contains("export -f"))?;
        self.deferred = deferred;
        Ok(())
    }

    /// Returns whether all of it parses.
    fn run_source(&mut self, source: &str, location: &Location) -> Limited<bool> {
        let script = syntax::parse_file(source, location, self.budget)?;
        self.in_inner_script(|shell| shell.sequence(&script.statements, &Stream::Unknown))?;
        Ok(script.is_complete)
    }

    /// A database's client that takes its statements from a file is also read as if they were on its input.
    fn follow_statements(&mut self, command: &RecordedCommand<'_>) -> Limited {
        let mut files = Vec::new();
        for content in self.input_content() {
            let Content::File(path) = content else { continue };
            files.extend(
                self.written.versions(&path, self.budget)?.into_iter().map(|own| (path.to_string(), own)),
            );
        }
        for word in command.words() {
            let name = word.rsplit(['=', ' ']).next().unwrap_or_default();
            if [".sql", ".cql", ".js"].iter().any(|end| name.ends_with(end)) {
                files.extend(self.written_as(name)?);
            }
        }
        let Some(own) = self.wrapper.clone() else { return Ok(()) };
        for (path, version) in files {
            self.keep(size_of::<Command>() + 2 * size_of_words(&own.words) + own.source.len() + path.len())?;
            // A yes is for these statements, whatever the file holds later.
            self.keep(2 * (size_of_words(&own.words) + version.text.len()))?;
            let text = format!("{} <<< {}", own.words.join(" "), version.text);
            let pipeline = Some(Arc::new(Pipeline { text, directory: own.directory.clone() }));
            let fed = Command { input: Some(version.text), ..Command::clone(&own) };
            let found_in = Some(Location { file: path.into(), line: None });
            self.record(Action { found_in, pipeline, ..Action::new(Target::Execute(Arc::new(fed))) })?;
        }
        Ok(())
    }
}

/// The one that a `#!` line names.
fn program_in(text: &str) -> Option<String> {
    let line = text.trim_start_matches('\u{feff}').lines().next()?.strip_prefix("#!")?;
    let is_known = |name: &String| matches!(programs::program(name).runs, Some(Runs::Shell | Runs::Code));
    let names: Vec<_> = line.split_whitespace().take(8).map(programs::name_of).collect();
    let other = |name: &String| match name.as_str() {
        "bun" | "deno" => Some("node".to_owned()),
        "uv" => Some("python".to_owned()),
        "env" => None,
        _ => (!name.starts_with('-') && !name.contains(COMPUTED)).then(|| name.clone()),
    };
    names.iter().find(|name| is_known(name)).cloned().or_else(|| names.iter().find_map(other))
}

/// A line without the words that belong to a compound command around it.
fn without_keywords(line: &str) -> &str {
    let starts = ["if ", "elif ", "then ", "else ", "while ", "until ", "do "];
    let line = starts.iter().fold(line.trim(), |line, word| line.strip_prefix(word).unwrap_or(line));
    ["then", "do", "fi", "done", ";;"].iter().fold(line, |line, word| {
        line.strip_suffix(word).filter(|rest| *word == ";;" || rest.trim_end().ends_with(';')).unwrap_or(line)
    })
}
