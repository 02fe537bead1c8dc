//! What a gateway tells the commands on other machines. Both of its ports serve it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::oidc_client::OidcClient;
use super::schema::{Mode, Oidc};
use super::snapshot::Config;
use crate::policy::file_denies::FileDeny;
use crate::upstream::cloud::Cloud;

#[derive(Debug, Serialize, Deserialize)]
pub struct About {
    pub version: String,
    pub public_url: Option<String>,
    pub admin_url: Option<String>,
    /// The agents' port and the admin port, each with whether it serves TLS.
    pub ports: [(u16, bool); 2],
    /// Whether this came from the admin port.
    pub is_admin_port: bool,
    pub needs_identity: bool,
    /// What `toolgate login` needs, if people can sign in.
    pub login: Option<OidcClient>,
    /// Whom the request has proved to be from. Nobody else is told the upstreams.
    pub principal: Option<String>,
    #[serde(default)]
    pub groups: Vec<String>,
    pub upstreams: BTreeMap<String, Provider>,
    pub mode: Option<Mode>,
    /// What a sandbox is to enforce for the principal.
    pub file_denies: Option<Vec<FileDeny>>,
    /// Whether it heeds the rules that `run` sends from a repository.
    #[serde(default)]
    pub takes_repository_rules: bool,
    /// Why the gateway's files as they are now are not in force.
    pub config_error: Option<String>,
    /// When the principal last used each agent, if the store can be read.
    pub last_requests: Option<BTreeMap<String, String>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Provider {
    pub url: String,
    pub holds_key: bool,
    /// The cloud whose credentials it holds.
    pub credentials: Option<Cloud>,
}

impl About {
    pub const PATH: &str = "/~toolgate";

    pub fn new(config: &Config, [agents, admin]: [u16; 2], principal: Option<String>) -> Self {
        let upstreams = config.upstreams.iter().filter(|_| principal.is_some());
        Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            public_url: config.public_url.clone(),
            admin_url: config.admin_url.clone(),
            ports: [(agents, config.fixed.tls.is_some()), (admin, config.fixed.admin_tls.is_some())],
            is_admin_port: false,
            needs_identity: config.auth.is_on(),
            login: config.auth.oidc.as_ref().and_then(Oidc::login_client),
            groups: Vec::new(),
            upstreams: upstreams
                .map(|(name, own)| {
                    let credentials = own.key.as_ref().and_then(|key| key.cloud());
                    (
                        name.clone(),
                        Provider { url: own.url.clone(), holds_key: own.key.is_some(), credentials },
                    )
                })
                .collect(),
            mode: principal.is_some().then_some(config.mode),
            file_denies: None,
            takes_repository_rules: true,
            config_error: None,
            last_requests: None,
            principal,
        }
    }
}
