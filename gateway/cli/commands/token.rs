//! `toolgate token`: the credential of an agent, for the agent's own credential helper.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};

use crate::cli::client::{Connector, KEY_VARIABLE, Logins, about};
use crate::event::shown;
use crate::store::CredentialKind;

const MAX_KEY_BYTES: u64 = 1 << 10;

#[derive(clap::Args)]
pub struct Arguments {
    /// Read a key from `toolgate keys create` on standard input, and keep it in a private file
    #[arg(long)]
    save: bool,
    /// Remove that file
    #[arg(long, conflicts_with = "save")]
    forget: bool,
}

pub async fn run(connector: &Connector, Arguments { save, forget }: Arguments) -> Result<()> {
    if save {
        return save_key(connector).await;
    }
    if forget {
        return Logins::of_user()?.save_key(&connector.known_url()?, None);
    }
    let secret = connector.required_credential(&connector.known_url()?)?.current().await?;
    Ok(writeln!(io::stdout(), "{secret}")?)
}

async fn save_key(connector: &Connector) -> Result<()> {
    if io::stdin().is_terminal() {
        eprint!("Your toolgate key: ");
    }
    let mut line = String::new();
    io::stdin().lock().take(MAX_KEY_BYTES).read_line(&mut line).context("cannot read the key")?;
    let (key, gateway) = (line.trim_start_matches('\u{feff}').trim(), connector.known_url()?);
    ensure!(
        CredentialKind::of_key(key) == Some(CredentialKind::Agent),
        "that is no agent's key; give one from `toolgate keys create NAME` on standard input"
    );
    let found = about(&connector.client(), &gateway, Some(key)).await?;
    let principal = found.principal.filter(|_| found.needs_identity && !found.is_admin_port);
    let principal = principal.context("no key is needed there; name the address that agents use")?;
    Logins::of_user()?.save_key(&gateway, Some(key))?;
    eprintln!(
        "Saved the key of {} for {gateway}. Take {KEY_VARIABLE} out of your shell's profile, if it is there.",
        shown(&principal)
    );
    Ok(())
}
