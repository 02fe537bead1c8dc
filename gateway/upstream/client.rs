//! Sending a request: cleaning its headers, applying a held key, and trying again where that is safe.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Method, Request, Response, StatusCode, Uri};
use rustls::pki_types::CertificateDer;

use super::body::{Body, Chunks, Payload, chunks, whole};
use super::cloud::{CloudCredential, CloudKey, screen};
use super::connect::Connector;
use super::headers::{clean_request_headers, remove_connection_headers};
use super::key::Credential;
use super::pool::{NoResponse, Pool, Reuse};
use super::provider_key::ProviderKey;

/// Of a body that is still arriving, this much is kept so that it can be sent again.
pub const REPEATABLE_BYTES: usize = 1 << 20;

/// Where one request goes.
#[derive(Clone, Debug)]
pub struct Target {
    /// The upstream's name in the configuration.
    pub name: String,
    pub uri: Uri,
    /// How long the provider may be silent.
    pub timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum Unreachable {
    #[error("cannot reach the upstream `{0}`: {1}")]
    Failed(String, String),
    #[error("the upstream `{0}` did not answer within {1}; `timeout` under [upstreams.{0}] sets that limit")]
    TimedOut(String, humantime::Duration),
}

#[derive(Debug)]
pub enum SendError {
    Unreachable(Unreachable),
    /// The upstream's name, and why there is no key that it takes.
    NoKey(String, String),
}

impl From<Unreachable> for SendError {
    fn from(error: Unreachable) -> Self {
        Self::Unreachable(error)
    }
}

#[derive(Clone, Copy)]
enum Applied<'c> {
    Key(&'c Credential<'c>),
    Cloud(&'c CloudCredential<'c>),
}

pub struct Client {
    pool: Pool,
}

impl Client {
    pub fn new(extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { pool: Pool::new(Connector::new(extra_roots)) }
    }

    pub async fn send_as_it_is(&self, request: Request<Body>) -> anyhow::Result<Response<Body>> {
        self.deliver(request, REPEATABLE_BYTES as u64, None).await
    }

    /// Sends a request without the headers that are only for the gateway or for one connection.
    pub async fn send(
        &self,
        target: &Target,
        method: Method,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Response<Chunks>, Unreachable> {
        self.send_to(target, finished_request(target, method, headers, body), None).await
    }

    /// Like `send`, with a held key in the place of the client's. `usual_header` is where the API takes one. The body
    /// is sent only once, so the new key that is fetched after a 401 helps the client's next try.
    pub async fn send_with_key(
        &self,
        target: &Target,
        method: Method,
        headers: HeaderMap,
        body: Body,
        key: &ProviderKey,
        usual_header: &'static str,
    ) -> Result<Response<Chunks>, SendError> {
        let held = match key {
            ProviderKey::Plain(held) => held,
            ProviderKey::Cloud(key) => {
                return Box::pin(self.send_to_cloud(target, method, &headers, body, key)).await;
            }
        };
        let no_key = |why| SendError::NoKey(target.name.clone(), why);
        let credential = Credential { held, key: held.get(None).await.map_err(no_key)?, usual_header };
        let request = finished_request(target, method, headers, body);
        let response = self.send_to(target, request, Some(Applied::Key(&credential))).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            held.get(Some(&credential.key)).await.map_err(no_key)?;
        }
        Ok(response)
    }

    /// Like `send_with_key`, but after a 401 it tries once more if the key has changed.
    pub async fn post_with_key(
        &self,
        target: &Target,
        headers: &HeaderMap,
        body: Bytes,
        key: &ProviderKey,
        usual_header: &'static str,
    ) -> Result<Response<Chunks>, SendError> {
        let held = match key {
            ProviderKey::Plain(held) => held,
            ProviderKey::Cloud(key) => {
                return Box::pin(self.send_to_cloud(target, Method::POST, headers, whole(body), key)).await;
            }
        };
        let no_key = |why| SendError::NoKey(target.name.clone(), why);
        let request = || finished_request(target, Method::POST, headers.clone(), whole(body.clone()));
        let credential = Credential { held, key: held.get(None).await.map_err(no_key)?, usual_header };
        let response = self.send_to(target, request(), Some(Applied::Key(&credential))).await?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        let key = held.get(Some(&credential.key)).await.map_err(no_key)?;
        if key == credential.key {
            return Err(no_key("the provider refuses it".to_owned()));
        }
        Ok(self.send_to(target, request(), Some(Applied::Key(&Credential { key, ..credential }))).await?)
    }

