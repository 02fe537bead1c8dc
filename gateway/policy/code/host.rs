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
    /// What the same interpreter has run before. Its names are known, and what it has done is not reported again.
    pub earlier: &'a [EarlierCode],
    /// A runner of tests loads it, and calls its tests.
    pub is_test: bool,
}

#[derive(Clone)]
pub struct EarlierCode {
    pub text: String,
    /// It may have ended after any of its statements.
    pub has_failed: bool,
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
    /// A command that would do the same. It is not run.
    Like(Vec<String>),
    Reach {
        contact: Contact,
        /// A URL or a bare host.
        address: String,
        /// Rules for `WebFetch` are to see its host.
        is_fetch: bool,
    },
    /// A message goes to this address.
    Mail(String),
    /// The file may get what the program has fetched.
    Save(String),
    Unpack {
        from: String,
        to: String,
    },
    /// All that it runs or imports, if they exist.
    RunFiles(Vec<String>),
    /// It runs code that may be what it has fetched.
    RunAnswer,
    /// It certainly does.
    RunDownload,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Contact {
    /// The name of a host is resolved.
    LookUp,
    Read,
    Install,
    Send,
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
    /// The values that a variable of the environment may have. `None` is the one that the user has given it.
    fn variable(&mut self, name: &str) -> Result<Vec<Option<String>>, Stopped>;
    fn absolute(&mut self, path: &str) -> Result<String, Stopped>;
}
