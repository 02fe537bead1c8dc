//! The format of `toolgate.toml`. The comments on its keys go into the JSON Schema.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::num::{NonZeroU16, NonZeroUsize};

use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::policies::Override;
use super::source::Time;
use super::{Mode, upstreams};

/// The configuration of toolgate. Relative paths start at this file's folder.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "toolgate configuration")]
pub(super) struct File {
    /// Where agents connect. The default is "127.0.0.1:8787".
    pub listen: Option<Address>,
    /// Where the admin API listens. The default is "127.0.0.1:8788".
    pub admin_listen: Option<Address>,
    /// The folder of the store and the admin token.
    pub data_dir: Option<String>,
    pub mode: Mode,
    /// Packs such as "builtin:baseline", which is the default, policy files, and Claude Code's settings.json.
    #[schemars(with = "Option<Vec<String>>")]
    pub policies: Option<Vec<Spanned<String>>>,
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
    #[schemars(with = "BTreeMap<String, upstreams::Entry>")]
    pub upstreams: BTreeMap<Spanned<String>, upstreams::Entry>,
    /// A rule's id, and what to make of that rule.
    #[schemars(with = "BTreeMap<String, Override>")]
    pub overrides: BTreeMap<Spanned<String>, Override>,
    pub approvals: Approvals,
    #[schemars(with = "Option<Loops>")]
    pub loops: Option<Spanned<Loops>>,
    pub limits: Limits,
}

/// All that the commands need to find a running gateway, whatever else is wrong with the file.
#[derive(Deserialize)]
pub(super) struct Whereabouts {
    pub data_dir: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Approvals {
    /// How long a question waits. The default is "10m".
    pub timeout: Option<Time>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Loops {
    /// How many of the turn's last steps are looked at. The default is 10.
    pub window: Option<NonZeroUsize>,
    /// How often one step may occur among them. The default is 5.
    pub threshold: Option<NonZeroUsize>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Limits {
    /// The largest request, after decompression. The default is 64.
    pub request_mib: Option<NonZeroU16>,
    /// How many hooks run at once. The default is 64.
    pub running_hooks: Option<NonZeroU16>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub(super) struct Address(pub SocketAddr);

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let address = text.trim().to_lowercase().replacen("localhost:", "127.0.0.1:", 1).parse();
        address.map(Self).map_err(|_| r#"an address is an IP address and a port, such as "127.0.0.1:8787""#)
    }
}
