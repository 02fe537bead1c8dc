//! Accepting connections, and letting them finish.

use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::GracefulShutdown;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use super::eager::eagerly;
use crate::upstream::{BUFFER_BYTES, Body};

const MAX_CONNECTIONS: usize = 16_384;
/// Also ends idle connections, so it is longer than clients keep theirs.
const HEAD_TIME: Duration = Duration::from_mins(2);
const HANDSHAKE_TIME: Duration = Duration::from_secs(10);
/// After running out of file descriptors, say.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Serves until `stop` gives the time that open replies have left. A request has its peer's address as an extension.
pub async fn listen<F>(
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    stop: impl Future<Output = Duration>,
) where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (mut connections, graceful, mut stop) =
        (JoinSet::new(), GracefulShutdown::new(), std::pin::pin!(stop));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(BUFFER_BYTES);
    let time_left = loop {
        let accepted = tokio::select! {
            time_left = &mut stop => break time_left,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
        };
        match accepted.and_then(|(stream, peer)| stream.set_nodelay(true).map(|()| (stream, peer))) {
            Ok((stream, peer)) => {
                let (handle, tls, builder, watcher) =
                    (handle.clone(), tls.clone(), builder.clone(), graceful.watcher());
                let service = service_fn(move |mut request: Request<Incoming>| {
                    request.extensions_mut().insert(peer);
                    handle(request).map(Ok::<_, Infallible>)
                });
                connections.spawn(async move {
                    let stream = match tls {
                        Some(tls) => Either::Left(Box::new(
                            tokio::time::timeout(HANDSHAKE_TIME, tls.accept(stream)).await.ok()?.ok()?,
                        )),
                        None => Either::Right(stream),
                    };
                    eagerly(watcher.watch(builder.serve_connection(TokioIo::new(stream), service))).await.ok()
                });
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    };
    drop(listener);
    if tokio::time::timeout(time_left, graceful.shutdown()).await.is_err() {
        tracing::warn!("ending the replies that are still open; `shutdown_timeout` sets how long they get");
    }
    connections.shutdown().await;
}
