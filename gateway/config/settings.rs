//! Groups of settings, with their defaults filled in and their paths resolved.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use rustls::pki_types::CertificateDer;

use super::location::Location;
use super::schema::{Address, ConfigFile, config_file};
use super::slack::SlackAccess;
use super::source::{Invalid, Source};
use crate::sandbox::ports::Port;
use crate::sandbox::relay::Host;
use crate::upstream::key::KeySource;
use crate::upstream::pem;

#[derive(Clone, Copy, Debug)]
pub struct Audit {
    /// Every request that is sent upstream is kept, with its reply.
    pub captures: bool,
    pub checkpoint_interval: Duration,
    pub keep_for: Option<Duration>,
    pub max_bytes: Option<i64>,
    pub keeps_titles: bool,
}

/// What `toolgate run --sandbox` opens up.
#[derive(Debug)]
pub struct SandboxAccess {
    pub writable: Vec<PathBuf>,
    pub readable: Vec<PathBuf>,
    pub hosts: Vec<Host>,
    pub expose_ports: Vec<Port>,
    pub host_ports: Vec<Port>,
}

/// The settings that hold from a gateway's start to its end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fixed {
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub data_dir: PathBuf,
    pub extra_roots: Vec<CertificateDer<'static>>,
    pub max_running_hooks: usize,
    pub large_requests_bytes: usize,
    pub tls: Option<Tls>,
    pub admin_tls: Option<Tls>,
    pub store: Option<crate::store::Address>,
    /// `None` for the key in `data_dir`.
    pub signing_key: Option<KeySource>,
    pub slack: Option<SlackAccess>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

impl Audit {
    pub(super) fn new(table: &config_file::Audit) -> Self {
        Self {
            captures: table.capture,
            checkpoint_interval: table.checkpoint_every.map_or(Duration::from_secs(30), |time| time.0),
            keep_for: table.keep_for.map(|time| time.0),
            max_bytes: table.max_mib.map(|mib| i64::from(mib.get()) << 20),
            keeps_titles: table.titles.unwrap_or(true),
        }
    }
}

impl SandboxAccess {
    pub(super) fn new(table: config_file::Sandbox, location: &Location) -> Self {
        let resolve = |paths: &[String]| paths.iter().map(|path| location.resolve(path)).collect();
        Self {
            writable: resolve(&table.writable),
            readable: resolve(&table.readable),
            hosts: table.hosts,
            expose_ports: table.expose_ports,
            host_ports: table.host_ports,
        }
    }
}

impl Fixed {
    pub(super) fn new(file: &ConfigFile, location: &Location, source: &Source) -> Result<Self, Invalid> {
        let or_loopback = |address: &Option<Address>, port: u16| {
            address.as_ref().map_or((Ipv4Addr::LOCALHOST, port).into(), |address| address.0)
        };
        let tls = |files: &config_file::Tls| Tls {
            certificate: location.resolve(&files.certificate),
            key: location.resolve(&files.key),
        };
        let extra_roots = match &file.extra_ca {
            Some(name) => pem::certificates(&location.resolve(name.get_ref()))
                .map_err(|error| source.error(name.span(), &error))?,
            None => Vec::new(),
        };
        Ok(Self {
            listen: or_loopback(&file.listen, 8787),
            admin_listen: or_loopback(&file.admin_listen, 8788),
            data_dir: location.data_dir_of(file.data_dir.as_deref())?,
            extra_roots,
            max_running_hooks: file.limits.running_hooks.map_or(64, NonZeroU16::get).into(),
            large_requests_bytes: mebibytes(file.limits.large_requests_mib, 512),
            tls: file.tls.as_ref().map(tls),
            admin_tls: file.admin_tls.as_ref().map(tls),
            store: location.store_of(&file.store)?,
            signing_key: location.signing_key_of([
                &file.audit.signing_key_env,
                &file.audit.signing_key_file,
                &file.audit.signing_key_command,
            ])?,
            slack: file.slack.as_ref().map(|table| SlackAccess::new(table, location, source)).transpose()?,
        })
    }

    /// The variable that holds the signing key, which no hook or agent may inherit.
    pub fn signing_key_variable(&self) -> Option<&str> {
        self.signing_key.as_ref()?.variable()
    }
}

pub(super) fn mebibytes(given: Option<NonZeroU16>, default: u16) -> usize {
    usize::from(given.map_or(default, NonZeroU16::get)) << 20
}
