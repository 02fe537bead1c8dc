//! Reaching a provider: TCP, a tunnel through `HTTPS_PROXY` where that applies, and TLS.

use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::FutureExt;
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
const CONNECT_TIME: Duration = Duration::from_secs(20);
/// Keeps a silent stream alive in NAT tables.
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

type Failed = Box<dyn std::error::Error + Send + Sync>;

pub(super) fn tcp() -> HttpConnector {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(TCP_KEEPALIVE));
    tcp.set_connect_timeout(Some(CONNECT_TIME));
    tcp
}

#[derive(Clone)]
pub(super) struct Secure(HttpsConnector<Proxied>);

impl Secure {
    pub fn new(extra_roots: Vec<CertificateDer<'static>>) -> Result<Self, rustls::Error> {
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let verifier = Arc::new(Verifier::new_with_extra_roots(extra_roots, Arc::clone(&provider))?);
        // rustls calls every verifier but its own dangerous. This one is the platform's.
        let tls = rustls::ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous();
        let builder = HttpsConnectorBuilder::new()
            .with_tls_config(tls.with_custom_certificate_verifier(verifier).with_no_client_auth());
        Ok(Self(
            builder.https_only().enable_all_versions().wrap_connector(Proxied(Arc::new(Matcher::from_env()))),
        ))
    }
}

impl Service<Uri> for Secure {
    type Response = MaybeHttpsStream<TokioIo<TcpStream>>;
    type Error = Failed;
    type Future = BoxFuture<'static, Result<Self::Response, Failed>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Failed>> {
        self.0.poll_ready(context)
    }

    fn call(&mut self, target: Uri) -> Self::Future {
        tokio::time::timeout(CONNECT_TIME, self.0.call(target)).map(|connected| connected?).boxed()
    }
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
    type Error = Failed;
    type Future = BoxFuture<'static, Result<Self::Response, Failed>>;

    fn poll_ready(&mut self, _context: &mut Context<'_>) -> Poll<Result<(), Failed>> {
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
