//! How the gateway asks a `toolgate run` for an upstream and credentials of the run's own.
//!
//! The run listens on a socket in `data_dir`. So nothing is stored, a restarted gateway needs no telling, and a run
//! that has ended, in whatever way, answers nobody.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::event::Id;
use crate::upstream::cloud::{Cloud, Credentials};

const MAX_MESSAGE_BYTES: u64 = 256 << 10;
/// The shortest limit among the systems.
const MAX_SOCKET_PATH_BYTES: usize = 100;
const KEY_DIGITS: usize = 64;

/// What an agent shows to use its run's upstreams.
#[derive(Clone, Serialize, Deserialize)]
pub struct RunTicket {
    /// It may be seen in the agent's arguments, so it opens only an upstream without credentials.
    pub run: Id,
    pub key: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct RunQuery {
    pub ticket: RunTicket,
    pub upstream: String,
    pub wants: Wanted,
}

#[derive(Serialize, Deserialize)]
pub enum Wanted {
    /// For a request with this path.
    Upstream(String),
    Credentials,
}

#[derive(Serialize, Deserialize)]
pub enum RunAnswer {
    Upstream { url: String, signer: Option<Signer> },
    Credentials(Credentials),
    Refused(String),
}

/// How a run's credentials are to be used.
#[derive(Clone, Serialize, Deserialize)]
pub struct Signer {
    pub cloud: Cloud,
    pub region: Option<String>,
}

/// The path of a run's socket, which holds for as long as this value does.
pub struct SocketPath {
    pub path: PathBuf,
    _folder: Option<File>,
}

impl RunTicket {
    pub const PREFIX: &str = "/~cloud-";

    /// As it starts a path on the gateway.
    pub fn as_prefix(&self) -> String {
        let key = self.key.as_ref().map(|key| format!(".{key}")).unwrap_or_default();
        format!("{}{}{key}", Self::PREFIX, self.run)
    }

    /// The ticket at the start of a path, and the rest.
    pub fn split_path(path: &str) -> Option<(Self, &str)> {
        let marked = path.strip_prefix(Self::PREFIX)?;
        let (own, rest) = marked.split_at(marked.find('/')?);
        let (run, key) = own.split_once('.').unwrap_or((own, ""));
        Some((Self { run: run.parse().ok()?, key: Self::as_key(key) }, rest))
    }

    /// Only a text of this form is masked in the log, or a client could hide any text there.
    pub fn as_key(text: &str) -> Option<String> {
        (text.len() == KEY_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .then(|| text.to_owned())
    }
}

impl SocketPath {
    pub fn folder(data_dir: &Path) -> PathBuf {
        data_dir.join("runs")
    }

    pub fn new(data_dir: &Path, run: Id) -> io::Result<Self> {
        let folder = Self::folder(data_dir);
        let path = folder.join(run.as_str());
        if path.as_os_str().len() <= MAX_SOCKET_PATH_BYTES || !cfg!(target_os = "linux") {
            return Ok(Self { path, _folder: None });
        }
        let folder = File::open(folder)?;
        Ok(Self { path: format!("/proc/self/fd/{}/{run}", folder.as_raw_fd()).into(), _folder: Some(folder) })
    }
}

/// Each side sends one message, and then ends its half of the connection.
pub async fn send_message(stream: &mut UnixStream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    Ok(stream.shutdown().await?)
}

pub async fn read_message<T: DeserializeOwned>(stream: &mut UnixStream) -> Result<T> {
    let mut bytes = Vec::new();
    stream.take(MAX_MESSAGE_BYTES).read_to_end(&mut bytes).await?;
    // The parser's own message could quote a secret.
    serde_json::from_slice(&bytes).map_err(|_| anyhow::anyhow!("its message cannot be read"))
}
