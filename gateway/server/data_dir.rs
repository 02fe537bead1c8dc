//! The files in `data_dir`, by which the commands and a gateway find each other.

use std::fmt;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::Location;
use crate::store::new_secret;

const TOKEN: &str = "admin-token";
const ADDRESS: &str = "admin-address";
const PORTS: &str = "ports";

#[derive(Clone)]
pub struct DataDir(PathBuf);

#[derive(Clone, Copy)]
pub enum Lock {
    /// The running gateway holds it.
    Gateway,
    /// Every `toolgate run` shares it. A gateway that one of them started ends when none does.
    Lease,
    /// Held while a gateway is looked for and started, so that only one is.
    Start,
    /// A gateway that a run has started has this file as its input, so the lock ends when that gateway does.
    StartedByRun,
}

impl DataDir {
    pub fn of(location: &Location) -> Result<Self> {
        Ok(Self(location.data_dir()?))
    }

    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    pub fn create(folder: PathBuf) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .with_context(|| format!("cannot make the `data_dir` {}", folder.display()))?;
        Ok(Self(folder))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The file to take the lock on.
    pub fn lock_file(&self, lock: Lock) -> Result<File> {
        let name = match lock {
            Lock::Gateway => "gateway.lock",
            Lock::Lease => "lease.lock",
            Lock::Start => "start.lock",
            Lock::StartedByRun => "run-gateway.lock",
        };
        self.open(name, OpenOptions::new().read(true).append(true))
    }

    /// `None` if another process holds it for all of `timeout`.
    pub async fn lock(&self, lock: Lock, timeout: Duration) -> Result<Option<File>> {
        let file = self.lock_file(lock)?;
        let locking = tokio::task::spawn_blocking(move || {
            if matches!(lock, Lock::Lease) { file.lock_shared() } else { file.lock() }.map(|()| file)
        });
        let Ok(locked) = tokio::time::timeout(timeout, locking).await else { return Ok(None) };
        Ok(Some(locked?.with_context(|| format!("cannot lock a file in {self}"))?))
    }

    pub fn log_path(&self) -> PathBuf {
        self.0.join("gateway.log")
    }

    /// Where the log of a gateway that has died is kept.
    pub fn previous_log_path(&self) -> PathBuf {
        self.0.join("gateway.previous.log")
    }

    pub fn new_log(&self) -> Result<File> {
        // There is none on the first start.
        drop(fs::rename(self.log_path(), self.previous_log_path()));
        self.open("gateway.log", OpenOptions::new().write(true).truncate(true))
    }

    pub fn token(&self) -> Option<String> {
        Some(fs::read_to_string(self.0.join(TOKEN)).ok()?.trim().to_owned()).filter(|token| !token.is_empty())
    }

    pub fn token_or_new(&self) -> Result<String> {
        if let Some(token) = self.token() {
            return Ok(token);
        }
        let token = new_secret();
        self.write(TOKEN, &token)?;
        Ok(token)
    }

    /// Of the gateway that runs on this folder now, if one does.
    pub fn admin_address(&self) -> Option<SocketAddr> {
        // After a crash the address is stale, and whoever has the port now must not get the token.
        let is_running = File::open(self.0.join("gateway.lock")).ok()?.try_lock_shared().is_err();
        fs::read_to_string(self.0.join(ADDRESS)).ok().filter(|_| is_running)?.trim().parse().ok()
    }

    /// Whether the gateway that runs on this folder now is one that a run has started.
    pub fn is_started_by_run(&self) -> Result<bool> {
        Ok(self.lock_file(Lock::StartedByRun)?.try_lock_shared().is_err())
    }

    /// All that the gateway listens on, if one runs on this folder now.
    pub fn ports(&self) -> Vec<u16> {
        let text = self.admin_address().and_then(|_| fs::read_to_string(self.0.join(PORTS)).ok());
        text.unwrap_or_default().split_whitespace().filter_map(|port| port.parse().ok()).collect()
    }

    pub fn publish_ports(&self, ports: &[u16]) -> Result<()> {
        self.write(PORTS, &ports.iter().map(u16::to_string).collect::<Vec<_>>().join(" "))
    }

    pub fn publish(&self, admin_address: Option<SocketAddr>) -> Result<()> {
        self.write(ADDRESS, &admin_address.map(|address| address.to_string()).unwrap_or_default())
    }

    fn write(&self, name: &str, line: &str) -> Result<()> {
        let mut file = self.open(name, OpenOptions::new().write(true).truncate(true))?;
        file.write_all(format!("{line}\n").as_bytes())
            .with_context(|| format!("cannot write {}", self.0.join(name).display()))
    }

    fn open(&self, name: &str, options: &mut OpenOptions) -> Result<File> {
        let path = self.0.join(name);
        options
            .create(true)
            .mode(0o600)
            .open(&path)
            .with_context(|| format!("cannot open {}", path.display()))
    }
}

impl fmt::Display for DataDir {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(out)
    }
}
