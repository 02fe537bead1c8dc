//! The syntax tree. Lists are flat, so its depth follows the script's nesting and not its length.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use crate::policy::action::Location;

#[derive(Debug)]
pub struct Script {
    pub statements: Vec<Statement>,
    /// If not, these are the lines before a syntax error, which bash runs before it meets the error.
    pub is_complete: bool,
}

/// Pipelines joined by `&&` and `||`.
#[derive(Debug)]
pub struct Statement {
    /// Each with the operator before it, which is empty for the first.
    pub pipelines: Vec<(&'static str, Vec<Stage>)>,
    pub is_background: bool,
}

/// One command of a pipeline.
#[derive(Debug)]
pub struct Stage {
    /// The `|` or `|&` before it.
    pub pipe: Option<&'static str>,
    /// A `!` or `time` stands before its pipeline.
    pub has_prefix: bool,
    pub command: Command,
    pub redirects: Vec<Redirect>,
    /// For a command that a file spells itself.
    pub location: Option<Location>,
}

#[derive(Debug)]
pub enum Command {
    Simple(Simple),
    Compound(Box<Compound>),
    Function(Rc<Function>),
}

#[derive(Debug, Default)]
pub struct Simple {
    pub assignments: Vec<Assignment>,
    pub words: Vec<Word>,
    /// What follows `export`, `local` and their like, whose name is then the only word.
    pub declared: Option<Vec<Operand>>,
    /// The words as the script spells them.
    pub spelt: String,
}

#[derive(Debug)]
pub enum Operand {
    Word(Word),
    Assignment(Assignment),
}

#[derive(Debug)]
pub struct Assignment {
    pub name: String,
    /// The expansions in the brackets of `name[…]=`.
    pub subscript: Option<Word>,
    pub appends: bool,
    pub value: Value,
}

#[derive(Debug)]
pub enum Value {
    Scalar(Word),
    Array { elements: Vec<Word>, has_keys: bool },
}

#[derive(Debug)]
pub struct Function {
    /// `None` if it is computed.
    pub name: Option<String>,
    pub body: Stage,
    /// Set once the body has been interpreted.
    pub is_read: Cell<bool>,
}

#[derive(Debug)]
pub enum Compound {
    Subshell(Vec<Statement>),
    Group(Vec<Statement>),
    /// `branches` has every list after the first condition, since any of them may be skipped.
    If {
        condition: Vec<Statement>,
        branches: Vec<Vec<Statement>>,
    },
    /// `for` or `select`. Without `words`, it goes through the script's arguments.
    For {
        name: String,
        words: Option<Vec<Word>>,
        body: Vec<Statement>,
    },
    /// `while`, `until` or `for ((…))`. The body starts with the condition.
    Loop {
        header: Word,
        body: Vec<Statement>,
    },
    /// Each item is its patterns and its body.
    Case {
        subject: Word,
        items: Vec<(Word, Vec<Statement>)>,
    },
    /// The expansions in `[[ … ]]` or `(( … ))`.
    Test(Word),
    Coprocess(Stage),
}

#[derive(Debug)]
pub struct Redirect {
    /// A number, `{name}`, or nothing.
    pub descriptor: String,
    pub operator: &'static str,
    pub target: RedirectTarget,
}

#[derive(Debug)]
pub enum RedirectTarget {
    Word(Word),
    /// Its body comes after the end of the line, and is filled in there.
    Heredoc(Rc<OnceCell<Word>>),
}

pub type Word = Vec<Part>;

#[derive(Debug)]
pub enum Part {
    /// Text in which globs, braces and `~` count.
    Bare(String),
    /// Quoted or escaped text, which stands for itself.
    Quoted(String),
    /// `$name`, `${name}`, `${name:-default}`, or `${name:?}`, which requires a value.
    Variable { name: String, default: Option<String>, is_required: bool, quoted: bool },
    /// `${name:-~/rest}` or `${name:-$HOME/rest}`.
    VariableOrHome { name: String, rest: String, quoted: bool },
    /// `${name[@]}`.
    Array { name: String, quoted: bool },
    /// `${name:=…}`, which may set the variable.
    AssignedVariable { name: String, quoted: bool },
    /// `$(…)` or backticks.
    Output { script: Script, quoted: bool },
    /// `<(…)`, or `>(…)` if it is fed.
    Process { script: Script, is_fed: bool },
    /// The result of arithmetic.
    Number,
    /// Any other expansion.
    Unknown { quoted: bool },
    /// Expansions whose commands run, but whose values do not matter, as inside `${name#…}`.
    Effects(Word),
    /// Text that bash evaluates as arithmetic or as a variable's name, as the script spells it.
    Evaluated(String),
    /// Why the commands at this place cannot be told.
    Unreadable(&'static str),
}

/// A word's text, if it has neither quotes nor expansions.
pub fn bare_text(word: &[Part]) -> Option<&str> {
    if let [Part::Bare(text)] = word { Some(text) } else { None }
}

/// A word's text without its quotes, if it has no expansions.
pub fn literal_text(word: &[Part]) -> Option<String> {
    word.iter()
        .map(|part| match part {
            Part::Bare(text) | Part::Quoted(text) => Some(text.as_str()),
            _ => None,
        })
        .collect()
}

impl Simple {
    /// The command's name, if it has neither quotes nor expansions.
    pub fn bare_name(&self) -> Option<&str> {
        bare_text(self.words.first()?)
    }
}
