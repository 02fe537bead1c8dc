//! Asking a gateway about one run, on the agents' port.

use std::sync::Arc;

use anyhow::Result;
use http::HeaderMap;
use http::header::AUTHORIZATION;
use serde::de::DeserializeOwned;

use super::destination::Destination;
use super::http::{fetch, query};
use crate::event::Id;
use crate::gate::{RunSummary, RunWatch, WaitingQuestion};
use crate::upstream::Client;

pub struct WatchClient {
    client: Arc<Client>,
    url: String,
    headers: HeaderMap,
}

impl WatchClient {
    pub(super) fn new(client: Arc<Client>, gateway: &Destination, run: RunWatch) -> Self {
        let key = gateway.key.as_ref().and_then(|key| format!("Bearer {key}").parse().ok());
        let headers = key.map(|key| (AUTHORIZATION, key)).into_iter().collect();
        Self { client, url: format!("{}{}{}", gateway.url, RunWatch::PATH, run.0), headers }
    }

    /// Waits for a while for a question other than the `newest` that is known. Empty if none has come.
    pub async fn questions(&self, newest: Option<Id>) -> Result<Vec<WaitingQuestion>> {
        self.get("questions", [("known", newest.map(|id| id.to_string()))]).await
    }

    pub async fn summary(&self, agent: &str) -> Result<RunSummary> {
        self.get("summary", [("agent", Some(agent.to_owned()))]).await
    }

    async fn get<T: DeserializeOwned>(&self, what: &str, pair: [(&str, Option<String>); 1]) -> Result<T> {
        fetch(&self.client, &format!("{}/{what}?{}", self.url, query(pair)), self.headers.clone(), None).await
    }
}
