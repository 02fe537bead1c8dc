//! What holds for each line alone, in a log and in a period's export: its seal, and whose keys that rests on. No I/O.

use std::collections::BTreeSet;

use super::Record;
use crate::event::{shortened, shown};
use crate::store::{PublicKey, Purpose, Seal};

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Fault(pub(super) String);

pub enum Trust {
    /// In hex.
    Only(Vec<String>),
    /// For whoever passes on which keys have signed, and leaves it to the reader to judge them.
    Any { seen: BTreeSet<String> },
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Counts {
    pub events: u64,
    pub checkpoints: u64,
    /// The events of which an erasure has left only the time.
    pub erased: u64,
    /// The events from which an erasure has taken a name.
    pub redacted: u64,
}

impl Fault {
    pub(super) fn at(number: u64, record: Record<'_>, what: &str) -> Self {
        let [id, seq, writer] = ["id", "seq", "writer"].map(|field| shortened(&record.text(field), 32));
        let name = if id.is_empty() {
            String::new()
        } else {
            format!(", event {id} (seq {seq} of writer {writer})")
        };
        Self(shown(&format!("line {number}{name}: {what}")))
    }
}

impl Trust {
    pub fn only(keys: &[PublicKey]) -> Self {
        Self::Only(keys.iter().map(hex::encode).collect())
    }

    /// `line` is without its line break. The error says what is wrong with it.
    pub(super) fn check(&mut self, line: &[u8], record: Record<'_>) -> Result<Seal, String> {
        let seal = Seal::check(line, record.0)?;
        seal.keys.iter().try_for_each(|key| self.require(key))?;
        Ok(seal)
    }

    pub(super) fn require(&mut self, key: &str) -> Result<(), String> {
        match self {
            Self::Only(keys) if keys.iter().any(|own| own == key) => Ok(()),
            Self::Only(_) => Err(format!(
                "it is signed by the key {}, which is not trusted; if it is yours, give it with --key",
                shortened(key, 64)
            )),
            Self::Any { seen } => {
                seen.insert(key.to_owned());
                Ok(())
            }
        }
    }

    /// The keys that have been taken on trust since the last call.
    pub(super) fn take_seen(&mut self) -> BTreeSet<String> {
        match self {
            Self::Only(_) => BTreeSet::new(),
            Self::Any { seen } => std::mem::take(seen),
        }
    }
}

impl Counts {
    pub(super) fn add(&mut self, record: Record<'_>, seal: &Seal) {
        self.events += 1;
        match seal.purpose {
            Some(Purpose::Checkpoint) => self.checkpoints += 1,
            Some(Purpose::Erasure) if record.is("erased") => self.erased += 1,
            Some(Purpose::Erasure) => self.redacted += 1,
            _ => {}
        }
    }
}
