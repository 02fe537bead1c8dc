//! `toolgate whoami`: whom the gateway takes this user for.

use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use serde::Serialize;

use crate::admin::Me;
use crate::cli::client::{AgentCredential, Connector, Destination, KEY_VARIABLE, TOKEN_VARIABLE, secret};
use crate::cli::output::{Output, json_line};
use crate::config::{Config, LOCAL_PRINCIPAL, Role};
use crate::event::shown;

#[derive(Serialize)]
struct Answer {
    principal: String,
    groups: Vec<String>,
    /// Only for a credential that the admin commands take.
    role: Option<Role>,
    gateway: Option<String>,
    credential: Source,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Source {
    Login,
    Key,
    SavedKey,
    ConsoleKey,
    None,
}

pub async fn run(connector: &Connector, output: Output) -> Result<()> {
    // A gateway that has been killed leaves its address behind, and one without `[auth]` need not be asked.
    let is_alone = connector.url.is_none() && !Config::load(&connector.location)?.auth.is_on();
    let answer = match connector.gateway_url().filter(|_| !is_alone) {
        Some(url) => {
            ask(&Connector { location: connector.location.clone(), url: Some(url), reading: None }).await?
        }
        None if !is_alone => {
            bail!("no gateway is running to ask; start one with `toolgate serve`, or name one with --gateway")
        }
        None => Answer {
            principal: LOCAL_PRINCIPAL.to_owned(),
            groups: Vec::new(),
            role: None,
            gateway: None,
            credential: Source::None,
        },
    };
    Ok(writeln!(io::stdout(), "{}", if output.json { json_line(&answer)? } else { describe(&answer) })?)
}

async fn ask(connector: &Connector) -> Result<Answer> {
    let Destination { url, about, credential, .. } =
        connector.destination().await?.context("there is no gateway")?;
    let has_console_key = secret(TOKEN_VARIABLE).is_some();
    let me = async || connector.admin().await?.get::<Me>("me").await;
    let credential = match credential.filter(|_| about.needs_identity) {
        Some(AgentCredential::Key(_)) if secret(KEY_VARIABLE).is_some() => Source::Key,
        Some(AgentCredential::Key(_)) => Source::SavedKey,
        Some(AgentCredential::SignIn(_)) => Source::Login,
        None => Source::None,
    };
    let gateway = Some(url.clone());
    match about.principal {
        Some(principal) => {
            let is_own = credential == Source::Login && !has_console_key;
            let role = if is_own { me().await.ok().map(|me| me.role) } else { None };
            Ok(Answer { principal, groups: about.groups, role, gateway, credential })
        }
        None if has_console_key => {
            let Me { principal, groups, role } = me().await?;
            Ok(Answer { principal, groups, role: Some(role), gateway, credential: Source::ConsoleKey })
        }
        None if about.login.is_some() => bail!("you are not signed in to {url}; run `toolgate login`"),
        None => bail!("{url} does not know you; set {KEY_VARIABLE} to a key from its admin"),
    }
}

fn describe(answer: &Answer) -> String {
    let credential = match answer.credential {
        Source::Login => "toolgate login",
        Source::Key => KEY_VARIABLE,
        Source::SavedKey => "toolgate token --save",
        Source::ConsoleKey => TOKEN_VARIABLE,
        Source::None => "none is needed",
    };
    let facts = [
        ("groups", Some(answer.groups.join(", ")).filter(|groups| !groups.is_empty())),
        ("role", answer.role.map(|role| format!("{role:?}").to_lowercase())),
        ("gateway", answer.gateway.clone()),
        ("credential", Some(credential.to_owned())),
    ];
    let lines = facts.into_iter().filter_map(|(name, value)| Some(format!("  {name:<12}{}", shown(&value?))));
    [shown(&answer.principal)].into_iter().chain(lines).collect::<Vec<_>>().join("\n")
}
