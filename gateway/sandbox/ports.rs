//! Listed ports: a server inside that this machine can open, and one on this machine that the inside can reach.
//! Both are on loopback only, and keep their numbers.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixStream};
use tokio::sync::{Mutex, Semaphore};

use super::descriptors;
use super::relay::Relay;

/// Servers that listen on `localhost` take either.
pub(super) const LOOPBACK: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// For each listener.
const MAX_CONNECTIONS: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(20);
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);

/// One that a program without powers can listen on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Port(pub u16);

/// Asks the sandbox's first process for sockets in its network.
pub struct Dialer(pub(super) Mutex<UnixStream>);

impl Port {
    /// On this machine's loopback addresses. It may have no IPv6.
    pub async fn listen(self) -> io::Result<Vec<TcpListener>> {
        let [usual, other] = LOOPBACK.map(|address| TcpListener::bind((address, self.0)));
        match (usual.await?, other.await) {
            (_, Err(error)) if error.kind() == io::ErrorKind::AddrInUse => Err(error),
            (usual, other) => Ok([usual].into_iter().chain(other).collect()),
        }
    }
}

impl std::str::FromStr for Port {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let port = text.trim().parse().ok().filter(|port| *port >= 1024);
        port.map(Self).ok_or("a port is one number from 1024 to 65535, such as 3000")
    }
}

impl TryFrom<toml::Value> for Port {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        value.as_str().map_or_else(|| value.to_string().parse(), str::parse)
    }
}

impl Dialer {
    /// Passes the connections of a listener on this machine to the same port inside.
    pub async fn expose(self: Arc<Self>, listener: TcpListener) {
        forward(listener, move |port| Arc::clone(&self).connect(port)).await;
    }

    async fn connect(self: Arc<Self>, port: u16) -> Result<TcpStream> {
        let [usual, other] = LOOPBACK;
        match self.socket_for(usual).await?.connect((usual, port).into()).await {
            Ok(stream) => Ok(stream),
            Err(_) => Ok(self.socket_for(other).await?.connect((other, port).into()).await?),
        }
    }

    async fn socket_for(&self, address: IpAddr) -> Result<TcpSocket> {
        let mut link = self.0.lock().await;
        link.write_u8(address.is_ipv6().into()).await?;
        let socket =
            std::net::TcpStream::from(descriptors::receive(&link).await?.context("there is no socket")?);
        socket.set_nonblocking(true)?;
        Ok(TcpSocket::from_std_stream(socket))
    }
}

/// Passes the connections of a listener inside to the same port on this machine. Each is logged first.
pub async fn reach_host(listener: TcpListener, relay: Arc<Relay>) {
    let connect = move |port| {
        let relay = Arc::clone(&relay);
        async move {
            let is_allowed = !relay.is_closed("localhost", port);
            relay.note_connection("localhost", port, is_allowed).await?;
            ensure!(is_allowed, "the port has become the gateway's");
            Ok(TcpStream::connect(&LOOPBACK.map(|address| (address, port).into())[..]).await?)
        }
    };
    forward(listener, connect).await;
}

/// A connection that cannot be passed on is closed.
async fn forward<F>(listener: TcpListener, connect: impl Fn(u16) -> F)
where
    F: Future<Output = Result<TcpStream>> + Send + 'static,
{
    let limit = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let permit = Arc::clone(&limit).acquire_owned().await;
        let (Ok((mut near, _)), Ok(address)) = (listener.accept().await, listener.local_addr()) else {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        let connecting = tokio::time::timeout(TIMEOUT, connect(address.port()));
        tokio::spawn(async move {
            let (_permit, mut far) = (permit, connecting.await.ok()?.ok()?);
            near.set_nodelay(true).and(far.set_nodelay(true)).ok();
            tokio::io::copy_bidirectional(&mut near, &mut far).await.ok()
        });
    }
}
