//! The ports that `toolgate run --sandbox` opens, from its flags and the configuration.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use tokio::net::TcpListener;

use crate::config::Config;
use crate::sandbox::ports::Port;
use crate::sandbox::relay::Relay;

#[derive(clap::Args)]
#[group(id = "ports")]
pub struct Arguments {
    /// Let this machine open a server that runs in the sandbox, as localhost:PORT
    #[arg(long, value_name = "PORT", value_delimiter = ',', requires = "sandbox")]
    expose_port: Vec<Port>,
    /// Let the sandbox reach a server on this machine, as localhost:PORT
    #[arg(long, value_name = "PORT", value_delimiter = ',', requires = "sandbox")]
    host_port: Vec<Port>,
}

#[derive(Default)]
pub struct Ports {
    /// They listen on this machine already.
    pub exposed: Vec<TcpListener>,
    pub of_host: Vec<u16>,
}

impl Arguments {
    /// As they would be typed.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let flags = [("--expose-port", &self.expose_port), ("--host-port", &self.host_port)].into_iter();
        flags.flat_map(|(flag, ports)| {
            ports.iter().flat_map(move |port| [flag.to_owned(), port.0.to_string()])
        })
    }
}

impl Ports {
    /// `relay_port` is where the agent finds the gateway, inside.
    pub async fn open(flags: &Arguments, config: &Config, relay: &Relay, relay_port: u16) -> Result<Self> {
        let all = |listed: &[Port], flagged: &[Port]| {
            listed.iter().chain(flagged).copied().collect::<BTreeSet<_>>()
        };
        let exposed = all(&config.sandbox.expose_ports, &flags.expose_port);
        let of_host = all(&config.sandbox.host_ports, &flags.host_port);
        if let Some(Port(port)) = exposed.intersection(&of_host).next() {
            bail!(
                "port {port} is listed in both directions; keep it in `expose_ports` or --expose-port if its server runs in the sandbox, and else in `host_ports` or --host-port"
            );
        }
        for Port(port) in exposed.union(&of_host) {
            ensure!(
                *port != relay_port && !relay.is_closed("localhost", *port),
                "port {port} is the gateway's or a provider's, and a sandbox never opens those; take it out of the listed ports"
            );
        }
        let mut ports =
            Self { exposed: Vec::new(), of_host: of_host.into_iter().map(|port| port.0).collect() };
        for port in exposed {
            let problem = |error| format!("cannot expose port {} on this machine: {error}", port.0);
            match port.listen().await {
                Ok(listeners) => ports.exposed.extend(listeners),
                Err(error) if flags.expose_port.contains(&port) => bail!(problem(error)),
                // A setting holds for every run, and only the first of them can have the port.
                Err(error) => eprintln!("toolgate: warning: {}. This run goes without it.", problem(error)),
            }
        }
        Ok(ports)
    }
}
