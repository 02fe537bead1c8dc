//! Names for stored things: random ones for people, and digests for lookups.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::policy::hashing::PartHasher;

/// Crockford's base 32, which has no letters that look alike.
const ALPHABET: &[u8; 32] = b"0123456789ABCDEFGHJKMNPQRSTVWXYZ";

/// Sixty random bits, as a person can type them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Id([u8; Id::LENGTH]);

#[derive(Debug, thiserror::Error)]
#[error("an id is {} letters and digits", Id::LENGTH)]
pub struct NotAnId;

impl Id {
    pub const LENGTH: usize = 12;

    pub fn random() -> Self {
        let mut bytes = [0; Self::LENGTH];
        getrandom::fill(&mut bytes).expect("the system has a source of randomness");
        Self(bytes.map(|byte| ALPHABET[usize::from(byte) % ALPHABET.len()]))
    }
}

impl FromStr for Id {
    type Err = NotAnId;

    fn from_str(text: &str) -> Result<Self, NotAnId> {
        let letters = <[u8; Self::LENGTH]>::try_from(text.as_bytes())
            .map_err(|_| NotAnId)?
            .map(|letter| letter.to_ascii_uppercase());
        letters.iter().all(|letter| ALPHABET.contains(letter)).then_some(Self(letters)).ok_or(NotAnId)
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&String::from_utf8_lossy(&self.0))
    }
}

impl From<Id> for String {
    fn from(id: Id) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for Id {
    type Error = NotAnId;

    fn try_from(text: String) -> Result<Self, NotAnId> {
        text.parse()
    }
}

/// Where a memory is kept. Every key covers its principal, so none is found by another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(super) kind: &'static str,
    pub(super) digest: [u8; 32],
}

#[derive(Clone)]
pub struct KeyBuilder {
    kind: &'static str,
    hasher: PartHasher,
}

impl Key {
    /// The kind that says whose a stored response is. It holds no text, and no purge removes it.
    pub const OWNER: &str = "owner";

    pub fn builder(kind: &'static str, principal: &str) -> KeyBuilder {
        KeyBuilder { kind, hasher: PartHasher::default() }.with(kind).with(principal)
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
