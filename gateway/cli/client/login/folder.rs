//! The folder of this user's sign-ins.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::keyring::KeyringEntry;
use super::record::{Record, Secrets};
use crate::config::Location;
use crate::policy::hashing::digest;

/// It is the same on every system, and no variable moves it, since a gateway's rules have to know what to guard.
const FOLDER: &str = ".local/share/toolgate/logins";
/// Longer than the slowest renewal.
const LOCK_TIMEOUT: Duration = Duration::from_mins(2);
const LOCK_PAUSE: Duration = Duration::from_millis(20);

pub struct Logins(PathBuf);

/// The place of one gateway's sign-in.
pub(super) struct LoginFile {
    pub path: PathBuf,
    account: String,
}

/// Whoever has this is the only one to change that sign-in.
pub(super) struct LockedLogin<'a> {
    file: &'a LoginFile,
    _lock: File,
}

impl Logins {
    pub fn of_user() -> Result<Self> {
        Ok(Self(dirs::home_dir().context("there is no home folder to keep a sign-in in")?.join(FOLDER)))
    }

    /// The gateway that was last signed in to. Each configuration has its own, so `--config` still leads to that one's.
    pub fn remembered(&self, location: &Location) -> Option<String> {
        read_line(&self.address_path(location))
    }

    pub fn remember(&self, location: &Location, gateway: &str) -> Result<()> {
        replace(&self.address_path(location), gateway.as_bytes())
    }

    pub fn forget(&self, location: &Location) -> Result<()> {
        remove(&self.address_path(location))
    }

    /// The key from `toolgate token --save`.
    pub fn saved_key(&self, gateway: &str) -> Option<String> {
        read_line(&self.path_of(gateway, "key"))
    }

    /// `None` removes it.
    pub fn save_key(&self, gateway: &str, key: Option<&str>) -> Result<()> {
        let path = self.path_of(gateway, "key");
        key.map_or_else(|| remove(&path), |key| replace(&path, key.as_bytes()))
    }

    /// The address of `toolgate relay`, with its pass.
    pub fn relay_url(&self, gateway: &str) -> Option<String> {
        read_line(&self.path_of(gateway, "relay"))
    }

    pub fn save_relay_url(&self, gateway: &str, url: &str) -> Result<()> {
        replace(&self.path_of(gateway, "relay"), url.as_bytes())
    }

    /// By the address of either port. It may not exist.
    pub(super) fn file_for(&self, gateway: &str) -> LoginFile {
        let own = self.file_of(gateway);
        let by_alias = || {
            let paths = fs::read_dir(&self.0).ok()?.flatten().map(|entry| entry.path());
            let mut records =
                paths.filter_map(|path| serde_json::from_slice::<Record>(&fs::read(path).ok()?).ok());
            records.find(|record| record.aliases.iter().any(|alias| alias == gateway))
        };
        if own.path.exists() { own } else { by_alias().map_or(own, |record| self.file_of(&record.gateway)) }
    }

    pub(super) fn file_of(&self, gateway: &str) -> LoginFile {
        let path = self.path_of(gateway, "json");
        // Several home folders may share one keyring.
        LoginFile { account: short_digest(path.as_os_str().as_encoded_bytes()), path }
    }

    fn path_of(&self, gateway: &str, extension: &str) -> PathBuf {
        self.0.join(format!("{}.{extension}", short_digest(gateway.as_bytes())))
    }

    fn address_path(&self, location: &Location) -> PathBuf {
        self.0.join(format!("{}.gateway", short_digest(location.path.as_os_str().as_encoded_bytes())))
    }
}

impl LoginFile {
    /// It needs no lock, since the file is replaced whole.
    pub fn read(&self) -> Option<Record> {
        serde_json::from_slice(&fs::read(&self.path).ok()?).ok()
    }

    pub async fn lock(&self) -> Result<LockedLogin<'_>> {
        let path = self.path.with_extension("lock");
        create_folder_of(&path)?;
        let lock = OpenOptions::new().append(true).create(true).mode(0o600).open(&path);
        let lock = lock.with_context(|| format!("cannot open {}", path.display()))?;
        let deadline = Instant::now() + LOCK_TIMEOUT;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(LockedLogin { file: self, _lock: lock }),
                Err(TryLockError::WouldBlock) if Instant::now() < deadline => {
                    tokio::time::sleep(LOCK_PAUSE).await
                }
                Err(TryLockError::WouldBlock) => bail!("another toolgate is still renewing the sign-in"),
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
            }
        }
    }
}

impl LockedLogin<'_> {
    pub async fn secrets(&self, record: &Record) -> Result<Secrets> {
        if let Some(secrets) = &record.secrets {
            return Ok(secrets.clone());
        }
        let stored = self.entry().read().await.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored.context("the keyring does not give the sign-in out; unlock it, or run `toolgate login` again")
    }

    /// The record's secrets stay in its file only if the keyring does not take them.
    pub async fn write_to_keyring(&self, record: &mut Record) -> Result<()> {
        if self.entry().write(&serde_json::to_vec(&record.secrets)?).await {
            record.secrets = None;
        }
        self.write(record)
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        replace(&self.file.path, &serde_json::to_vec(record)?)
    }

    /// Whether the keyring has removed an entry too.
    pub async fn remove(&self) -> Result<bool> {
        remove(&self.file.path)?;
        Ok(self.entry().remove().await)
    }

    fn entry(&self) -> KeyringEntry<'_> {
        KeyringEntry(&self.file.account)
    }
}

fn short_digest(bytes: &[u8]) -> String {
    digest(bytes)[..20].to_owned()
}

fn read_line(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// A temporary file has mode 0600.
fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(create_folder_of(path)?)?;
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        anyhow::Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

fn remove(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.with_context(|| format!("cannot remove {}", path.display())),
    }
}

fn create_folder_of(path: &Path) -> Result<&Path> {
    let folder = path.parent().unwrap_or(path);
    let made = DirBuilder::new().recursive(true).mode(0o700).create(folder);
    made.map(|()| folder).with_context(|| format!("cannot make {}", folder.display()))
}
