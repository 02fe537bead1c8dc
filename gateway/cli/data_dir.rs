//! The files in `data_dir`, by which the commands and a gateway find each other.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::Write;
use std::net::SocketAddr;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::config::Location;
use crate::store::new_secret;

const TOKEN: &str = "admin-token";
const ADDRESS: &str = "admin-address";

pub struct DataDir(pub PathBuf);

#[derive(Clone, Copy)]
pub enum Lock {
    /// The running gateway holds it.
    Gateway,
    /// Every `toolgate run` shares it. A gateway that one of them started ends when none does.
    Lease,
    /// Held while a gateway is looked for and started, so that only one is.
    Start,
}

impl DataDir {
    pub fn of(location: &Location) -> Result<Self> {
        Ok(Self(location.data_dir()?))
    }

    pub fn create(folder: PathBuf) -> Result<Self> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)
            .with_context(|| format!("cannot make the `data_dir` {}", folder.display()))?;
        Ok(Self(folder))
    }

    /// The file to take the lock on.
    pub fn lock_file(&self, lock: Lock) -> Result<File> {
        let name = match lock {
            Lock::Gateway => "gateway.lock",
            Lock::Lease => "lease.lock",
            Lock::Start => "start.lock",
        };
        self.open(name, OpenOptions::new().append(true))
    }

    /// `None` if another process holds it for all of `patience`.
    pub async fn lock(&self, lock: Lock, is_shared: bool, patience: Duration) -> Result<Option<File>> {
        let file = self.lock_file(lock)?;
        let locking = tokio::task::spawn_blocking(move || {
            if is_shared { file.lock_shared() } else { file.lock() }.map(|()| file)
        });
        let Ok(locked) = tokio::time::timeout(patience, locking).await else { return Ok(None) };
        Ok(Some(locked?.with_context(|| format!("cannot lock a file in {}", self.0.display()))?))
    }

    pub fn log_path(&self) -> PathBuf {
        self.0.join("gateway.log")
    }

    pub fn new_log(&self) -> Result<File> {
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
