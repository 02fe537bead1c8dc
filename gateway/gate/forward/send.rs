//! Sending one request to one upstream, with the key that belongs there.

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt};
use http::{HeaderMap, Method, Response};

use crate::gate::failure::Failure;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::unjudged::Unjudged;
use crate::upstream::cloud::hosts::on_control_plane;
use crate::upstream::{self, Body, Chunks, Client, Target, key};
use crate::wire::Api;

/// Forwards a request, and its response, as they are but for the key.
pub async fn relay(
    client: &Client,
    upstream: &UpstreamChoice,
    api: Api,
    method: Method,
    headers: HeaderMap,
    body: Body,
) -> Result<Unjudged<Response<Body>>, Failure> {
    let (mut target, headers) = addressed_to(upstream, headers);
    if let Some(uri) = on_control_plane(&target.uri) {
        target.uri = uri;
    }
    let response = match &upstream.key {
        Some(held) => client.send_with_key(&target, method, headers, body, held, api.key_header()).await?,
        None => client.send(&target, method, headers, body).await?,
    };
    let warn =
        move |error: &std::io::Error| tracing::warn!("the response of `{}` broke off: {error}", target.name);
    Ok(Unjudged::new(response.map(|body| upstream::streamed(body.inspect_err(warn).boxed()))))
}

/// After a 401 it fetches a held key again, and tries once more if that has changed.
pub(super) async fn post(
    client: &Client,
    upstream: &UpstreamChoice,
    api: Api,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response<Chunks>, Failure> {
    let (target, headers) = addressed_to(upstream, headers);
    Ok(match &upstream.key {
        Some(held) => client.post_with_key(&target, &headers, body, held, api.key_header()).await?,
        None => client.send(&target, Method::POST, headers, upstream::whole(body)).await?,
    })
}

/// The client's credentials and its choice of an account are for the upstream that it chose, and for no fallback.
fn addressed_to(upstream: &UpstreamChoice, headers: HeaderMap) -> (Target, HeaderMap) {
    let target = upstream.target.clone();
    match upstream.is_fallback {
        true => (Target { uri: key::without_account(&target.uri), ..target }, key::neutral(&headers)),
        false => (target, headers),
    }
}
