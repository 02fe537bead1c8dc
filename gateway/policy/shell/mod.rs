//! Finding every command that a shell script would run, and the files that it names.
//!
//! Nothing is executed. Values are followed as far as the text tells them; the rest is marked as
//! computed, and a command whose effect depends on such a value is unreadable.
//!
//! `syntax` parses a script, and the other files are one `Interpreter` that walks the tree.
//!
//! All of it is charged to the call's budget: `spend` for work, and `keep` for memory. Memory is
//! never given back, so what a script holds at any time is less than what it was charged.

mod assignments;
mod checks;
mod code;
mod code_traffic;
mod command;
mod compound;
mod content;
mod destinations;
mod evaluated;
mod expand;
mod fetches;
mod files;
mod items;
mod lists;
mod machine_values;
mod output;
mod parallel;
mod per_item;
mod project_tools;
mod redirects;
mod run_files;
mod run_indirectly;
mod state;
mod syntax;
mod tasks;
mod template;
mod test_runners;
#[cfg(test)]
mod tests;
mod traffic;
mod windows;
mod wrappers;
mod writes;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use super::action::{Action, Command, Location, Target};
use super::budget::{Budget, OverBudget, STEP};
use super::code::EarlierCode;
use super::path::Place;
use super::programs::Runs;
pub use super::written::MAX_SCRIPT_BYTES;
use super::written::{Change, Operation, WrittenFiles};
use checks::Checks;
use content::{Content, Contents};
use evaluated::Evaluated;
use machine_values::MachineValues;
use state::State;
use syntax::{DOES_NOT_PARSE, Function, Script};

