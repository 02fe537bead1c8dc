//! Reaching a provider: TCP, a tunnel through `HTTPS_PROXY` where that applies, and TLS.

use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::BoxFuture;
use http::Uri;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use rustls::pki_types::CertificateDer;
use rustls_platform_verifier::Verifier;
use tokio::net::TcpStream;
use tower_service::Service;

/// For everything up to the end of the TLS handshake.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// Keeps a silent stream alive in NAT tables.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub type Stream = MaybeHttpsStream<TokioIo<TcpStream>>;
type BoxError = Box<dyn std::error::Error + Send + Sync>;

pub struct Connector {
    extra_roots: Vec<CertificateDer<'static>>,
    offers_http2: bool,
    /// Made on first use: loading roots takes time, and a machine without any can still use HTTP.
    tls: OnceLock<Result<HttpsConnector<Proxied>, rustls::Error>>,
}

impl Connector {
    pub fn new(extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { extra_roots, offers_http2: true, tls: OnceLock::new() }
    }

    /// For a connection that is upgraded to a WebSocket.
    pub fn http1_only(extra_roots: Vec<CertificateDer<'static>>) -> Self {
        Self { offers_http2: false, ..Self::new(extra_roots) }
    }

    pub async fn connect(&self, uri: Uri) -> anyhow::Result<Stream> {
        if uri.scheme_str() != Some("https") {
            return Ok(Stream::Http(tcp().call(uri).await?));
        }
        let mut tls = self.tls.get_or_init(|| tls(self.extra_roots.clone(), self.offers_http2)).clone()?;
        tokio::time::timeout(CONNECT_TIMEOUT, tls.call(uri)).await?.map_err(anyhow::Error::from_boxed)
    }
}

fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    tcp
}

fn tls(
    extra_roots: Vec<CertificateDer<'static>>,
    offers_http2: bool,
) -> Result<HttpsConnector<Proxied>, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = Arc::new(Verifier::new_with_extra_roots(extra_roots, Arc::clone(&provider))?);
    // rustls calls every verifier but its own dangerous. This one is the platform's.
    let config = rustls::ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier)
        .with_no_client_auth();
    let builder = HttpsConnectorBuilder::new().with_tls_config(config).https_only();
    let proxied = Proxied(Arc::new(Matcher::from_env()));
    Ok(match offers_http2 {
        true => builder.enable_all_versions().wrap_connector(proxied),
        false => builder.enable_http1().wrap_connector(proxied),
    })
}

/// `None` if no proxy is set for that host.
pub async fn through_proxy(host: &str, port: u16) -> anyhow::Result<Option<TcpStream>> {
    let (matcher, target) = (Matcher::from_env(), format!("https://{host}:{port}").parse()?);
    if matcher.intercept(&target).is_none() {
        return Ok(None);
    }
    Ok(Some(Proxied(matcher.into()).call(target).await.map_err(anyhow::Error::from_boxed)?.into_inner()))
}

#[derive(Clone)]
struct Proxied(Arc<Matcher>);

impl Service<Uri> for Proxied {
    type Response = TokioIo<TcpStream>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, _context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        let proxy = self.0.intercept(&target);
        Box::pin(async move {
            let Some(proxy) = proxy else { return Ok(tcp().call(target).await?) };
            if proxy.uri().scheme_str() != Some("http") {
                return Err("HTTPS_PROXY must be an http:// address".into());
            }
            let tunnel = Tunnel::new(proxy.uri().clone(), tcp());
            Ok(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth).call(target).await?)
        })
    }
}
