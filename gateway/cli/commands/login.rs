//! `toolgate login` and `toolgate logout`.

use std::io::{self, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::de::IgnoredAny;

use crate::cli::client::{
    AdminClient, Connector, Flow, KEY_VARIABLE, Logins, Method, SignIn, about, address, parse_url, secret,
};
use crate::config::is_protected;
use crate::event::shown;

/// A firewall may drop what developers' machines send to the admin port.
const ADMIN_PORT_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The gateway's address. It is remembered, so that later commands need none
    #[arg(value_name = "ADDRESS")]
    address: Option<String>,
    /// Show a code to enter on another device. This is chosen when no browser can open
    #[arg(long)]
    device: bool,
    /// Use a browser on this machine, also if none opens by itself
    #[arg(long, conflicts_with = "device")]
    browser: bool,
}

#[derive(clap::Args)]
pub struct LogoutArguments {
    /// Also forget the gateway's address, so that commands work on this machine's own again
    #[arg(long)]
    forget: bool,
}

pub async fn login(mut connector: Connector, arguments: Arguments) -> Result<()> {
    if let Some(given) = arguments.address.as_deref().map(str::trim) {
        let scheme = if given.contains("://") { "" } else { "https://" };
        connector.url = Some(parse_url(&format!("{scheme}{given}"))?);
    }
    let url = connector
        .gateway_url()
        .context("name your team's gateway, as in `toolgate login gate.example.com`")?;
    let (client, gateway) = (connector.client(), url.as_str().trim_end_matches('/'));
    let found = about(&client, gateway, None).await?;
    let settings = found.login.clone().with_context(|| match found.needs_identity {
        true => format!(
            "{gateway} has no `client_id` under [auth.oidc]; set {KEY_VARIABLE} to a key from its admin"
        ),
        false => format!("{gateway} needs no sign-in"),
    })?;
    let [agents, admin] = [false, true].map(|is_admin| address(&url, &found, is_admin));
    // The refresh token comes back this way.
    let has_admin_port = is_protected(&admin)
        && matches!(tokio::time::timeout(ADMIN_PORT_TIMEOUT, about(&client, &admin, None)).await, Ok(Ok(_)));
    let method = match arguments {
        Arguments { device: true, .. } => Method::Device,
        Arguments { browser: true, .. } => Method::Browser,
        _ => Method::Either,
    };
    let redeem_url = has_admin_port.then(|| format!("{admin}/api/login"));
    let tokens = Flow { settings: &settings, client: &client, redeem_url }.run(method).await;
    let tokens = tokens.with_context(|| format!("cannot sign in at {}", shown(&settings.issuer)))?;
    let (is_lasting, token) = (tokens.refresh_token.is_some(), tokens.for_audience(&settings.audience));
    let token = token.with_context(|| settings.lacks_audience())?;
    let principal = about(&client, &agents, Some(token)).await?.principal.unwrap_or_default();

    let sign_in = SignIn::keep(gateway, vec![agents, admin.clone()], settings, tokens, client).await?;
    if connector.url.is_some() {
        Logins::of_user()?.remember(&connector.location, gateway)?;
    }
    writeln!(io::stdout(), "Signed in to {gateway} as {}.", shown(&principal))?;
    if let Some(path) = sign_in.private_file() {
        eprintln!(
            "There is no keyring to use, so the sign-in is in {}, which only you can read.",
            path.display()
        );
    }
    if !is_lasting {
        warn(
            "the identity provider gave no refresh token, so the sign-in ends soon; allow the client `offline_access`",
        );
    }
    if !has_admin_port {
        warn(&format!(
            "the admin commands will not work, since {} cannot be reached over https",
            shown(&admin)
        ));
    }
    if secret(KEY_VARIABLE).is_some() {
        warn(&format!("agents use {KEY_VARIABLE} in the place of the sign-in while that is set"));
    }
    Ok(())
}

pub async fn logout(connector: &Connector, LogoutArguments { forget }: LogoutArguments) -> Result<()> {
    let said = match connector.sign_in() {
        Some(sign_in) => {
            // The gateway's half is of no use without a token, so it does no harm if this fails.
            _ = tokio::time::timeout(ADMIN_PORT_TIMEOUT, sign_out_of_gateway(connector, &sign_in)).await;
            sign_in.end().await?.iter().for_each(|warning| warn(warning));
            "Signed out."
        }
        None => "You are not signed in.",
    };
    if forget {
        Logins::of_user()?.forget(&connector.location)?;
    }
    Ok(writeln!(io::stdout(), "{said}")?)
}

async fn sign_out_of_gateway(connector: &Connector, sign_in: &SignIn) -> Result<IgnoredAny> {
    let (url, client) = (connector.gateway_url().context("there is no gateway")?, connector.client());
    let admin = address(&url, &about(&client, url.as_str(), None).await?, true);
    AdminClient::signed_in(admin, sign_in.clone(), client).await?.post("sign-out", &()).await
}

fn warn(text: &str) {
    eprintln!("toolgate: warning: {text}");
}
