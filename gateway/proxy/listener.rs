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

use crate::upstream::Body;

const MAX_CONNECTIONS: usize = 16_384;
/// Also ends idle connections, so it is longer than clients keep theirs.
const HEAD_TIME: Duration = Duration::from_mins(2);
/// After running out of file descriptors, say.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// Serves until `stop` gives the time that open replies have left.
pub async fn listen<F>(
    listener: TcpListener,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    stop: impl Future<Output = Duration>,
) where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (mut connections, graceful, mut stop) =
        (JoinSet::new(), GracefulShutdown::new(), std::pin::pin!(stop));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME);
    let time_left = loop {
        let accepted = tokio::select! {
            time_left = &mut stop => break time_left,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
        };
        match accepted.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => {
                let handle = handle.clone();
                let service = service_fn(move |request| handle(request).map(Ok::<_, Infallible>));
                connections.spawn(graceful.watch(builder.serve_connection(TokioIo::new(stream), service)));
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
