//! The gateway that an agent is pointed at.

use std::sync::Arc;

use super::credential::AgentCredential;
use super::handover::HIDDEN_KEY;
use super::login::{Logins, SignIn};
use super::secrets::KEY_VARIABLE;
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
    /// That of this user's `toolgate relay`, with its pass.
    pub relay_url: Option<String>,
    /// It is this configuration's own, and `--gateway` has not named it.
    pub is_local: bool,
    pub about: About,
    pub credential: Option<AgentCredential>,
    /// What the agent shows for that credential. It is a placeholder until `run` has decided.
    pub key: Option<String>,
    /// What the agent's requests are marked with, so that its run can follow them.
    pub watch: Option<RunWatch>,
    /// Where an upstream is added.
    pub configuration: String,
}

impl Destination {
    pub(super) fn new(
        url: String,
        about: About,
        credential: Option<AgentCredential>,
        configuration: String,
    ) -> Self {
        let stated = about.public_url.as_ref().unwrap_or(&url);
        let relay_url = about.needs_identity.then(|| Logins::of_user().ok()?.relay_url(stated)).flatten();
        let key = credential.as_ref().map(|_| HIDDEN_KEY.to_owned());
        let (aliases, is_local, watch) = (Vec::new(), false, None);
        Self { url, aliases, relay_url, is_local, about, credential, key, watch, configuration }
    }

    /// Points the agent at a relay that leads to it.
    pub fn move_to(&mut self, url: String) {
        self.aliases.push(std::mem::replace(&mut self.url, url));
    }

    /// Its own address, wherever the agent is pointed.
    pub fn lasting_url(&self) -> &str {
        self.aliases.first().unwrap_or(&self.url)
    }

    /// It does not if a proxy before it has already told who is calling.
    pub fn needs_credential(&self) -> bool {
        self.about.needs_identity
            && (self.is_local || self.credential.is_some() || self.about.principal.is_none())
    }

    /// For somebody whom the gateway does not know.
    pub fn how_to_be_known(&self) -> String {
        match self.about.login {
            Some(_) => format!("run `toolgate login {}`", self.lasting_url()),
            None => format!("save your key with `toolgate token --save`, or set {KEY_VARIABLE} to it"),
        }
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
        let client = || Arc::new(Client::new(config.fixed.extra_roots.clone()));
        let stated = config.public_url.as_ref().unwrap_or(&url);
        let sign_in = || config.auth.oidc.as_ref().and_then(|_| SignIn::find(stated, client));
        let credential = config.auth.is_on().then(|| AgentCredential::find(stated, sign_in)).flatten();
        let about = About::new(config, [address.port(), admin_port], Some(String::new()));
        Self {
            is_local: true,
            ..Self::new(url, about, credential, config.location.path.display().to_string())
        }
    }
}
