//! The keys of state records, which are digests.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use crate::policy::hashing::PartHasher;

/// What the store has under some keys.
pub type StateValues = HashMap<Key, String>;

/// Where a state record is kept. Every key covers its principal, so none is found by another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Key {
    pub kind: &'static str,
    pub digest: [u8; 32],
}

#[derive(Clone)]
pub struct KeyBuilder {
    kind: &'static str,
    hasher: PartHasher,
}

/// A part of the digest tells keys apart well enough, and a request hashes several for each step of its history.
impl Hash for Key {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(&self.digest[..16]);
    }
}

impl Key {
    /// The kind that says whose a stored response is. It holds no text, and no purge removes it.
    pub const OWNER: &str = "owner";

    /// The kind that lists the messages in Slack which are still to be updated. It holds no text either.
    pub const SLACK_POSTS: &str = "slack-posts";

    /// The kind that says that a person has been told of a budget. Its value starts with the day on which that resets.
    pub const BUDGET_NOTICE: &str = "budget-notice";

    /// The kinds that only keep an event from being logged twice. A commit tests them, and no request reads them.
    pub const MARKS: [&str; 3] = ["logged", "notified", "redaction"];

    pub fn builder(kind: &'static str, principal: &str) -> KeyBuilder {
        KeyBuilder { kind, hasher: PartHasher::default() }.with(kind).with(principal)
    }

    pub fn is_mark(&self) -> bool {
        Self::MARKS.contains(&self.kind)
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.digest
    }
}

impl KeyBuilder {
    pub fn with(self, part: impl AsRef<[u8]>) -> Self {
        Self { hasher: self.hasher.with(part), ..self }
    }

    pub fn finish(self) -> Key {
        Key { kind: self.kind, digest: self.hasher.finish() }
    }
}
