//! How an agent is set up for good, and gets its credential without a variable that its commands could print.

use std::collections::BTreeSet;

use anyhow::Result;

use super::service::{Service, Variables};
use crate::agents::launch::Launch;
use crate::cli::client::{Connector, Destination, KEY_HEADER, KEY_VARIABLE, key_of_variable};
use crate::cli::launch::{BaseUrl, HelperCommand, helper_for};
use crate::cli::relay::RelayAddress;
use crate::policy::shell::join_quoted;

/// What the relay needs to reach the gateway, and a service would not have.
const NETWORK_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy", "SSL_CERT_FILE", "SSL_CERT_DIR"];

/// Each text is empty, or whole paragraphs.
#[derive(Default)]
pub struct Steps {
    pub before: String,
    pub settings: String,
    pub after: String,
    /// The address that the agent gets in the place of the gateway's.
    pub relay: Option<String>,
    pub has_helper: bool,
}

impl Steps {
    pub fn new(
        connector: &Connector,
        (launch, bases): (&Launch, &[BaseUrl<'_>]),
        gateway: &Destination,
        service: Service,
    ) -> Result<Self> {
        let pointed_at = |url: &str| launch.instructions.replace("{gateway}", url);
        if !gateway.needs_credential() {
            return Ok(Self { settings: pointed_at(&gateway.url), ..Self::default() });
        }
        let command = HelperCommand::new(gateway, Some(&connector.location))?;
        let before = signing_in(&command, gateway);
        if let Some(helper) =
            helper_for(launch, gateway).filter(|_| bases.iter().all(|base| base.cloud().is_none()))
        {
            let after = "For a cloud such as Bedrock, set the agent up for that first, and run this command again.\n\n";
            let settings = command.fill(&helper.instructions);
            return Ok(Self { before, settings, after: after.to_owned(), relay: None, has_helper: true });
        }
        let relay = RelayAddress::of(&gateway.url, None)?.url();
        let environment: Variables = NETWORK_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, std::env::var(name).ok()?)))
            .collect();
        let paths: BTreeSet<_> = launch.endpoints.iter().filter_map(|own| own.default.as_ref()).collect();
        let direct: String = paths.iter().map(|path| format!("    {}/{path}\n", gateway.url)).collect();
        let after = format!(
            "That address is a relay on this machine, which adds your credential, so that the agent's commands cannot\n\
             read it. Where the gateway holds the provider's key, give the agent any text as its key.\n\n\
             A program that runs no commands can instead send a key in {KEY_HEADER} to the gateway itself:\n\n{direct}\n\
             Keep the relay running. {}\n",
            service.instructions("toolgate-relay", &command.with("relay"), &environment)
        );
        Ok(Self { before, settings: pointed_at(&relay), after, relay: Some(relay), has_helper: false })
    }
}

/// Nothing for somebody whose credential is at hand without a variable.
fn signing_in(command: &HelperCommand, gateway: &Destination) -> String {
    if gateway.credential.is_some() && key_of_variable().is_none() {
        return String::new();
    }
    let (what, subcommand) = match gateway.about.login {
        Some(_) => ("Sign in", "login"),
        None => ("Save your toolgate key", "token --save"),
    };
    format!(
        "Do this first, since the gateway has to know who you are. {what}, and leave {KEY_VARIABLE} unset:\n\n    {}\n\n",
        join_quoted(&command.with(subcommand))
    )
}
