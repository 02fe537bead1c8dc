//! The gateway that an agent is pointed at.

use super::secrets::{KEY_VARIABLE, secret};
use crate::config::{About, Config};
use crate::gate::RunWatch;
use crate::server::{DataDir, local_url};

/// A gateway as an agent is pointed at it.
pub struct Destination {
    /// Without a final slash.
    pub url: String,
    /// Other addresses that lead to it.
    pub aliases: Vec<String>,
    /// It is this configuration's own, and `--gateway` has not named it.
    pub is_local: bool,
    pub about: About,
    pub key: Option<String>,
    /// What the agent's requests are marked with, so that its run can follow them.
    pub watch: Option<RunWatch>,
    /// Where an upstream is added.
    pub configuration: String,
}

impl Destination {
    /// The toolgate key, if it can go in the place of the provider's for this path on the gateway.
    pub fn key_for(&self, path: &str) -> Option<&String> {
        let upstream = self.about.upstreams.get(&path.split('/').next()?.to_lowercase())?;
        self.key.as_ref().filter(|_| upstream.holds_key)
    }

    /// The gateway of `config`, which listens on `address`.
    pub fn local(config: &Config, address: std::net::SocketAddr) -> Self {
        let admin = DataDir::at(config.fixed.data_dir.clone()).admin_address();
        let admin_port = admin.unwrap_or(config.fixed.admin_listen).port();
        let secure = config.public_url.clone().filter(|_| config.fixed.tls.is_some());
        Self {
            url: secure.unwrap_or_else(|| local_url(address, config.fixed.tls.is_some())),
            aliases: Vec::new(),
            is_local: true,
            about: About::new(config, [address.port(), admin_port], Some(String::new())),
            key: secret(KEY_VARIABLE).filter(|_| config.auth.is_on()),
            watch: None,
            configuration: config.location.path.display().to_string(),
        }
    }
}
