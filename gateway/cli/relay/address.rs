//! Where `toolgate relay` listens, and its pass. Both last, since agents' settings hold them.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Result;
use url::Url;

use super::pass::Pass;
use crate::cli::client::Logins;

const USUAL_PORT: u16 = 8789;

pub struct RelayAddress {
    pub socket: SocketAddr,
    pub pass: Pass,
}

impl RelayAddress {
    /// That of this user's relay to `gateway`. It is made when it is first needed, and `port` changes it for good.
    pub fn of(gateway: &str, port: Option<u16>) -> Result<Self> {
        let logins = Logins::of_user()?;
        let saved = logins.relay_url(gateway);
        let (saved_port, pass) =
            saved.as_deref().and_then(read).unwrap_or_else(|| (USUAL_PORT, Pass::random()));
        let address = Self { socket: (Ipv4Addr::LOCALHOST, port.unwrap_or(saved_port)).into(), pass };
        if saved != Some(address.url()) {
            logins.save_relay_url(gateway, &address.url())?;
        }
        Ok(address)
    }

    /// What takes the place of the gateway's address in an agent's settings.
    pub fn url(&self) -> String {
        format!("http://{}{}", self.socket, self.pass.as_prefix())
    }
}

fn read(url: &str) -> Option<(u16, Pass)> {
    let url = Url::parse(url).ok()?;
    Some((url.port_or_known_default()?, Pass::parse(Pass::split_path(url.path())?.0)?))
}
