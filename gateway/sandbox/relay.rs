//! A sandbox's one way out: to the gateway, and by CONNECT to the listed hosts.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, UdpSocket};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::FutureExt;
use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use serde::{Deserialize, Serialize};
use tokio::net::{TcpListener, TcpStream, lookup_host};
use tokio::sync::Semaphore;

use super::spec::Mode;
use crate::upstream::{self, Body, Client};

/// Where the gateway takes a [`Note`].
pub const NOTES_PATH: &str = "/~toolgate/sandbox";
/// What the relay adds to requests: its own address inside, the latest hosts that it has refused, and the paths that are hidden.
pub const RELAY_HEADER: &str = "x-toolgate-relay";
pub const REFUSED_HEADER: &str = "x-toolgate-refused";
pub const HIDDEN_HEADER: &str = "x-toolgate-hidden";
const MAX_REFUSED_HOSTS: usize = 12;
const MAX_CONNECTIONS: usize = 512;
const TIMEOUT: Duration = Duration::from_secs(20);

pub struct Relay {
    pub client: Client,
    pub gateway: String,
    /// They take the place of the program's own.
    pub headers: HeaderMap,
    /// What proves the principal, for notes.
    pub key: Option<String>,
    pub mode: Mode,
    pub hosts: Vec<Host>,
    /// The providers' and the gateway's own hosts and ports, which no list opens.
    pub closed: Vec<(String, u16)>,
    /// The gateway's among them, which are also closed under any other name of that machine.
    pub gateway_ports: Vec<(String, u16)>,
    /// The ports that a gateway on this machine has just now. One that is restarted may get others.
    pub local_ports: Box<dyn Fn() -> Vec<u16> + Send + Sync>,
    pub refused: Arc<RefusedHosts>,
}

/// The latest hosts that were refused only for not being listed, oldest first.
#[derive(Default)]
pub struct RefusedHosts(Mutex<Vec<Host>>);

/// An entry of `hosts`: a name, `*.` and a name, or an address, each with a port or else for 443.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Host(String, u16);

/// For the audit log: a sandbox has started, or wants a tunnel.
#[derive(Serialize, Deserialize)]
pub struct Note {
    pub sandbox: Mode,
    pub program: Option<String>,
    pub cwd: Option<String>,
    pub host: Option<String>,
    pub allowed: Option<bool>,
}

impl Relay {
    pub async fn serve(self: Arc<Self>, listener: TcpListener) -> io::Result<()> {
        let limit = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        loop {
            let permit = Arc::new(Arc::clone(&limit).acquire_owned().await);
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(TIMEOUT / 200).await;
                continue;
            };
            stream.set_nodelay(true).ok();
            let relay = Arc::clone(&self);
            let service = service_fn(move |request| {
                Arc::clone(&relay).handle(request, Arc::clone(&permit)).map(Ok::<_, Infallible>)
            });
            tokio::spawn(
                http1::Builder::new().serve_connection(TokioIo::new(stream), service).with_upgrades(),
            );
        }
    }

    pub async fn note(&self, note: &Note) -> Result<()> {
        let mut request = Request::post(format!("{}{NOTES_PATH}", self.gateway));
        if let Some(key) = &self.key {
            request = request.header("x-toolgate-key", key);
        }
        let sending = self.client.send_as_it_is(request.body(upstream::whole(serde_json::to_vec(note)?))?);
        let status = tokio::time::timeout(TIMEOUT, sending).await??.status();
        ensure!(status.is_success(), "the gateway cannot log it, and answers {status}");
        Ok(())
    }

    pub(super) async fn note_connection(&self, name: &str, port: u16, is_allowed: bool) -> Result<()> {
        let host = Some(format!("{name}:{port}"));
        self.note(&Note { sandbox: self.mode, program: None, cwd: None, host, allowed: Some(is_allowed) })
            .await
    }

    /// Whether no list opens this.
    pub fn is_closed(&self, name: &str, port: u16) -> bool {
        let is_same = |own: &str| own == name || (is_local(own) && is_local(name));
        self.closed.iter().chain(&self.gateway_ports).any(|(own, own_port)| *own_port == port && is_same(own))
            || (is_local(name) && (self.local_ports)().contains(&port))
    }

    /// Whether this is one of the gateway's ports, on another address or under another name of its machine.
    async fn leads_to_gateway(&self, name: &str, port: u16) -> bool {
        let is_port_here = self.is_closed("localhost", port);
        let hosts = self.gateway_ports.iter().filter(|(_, own)| *own == port);
        if !is_port_here && hosts.clone().next().is_none() {
            return false;
        }
        let addresses = addresses_of(name).await;
        for (host, _) in hosts {
            if addresses_of(host).await.iter().any(|own| addresses.contains(own)) {
                return true;
            }
        }
        // Only an address of this machine can be bound.
        is_port_here && addresses.iter().any(|address| UdpSocket::bind((*address, 0)).is_ok())
    }

    /// A tunnel keeps its `permit` among the connections.
    async fn handle(
        self: Arc<Self>,
        request: Request<Incoming>,
        permit: impl Send + 'static,
    ) -> Response<Body> {
        let outcome = if request.method() == Method::CONNECT {
            self.tunnel(request, permit).await
        } else {
            self.forward(request).await
        };
        outcome.unwrap_or_else(|(status, why)| {
            let mut response = Response::new(upstream::whole(format!("toolgate: {why}\n")));
            *response.status_mut() = status;
            response
        })
    }

    async fn forward(&self, mut request: Request<Incoming>) -> Result<Response<Body>, (StatusCode, String)> {
        let failed =
            |error: anyhow::Error| (StatusCode::BAD_GATEWAY, format!("cannot reach the gateway: {error:#}"));
        let path = request.uri().path_and_query().map_or("/", |path| path.as_str());
        if request.uri().host().is_some() || !path.starts_with('/') || path.contains(NOTES_PATH) {
            return Err((
                StatusCode::FORBIDDEN,
                "the sandbox reaches only the gateway, and the listed hosts by CONNECT".to_owned(),
            ));
        }
        *request.uri_mut() =
            format!("{}{path}", self.gateway).parse().map_err(|error| failed(anyhow::Error::new(error)))?;
        request.headers_mut().remove(HOST);
        request.headers_mut().extend(self.headers.clone());
        let refused = HeaderValue::from_str(&self.refused.all().join(","));
        request.headers_mut().insert(REFUSED_HEADER, refused.unwrap_or(HeaderValue::from_static("")));
        self.client.send_as_it_is(request.map(upstream::boxed)).await.map_err(failed)
    }

    async fn tunnel(
        &self,
        request: Request<Incoming>,
        permit: impl Send + 'static,
    ) -> Result<Response<Body>, (StatusCode, String)> {
        let Host(name, port) = request
            .uri()
            .to_string()
            .try_into()
            .map_err(|why: &str| (StatusCode::BAD_REQUEST, why.to_owned()))?;
        let is_listed = self.hosts.iter().any(|listed| listed.covers(&name, port));
        // Looking a name up tells its owner something, so only listed ones are.
        let is_closed =
            self.is_closed(&name, port) || (is_listed && self.leads_to_gateway(&name, port).await);
        let is_allowed = is_listed && !is_closed;
        let failed =
            |error: anyhow::Error| (StatusCode::BAD_GATEWAY, format!("no tunnel to {name}: {error:#}"));
        self.note_connection(&name, port, is_allowed).await.map_err(failed)?;
        if !is_listed && !is_closed {
            self.refused.add(Host(name.clone(), port));
        }
        if !is_allowed {
            let remedy = if is_closed {
                "it is reached only through the gateway"
            } else {
                "the user can add it to `hosts` under [sandbox]"
            };
            return Err((
                StatusCode::FORBIDDEN,
                format!("the sandbox does not let {name}:{port} be reached; {remedy}"),
            ));
        }
        let mut outside = tokio::time::timeout(TIMEOUT, connect(&name, port))
            .await
            .context("it is silent")
            .flatten()
            .map_err(failed)?;
        tokio::spawn(async move {
            let (_permit, mut inside) = (permit, TokioIo::new(hyper::upgrade::on(request).await.ok()?));
            tokio::io::copy_bidirectional(&mut inside, &mut outside).await.ok()
        });
        Ok(Response::new(upstream::whole("")))
    }
}

