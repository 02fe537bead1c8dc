//! Asking a gateway about one run, on the agents' port.

use std::sync::Arc;

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::credential::{AgentCredential, as_bearer};
use super::destination::Destination;
use super::http::{fetch, query};
use crate::audit::Gaps;
use crate::event::Id;
use crate::gate::{RunSummary, RunWatch, WaitingQuestion};
use crate::upstream::Client;

pub struct WatchClient {
    client: Arc<Client>,
    gateway: String,
    run: RunWatch,
    credential: Option<AgentCredential>,
}

impl WatchClient {
    pub(super) fn new(client: Arc<Client>, gateway: &Destination, run: RunWatch) -> Self {
        Self { client, gateway: gateway.url.clone(), run, credential: gateway.credential.clone() }
    }

    /// Waits for a while for a question other than the `newest` that is known. Empty if none has come.
    pub async fn questions(&self, newest: Option<Id>) -> Result<Vec<WaitingQuestion>> {
        self.get("questions", [("known", newest.map(|id| id.to_string()))]).await
    }

    pub async fn summary(&self, agent: &str) -> Result<RunSummary> {
        self.get("summary", [("agent", Some(agent.to_owned()))]).await
    }

    /// Those of the principal, and not of this run alone. `since` is a time, or `now`.
    pub async fn gaps(&self, since: Option<&str>) -> Result<Gaps> {
        self.fetch(Gaps::PATH, [("since", since.map(str::to_owned))]).await
    }

    async fn get<T: DeserializeOwned>(&self, what: &str, pair: [(&str, Option<String>); 1]) -> Result<T> {
        self.fetch(&format!("{}{}/{what}", RunWatch::PATH, self.run.0), pair).await
    }

    async fn fetch<T: DeserializeOwned>(&self, path: &str, pair: [(&str, Option<String>); 1]) -> Result<T> {
        let headers = as_bearer(self.credential.as_ref()).await?;
        fetch(&self.client, &format!("{}{path}?{}", self.gateway, query(pair)), headers, None).await
    }
}
