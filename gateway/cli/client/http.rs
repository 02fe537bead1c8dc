//! One JSON request to a gateway.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode};
use serde::de::DeserializeOwned;

use crate::event::shown;
use crate::upstream::{self, Chunks, Client, Target, Unreachable};

const TIMEOUT: Duration = Duration::from_secs(40);
/// A gateway is silent while it reads the events that an export leaves out.
const STREAM_TIMEOUT: Duration = Duration::from_mins(30);
const MAX_RESPONSE_BYTES: usize = 1 << 30;

/// With a body it is a POST.
pub async fn fetch<T: DeserializeOwned>(
    client: &Client,
    url: &str,
    headers: HeaderMap,
    body: Option<String>,
) -> Result<T> {
    let mut body = successful(send(client, url, headers, body, TIMEOUT).await?).await?;
    let body = upstream::read_to_end(&mut body, MAX_RESPONSE_BYTES).await?.unwrap_or_default();
    serde_json::from_slice(&body)
        .context("the gateway's answer cannot be read; is it another version of toolgate?")
}

/// A body as it arrives. `None` if the gateway forbids it to this caller.
pub(super) async fn stream(client: &Client, url: &str, headers: HeaderMap) -> Result<Option<Chunks>> {
    let response = send(client, url, headers, None, STREAM_TIMEOUT).await?;
    if response.status() == StatusCode::FORBIDDEN {
        return Ok(None);
    }
    successful(response).await.map(Some)
}

async fn send(
    client: &Client,
    url: &str,
    mut headers: HeaderMap,
    body: Option<String>,
    timeout: Duration,
) -> Result<Response<Chunks>> {
    let target = Target { name: "gateway".to_owned(), uri: url.parse()?, timeout };
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let method = if body.is_some() { Method::POST } else { Method::GET };
    client.send(&target, method, headers, upstream::whole(body.unwrap_or_default())).await.map_err(|error| {
        let cause = if let Unreachable::Failed(_, cause) = error { cause } else { "it is silent".to_owned() };
        anyhow!(
            "the gateway does not answer on {}: {cause}",
            target.uri.authority().map_or("", |own| own.as_str())
        )
    })
}

/// Its body, or else the error that the gateway states.
async fn successful(mut response: Response<Chunks>) -> Result<Chunks> {
    if !response.status().is_success() {
        let body = upstream::read_to_end(response.body_mut(), MAX_RESPONSE_BYTES).await?.unwrap_or_default();
        let error = &serde_json::from_slice::<serde_json::Value>(&body).unwrap_or_default()["error"];
        let said = error
            .as_str()
            .or(error["message"].as_str())
            .map(|text| shown(text.trim_start_matches("toolgate: ")));
        bail!(said.unwrap_or_else(|| format!("the gateway answered {}", response.status())));
    }
    Ok(response.into_body())
}

pub fn query<const N: usize>(pairs: [(&str, Option<String>); N]) -> String {
    let pairs = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
    url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