/// Bounds the stack, for the parser and for the interpreter.
const MAX_NESTING: usize = 128;
/// Scripts inside scripts, and functions inside functions.
const MAX_SCRIPT_DEPTH: usize = 16;
/// A script that ends inside more expansions than this is refused even where the policy lets
/// unreadable calls through. No script that parses is affected.
const MAX_UNCLOSED: usize = 8;
/// How many values a variable is followed with, and how many combinations of its variables a command is.
const MAX_READINGS: usize = 256;
/// What a string takes beside its text: its handle, and the allocator's smallest block.
const STRING_BYTES: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PastLimit {
    #[error("its script is past the limit of 1 MiB")]
    Size,
    #[error("its script is past the limit of {MAX_NESTING} levels of nesting that the parser follows")]
    Nesting,
    #[error("its script is past the limit of {MAX_UNCLOSED} expansions that the parser finds no end of")]
    Unclosed,
    #[error("its script is past the limit of {MAX_SCRIPT_DEPTH} scripts inside scripts")]
    Scripts,
    #[error(transparent)]
    Budget(#[from] OverBudget),
}

impl From<super::windows::Limit> for PastLimit {
    fn from(limit: super::windows::Limit) -> Self {
        match limit {
            super::windows::Limit::Depth => Self::Nesting,
            super::windows::Limit::Budget(overrun) => overrun.into(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Bash,
    PowerShell,
    /// That of an agent on Windows, which its user may have set to bash.
    LikelyPowerShell,
}

/// The actions of `script`, run in `directory`.
pub fn read_script(
    script: &str,
    directory: Option<&str>,
    place: &Place,
    budget: &Budget,
) -> Result<Vec<Action>, PastLimit> {
    read_script_among(&WrittenFiles::default(), &[], (Language::Bash, script), directory, place, budget)
}

/// The same, with what it runs of the files that the model has written. Its own changes are added to those.
/// `earlier_code` is what the interpreter of its first code has run before.
pub fn read_script_among(
    written: &WrittenFiles<'_>,
    earlier_code: &[EarlierCode],
    (language, script): (Language, &str),
    directory: Option<&str>,
    place: &Place,
    budget: &Budget,
) -> Result<Vec<Action>, PastLimit> {
    if script.len() > MAX_SCRIPT_BYTES {
        return Err(PastLimit::Size);
    }
    let mut shell = Interpreter {
        place,
        budget,
        written,
        earlier_code,
        state: State { change_count: written.count(), ..State::new(directory) },
        stdin: None,
        stdout: None,
        location: None,
        running: Vec::new(),
        is_elsewhere: false,
        may_have_exited: false,
        actions: Vec::new(),
        pipeline_text: Vec::new(),
        wrapper: None,
        last_command: None,
        upstream_start: 0,
        piped_start: 0,
        written_by: HashMap::new(),
        deferred: Vec::new(),
        read_texts: HashSet::new(),
        calls: Vec::new(),
        early_exits: Vec::new(),
        evaluated: Evaluated::default(),
        checks: Checks::default(),
        machine_values: MachineValues::default(),
        may_be_posix: false,
        substitutions: 0,
        substituted: Vec::new(),
        sourcing: None,
        nesting: 0,
        script_depth: 0,
    };
    match language {
        Language::Bash => shell.whole_script(script, &Stream::Nothing).map(drop)?,
        Language::PowerShell => shell.run_powershell(script, &Stream::Nothing)?,
        Language::LikelyPowerShell => shell.run_powershell_or_bash(script)?,
    }
    shell.mark_machine_values()?;
    for action in shell.actions.iter_mut().filter(|action| action.found_in.is_some()) {
        (action.inferred, action.unreadable) = (true, None);
    }
    if let Some(last) = shell.state.directory.filter(|last| Some(&**last) != directory) {
        written.add(Change::possible(&*last, Operation::Enter), budget)?;
    }
    Ok(shell.actions)
}

/// The command line of the program that `actions` leave waiting for input, if that is no shell.
pub fn repl_of(actions: &[Action]) -> Option<String> {
    let mut repl = None;
    for action in actions {
        let Target::Execute(command) = &action.target else { continue };
        let program = command.arguments().program;
        let is_wrapper = matches!(program.runs, Some(Runs::Plainly | Runs::Tool));
        let has_script = program.runs == Some(Runs::Shell) && command.arguments().has("-c");
        match command.program().as_str() {
            _ if action.unreadable.is_some() => return None,
            _ if program.repl => repl = Some(join_quoted(&command.words)),
            "" | "cd" | "export" | "source" | "." => {}
            _ if is_wrapper || has_script => {}
            _ => return None,
        }
    }
    repl
}

/// The files that `actions` run as code, as far as their names are known.
pub fn code_files(actions: &[Action]) -> Vec<String> {
    let file = |action: &Action| {
        let command = action.command()?;
        let name = match (&action.target, command.arguments().program.runs) {
            (Target::Execute(_), _) => {
                // A runner such as `uv run` takes a script by its bare name.
                let marks: &[char] = if command.wrapper.is_some() { &['/', '.'] } else { &['/'] };
                command.words.first().filter(|word| word.contains(marks))?.clone()
            }
            (Target::Read(_), Some(Runs::Shell | Runs::Code)) => {
                command.arguments().texts().first()?.to_string()
            }
            (Target::Read(path), _) if matches!(command.program().as_str(), "source" | ".") => {
                path.text().to_owned()
            }
            _ => return None,
        };
        let whole =
            if name.starts_with('/') { name } else { format!("{}/{name}", command.directory.as_deref()?) };
        (!super::word::is_computed(&whole) && !super::word::is_glob(&whole))
            .then(|| super::path::normalise(&whole))
    };
    actions.iter().filter_map(file).collect()
}

/// Whether a program takes its script from a text that a shell could read.
pub fn is_shell(program: &str) -> bool {
    super::programs::program(&super::programs::name_of(program)).runs == Some(Runs::Shell)
}

/// The option with which a shell takes a script, if it is one whose language is read.
pub fn script_option(shell: &str) -> Option<&'static str> {
    match super::programs::name_of(shell).as_str() {
        "powershell" | "pwsh" => Some("-Command"),
        "cmd" => Some("/c"),
        _ => is_shell(shell).then_some("-c"),
    }
}

/// Words as one command line that a shell reads back as the same words.
pub fn join_quoted<S: AsRef<str>>(words: &[S]) -> String {
    let mut line = String::new();
    for word in words.iter().map(AsRef::as_ref) {
        if !line.is_empty() {
            line.push(' ');
        }
        let is_plain = |letter: char| {
            letter.is_alphanumeric()
                || matches!(letter, ..'\t' | '-' | '_' | '.' | '/' | ':' | '=' | '@' | '%' | '+' | ',')
        };
        if !word.is_empty() && word.chars().all(is_plain) {
            line.push_str(word);
        } else {
            line.extend(["'", &word.replace('\'', r"'\''"), "'"]);
        }
    }
    line
}

/// The memory that a copy of the words takes.
fn size_of_words<S: AsRef<str>>(words: &[S]) -> usize {
    words.iter().map(|word| STRING_BYTES + word.as_ref().len()).sum()
}

type Limited<T = ()> = Result<T, PastLimit>;

struct Interpreter<'p> {
    place: &'p Place,
    budget: &'p Budget,
    written: &'p WrittenFiles<'p>,
    /// For the first code that the script runs.
    earlier_code: &'p [EarlierCode],
    state: State,
    /// The current command's input, where that is known to the byte.
    stdin: Contents,
    /// What has been printed, while that goes to a file or a pipe.
    stdout: Option<Vec<Content>>,
    /// Of the current command, if it is in a written file.
    location: Option<Location>,
    /// The files and tasks being read, each with its arguments, so that recursion ends.
    running: Vec<Vec<String>>,
    /// The commands run on another machine, whose files are not the written ones.
    is_elsewhere: bool,
    /// The script may have ended, and succeeded, before the current command.
    may_have_exited: bool,
    actions: Vec<Action>,
    /// The commands and redirects of the current pipeline, for a grant's key.
    pipeline_text: Vec<String>,
    /// The command that runs the ones being read.
    wrapper: Option<Arc<Command>>,
    /// The latest command that the script itself spells, which its redirects belong to.
    last_command: Option<Arc<Command>>,
    /// The first of the actions whose output may flow into the current command.
    upstream_start: usize,
    /// The same, where only a pipe or a substitution counts, and not the unknown input of a script.
    piped_start: usize,
    /// For each file written so far, the programs whose output it holds.
    written_by: HashMap<String, Vec<String>>,
    /// Functions and traps, to be read at the end of their script.
    deferred: Vec<Callable>,
    /// The aliases and traps that have been read.
    read_texts: HashSet<Rc<str>>,
    /// The functions being read, so that recursion ends.
    calls: Vec<String>,
    /// The state at each `break`, `continue` and `return` that has not yet landed.
    early_exits: Vec<State>,
    evaluated: Evaluated,
    checks: Checks,
    machine_values: MachineValues,
    /// Whether the shell that runs the current script may be one such as dash.
    may_be_posix: bool,
    /// How many of `$(…)` and `<(…)` the current command is in.
    substitutions: usize,
    /// What the latest of them has printed.
    substituted: Vec<Content>,
    /// The scope of PowerShell, while a file is read in it.
    sourcing: Option<windows::Scope>,
    nesting: usize,
    script_depth: usize,
}

/// What flows into or out of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Stream {
    #[default]
    Nothing,
    Text(Arc<str>),
    File(Arc<str>),
    /// A list of files, with marks for what is not known of their names.
    Names(Arc<[String]>),
    /// Another program's output.
    Unknown,
}

/// Code that runs when its name is used or its event happens.
#[derive(Clone, Debug)]
enum Callable {
    Function(Rc<Function>),
    /// An alias or a trap, which is parsed when it runs.
    Text(Rc<str>),
}

impl Callable {
    fn is_text(&self) -> bool {
        matches!(self, Self::Text(_))
    }
}

impl Interpreter<'_> {
    /// Reads a shell's whole script. A function that it never calls by name may still be called, so
    /// that is read too, with unknown arguments.
    fn whole_script(&mut self, source: &str, input: &Stream) -> Limited<Stream> {
        let outer = std::mem::take(&mut self.deferred);
        let output = self.script(source, input)?;
        self.read_deferred(self.script_depth == 0 && source.contains("export -f"))?;
        self.deferred = outer;
        Ok(output)
    }

    fn read_deferred(&mut self, is_exported: bool) -> Limited {
        while let Some(callable) = self.deferred.pop() {
            if self.mark_as_read(&callable)? || is_exported {
                let changes = self.written.count();
                self.in_subshell(|shell| {
                    shell.state.positional = None;
                    shell.call(&callable, &Stream::Unknown)
                })?;
                self.written.doubt_from(changes, self.budget)?;
            }
        }
        Ok(())
    }

    /// Parses and reads a script in the current state, and returns what it prints.
    fn script(&mut self, source: &str, input: &Stream) -> Limited<Stream> {
        let script = syntax::parse(source, self.budget)?;
        if self.may_be_posix {
            self.posix_script(source, input)?;
        }
        self.in_inner_script(|shell| shell.parsed_script(&script, input))
    }

    /// Dash finds commands where bash does not: to it, `((a))` is two subshells.
    fn posix_script(&mut self, source: &str, input: &Stream) -> Limited {
        let Some(script) = syntax::parse_posix(source, self.budget)? else { return Ok(()) };
        let outer = (std::mem::take(&mut self.deferred), std::mem::take(&mut self.read_texts));
        let (texts, changes) = (self.pipeline_text.len(), self.written.count());
        self.further_reading(|shell| {
            shell.in_inner_script(|shell| {
                shell.parsed_script(&script, input)?;
                shell.read_deferred(false)
            })
        })?;
        self.pipeline_text.truncate(texts);
        self.written.forget_from(changes);
        self.state.change_count = changes;
        (self.deferred, self.read_texts) = outer;
        Ok(())
    }

    fn parsed_script(&mut self, script: &Script, input: &Stream) -> Limited<Stream> {
        let output = self.sequence(&script.statements, input)?;
        if script.is_complete {
            return Ok(output);
        }
        self.unreadable(DOES_NOT_PARSE)?;
        Ok(Stream::Unknown)
    }

    fn call(&mut self, callable: &Callable, input: &Stream) -> Limited<Stream> {
        match callable {
            Callable::Function(function) if function.body.redirects.is_empty() => {
                self.in_inner_script(|shell| shell.stage(&function.body, input))
            }
            // A grant for its commands has to repeat its redirects.
            Callable::Function(function) => {
                self.in_inner_script(|shell| shell.pipeline(std::slice::from_ref(&function.body), input))
            }
            Callable::Text(source) => self.script(source, input),
        }
    }

    /// Returns whether it had not been read before.
    fn mark_as_read(&mut self, callable: &Callable) -> Limited<bool> {
        Ok(match callable {
            Callable::Function(function) => !function.is_read.replace(true),
            Callable::Text(source) => {
                self.spend(STEP + source.len())?;
                self.read_texts.insert(Rc::clone(source))
            }
        })
    }

    fn in_inner_script<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        if self.script_depth == MAX_SCRIPT_DEPTH {
            return Err(PastLimit::Scripts);
        }
        self.script_depth += 1;
        let result = read(self);
        self.script_depth -= 1;
        result
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        if self.nesting == MAX_NESTING {
            return Err(PastLimit::Nesting);
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    fn spend(&self, work: usize) -> Limited {
        Ok(self.budget.spend(work)?)
    }

    fn keep(&self, bytes: usize) -> Limited {
        Ok(self.budget.keep(bytes)?)
    }

    /// [`join_quoted`], charged.
    fn quoted<S: AsRef<str>>(&self, words: &[S]) -> Limited<String> {
        for word in words.iter().map(AsRef::as_ref) {
            self.spend(4 * word.len())?;
            let quotes = word.bytes().filter(|byte| *byte == b'\'').count();
            self.keep(2 * (3 + word.len() + 3 * quotes))?;
        }
        Ok(join_quoted(words))
    }

    fn record(&mut self, action: Action) -> Limited {
        // A vector that doubles takes twice the size of its items.
        self.keep(2 * size_of::<Action>())?;
        self.actions.push(Action { found_in: action.found_in.or_else(|| self.location.clone()), ..action });
        Ok(())
    }

    /// The actions from `start` on, charged for one pass over them.
    fn actions_from(&mut self, start: usize) -> Limited<&mut [Action]> {
        self.spend(STEP / 2 * (self.actions.len() - start))?;
        Ok(&mut self.actions[start..])
    }

    fn unreadable(&mut self, why: &str) -> Limited {
        self.keep(size_of::<Command>() + STRING_BYTES + why.len())?;
        self.record(Action::unreadable(Target::Execute(Arc::default()), why))
    }
}
