//! What a call does with a secret. Conditions see it, and the log keeps it for backtests.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SecretUse {
    /// The position of the call's part that has it.
    pub part: usize,
    pub placeholder: String,
    pub state: State,
    #[serde(rename = "use")]
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The model has written the value itself, or a file that the call sends has it.
    Literal,
    /// A placeholder for which the request's history has one value.
    Known,
    Unknown,
    /// The history has several.
    Ambiguous,
}

/// From the most harmless on. Where one mention has several, the last counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Usage {
    /// A search, a description or a sub-agent's task. No value is put back there.
    Look,
    /// The text that an edit expects to find.
    OldText,
    /// It goes into the file that it was read from.
    OwnFile,
    Environment,
    /// Of a request to its issuer, or to the host of the URL that held it.
    Credential,
    /// It stays on the machine, as far as the call tells.
    Other,
    /// It leaves in any other way, or goes into a commit.
    Sent,
}

impl State {
    pub const NAMES: [&str; 4] = ["literal", "known", "unknown", "ambiguous"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}

impl Usage {
    pub const NAMES: [&str; 7] =
        ["look", "old-text", "own-file", "environment", "credential", "other", "sent"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }
}
