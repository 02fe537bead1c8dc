//! One change to one file, and one text that a file may hold.

use std::sync::Arc;

use crate::policy::budget::STEP;
use crate::policy::word::COMPUTED;

/// The most that is read as one script.
pub const MAX_SCRIPT_BYTES: usize = 1 << 20;
/// Of a longer text it is only kept that it is too long to run.
const MAX_KEPT_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Change {
    /// Absolute, unless the working directory is unknown.
    pub path: String,
    pub operation: Operation,
    /// If not, what the file held before may still be there.
    pub is_certain: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    Put(Version),
    Append(Arc<str>),
    Replace {
        old: String,
        new: String,
        is_everywhere: bool,
    },
    /// From this file or folder.
    Copy(String),
    /// To this file or folder, whose later changes show too.
    Link(String),
    Delete,
    /// The path is the folder in which a script has ended, where some agents start their next one.
    Enter,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    /// A value that only running a script would tell is [`crate::policy::word::COMPUTED`].
    pub text: Arc<str>,
    /// It was edited into a file whose other text is unknown.
    pub is_partial: bool,
}

impl Version {
    pub fn whole(text: impl AsRef<str>) -> Self {
        // A copy of the largest call would take the gateway past its bound on memory.
        let text = match text.as_ref() {
            long if long.len() > MAX_KEPT_BYTES => COMPUTED.to_string().repeat(MAX_SCRIPT_BYTES + 1).into(),
            text => text.into(),
        };
        Self { text, is_partial: false }
    }

    pub fn partial(text: impl Into<Arc<str>>) -> Self {
        Self { text: text.into(), is_partial: true }
    }
}

impl Change {
    pub fn certain(path: impl Into<String>, operation: Operation) -> Self {
        Self { path: path.into(), operation, is_certain: true }
    }

    pub fn possible(path: impl Into<String>, operation: Operation) -> Self {
        Self { is_certain: false, ..Self::certain(path, operation) }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let texts = match &self.operation {
            Operation::Put(Version { text, .. }) | Operation::Append(text) => text.len(),
            Operation::Replace { old, new, .. } => old.len() + new.len(),
            Operation::Copy(path) | Operation::Link(path) => path.len(),
            Operation::Delete | Operation::Enter => 0,
        };
        3 * STEP + self.path.len() + texts
    }
}
