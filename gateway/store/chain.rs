//! Sealing one writer's events into a hash chain. docs/audit-format.md has the format. No I/O.

use std::collections::BTreeMap;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Id, now};
use crate::policy::hashing::digest;

pub const FORMAT: u64 = 1;
/// What a checkpoint's signature is over starts with this, so that it is good for nothing else.
pub const SIGNED_PREFIX: &str = "toolgate checkpoint ";

/// A chain's last event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub pos: u64,
    pub hash: String,
}

#[derive(Clone)]
pub(super) struct Chain {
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

impl Default for Head {
    fn default() -> Self {
        Self { seq: 0, pos: 0, hash: "0".repeat(64) }
    }
}

impl Chain {
    pub fn new() -> Self {
        Self { writer: Id::random(), head: Head::default(), unsigned: 0 }
    }

    /// `event` is a JSON object on one line.
    pub fn seal(&mut self, pos: u64, event: &str) -> String {
        self.unsigned += 1;
        self.extend(pos, event) + "}"
    }

    pub fn sign(
        &mut self,
        pos: u64,
        checkpoint: Checkpoint,
        heads: &BTreeMap<String, Head>,
        key: &Ed25519KeyPair,
    ) -> String {
        let event = json!({
            "id": Id::random(), "time": now(), "type": "checkpoint",
            "principal": null, "agent": null, "session": null, "parent": null, "policy": null,
            "key": hex::encode(key.public_key()), "heads": heads, "final": checkpoint.is_final, "pruned": checkpoint.pruned,
        });
        let line = self.extend(pos, &event.to_string());
        self.unsigned = 0;
        let signature = key.sign(format!("{SIGNED_PREFIX}{}", self.head.hash).as_bytes());
        format!(r#"{line},"signature":"{}"}}"#, hex::encode(signature))
    }

    /// The line as far as its hash.
    fn extend(&mut self, pos: u64, event: &str) -> String {
        let (writer, Head { seq, pos: after, hash: prev }) = (self.writer, &self.head);
        let (seq, fields) = (seq + 1, &event[..event.len() - 1]);
        let hashed = format!(
            r#"{fields},"v":{FORMAT},"pos":{pos},"writer":"{writer}","seq":{seq},"after":{after},"prev":"{prev}""#
        );
        self.head = Head { seq, pos, hash: digest(&hashed) };
        format!(r#"{hashed},"hash":"{}""#, self.head.hash)
    }
}