    /// If the cloud takes the credentials for stale, they are fetched again. A whole body is then sent once more.
    async fn send_to_cloud(
        &self,
        target: &Target,
        method: Method,
        headers: &HeaderMap,
        body: Body,
        key: &CloudKey,
    ) -> Result<Response<Chunks>, SendError> {
        let no_key = |why| SendError::NoKey(target.name.clone(), why);
        let body = Payload::new(body, u64::MAX).await;
        let body = body.map_err(|error| Unreachable::Failed(target.name.clone(), error.to_string()))?;
        let mut copy = if let Payload::Whole(bytes) = &body { Some(bytes.clone()) } else { None };
        let (mut body, asked) = (body.into_body(), (&target.uri, headers));
        let mut credential = key.credential(&target.name, asked, None).await.map_err(no_key)?;
        let mut is_repeat = false;
        loop {
            let request = finished_request(target, method.clone(), headers.clone(), body);
            let response = self.send_to(target, request, Some(Applied::Cloud(&credential))).await?;
            let (response, is_stale) = screen(response, credential.proof()).await;
            if !is_stale || is_repeat {
                return Ok(response);
            }
            let renewed = key.credential(&target.name, asked, Some(&credential)).await.map_err(no_key)?;
            let Some(bytes) = copy.take().filter(|_| renewed.proof() != credential.proof()) else {
                return Ok(response);
            };
            (body, credential, is_repeat) = (whole(bytes), renewed, true);
        }
    }

    async fn send_to(
        &self,
        target: &Target,
        request: Request<Body>,
        credential: Option<Applied<'_>>,
    ) -> Result<Response<Chunks>, Unreachable> {
        // A body that knows its length is in memory already. The box is freed before the response streams.
        let response = Box::pin(self.deliver(request, u64::MAX, credential));
        let mut response = tokio::time::timeout(target.timeout, response)
            .await
            .map_err(|_| Unreachable::TimedOut(target.name.clone(), target.timeout.into()))?
            .map_err(|error| Unreachable::Failed(target.name.clone(), format!("{error:#}")))?;
        remove_connection_headers(response.headers_mut());
        Ok(response.map(|body| chunks(body, target.timeout)))
    }

    /// Only sending shows that an idle connection is dead. So a body of at most `kept_bytes` is sent once more on a
    /// new connection, and any other takes a new one from the start.
    async fn deliver(
        &self,
        request: Request<Body>,
        kept_bytes: u64,
        credential: Option<Applied<'_>>,
    ) -> anyhow::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let payload = Payload::new(body, kept_bytes).await?;
        if let Payload::Whole(bytes) = &payload {
            let request = Request::from_parts(head.clone(), Payload::Whole(bytes.clone()));
            match self.attempt(request, credential, Reuse::Allowed).await {
                Err(NoResponse { may_be_stale: true, .. }) => {}
                outcome => return outcome.map_err(|failed| failed.error),
            }
        }
        self.attempt(Request::from_parts(head, payload), credential, Reuse::Never)
            .await
            .map_err(|failed| failed.error)
    }

    /// Every request leaves here, so the credential is always applied last.
    async fn attempt(
        &self,
        mut request: Request<Payload>,
        credential: Option<Applied<'_>>,
        reuse: Reuse,
    ) -> Result<Response<Body>, NoResponse> {
        match credential {
            Some(Applied::Key(key)) => key.apply(&mut request),
            Some(Applied::Cloud(cloud)) => {
                cloud.apply(&mut request).map_err(|error| NoResponse { error, may_be_stale: false })?;
            }
            None => {}
        }
        self.pool.send(request.map(Payload::into_body), reuse).await
    }
}

/// All of a request but its credentials.
fn finished_request(target: &Target, method: Method, mut headers: HeaderMap, body: Body) -> Request<Body> {
    clean_request_headers(&mut headers);
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
        (method, target.uri.clone(), headers);
    request
}
