//! Sealing one writer's events into a hash chain. docs/audit-format.md has the format. No I/O.

use std::collections::BTreeMap;
use std::fmt::Write;

use super::seal::Purpose;
use super::signing_key::SigningKey;
use crate::event::{self, Head, Id, LogEntry};
use crate::json::room::text_with_room;
use crate::policy::hashing::digest;

pub const FORMAT: u64 = 1;

/// More than the fields that a chain adds to an event.
const SEAL_BYTES: usize = 288;

#[derive(Clone)]
pub struct Chain {
    pub writer: Id,
    pub head: Head,
    /// How many events have come since the last checkpoint.
    pub unsigned: u64,
}

/// What a checkpoint says besides its own place.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checkpoint {
    /// The writer stops.
    pub is_final: bool,
    /// The events up to this position are removed with it.
    pub pruned: Option<u64>,
}

impl Chain {
    pub(crate) fn new() -> Self {
        Self { writer: Id::random(), head: Head::default(), unsigned: 0 }
    }

    /// The line in the log of an event, which is a JSON object.
    pub fn seal(&mut self, pos: u64, event: &str) -> String {
        self.unsigned += 1;
        self.extend(pos, event) + "}"
    }

    /// A checkpoint, and its line.
    pub fn sign(
        &mut self,
        pos: u64,
        Checkpoint { is_final, pruned }: Checkpoint,
        heads: BTreeMap<String, Head>,
        key: &SigningKey,
    ) -> (LogEntry, String) {
        let event = LogEntry::checkpoint(event::Checkpoint {
            key: hex::encode(key.public()),
            heads,
            is_final,
            pruned,
        });
        let line = self.sign_json(pos, event.json(), Purpose::Checkpoint, key);
        (event, line)
    }

    /// As [`Self::seal`], with a signature.
    pub fn sign_json(&mut self, pos: u64, event: &str, purpose: Purpose, key: &SigningKey) -> String {
        self.unsigned = 0;
        let line = self.extend(pos, event);
        line + &key.signature_field(purpose, &self.head.hash) + "}"
    }

    /// The line as far as its hash.
    fn extend(&mut self, pos: u64, event: &str) -> String {
        let (writer, Head { seq, pos: after, hash: prev }) = (self.writer, &self.head);
        let (seq, fields) = (seq + 1, &event[..event.len() - 1]);
        let mut line = text_with_room(fields.len() + SEAL_BYTES);
        write!(line, r#"{fields},"v":{FORMAT},"pos":{pos},"writer":"{writer}","seq":{seq},"after":{after},"prev":"{prev}""#)
            .expect("a string takes any text");
        self.head = Head { seq, pos, hash: digest(&line) };
        line.extend([r#","hash":""#, &self.head.hash, "\""]);
        line
    }
}
