//! Accepting connections, and letting them finish.

use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{self, select};
use http::{HeaderValue, Request, Response, Uri};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;
use tokio_util::sync::CancellationToken;

use super::small_reads::SmallReads;
use super::workers::{Balancer, Workers};
use crate::upstream::{BUFFER_BYTES, Body};
use crate::wake::seldom;

const MAX_CONNECTIONS: usize = 16_384;
/// Also ends idle connections, so it is longer than clients keep theirs.
const HEAD_TIMEOUT: Duration = Duration::from_mins(2);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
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
    accept(Balancer::current_runtime(), listener, tls, handle, stop).await;
}

/// Like `listen`, but on `workers`. The first of them accepts, so a gateway with one client wakes only one thread.
pub async fn listen_on<F>(
    workers: &Workers,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    stop: impl Future<Output = Duration>,
) -> io::Result<()>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let balancer = workers.balancer();
    let first = Handle::clone(&balancer.least_busy());
    let listener = {
        let _entered = first.enter();
        TcpListener::from_std(listener.into_std()?)?
    };
    let (stopping, stopped) = oneshot::channel();
    let accepting =
        first.spawn(accept(balancer, listener, tls, handle, stopped.map(Result::unwrap_or_default)));
    stopping.send(stop.await).ok();
    Ok(accepting.await?)
}

async fn accept<F>(
    balancer: Balancer,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    handle: impl Fn(Request<Incoming>) -> F + Clone + Send + 'static,
    stop: impl Future<Output = Duration>,
) where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    let (mut connections, shutdown) = (JoinSet::new(), CancellationToken::new());
    let mut stop = pin!(stop);
    let time_left = loop {
        let accepted = tokio::select! {
            time_left = &mut stop => break time_left,
            Some(_) = connections.join_next() => continue,
            accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
        };
        match accepted.and_then(|(socket, peer)| Ok((socket.into_std()?, peer))) {
            Ok((socket, peer)) => {
                let serving = serve(socket, peer, tls.clone(), handle.clone(), shutdown.clone());
                let worker = balancer.least_busy();
                let runtime = Handle::clone(&worker);
                connections.spawn_on(serving.map(move |_| drop(worker)), &runtime);
            }
            Err(error) => {
                tracing::warn!("cannot accept a connection: {error}");
                tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            }
        }
    };
    drop(listener);
    shutdown.cancel();
    let all_ended = async { while connections.join_next().await.is_some() {} };
    if tokio::time::timeout(time_left, all_ended).await.is_err() {
        tracing::warn!("ending the replies that are still open; `shutdown_timeout` sets how long they get");
    }
    connections.shutdown().await;
}

/// It registers the socket with the runtime that polls it.
async fn serve<F>(
    socket: std::net::TcpStream,
    peer: SocketAddr,
    tls: Option<TlsAcceptor>,
    handle: impl Fn(Request<Incoming>) -> F,
    shutdown: CancellationToken,
) -> anyhow::Result<()>
where
    F: Future<Output = Response<Body>> + Send + 'static,
{
    socket.set_nodelay(true)?;
    let socket = TcpStream::from_std(socket)?;
    let stream = match tls {
        Some(tls) => {
            let handshake = Box::pin(tokio::time::timeout(HANDSHAKE_TIMEOUT, tls.accept(socket)));
            Either::Left(Box::new(handshake.await??))
        }
        None => Either::Right(socket),
    };
    // hyper would keep room for the whole future as long as the connection lives.
    let service = service_fn(move |mut request: Request<Incoming>| {
        request.extensions_mut().insert(peer);
        copy_head(&mut request);
        handle(request).map(Ok::<_, Infallible>).boxed()
    });
    let mut connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(BUFFER_BYTES)
        .serve_connection(TokioIo::new(SmallReads::new(stream)), service);
    if let future::Either::Right((served, _)) =
        select(pin!(seldom(shutdown.cancelled())), &mut connection).await
    {
        return Ok(served?);
    }
    Pin::new(&mut connection).graceful_shutdown();
    Ok((&mut connection).await?)
}

/// A head's values are slices of the buffer that it was read into. Copies leave that buffer free to be used again.
fn copy_head(request: &mut Request<Incoming>) {
    if let Ok(copy) = Uri::try_from(request.uri().to_string()) {
        *request.uri_mut() = copy;
    }
    for value in request.headers_mut().values_mut() {
        if let Ok(copy) = HeaderValue::from_bytes(value.as_bytes()) {
            *value = copy;
        }
    }
}
