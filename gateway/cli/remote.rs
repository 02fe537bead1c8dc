//! The commands' client for a running gateway's admin API.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::data_dir::DataDir;
use crate::admin::{Problem, Status};
use crate::config::Location;
use crate::store::{Cursor, Events, Id, Lines, Lookup, StoreError};
use crate::upstream::{self, Client, Target};

const PATIENCE: Duration = Duration::from_secs(40);
const MAX_RESPONSE_BYTES: usize = 1 << 30;

pub struct Remote {
    address: SocketAddr,
    token: String,
}

impl Remote {
    pub fn find(data_dir: &DataDir) -> Option<Self> {
        Some(Self { address: data_dir.admin_address()?, token: data_dir.token()? })
    }

    pub fn require(data_dir: &DataDir) -> Result<Self> {
        Self::find(data_dir).with_context(|| format!("no gateway is running on {}; start one with `toolgate serve`, or name its configuration with --config", data_dir.0.display()))
    }

    pub async fn status(&self) -> Result<Status> {
        self.get("status").await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(Method::GET, path, String::new()).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(Method::POST, path, serde_json::to_string(body)?).await
    }

    async fn call<T: DeserializeOwned>(&self, method: Method, path: &str, body: String) -> Result<T> {
        let target = Target {
            name: "admin".to_owned(),
            uri: format!("http://{}/api/{path}", reachable(self.address)).parse()?,
            timeout: PATIENCE,
        };
        let headers = HeaderMap::from_iter([
            (AUTHORIZATION, format!("Bearer {}", self.token).parse()?),
            (CONTENT_TYPE, HeaderValue::from_static("application/json")),
        ]);
        let response = Client::new(Vec::new()).send(&target, method, headers, upstream::whole(body)).await;
        let mut response =
            response.ok().with_context(|| format!("the gateway does not answer on {}", self.address))?;
        let body = upstream::read_to_end(response.body_mut(), MAX_RESPONSE_BYTES).await?.unwrap_or_default();
        if !response.status().is_success() {
            bail!(serde_json::from_slice(&body).map_or_else(
                |_| format!("the gateway answered {}", response.status()),
                |Problem { error }| error
            ));
        }
        serde_json::from_slice(&body)
            .context("the gateway's answer cannot be read; is it another version of toolgate?")
    }
}

#[derive(Deserialize)]
struct Listed {
    position: u64,
    line: String,
}

#[async_trait]
impl Events for Remote {
    async fn events(
        &self,
        from: Cursor,
        Lookup { session, principal, .. }: Lookup,
    ) -> Result<Lines, StoreError> {
        #[derive(Deserialize)]
        struct Page {
            events: Vec<Listed>,
        }
        let cursor = match from {
            Cursor::After(position) => format!("after={position}"),
            Cursor::Before(position) => format!("before={position}"),
        };
        let of = query([("session", session), ("principal", principal)]);
        Ok(lines(
            self.get::<Page>(&format!("events?checkpoints=true&limit=1000&{cursor}&{of}")).await?.events,
        ))
    }

    async fn events_of(&self, id: Id) -> Result<Lines, StoreError> {
        Ok(lines(self.get(&format!("events/{id}")).await?))
    }
}

fn lines(events: Vec<Listed>) -> Lines {
    events.into_iter().map(|Listed { position, line }| (position, line)).collect()
}

pub fn query<const N: usize>(pairs: [(&str, Option<String>); N]) -> String {
    let pairs = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn reachable(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        (std::net::Ipv4Addr::LOCALHOST, address.port()).into()
    } else {
        address
    }
}

pub fn ensure_same_configuration(status: &Status, location: &Location) -> Result<()> {
    let resolved = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
    ensure!(
        resolved(&status.config) == resolved(&location.path),
        "the running gateway was started from another configuration, {}; name that with --config, or stop that gateway",
        status.config.display()
    );
    Ok(())
}
