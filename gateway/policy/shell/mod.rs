//! Finding every command that a shell script would run, and the files that it names.
//!
//! Nothing is executed. Values are followed as far as the text tells them; the rest is marked as
//! computed, and a command whose effect depends on such a value is unreadable.

mod command;
mod depth;
mod expand;
mod files;
mod syntax;
mod template;

use std::collections::HashMap;
use std::sync::Arc;

use shuck_parser::parser::Parser;

use super::action::{Action, Command, Target};
use super::path::Place;

pub const MAX_SCRIPT_BYTES: usize = 1 << 20;
const MAX_NESTING: usize = 128;
/// Scripts inside scripts. Each parse may use over a megabyte of stack, on top of the walk's.
const MAX_SCRIPT_DEPTH: usize = 16;
/// Bounds the bytes that parsing and expanding may go through, whatever multiplies them.
const WORK_BUDGET: usize = 64 * MAX_SCRIPT_BYTES;
/// How many values a variable, or a command through its variables, is followed with.
const MAX_READINGS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PastLimit {
    #[error("its script is past the limit of 1 MiB")]
    Size,
    #[error(
        "its script is past the limit of {MAX_NESTING} levels of nesting, or of what the parser can follow"
    )]
    Nesting,
    #[error("its script is past the limit of what can be expanded")]
    Work,
}

/// The actions of `script`, run in `directory`.
pub fn read_script(script: &str, directory: Option<&str>, place: &Place) -> Result<Vec<Action>, PastLimit> {
    if script.len() > MAX_SCRIPT_BYTES {
        return Err(PastLimit::Size);
    }
    let mut reader = Reader {
        place,
        state: State { directory: directory.map(Arc::from), ..State::default() },
        actions: Vec::new(),
        trace: Vec::new(),
        inferred: false,
        nesting: 0,
        script_depth: 0,
        calls: Vec::new(),
        work: 0,
    };
    reader.script(script, &Input::Nothing)?;
    Ok(reader.actions)
}

/// Words as one command line that a shell reads back as the same words.
pub fn join_quoted<S: AsRef<str>>(words: &[S]) -> String {
    let quote = |word: &str| {
        let is_plain = !word.is_empty()
            && word
                .chars()
                .all(|letter| letter.is_alphanumeric() || letter < '\t' || "-_./:=@%+,".contains(letter));
        if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.iter().map(|word| quote(word.as_ref())).collect::<Vec<_>>().join(" ")
}

type Read<T = ()> = Result<T, PastLimit>;

struct Reader<'p> {
    place: &'p Place,
    state: State,
    actions: Vec<Action>,
    /// The commands and redirects of the current pipeline, for a grant's key.
    trace: Vec<String>,
    /// Inside a command that needs its own allow, such as `sudo`.
    inferred: bool,
    nesting: usize,
    script_depth: usize,
    /// The functions being read, so that recursion ends.
    calls: Vec<String>,
    work: usize,
}

/// What a subshell would not pass back.
#[derive(Clone, Debug, Default)]
struct State {
    directory: Option<Arc<str>>,
    /// Where the script would be if a conditional `cd` did not happen.
    other_directories: Vec<Option<Arc<str>>>,
    /// Every value that a variable may have. Shared, since most subshells change nothing.
    variables: Arc<HashMap<String, Vec<String>>>,
    /// The arguments of the current function or `sh -c`, if known.
    positional: Option<Arc<[String]>>,
    /// Each function's source.
    functions: Arc<HashMap<String, Arc<str>>>,
}

/// What flows into or out of a command.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Input {
    #[default]
    Nothing,
    Text(Arc<str>),
    File,
    /// Another program's output.
    Unknown,
}

impl Reader<'_> {
    /// Parses and reads a script in the current state, and returns what it prints.
    fn script(&mut self, source: &str, input: &Input) -> Read<Input> {
        let Some(file) = self.parse(source)? else { return Ok(Input::Unknown) };
        self.deeper(|reader| reader.sequence(&file.body, source, input))
    }

    /// A script that does not parse is recorded as unreadable.
    fn parse(&mut self, source: &str) -> Read<Option<shuck_ast::File>> {
        self.spend(source.len())?;
        if !depth::is_safe_to_parse(source) {
            return Err(PastLimit::Nesting);
        }
        let parsed = Parser::with_fuel(source, 10_000 + 16 * source.len()).parse();
        if parsed.is_ok() {
            return Ok(Some(parsed.file));
        }
        let error = parsed.strict_error().to_string();
        // The parser tells its limits from syntax errors only in words.
        if ["too deep", "nesting", "depth"].iter().any(|limit| error.contains(limit)) {
            return Err(PastLimit::Nesting);
        }
        self.unreadable("the script does not parse as bash");
        Ok(None)
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.script_depth == MAX_SCRIPT_DEPTH {
            return Err(PastLimit::Nesting);
        }
        self.script_depth += 1;
        let result = read(self);
        self.script_depth -= 1;
        result
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        if self.nesting == MAX_NESTING {
            return Err(PastLimit::Nesting);
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    fn in_subshell<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        let outer = self.state.clone();
        let result = read(self);
        self.state = outer;
        result
    }

    /// After code that may not have run, what held before it may still hold.
    fn allow_for(&mut self, before: State) -> Read {
        let state = &mut self.state;
        for directory in before.other_directories.into_iter().chain([before.directory]) {
            if directory != state.directory
                && !state.other_directories.contains(&directory)
                && state.other_directories.len() < 8
            {
                state.other_directories.push(directory);
            }
        }
        if Arc::ptr_eq(&before.variables, &state.variables) {
            return Ok(());
        }
        for (name, old) in before.variables.iter() {
            let mut values = self.state.variables.get(name).cloned().unwrap_or_default();
            values.extend(old.iter().filter(|value| !values.contains(value)).cloned().collect::<Vec<_>>());
            self.set_variable(name, values)?;
        }
        Ok(())
    }

    fn set_variable(&mut self, name: &str, mut values: Vec<String>) -> Read {
        if values.len() > MAX_READINGS {
            values = vec![super::word::SPLITS.to_string()];
        }
        let copied = if Arc::strong_count(&self.state.variables) > 1 {
            self.state.variables.values().flatten().map(|value| value.len() + 32).sum()
        } else {
            0
        };
        self.spend(copied + values.iter().map(|value| value.len() + 8).sum::<usize>())?;
        Arc::make_mut(&mut self.state.variables).insert(name.to_owned(), values);
        Ok(())
    }

    fn spend(&mut self, work: usize) -> Read {
        self.work += work;
        if self.work > WORK_BUDGET { Err(PastLimit::Work) } else { Ok(()) }
    }

    fn push(&mut self, target: Target, inferred: bool) {
        self.actions.push(Action { inferred: inferred || self.inferred, ..Action::new(target) });
    }

    fn unreadable(&mut self, why: &str) {
        self.actions.push(Action::unreadable(Target::Execute(Command::default()), why));
    }
}
