//! The part of a profile that says how an administrator pins an agent to the gateway.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::pattern::Pattern;

/// An administrator's file. Its settings are named by their keys, joined with dots, and have the placeholders of a
/// credential helper's instructions.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ManagedSettings {
    /// The file is TOML if its name says so, and else JSON.
    pub linux: String,
    pub macos: String,
    pub windows: Option<String>,
    /// What keeps the agent on the gateway. `doctor` checks these.
    pub pins: BTreeMap<String, Pattern>,
    #[serde(default)]
    pub settings: BTreeMap<String, Pattern>,
    /// For a gateway that has to know who is calling, and holds the provider's key.
    #[serde(default)]
    pub with_helper: BTreeMap<String, Pattern>,
    #[serde(default)]
    pub without_helper: BTreeMap<String, Pattern>,
    /// Variables by which a user makes the agent leave the file out.
    #[serde(default)]
    pub escapes: Vec<String>,
    /// For the administrator.
    #[serde(default)]
    pub advice: String,
}

impl ManagedSettings {
    pub fn path_here(&self) -> &str {
        if cfg!(target_os = "macos") { &self.macos } else { &self.linux }
    }
}
