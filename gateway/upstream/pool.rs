//! Open connections, kept for the next request to the same server.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use anyhow::Context;
use http::uri::{Authority, Scheme};
use http::{Request, Response, Uri};
use hyper::client::conn::http2;
use hyper_util::client::legacy::connect::Connection as _;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::runtime::{self, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::body::{Body, boxed};
use super::connect::Connector;
use super::http1;

const MAX_IDLE: usize = 256;
/// Shorter than providers keep a connection, so that a request seldom meets one that is closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const HTTP2_PING_INTERVAL: Duration = Duration::from_secs(30);
/// To one server from one thread. A crowd of first requests takes turns, since a handshake needs much memory, and
/// with HTTP/2 the first one serves them all.
const MAX_HANDSHAKES: usize = 32;
/// After this a request goes ahead out of turn, so that it soon learns of a server that does not answer.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Pool {
    connector: Connector,
    handshakes: Mutex<Vec<(PoolKey, Weak<Semaphore>)>>,
    idle: Idle,
}

/// Whether a request may take a connection that an earlier one has left open.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reuse {
    Allowed,
    Never,
}

/// A request that got no response.
pub(super) struct NoResponse {
    pub error: anyhow::Error,
    /// Its connection was an old one, which the server or a router may have closed meanwhile.
    pub may_be_stale: bool,
}

#[derive(Clone, PartialEq)]
struct PoolKey {
    /// A socket wakes the thread that opened it, so on another one each event would cost a second wake-up.
    runtime: runtime::Id,
    scheme: Scheme,
    server: Authority,
}

enum Connection {
    Http1(http1::Connection),
    /// Requests share it, so it stays in the pool while it is used.
    Http2(http2::SendRequest<Body>),
}

#[derive(Clone, Default)]
struct Idle(Arc<Mutex<IdleState>>);

#[derive(Default)]
struct IdleState {
    /// From the oldest on.
    entries: VecDeque<IdleEntry>,
    has_sweeper: bool,
}

struct IdleEntry {
    key: PoolKey,
    connection: Connection,
    since: Instant,
}

impl Pool {
    pub fn new(connector: Connector) -> Self {
        Self { connector, handshakes: Mutex::default(), idle: Idle::default() }
    }

    pub async fn send(&self, request: Request<Body>, reuse: Reuse) -> Result<Response<Body>, NoResponse> {
        let unsent = |error| NoResponse { error, may_be_stale: false };
        let key = PoolKey::of(request.uri()).map_err(unsent)?;
        let pooled = || (reuse == Reuse::Allowed).then(|| self.idle.take(&key)).flatten();
        let (ready, turn) = match pooled() {
            Some(connection) => (Some(connection), None),
            None => {
                let turn = self.turn_to_connect(&key).await;
                (pooled(), turn)
            }
        };
        let (connection, is_reused) = match ready {
            Some(connection) => (connection, true),
            // Boxed, since a handshake's state would otherwise be a part of every request's.
            None => match Box::pin(self.open(request.uri().clone())).await.map_err(unsent)? {
                // Of the connections that a crowd of first requests opens, one is enough.
                Connection::Http2(_) if let Some(shared) = pooled() => (shared, true),
                connection => (connection, false),
            },
        };
        drop(turn);
        let failed = |is_invalid: bool, error| NoResponse { may_be_stale: is_reused && !is_invalid, error };
        match connection {
            Connection::Http1(connection) => {
                let idle = self.idle.clone();
                let release = move |connection| idle.put(key, Connection::Http1(connection));
                let response = connection.send(request, release).await;
                response.map_err(|error| failed(error.kind() == ErrorKind::InvalidData, error.into()))
            }
            Connection::Http2(mut sender) => {
                self.idle.put(key, Connection::Http2(sender.clone()));
                let response = sender.send_request(request).await;
                Ok(response.map_err(|error| failed(error.is_parse(), error.into()))?.map(boxed))
            }
        }
    }

    async fn turn_to_connect(&self, key: &PoolKey) -> Option<OwnedSemaphorePermit> {
        let turns = {
            let mut all = self.handshakes.lock().unwrap_or_else(PoisonError::into_inner);
            all.retain(|(_, turns)| turns.strong_count() > 0);
            all.iter().find(|(own, _)| own == key).and_then(|(_, turns)| turns.upgrade()).unwrap_or_else(
                || {
                    let turns = Arc::new(Semaphore::new(MAX_HANDSHAKES));
                    all.push((key.clone(), Arc::downgrade(&turns)));
                    turns
                },
            )
        };
        tokio::time::timeout(HANDSHAKE_PATIENCE, turns.acquire_owned()).await.ok()?.ok()
    }

    async fn open(&self, uri: Uri) -> anyhow::Result<Connection> {
        let stream = self.connector.connect(uri).await?;
        if !stream.connected().is_negotiated_h2() {
            return Ok(Connection::Http1(http1::Connection::new(TokioIo::new(stream))));
        }
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_interval(HTTP2_PING_INTERVAL);
        let (sender, driver) = builder.handshake(stream).await?;
        tokio::spawn(driver);
        Ok(Connection::Http2(sender))
    }
}

impl PoolKey {
    fn of(uri: &Uri) -> anyhow::Result<Self> {
        let (scheme, server) = uri.scheme().zip(uri.authority()).context("the URL has no host")?;
        Ok(Self { runtime: Handle::current().id(), scheme: scheme.clone(), server: server.clone() })
    }
}

impl Connection {
    fn is_ready(&mut self) -> bool {
        match self {
            Self::Http1(connection) => connection.is_ready(),
            Self::Http2(sender) => sender.is_ready(),
        }
    }
}

impl Idle {
    /// The newest that is still open.
    fn take(&self, key: &PoolKey) -> Option<Connection> {
        let entries = &mut self.lock().entries;
        while let Some(newest) = entries.iter().rposition(|entry| entry.key == *key) {
            let mut connection = entries.remove(newest)?.connection;
            if connection.is_ready() {
                return Some(connection);
            }
        }
        None
    }

    fn put(&self, key: PoolKey, connection: Connection) {
        let Ok(runtime) = Handle::try_current() else { return };
        let mut state = self.lock();
        if state.entries.len() == MAX_IDLE {
            state.entries.pop_front();
        }
        state.entries.push_back(IdleEntry { key, connection, since: Instant::now() });
        if !std::mem::replace(&mut state.has_sweeper, true) {
            runtime.spawn(self.clone().sweep());
        }
    }

    /// Nobody drives an idle HTTP/1 connection, so only this notices that its server has closed it.
    async fn sweep(self) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            let mut state = self.lock();
            state
                .entries
                .retain_mut(|entry| entry.since.elapsed() < IDLE_TIMEOUT && entry.connection.is_ready());
            state.has_sweeper = !state.entries.is_empty();
            if !state.has_sweeper {
                return;
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, IdleState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
