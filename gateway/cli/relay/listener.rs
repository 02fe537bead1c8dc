//! Accepting a relay's connections.

use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::forward::CredentialRelay;

const MAX_CONNECTIONS: usize = 512;
/// Also ends idle connections, so it is longer than clients keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_mins(2);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// It never ends. Dropping it closes every connection.
pub async fn serve(relay: CredentialRelay, listener: TcpListener) {
    let (relay, mut connections) = (Arc::new(relay), JoinSet::new());
    let mut server = http1::Builder::new();
    server.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT);
    loop {
        tokio::select! {
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => match accepted {
                Ok((stream, _)) => {
                    stream.set_nodelay(true).ok();
                    let relay = Arc::clone(&relay);
                    let service = service_fn(move |request| Arc::clone(&relay).handle(request));
                    connections.spawn(server.serve_connection(TokioIo::new(stream), service));
                }
                Err(_) => tokio::time::sleep(PAUSE_AFTER_ERROR).await,
            },
        }
    }
}
