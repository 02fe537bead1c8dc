//! The part of a profile that says where an agent keeps its base URLs, and how to change them for
//! one run. A setting is named by its keys, joined with dots; `*` stands for any provider.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::profile::Regex;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Launch {
    pub programs: Vec<String>,
    /// JSON, TOML or `.env` files; later ones win. A relative one may be in any folder above, too.
    pub settings: Vec<String>,
    pub profile: Option<ChosenSettings>,
    pub overlay: Option<Overlay>,
    pub endpoints: Vec<Endpoint>,
    pub header_variable: Option<HeaderVariable>,
    /// The agent may send no session id of its own.
    pub gives_session: bool,
    /// Variables that make the agent ignore its base URL.
    pub bypasses: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// The lasting settings, for a person. `{gateway}` stands for its address.
    pub instructions: String,
}

/// The `[sandbox]` table of a profile. Relative paths start in the project, and a folder ends in a slash.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    /// The folders that the agent writes for itself.
    pub state: Vec<String>,
    /// Files that mix its state with settings. It gets a copy, so its changes do not last.
    pub copied: Vec<String>,
    /// Its settings and hooks, which stay read-only in every agent's sandbox.
    pub guarded: Vec<String>,
    /// They are hidden in every other agent's sandbox.
    pub login: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// It makes a sandbox of its own.
    pub mounts: bool,
}

/// One more settings file, which a flag chooses.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChosenSettings {
    pub flags: Vec<String>,
    /// `{name}` stands for the flag's value.
    pub file: String,
}

/// How settings are laid over the agent's files.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Overlay {
    /// A flag that takes a JSON object.
    JsonArgument(String),
    /// The spellings of a flag that takes one `key=value` of TOML.
    TomlArguments(Vec<String>),
    /// A variable that holds a JSON object.
    JsonVariable(String),
    /// A variable that names the folder of the first settings file, of which a copy is made.
    FolderVariable(String),
}

/// One base URL that the agent may use.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Endpoint {
    pub variable: Option<String>,
    /// The variables for the provider's key. The first gets the toolgate key where the gateway holds that.
    pub keys: Vec<String>,
    /// More variables that may hold it. They are never set.
    pub reads: Vec<String>,
    pub setting: Option<String>,
    /// A setting that names the one provider in use.
    pub selected_by: Option<String>,
    /// A setting that holds extra headers.
    pub headers: Option<String>,
    /// Its path on the gateway, when nothing sets it.
    pub default: Option<String>,
    pub login: Option<Login>,
}

/// A variable that holds extra headers, each as `name: value`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HeaderVariable {
    pub name: String,
    pub separator: String,
}

/// A login that has another default.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Login {
    /// The login is in use if this file matches.
    pub file: String,
    pub matches: Regex,
    /// A variable that takes precedence over it.
    pub unless: String,
    pub default: String,
}
