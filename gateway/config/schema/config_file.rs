//! The format of `toolgate.toml`. The comments on its keys go into the JSON Schema.

use std::collections::BTreeMap;
use std::num::{NonZeroU16, NonZeroU32, NonZeroUsize};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::auth::Auth;
use super::exception::{ExceptionEntry, Lifetime};
use super::listing::{Listed, NameOrListing};
use super::policy_file::AnswerPlace;
use super::quotas::Quota;
use super::slack::SlackTable;
use super::upstream::UpstreamEntry;
use super::values::{Address, Time, Url};
use crate::audit::spending::ReportSettings;
use crate::policy::compaction::CompactionTable;

/// The configuration of toolgate. Relative paths start at this file's folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolgate configuration")]
pub struct ConfigFile {
    /// Where agents connect. The default is "127.0.0.1:8787".
    pub listen: Option<Address>,
    /// Where the admin API listens. The default is "127.0.0.1:8788".
    pub admin_listen: Option<Address>,
    /// How agents on other machines reach the gateway.
    #[schemars(with = "Option<String>")]
    pub public_url: Option<Url>,
    /// How people reach the console, for the links in notices.
    #[schemars(with = "Option<String>")]
    pub admin_url: Option<Url>,
    /// For the agents' port.
    pub tls: Option<Tls>,
    pub admin_tls: Option<Tls>,
    pub auth: Auth,
    pub store: Store,
    pub sandbox: Sandbox,
    /// The folder of the store and the admin token.
    pub data_dir: Option<String>,
    pub mode: Mode,
    /// Another mode for some people. The strictest that covers a caller holds.
    #[schemars(with = "Vec<ScopedMode>")]
    pub modes: Vec<Spanned<ScopedMode>>,
    pub quotas: Vec<Quota>,
    /// How the bill is split.
    pub report: ReportSettings,
    /// Packs such as "builtin:baseline", which is the default, policy files, and the agents' own settings and hooks.
    #[schemars(with = "Option<Vec<NameOrListing>>")]
    pub policies: Option<Vec<Spanned<Listed>>>,
    /// Exit 1 from a hook in an agent's own file is a failure, and no warning.
    pub strict_hooks: bool,
    /// Agent profiles of your own.
    #[schemars(with = "Vec<String>")]
    pub profiles: Vec<Spanned<String>>,
    /// A PEM file of roots to trust beside the platform's.
    #[schemars(with = "Option<String>")]
    pub extra_ca: Option<Spanned<String>>,
    /// Values of the Host header to accept beside local ones.
    pub allowed_hosts: Vec<String>,
    /// Values of the Origin header to accept beside local ones.
    pub allowed_origins: Vec<String>,
    /// How long open replies may go on after SIGTERM. The default is "25s".
    pub shutdown_timeout: Option<Time>,
    /// Providers, by the name that starts their path on the gateway.
    #[schemars(with = "BTreeMap<String, UpstreamEntry>")]
    pub upstreams: BTreeMap<Spanned<String>, UpstreamEntry>,
    /// A rule's id, and what to make of that rule.
    #[schemars(with = "BTreeMap<String, Override>")]
    pub overrides: BTreeMap<Spanned<String>, Override>,
    /// Each lifts one rule, as narrowly as it says.
    pub exceptions: Vec<ExceptionEntry>,
    /// A rule's id, or "*" for all others, and how long an "Always allow" for it may last.
    #[schemars(with = "BTreeMap<String, Lifetime>")]
    pub always_allow: BTreeMap<Spanned<String>, Lifetime>,
    pub approvals: Approvals,
    #[schemars(with = "Option<SlackTable>")]
    pub slack: Option<Spanned<SlackTable>>,
    pub audit: Audit,
    pub telemetry: Telemetry,
    #[schemars(with = "Option<Loops>")]
    pub loops: Option<Spanned<Loops>>,
    pub limits: Limits,
    pub compaction: Option<CompactionTable>,
}

