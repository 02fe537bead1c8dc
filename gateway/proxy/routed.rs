//! A request whose caller and upstream are known, and the ways in which it can go on.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::Response;
use http::header::CONTENT_LENGTH;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::Body as _;

use super::body_reader::BodyReader;
use crate::config::{Config, Identity, Upstream};
use crate::event::Access;
use crate::gate::{self, Failure, Gate, Inbound, OpenRequestPermit, Purpose, Unjudged, UpstreamChoice};
use crate::telemetry::Span;
use crate::upstream::cloud::Cloud;
use crate::upstream::{self, Body, Chunks, Encoding, REPEATABLE_BYTES, Target};
use crate::wire::Api;

pub(super) struct Routed<'c> {
    pub gate: &'c Arc<Gate>,
    pub bodies: &'c BodyReader,
    pub head: Parts,
    pub body: &'c mut Option<Chunks>,
    pub config: &'c Arc<Config>,
    pub identity: Identity,
    pub secret: Option<String>,
    pub access: Option<Arc<Access>>,
    pub upstream: &'c Upstream,
    pub target: Target,
    pub api: Api,
    /// What follows the upstream's name.
    pub path: String,
    pub span: Span,
}

impl Routed<'_> {
    /// Whether principals share the key that the request is sent with.
    pub fn shares_key(&self) -> bool {
        self.upstream.key.is_some() && self.config.auth.is_on()
    }

    pub async fn inspect(
        &mut self,
        purpose: Purpose,
        permit: OpenRequestPermit,
    ) -> Result<Response<Body>, Failure> {
        let body = match self.read_whole().await {
            Err(failure @ Failure::RequestEncoding(_)) => return self.refuse(failure).await,
            body => body?,
        };
        let inbound = Inbound {
            config: Arc::clone(self.config),
            identity: self.identity.clone(),
            secret: self.secret.take(),
            access: self.access.clone(),
            may_fetch_later: self.upstream.passes(&format!("{}/resp_1", self.path)),
            target: self.target.clone(),
            headers: std::mem::take(&mut self.head.headers),
            span: self.span.clone(),
            api: self.api,
            purpose,
            body,
        };
        Ok(gate::inspect(Arc::clone(self.gate), inbound, permit).await)
    }

    /// The request's body, decompressed.
    pub async fn read_whole(&mut self) -> Result<Bytes, Failure> {
        let (limit, length) = (self.config.max_request_bytes, self.length());
        let encoding = Encoding::take(&mut self.head.headers).map_err(Failure::RequestEncoding)?;
        let sent = self.body.get_or_insert_with(|| stream::empty().boxed());
        let sent = self.bodies.read(sent, length, limit).await?;
        *self.body = None;
        self.bodies.decode(sent, encoding, limit).await
    }

    pub async fn refuse(&mut self, failure: Failure) -> Result<Response<Body>, Failure> {
        let is_observing =
            gate::passes_unjudged(self.config, &self.identity, &self.choice(), &self.head.method);
        self.gate
            .note(vec![
                failure
                    .event(
                        &self.config.stamp.in_trace(self.span.ids()).with_access(self.access.clone()),
                        &self.identity.principal,
                        &self.target,
                        !is_observing,
                    )
                    .into(),
            ])
            .await;
        if is_observing { self.relay().await } else { Ok(failure.into_response(self.api)) }
    }

    pub async fn relay(&mut self) -> Result<Response<Body>, Failure> {
        // A small body is read first, so that it can be sent again if a pooled connection turns out to be closed.
        let length = self.length().filter(|length| *length <= REPEATABLE_BYTES);
        let body = match self.body.take() {
            None => upstream::whole(Bytes::new()),
            Some(mut body) if length.is_some() => {
                upstream::whole(self.bodies.read(&mut body, length, REPEATABLE_BYTES).await?)
            }
            Some(body) => upstream::streamed(body),
        };
        self.forward(body).await
    }

    pub async fn forward(&mut self, body: Body) -> Result<Response<Body>, Failure> {
        // With the same key the provider would repeat another principal's answer.
        if self.shares_key() {
            self.head.headers.remove("idempotency-key");
        }
        let (upstream, method) = (self.choice(), self.head.method.clone());
        // A signature is over the whole body.
        let is_signed = upstream.key.as_ref().and_then(|key| key.cloud()) == Some(Cloud::Aws);
        let body = if is_signed && body.size_hint().exact().is_none() {
            let (mut chunks, limit) = (body.into_data_stream().boxed(), self.config.max_request_bytes);
            upstream::whole(self.bodies.read(&mut chunks, self.length(), limit).await?)
        } else {
            body
        };
        let relaying =
            gate::relay(&self.gate.client, &upstream, self.api, method, self.head.headers.clone(), body);
        relaying.await.map(Unjudged::into_inner)
    }

    fn choice(&self) -> UpstreamChoice {
        UpstreamChoice::new(self.config, self.target.clone(), "")
    }

    /// As the request's head says.
    pub fn length(&self) -> Option<usize> {
        self.head.headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
    }
}
