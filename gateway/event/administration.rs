//! The fields of the events about the gateway itself, and about what people do to it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::id::Id;
use crate::policy::action::Scope;

#[derive(Clone, Debug, Serialize)]
pub struct Start {
    pub version: &'static str,
    pub config: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Reload {
    pub applied: bool,
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Checkpoint {
    /// The public one, in hex.
    pub key: String,
    /// The last events of other writers.
    pub heads: BTreeMap<String, Head>,
    #[serde(rename = "final")]
    pub is_final: bool,
    pub pruned: Option<u64>,
}

/// The last event of a writer's chain.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    pub seq: u64,
    pub pos: u64,
    pub hash: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct KeyDetails {
    pub key_id: Id,
    pub groups: Vec<String>,
    pub console: bool,
    pub expires: Option<String>,
}

/// A grant is taken back.
#[derive(Clone, Debug, Serialize)]
pub struct Revocation {
    pub revoked_by: String,
    pub grant: Id,
    pub tool: String,
    pub action: String,
    pub path: String,
}

/// An exception from "Always allow" is stored, confirmed or removed.
#[derive(Clone, Debug, Serialize)]
pub struct ExceptionDetails {
    pub exception: Id,
    pub rule: String,
    pub project: String,
    #[serde(flatten)]
    pub scope: Scope,
    pub expires: Option<String>,
    pub confirmed: bool,
}

/// A sandbox has started, or wants a tunnel.
#[derive(Clone, Debug, Serialize)]
pub struct SandboxNote {
    pub program: Option<String>,
    pub cwd: Option<String>,
    pub host: Option<String>,
    pub allowed: Option<bool>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fork {
    pub request: u64,
    pub model: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Purge {
    pub of_principal: Option<String>,
    pub unused_since: Option<String>,
    pub memories: usize,
    pub captures: usize,
    pub grants: usize,
    pub definitions: usize,
    pub exceptions: usize,
}

/// Somebody is shown the data of others.
#[derive(Clone, Debug, Serialize)]
pub struct Read {
    /// The page, the route of the API, or the command.
    pub what: String,
    /// `None` for everybody's.
    pub of_principal: Option<String>,
}

/// How much a restored store has lost, because it was withdrawn after the backup.
#[derive(Clone, Debug, Serialize)]
pub struct Restore {
    /// When the list of what holds was saved, if there was one.
    pub saved: Option<String>,
    #[serde(rename = "revoked_keys")]
    pub keys: usize,
    pub sign_ins: usize,
    pub grants: usize,
    pub exceptions: usize,
    #[serde(rename = "disabled_names")]
    pub disabled: usize,
    #[serde(rename = "erased_names")]
    pub erased: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Backup {
    pub path: String,
}

impl Default for Head {
    /// What a chain's first event follows.
    fn default() -> Self {
        Self { seq: 0, pos: 0, hash: "0".repeat(64) }
    }
}
