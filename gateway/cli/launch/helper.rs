//! `toolgate token` as an agent's own credential helper.

use anyhow::{Context, Result};
use serde_json::Value;

use crate::agents::launch::{CredentialHelper, Launch};
use crate::cli::client::Destination;
use crate::config::Location;
use crate::policy::shell::join_quoted;

/// toolgate itself, with the options that lead it to one gateway.
pub struct HelperCommand {
    gateway: String,
    words: Vec<String>,
}

/// The agent's helper, if it is needed and can take the place of the provider's key. A gateway that does not know
/// the caller does not tell which keys it holds, and is taken to hold all.
pub fn helper_for<'l>(launch: &'l Launch, gateway: &Destination) -> Option<&'l CredentialHelper> {
    let is_held = |name: &String| gateway.about.upstreams.get(name).is_none_or(|own| own.holds_key);
    launch.credential_helper.as_ref().filter(|helper| gateway.needs_credential() && is_held(&helper.upstream))
}

impl HelperCommand {
    /// A `location` may name the authority of the gateway's certificate.
    pub fn new(gateway: &Destination, location: Option<&Location>) -> Result<Self> {
        let program = std::env::current_exe().context("cannot tell where toolgate is")?;
        let mut words = vec![program.display().to_string(), "--gateway".to_owned(), gateway.url.clone()];
        let named = location.filter(|own| own.is_named);
        words.extend(
            named.into_iter().flat_map(|own| ["--config".to_owned(), own.path.display().to_string()]),
        );
        Ok(Self { gateway: gateway.url.clone(), words })
    }

    pub fn with(&self, subcommand: &str) -> Vec<String> {
        self.words.iter().map(String::as_str).chain(subcommand.split(' ')).map(str::to_owned).collect()
    }

    /// For the placeholders of a profile.
    pub fn values(&self) -> [(&'static str, Value); 4] {
        let words = self.with("token");
        [
            ("{gateway}", self.gateway.clone().into()),
            ("{program}", words[0].clone().into()),
            ("{arguments}", words[1..].to_vec().into()),
            ("{command}", join_quoted(&words).into()),
        ]
    }

    pub fn fill(&self, instructions: &str) -> String {
        let text = instructions.replace("{gateway}", &self.gateway);
        self.values().iter().fold(text, |text, (name, value)| text.replace(name, &value.to_string()))
    }
}
