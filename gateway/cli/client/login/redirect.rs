//! The port on loopback to which the provider sends the browser back.

use std::convert::Infallible;
use std::future::ready;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::extract::Query;
use http::{Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use url::{Host, Url};

use crate::oidc::{Authorization, Callback};

/// Browsers open connections that they never use.
const CONNECTION_TIME: Duration = Duration::from_secs(30);
const MAX_CONNECTIONS: usize = 32;

pub(super) struct RedirectListener {
    listener: TcpListener,
    /// With its port.
    pub url: Url,
}

impl RedirectListener {
    /// On any free port, if the address names none.
    pub async fn bind(mut url: Url) -> Result<Self> {
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(own)) => own.into(),
            Some(Host::Ipv6(own)) => own.into(),
            _ => Ipv4Addr::LOCALHOST.into(),
        };
        let listener = TcpListener::bind((address, url.port().unwrap_or_default())).await;
        let listener =
            listener.with_context(|| format!("cannot listen on {url}; free the port, or use --device"))?;
        _ = url.set_port(Some(listener.local_addr()?.port()));
        Ok(Self { listener, url })
    }

    /// Any page can send a request here, so one without this sign-in's state does not end the wait.
    pub async fn callback(&self, own: &Authorization) -> Result<Callback> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                accepted = self.listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    connections.spawn(serve(accepted?.0, Authorization(own.0.clone())));
                }
                Some(served) = connections.join_next() => {
                    if let Ok(Some(callback)) = served {
                        return Ok(callback);
                    }
                }
            }
        }
    }
}

async fn serve(stream: TcpStream, own: Authorization) -> Option<Callback> {
    let (sender, receiver) = std::sync::mpsc::channel();
    let answer = service_fn(move |request: Request<Incoming>| {
        let callback =
            Query::<Callback>::try_from_uri(request.uri()).ok().filter(|query| own.is_answered_by(query));
        let (status, text) = match callback.map(|Query(callback)| sender.send(callback).is_ok()) {
            Some(_) => (StatusCode::OK, "You can close this tab. toolgate goes on in the terminal.\n"),
            None => (StatusCode::NOT_FOUND, "This is not the sign-in that toolgate is waiting for.\n"),
        };
        let mut response = Response::new(text.to_owned());
        *response.status_mut() = status;
        ready(Ok::<_, Infallible>(response))
    });
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer);
    _ = tokio::time::timeout(CONNECTION_TIME, connection).await;
    receiver.try_recv().ok()
}
