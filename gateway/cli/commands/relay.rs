//! `toolgate relay`: the credential for agents that have no helper of their own, and are not started by `run`.

use anyhow::{Context, Result};
use tokio::net::TcpListener;

use crate::cli::client::{Connector, about, address, close_memory, parse_url, restart_without_secrets};
use crate::cli::relay::{CredentialRelay, RelayAddress, serve};

#[derive(clap::Args)]
pub struct Arguments {
    /// The port on 127.0.0.1, from now on [default: the last one, or 8789]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    port: Option<u16>,
}

pub async fn run(connector: &Connector, Arguments { port }: Arguments) -> Result<()> {
    restart_without_secrets()?;
    let (client, mut gateway) = (connector.client(), connector.known_url()?);
    // That may be the admin port. But a service may also start before the network is up.
    if let Ok(found) = about(&client, &gateway, None).await {
        gateway = address(&parse_url(&gateway)?, &found, false);
    }
    let credential = connector.required_credential(&gateway)?;
    close_memory()?;
    let RelayAddress { socket, pass } = RelayAddress::of(&gateway, port)?;
    let listener = TcpListener::bind(socket).await.with_context(|| {
        format!("cannot listen on {socket}; if no relay runs there already, choose another port with --port")
    })?;
    println!("relaying {socket} to {gateway}; `toolgate connect AGENT` prints an agent's settings");
    let report =
        |error: &anyhow::Error| eprintln!("toolgate: a request has not reached the gateway: {error:#}");
    serve(CredentialRelay { client, gateway, credential, pass, address: socket, report }, listener).await;
    Ok(())
}
