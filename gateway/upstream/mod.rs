//! The client for providers.

mod connect;
mod encoding;
pub mod key;

use std::io;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{self, HeaderName};
use http::{HeaderMap, Method, Request, Response, Uri};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::{Builder, Client as Pool};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::CertificateDer;
use tokio::time::timeout;

pub use connect::through_proxy;
pub use encoding::{Chunks, Encoding, UnknownEncoding};

/// Shorter than providers keep a connection, so that a request seldom meets one that is closing.
const IDLE_IN_POOL: Duration = Duration::from_secs(50);
const HTTP2_PING: Duration = Duration::from_secs(30);

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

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

pub struct Client {
    plain: Pool<HttpConnector, Body>,
    /// Made on first use: loading roots takes time, and a machine without any can still use HTTP.
    secure: OnceLock<Result<Pool<connect::Secure, Body>, rustls::Error>>,
    extra_roots: Vec<CertificateDer<'static>>,
}

impl Client {
    pub fn new(extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { plain: pool().build(connect::tcp()), secure: OnceLock::new(), extra_roots }
    }

    pub async fn send_as_it_is(&self, request: Request<Body>) -> anyhow::Result<Response<Incoming>> {
        if request.uri().scheme_str() != Some("https") {
            return Ok(self.plain.request(request).await?);
        }
        let secure =
            self.secure.get_or_init(|| Ok(pool().build(connect::Secure::new(self.extra_roots.clone())?)));
        Ok(secure.as_ref().map_err(Clone::clone)?.request(request).await?)
    }

    /// Sends a request without the headers that are only for the gateway or for one connection.
    pub async fn send(
        &self,
        target: &Target,
        method: Method,
        mut headers: HeaderMap,
        body: Body,
    ) -> Result<Response<Chunks>, Unreachable> {
        let failed = |error: anyhow::Error| Unreachable::Failed(target.name.clone(), format!("{error:#}"));
        remove_connection_headers(&mut headers);
        let own: Vec<_> =
            headers.keys().filter(|name| name.as_str().starts_with("x-toolgate-")).cloned().collect();
        for name in own.into_iter().chain([header::HOST, header::EXPECT]) {
            headers.remove(name);
        }
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) =
            (method, target.uri.clone(), headers);
        let response = self.send_as_it_is(request);
        let response = timeout(target.timeout, response)
            .await
            .map_err(|_| Unreachable::TimedOut(target.name.clone(), target.timeout.into()))?;
        let mut response = response.map_err(failed)?;
        remove_connection_headers(response.headers_mut());
        Ok(response.map(|body| chunks(body, target.timeout)))
    }
}

/// A body's bytes. It fails when nothing has come for `patience`.
pub fn chunks(body: Incoming, patience: Duration) -> Chunks {
    let next = move |mut body: http_body_util::BodyDataStream<Incoming>| async move {
        let silent = |_| {
            io::Error::new(
                io::ErrorKind::TimedOut,
                format!("nothing came for {}", humantime::format_duration(patience)),
            )
        };
        let chunk = timeout(patience, body.try_next()).await.map_err(silent)?.map_err(io::Error::other)?;
        Ok(chunk.map(|chunk| (chunk, body)))
    };
    stream::try_unfold(body.into_data_stream(), next).fuse().boxed()
}

/// The whole body, or `None` if it is longer than `limit`.
pub async fn read_to_end(body: &mut Chunks, limit: usize) -> io::Result<Option<Bytes>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = body.try_next().await? {
        if bytes.len() + chunk.len() > limit {
            return Ok(None);
        }
        bytes.extend_from_slice(&chunk);
    }
    Ok(Some(bytes.into()))
}

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(io::Error::other).boxed_unsync()
}

pub fn streamed(chunks: Chunks) -> Body {
    StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync()
}

fn pool() -> Builder {
    let mut builder = Pool::builder(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_IN_POOL)
        .http2_keep_alive_interval(HTTP2_PING);
    builder
}

fn remove_connection_headers(headers: &mut HeaderMap) {
    let listed = headers
        .get_all(header::CONNECTION)
        .iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let listed: Vec<_> = listed.filter_map(|name| HeaderName::from_bytes(name.trim_ascii()).ok()).collect();
    let always = [
        "connection",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "alt-svc",
    ];
    for name in listed.into_iter().chain(always.map(HeaderName::from_static)) {
        headers.remove(name);
    }
}