impl RefusedHosts {
    /// Each as `hosts` would list it.
    pub fn all(&self) -> Vec<String> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter()
            .map(|Host(name, port)| if *port == 443 { name.clone() } else { format!("{name}:{port}") })
            .collect()
    }

    fn add(&self, host: Host) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|own| *own != host);
        if all.len() == MAX_REFUSED_HOSTS {
            all.remove(0);
        }
        all.push(host);
    }
}

async fn addresses_of(name: &str) -> Vec<IpAddr> {
    let found = tokio::time::timeout(TIMEOUT, lookup_host(format!("{name}:0"))).await;
    found.into_iter().flatten().flatten().map(|own| own.ip().to_canonical()).collect()
}

async fn connect(name: &str, port: u16) -> Result<TcpStream> {
    if let Some(tunnel) = upstream::through_proxy(name, port).await? {
        return Ok(tunnel);
    }
    // Whoever owns a name can point it at this machine.
    let addresses = lookup_host(format!("{name}:{port}")).await?;
    let addresses: Vec<_> =
        addresses.filter(|address| is_local(name) || !is_local_address(address.ip())).collect();
    ensure!(!addresses.is_empty(), "it leads to this machine");
    Ok(TcpStream::connect(&addresses[..]).await?)
}

fn is_local(name: &str) -> bool {
    name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(is_local_address)
}

fn is_local_address(address: IpAddr) -> bool {
    let address = address.to_canonical();
    address.is_loopback()
        || address.is_unspecified()
        || matches!(address, IpAddr::V4(own) if own.is_link_local())
}

impl Host {
    fn covers(&self, name: &str, port: u16) -> bool {
        let is_below = |suffix: &str| name.ends_with(suffix) && !is_local(name);
        self.1 == port && self.0.strip_prefix('*').map_or(self.0 == name, is_below)
    }
}

impl TryFrom<String> for Host {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().to_lowercase();
        let (name, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((&text, "443"));
        let bare = name.strip_prefix("*.").unwrap_or(name);
        let is_name = (1..=253).contains(&bare.len())
            && bare.chars().all(|letter| letter.is_ascii_alphanumeric() || "-._[]:".contains(letter));
        let host = port
            .parse()
            .ok()
            .filter(|_| is_name)
            .map(|port| Self(name.trim_end_matches('.').to_owned(), port));
        host.ok_or(
            r#"a host is a name such as "example.com" or "*.example.com", with a port if that is not 443"#,
        )
    }
}
