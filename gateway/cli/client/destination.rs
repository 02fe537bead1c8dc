//! The gateway that an agent is pointed at.

use std::sync::Arc;

use super::login::{AgentToken, SignIn, TokenError};
use super::secrets::{KEY_VARIABLE, secret};
use crate::config::{About, Config};
use crate::gate::RunWatch;
use crate::server::{DataDir, local_url};
use crate::upstream::Client;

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
    /// From `toolgate login`, if there is no key.
    pub sign_in: Option<SignIn>,
    /// What the agent's requests are marked with, so that its run can follow them.
    pub watch: Option<RunWatch>,
    /// Where an upstream is added.
    pub configuration: String,
}

impl Destination {
    /// The key, or else a token that is good now.
    pub async fn credential(&self) -> Result<Option<String>, TokenError> {
        let Some(sign_in) = &self.sign_in else { return Ok(self.key.clone()) };
        sign_in.token().await.map(|AgentToken { secret, .. }| Some(secret))
    }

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
        let url = secure.unwrap_or_else(|| local_url(address, config.fixed.tls.is_some()));
        let key = secret(KEY_VARIABLE).filter(|_| config.auth.is_on());
        let client = || Arc::new(Client::new(config.fixed.extra_roots.clone()));
        let stated = config.public_url.as_ref().unwrap_or(&url);
        let sign_in =
            (key.is_none() && config.auth.oidc.is_some()).then(|| SignIn::find(stated, client)).flatten();
        Self {
            url,
            aliases: Vec::new(),
            is_local: true,
            about: About::new(config, [address.port(), admin_port], Some(String::new())),
            key,
            sign_in,
            watch: None,
            configuration: config.location.path.display().to_string(),
        }
    }
}
