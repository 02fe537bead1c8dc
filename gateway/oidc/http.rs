//! Requests to an identity provider.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::form_urlencoded::Serializer;

use crate::config::is_protected;
use crate::event::{shortened, shown};
use crate::upstream::{self, Client, Target, Unreachable};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_MESSAGE_CHARS: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum ProviderError {
    /// An error of OAuth's, such as `invalid_grant`. Both texts are safe to print.
    #[error("{code}{}", if description.is_empty() { String::new() } else { format!(" ({description})") })]
    Refused { code: String, description: String },
    /// No answer, or one that is not OAuth's. A later try may work.
    #[error("{0}")]
    Unavailable(String),
}

/// An address that takes a form, and the `Authorization` header to send it with.
pub struct Endpoint<'a> {
    pub url: &'a str,
    pub authorization: Option<HeaderValue>,
}

impl ProviderError {
    pub(super) fn refused(code: &str, description: &str) -> Self {
        let printable = |text| shown(&shortened(text, MAX_MESSAGE_CHARS));
        // Entra adds lines of trace ids.
        let description = description.lines().next().unwrap_or_default();
        Self::Refused { code: printable(code), description: printable(description) }
    }

    pub fn is(&self, wanted: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == wanted)
    }
}

impl From<anyhow::Error> for ProviderError {
    fn from(error: anyhow::Error) -> Self {
        Self::Unavailable(shown(&format!("{error:#}")))
    }
}

impl Endpoint<'_> {
    pub async fn post<T: DeserializeOwned>(
        self,
        fields: &[(&str, &str)],
        client: &Client,
    ) -> Result<T, ProviderError> {
        let form = HeaderValue::from_static("application/x-www-form-urlencoded");
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, form)]);
        headers.extend(self.authorization.map(|value| (AUTHORIZATION, value)));
        let body = Serializer::new(String::new()).extend_pairs(fields).finish();
        let (status, answer) = send(self.url, Method::POST, headers, body, client).await?;
        let is_passing = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        match answer["error"].as_str() {
            Some(code) if !is_passing || code == "slow_down" => {
                Err(ProviderError::refused(code, answer["error_description"].as_str().unwrap_or_default()))
            }
            _ if !status.is_success() => Err(anyhow::anyhow!("{} answers {status}", self.url).into()),
            // The reason could quote a token.
            _ => Ok(T::deserialize(answer)
                .ok()
                .with_context(|| format!("{} gives an unknown answer", self.url))?),
        }
    }
}

pub(super) async fn discovery_document(issuer: &str, client: &Client) -> Result<Value> {
    get(&format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')), client).await
}

pub(super) async fn get(address: &str, client: &Client) -> Result<Value> {
    let (status, answer) = send(address, Method::GET, HeaderMap::new(), String::new(), client).await?;
    ensure!(status.is_success(), "{address} answers {status}");
    ensure!(answer.is_object(), "{address} does not answer with JSON");
    Ok(answer)
}

/// A body that is no JSON comes back as null.
async fn send(
    address: &str,
    method: Method,
    mut headers: HeaderMap,
    body: String,
    client: &Client,
) -> Result<(StatusCode, Value)> {
    ensure!(is_protected(address), "{address} is not https");
    let target = Target { name: "issuer".to_owned(), uri: address.parse()?, timeout: TIMEOUT };
    headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
    let exchange = async {
        let mut response = match client.send(&target, method, headers, upstream::whole(body)).await {
            Ok(response) => response,
            Err(Unreachable::Failed(_, cause)) => anyhow::bail!(cause),
            Err(Unreachable::TimedOut(..)) => anyhow::bail!("it is silent"),
        };
        let body = upstream::read_to_end(response.body_mut(), MAX_DOCUMENT_BYTES).await?;
        let body = body.context("its answer is past the limit of 1 MiB")?;
        anyhow::Ok((response.status(), serde_json::from_slice::<Value>(&body).unwrap_or_default()))
    };
    let answer = tokio::time::timeout(TIMEOUT, exchange).await.ok().context("it is silent");
    answer.flatten().with_context(|| format!("cannot reach {address}"))
}