/// From the strictest on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Verdicts hold.
    #[default]
    Enforce,
    /// Every ask is answered with yes.
    Yolo,
    /// The log says what would have happened, and nothing is stopped.
    Observe,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Override {
    Off,
    Observe,
    Allow,
    Ask,
    Deny,
    Halt,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ScopedMode {
    pub mode: Mode,
    #[serde(default)]
    pub groups: Vec<String>,
    #[serde(default)]
    pub principals: Vec<String>,
}

/// What `toolgate run --sandbox` opens up.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sandbox {
    /// More folders that can be written, such as build caches.
    pub writable: Vec<String>,
    /// Paths that would be hidden, and can be read.
    pub readable: Vec<String>,
    /// Hosts that can be reached through HTTPS_PROXY, such as "*.example.com" or "example.com:8443".
    #[schemars(with = "Vec<String>")]
    pub hosts: Vec<crate::sandbox::relay::Host>,
    /// The ports of servers in the sandbox that this machine can open, such as a development server's.
    #[schemars(with = "Vec<u16>")]
    pub expose_ports: Vec<crate::sandbox::ports::Port>,
    /// The ports of servers on this machine that the sandbox can reach, such as a database's.
    #[schemars(with = "Vec<u16>")]
    pub host_ports: Vec<crate::sandbox::ports::Port>,
}

/// Files in PEM format. They are read again when they change.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: String,
    pub key: String,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Store {
    /// A PostgreSQL database, as postgres://USER@HOST/NAME. The default is SQLite in `data_dir`.
    pub url: Option<String>,
    /// A variable that holds that URL.
    pub url_env: Option<String>,
}

/// All that the commands need to find a running gateway, whatever else is wrong with the file.
#[derive(Deserialize)]
pub struct DataSettings {
    #[serde(default)]
    pub store: Store,
    pub data_dir: Option<String>,
    #[serde(default)]
    pub audit: SigningKeySettings,
}

/// Those of [`Audit`] that a command needs to write to the log.
#[derive(Default, Deserialize)]
pub struct SigningKeySettings {
    pub signing_key_env: Option<String>,
    pub signing_key_file: Option<String>,
    pub signing_key_command: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Approvals {
    /// How long a question waits. The default is "10m".
    pub timeout: Option<Time>,
    /// Where questions are answered. The default is "agent", and "outside" for an agent under `run --sandbox`.
    pub answer: Option<AnswerPlace>,
    /// Whether `toolgate run` notifies you of a question that waits outside the agent's screen. The default is true.
    pub notify: Option<bool>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    /// Keep every request that is sent upstream, and its reply, unmasked.
    pub capture: bool,
    /// How long an event may stay unsigned. The default is "30s".
    pub checkpoint_every: Option<Time>,
    /// Older events and captures are removed. The default keeps them all.
    pub keep_for: Option<Time>,
    /// The oldest events are removed beyond this size, and so are the oldest captures.
    pub max_mib: Option<NonZeroU32>,
    /// Keep a title for each session: up to 80 characters of its first prompt, masked. The default is true.
    pub titles: Option<bool>,
    /// A variable that holds the key that signs the log. The default is a key that is made in `data_dir`.
    pub signing_key_env: Option<String>,
    /// A file that holds that key.
    pub signing_key_file: Option<String>,
    /// A shell command that prints that key.
    pub signing_key_command: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Telemetry {
    /// Log records carry whole events, with their inputs, masked.
    pub inputs: bool,
    /// A price table that extends the built-in one.
    #[schemars(with = "Option<String>")]
    pub prices: Option<Spanned<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Loops {
    /// How many of the turn's last steps are looked at. The default is 10.
    pub window: Option<NonZeroUsize>,
    /// How often one step may occur among them. The default is 5.
    pub threshold: Option<NonZeroUsize>,
    /// Whether the model is nudged from the third repeat on. The default is true.
    pub nudges: Option<bool>,
    /// Patterns for the calls that never count, such as "mcp__ci__status".
    #[serde(default)]
    #[schemars(with = "Vec<String>")]
    pub exempt: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// The largest request, after decompression. The default is 64.
    pub request_mib: Option<NonZeroU16>,
    /// How many hooks run at once. The default is 64.
    pub running_hooks: Option<NonZeroU16>,
    /// What all open requests of over 1 MiB may add up to. Further ones wait. The default is 512.
    pub large_requests_mib: Option<NonZeroU16>,
    /// Run one main request of a session at a time.
    pub queue_sessions: bool,
}
