//! The client for providers.

mod body;
mod connect;
mod encoding;
pub mod key;
pub mod pem;
mod plain;

use std::sync::OnceLock;
use std::time::Duration;

use http::header::{self, HeaderName};
use http::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::client::legacy::Client as Pool;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::pki_types::CertificateDer;
use tokio::time::timeout;

pub use body::{Body, Chunks, boxed, chunks, read_to_end, streamed, whole};
pub use connect::through_proxy;
pub use encoding::{Encoding, UnknownEncoding};

/// What one HTTP/1 connection buffers each way, and so the largest head.
pub const BUFFER_BYTES: usize = 64 << 10;
/// Shorter than providers keep a connection, so that a request seldom meets one that is closing.
const IDLE_IN_POOL: Duration = Duration::from_secs(50);
const HTTP2_PING: Duration = Duration::from_secs(30);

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
    plain: plain::Pool,
    /// Made on first use: loading roots takes time, and a machine without any can still use HTTP.
    secure: OnceLock<Result<Pool<connect::Secure, Body>, rustls::Error>>,
    extra_roots: Vec<CertificateDer<'static>>,
}

impl Client {
    pub fn new(extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { plain: plain::Pool::default(), secure: OnceLock::new(), extra_roots }
    }

    pub async fn send_as_it_is(&self, request: Request<Body>) -> anyhow::Result<Response<Body>> {
        if request.uri().scheme_str() != Some("https") {
            return self.plain.send(request).await;
        }
        let secure = self.secure.get_or_init(|| connect::Secure::new(self.extra_roots.clone()).map(pool));
        Ok(secure.as_ref().map_err(Clone::clone)?.request(request).await?.map(boxed))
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

fn pool(connector: connect::Secure) -> Pool<connect::Secure, Body> {
    Pool::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_IN_POOL)
        .http1_max_buf_size(BUFFER_BYTES)
        .http2_keep_alive_interval(HTTP2_PING)
        .build(connector)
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
