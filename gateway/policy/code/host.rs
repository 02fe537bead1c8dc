//! What the reader of a program is given, and what it tells.

use super::meaning::Language;
use crate::policy::budget::OverBudget;
use crate::policy::written::{Operation, Version};

pub struct Program<'a> {
    pub language: Language,
    pub text: &'a str,
    /// `None` for code on a command line or on the input.
    pub path: Option<&'a str>,
    /// `None` for a part of a file whose rest is unknown.
    pub first_line: Option<usize>,
    pub arguments: &'a [String],
    /// Modules that the command line has it import first.
    pub preloaded: &'a [&'a str],
}

/// The reading is past a limit. The budget or the host knows which.
#[derive(Clone, Copy, Debug)]
pub struct Stopped;

impl From<OverBudget> for Stopped {
    fn from(_: OverBudget) -> Self {
        Self
    }
}

/// Paths start at the folder in which the program was started. Texts may have the marks of a shell word.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Effect {
    Script {
        text: String,
        directory: String,
        input: Option<String>,
    },
    Command {
        words: Vec<String>,
        directory: String,
        input: Option<String>,
    },
    File(FileUse, String),
    Transfer {
        kind: Transfer,
        from: String,
        to: String,
    },
    /// What is known of a file's new content.
    Change(String, Operation),
    /// A URL or a bare host.
    Fetch(String),
    /// The program evaluates what it has fetched.
    RunDownload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FileUse {
    Read,
    /// With all below it, as when it is packed.
    ReadTree,
    Overwrite,
    /// Any other change, such as appending to it, making it or setting its mode.
    Modify,
    Delete,
    DeleteTree,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Transfer {
    Copy,
    CopyTree,
    Move,
    Link,
}

#[derive(Clone, Copy, Debug)]
pub struct Site<'a> {
    /// `None` in code that is in no file.
    pub path: Option<&'a str>,
    pub line: Option<usize>,
}

/// The shell that has started the program.
pub trait Host {
    fn report(&mut self, effect: &Effect, site: Site<'_>) -> Result<(), Stopped>;
    /// Each text that the model may have written there, with the file's whole path.
    fn written(&mut self, path: &str) -> Result<Vec<(String, Version)>, Stopped>;
    /// The values that a variable of the environment may have. None if that is not known.
    fn variable(&mut self, name: &str) -> Result<Vec<String>, Stopped>;
    fn absolute(&mut self, path: &str) -> Result<String, Stopped>;
}
