//! Passing one request on to the gateway, with the credential in the place of the pass.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{AUTHORIZATION, EXPECT, HOST, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Method, Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::pass::{Pass, Shown};
use crate::cli::client::{AgentCredential, KEY_HEADER, TokenError};
use crate::config::About;
use crate::gate::error_response;
use crate::proxy::likely_api;
use crate::sandbox::relay::RELAY_HEADER;
use crate::upstream::{self, Body, Client, remove_connection_headers};

/// A longer body is sent as it arrives, and so only once.
const MAX_REPEATED_BYTES: usize = 32 << 20;
/// How long an agent may pause in the middle of a request.
const BODY_TIMEOUT: Duration = Duration::from_mins(1);

pub struct CredentialRelay {
    pub client: Arc<Client>,
    /// Without a final slash.
    pub gateway: String,
    pub credential: AgentCredential,
    pub pass: Pass,
    /// The rules are told of it, since it is one more way to the gateway.
    pub address: SocketAddr,
    /// It is told why the gateway has not answered.
    pub report: fn(&anyhow::Error),
}

impl CredentialRelay {
    /// An error closes the connection without an answer, so that the agent meets the failure that the relay has met.
    pub(super) async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Result<Response<Body>> {
        let (mut head, body) = request.into_parts();
        let shown = self.pass.take_from(&mut head);
        let api = likely_api(head.uri.path(), &head.headers);
        let refuse = |status, why: &str| Ok(error_response(api, status, why));
        // The commands ask this first, and the gateway tells it to anybody.
        let is_public = head.method == Method::GET && head.uri.path() == About::PATH;
        if shown.is_none() && !is_public {
            return refuse(
                StatusCode::UNAUTHORIZED,
                "the relay on this machine needs its pass. Under `toolgate run`, send the value of TOOLGATE_KEY in \
                 x-toolgate-key; otherwise use the address that `toolgate connect` prints",
            );
        }
        // The header would not get through, and this status makes an agent fall back to HTTP.
        if head.headers.get(UPGRADE).is_some_and(|own| own.as_bytes().eq_ignore_ascii_case(b"websocket")) {
            return refuse(StatusCode::UPGRADE_REQUIRED, "calls on a WebSocket cannot be judged; use HTTP");
        }
        self.readdress(&mut head)?;
        let sent = match shown {
            Some(shown) => self.send_with_credential(head, body, shown).await,
            None => self.client.send_as_it_is(Request::from_parts(head, upstream::whole(""))).await,
        };
        match sent {
            Ok(response) => Ok(passed_on(response)),
            Err(error) => match error.downcast_ref::<TokenError>() {
                Some(ended @ TokenError::Ended(_)) => refuse(StatusCode::UNAUTHORIZED, &ended.to_string()),
                Some(passing) => refuse(StatusCode::SERVICE_UNAVAILABLE, &passing.to_string()),
                None => Err(error).inspect_err(self.report),
            },
        }
    }

    fn readdress(&self, head: &mut Parts) -> Result<()> {
        let target = head.uri.path_and_query().map(|own| own.as_str()).filter(|own| own.starts_with('/'));
        head.uri = format!("{}{}", self.gateway, target.context("the request has no path")?).parse()?;
        remove_connection_headers(&mut head.headers);
        head.headers.remove(HOST);
        head.headers.remove(EXPECT);
        // One that is nearer to the agent has put its own there.
        head.headers.entry(RELAY_HEADER).or_insert(self.address.to_string().parse()?);
        Ok(())
    }

    /// After a 401 it tries once more, if there is a newer token.
    async fn send_with_credential(
        &self,
        head: Parts,
        body: Incoming,
        shown: Shown,
    ) -> Result<Response<Body>> {
        let (body, copy) = with_copy(body).await?;
        let secret = self.credential.current().await?;
        let response = self.client.send_as_it_is(with_secret(&head, body, &secret, shown)?).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        match self.credential.after_refusal(&secret).await?.zip(copy) {
            Some((renewed, copy)) => {
                self.client.send_as_it_is(with_secret(&head, upstream::whole(copy), &renewed, shown)?).await
            }
            None => Ok(response),
        }
    }
}

fn with_secret(head: &Parts, body: Body, secret: &str, shown: Shown) -> Result<Request<Body>> {
    let mut request = Request::from_parts(head.clone(), body);
    request.headers_mut().insert(KEY_HEADER, sensitive(secret)?);
    // A proxy before the gateway may look for it there.
    if shown == Shown::AsBearerToken {
        request.headers_mut().insert(AUTHORIZATION, sensitive(&format!("Bearer {secret}"))?);
    }
    Ok(request)
}

fn sensitive(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}

/// The body, and all of its bytes if they are few enough to be kept.
async fn with_copy(body: Incoming) -> Result<(Body, Option<Bytes>)> {
    let (mut rest, mut start) = (upstream::chunks(upstream::boxed(body), BODY_TIMEOUT), Vec::new());
    while let Some(chunk) = rest.try_next().await? {
        start.extend_from_slice(&chunk);
        if start.len() > MAX_REPEATED_BYTES {
            return Ok((
                upstream::streamed(stream::iter([Ok(Bytes::from(start))]).chain(rest).boxed()),
                None,
            ));
        }
    }
    let bytes = Bytes::from(start);
    Ok((upstream::whole(bytes.clone()), Some(bytes)))
}

fn passed_on(mut response: Response<Body>) -> Response<Body> {
    remove_connection_headers(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    // hyper drops what it has not yet written when a body fails, so it gets a turn to write first.
    let in_turn = |chunk: std::io::Result<Bytes>| async move {
        if chunk.is_err() {
            tokio::task::yield_now().await;
        }
        chunk
    };
    response.map(|body| upstream::streamed(body.into_data_stream().then(in_turn).boxed()))
}
