//! The commands' client for a running gateway's admin API.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::http::{fetch, query, stream};
use super::login::SignIn;
use crate::admin::{COMMAND_HEADER, Status};
use crate::audit::Record;
use crate::config::Location;
use crate::event::Id;
use crate::policy::provenance::TrailEntry;
use crate::server::{DataDir, local_url};
use crate::store::{Cursor, Events, IdQuery, Lines, Lookup, StoreError, Trails};
use crate::upstream::{Chunks, Client};

pub struct AdminClient {
    /// Of the admin port, without a final slash.
    pub url: String,
    pub token: String,
    /// Its token goes along with `token`, which is then the secret of `toolgate login`.
    pub sign_in: Option<SignIn>,
    pub client: Arc<Client>,
    /// For the gateway's log of reads.
    pub reading: Option<String>,
}

impl AdminClient {
    pub fn find(data_dir: &DataDir) -> Option<Self> {
        let client = Arc::new(Client::new(Vec::new()));
        Some(Self {
            url: local_url(data_dir.admin_address()?, false),
            token: data_dir.token()?,
            sign_in: None,
            client,
            reading: None,
        })
    }

    pub async fn signed_in(url: String, sign_in: SignIn, client: Arc<Client>) -> Result<Self> {
        let token = sign_in.login_secret().await?.context(
            "the admin port could not be reached over https when you signed in; run `toolgate login` again",
        )?;
        Ok(Self { url, token, sign_in: Some(sign_in), client, reading: None })
    }

    pub fn require(data_dir: &DataDir) -> Result<Self> {
        Self::find(data_dir).with_context(|| format!("no gateway is running on {data_dir}; start one with `toolgate serve`, or name its configuration with --config"))
    }

    pub async fn status(&self) -> Result<Status> {
        self.get("status").await
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.call(path, None).await
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        self.call(path, Some(serde_json::to_string(body)?)).await
    }

    /// For a long answer. `None` if this person's role does not allow it.
    pub async fn stream(&self, path: &str) -> Result<Option<Chunks>> {
        stream(&self.client, &format!("{}/api/{path}", self.url), self.headers().await?).await
    }

    async fn headers(&self) -> Result<HeaderMap> {
        let bearer = match &self.sign_in {
            Some(sign_in) => format!("Bearer {}.{}", self.token, sign_in.token().await?.secret),
            None => format!("Bearer {}", self.token),
        };
        let mut headers = HeaderMap::from_iter([(AUTHORIZATION, bearer.parse()?)]);
        if let Some(label) = &self.reading {
            headers.insert(COMMAND_HEADER, label.parse()?);
        }
        Ok(headers)
    }

    async fn call<T: DeserializeOwned>(&self, path: &str, body: Option<String>) -> Result<T> {
        fetch(&self.client, &format!("{}/api/{path}", self.url), self.headers().await?, body).await
    }
}

#[derive(Deserialize)]
struct Listed {
    position: u64,
    line: String,
    trail: Option<Vec<TrailEntry>>,
}

#[async_trait]
impl Events for AdminClient {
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

    async fn trails_of(&self, id: Id) -> Result<Trails, StoreError> {
        let events: Vec<Listed> = self.get(&format!("events/{id}?passages=true")).await?;
        let with_id = |own: Listed| Some((Record::new(&own.line).text("id").into_owned(), own.trail?));
        Ok(events.into_iter().filter_map(with_id).collect())
    }

    async fn ids(&self, IdQuery { of, start, principal }: IdQuery) -> Result<Vec<String>, StoreError> {
        let given = query([("start", Some(start.as_str().to_owned())), ("principal", principal)]);
        Ok(self.get(&format!("ids?of={}&{given}", of.name())).await?)
    }
}

fn lines(events: Vec<Listed>) -> Lines {
    events.into_iter().map(|Listed { position, line, .. }| (position, line)).collect()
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
