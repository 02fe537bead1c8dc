//! What an agent gets to prove who it works for: the pass of a relay in this process, wherever that can be done.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use crate::agents::Profile;
use crate::cli::client::{AgentCredential, Connector, Destination, KEY_VARIABLE, key_of_variable};
use crate::cli::launch::{Settings, fixed_address, uses_credential_helper};
use crate::cli::relay::{CredentialRelay, Pass, serve};
use crate::sandbox::relay::Relay;

/// It stops answering when it is dropped.
pub struct RunRelay {
    address: SocketAddr,
    pass: Pass,
    credential: AgentCredential,
    _serving: AbortOnDropHandle<()>,
}

impl RunRelay {
    /// `None` if the gateway is used without a credential.
    pub async fn start(connector: &Connector, gateway: &Destination) -> Result<Option<Self>> {
        let Some(credential) = gateway.credential.clone() else { return Ok(None) };
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot open a port for the relay")?;
        let (address, pass) = (listener.local_addr()?, Pass::random());
        let relay = CredentialRelay {
            client: connector.client(),
            gateway: gateway.url.clone(),
            credential: credential.clone(),
            pass: pass.clone(),
            address,
            // The agent has the screen, and reports it.
            report: |_| {},
        };
        let serving = AbortOnDropHandle::new(tokio::spawn(serve(relay, listener)));
        Ok(Some(Self { address, pass, credential, _serving: serving }))
    }

    /// A sandbox's own relay then passes everything on to this one.
    pub fn put_behind(&self, sandbox: &mut Relay) {
        (sandbox.gateway, sandbox.key) = (self.url(), Some(self.pass.as_str().to_owned()));
        sandbox.gateway_ports.push((self.address.ip().to_string(), self.address.port()));
    }

    /// What the agent gets in the place of a key, if anything. Where that is the pass, `gateway` then leads here.
    pub async fn key_for_agent(
        &self,
        (profile, arguments): (&Profile, &[OsString]),
        gateway: &mut Destination,
        is_confined: bool,
    ) -> Result<Option<String>> {
        // A sandbox has no other way out.
        if is_confined {
            return Ok(Some(self.pass.as_str().to_owned()));
        }
        let settings = Settings::read(&profile.launch, arguments)?;
        let Some(cause) = fixed_address(&profile.launch, &settings, gateway) else {
            gateway.move_to(self.url());
            return Ok(Some(self.pass.as_str().to_owned()));
        };
        let remedy = match uses_credential_helper(&profile.launch, &settings) {
            true if key_of_variable().is_none() => return Ok(None),
            true => format!("Save the key with `toolgate token --save`, and unset {KEY_VARIABLE}"),
            false => format!(
                "Remove that setting, or have its owner do so, and `run` uses its relay; see also `toolgate connect {}`",
                profile.name
            ),
        };
        let key = self.credential.current().await?;
        // An outer run has hidden it already.
        if Pass::parse(&key).is_none() {
            eprintln!(
                "toolgate: warning: the agent's address is fixed ({cause}), so it gets your credential itself. Its \
                 commands can read that, and a token is not renewed. {remedy}."
            );
        }
        Ok(Some(key))
    }

    fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}
