//! The bodies that the admin API and the commands exchange.

use std::net::SocketAddr;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::config::{Mode, Role};
use crate::gate::Counts;

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub listen: SocketAddr,
    pub config: PathBuf,
    /// Why the files as they are now are not in force.
    pub config_error: Option<String>,
    pub mode: Mode,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Serialize, Deserialize)]
pub struct SignInLink {
    pub url: String,
    pub expires: Option<String>,
}

/// Whom the admin port takes a caller for.
#[derive(Serialize, Deserialize)]
pub struct Me {
    pub principal: String,
    pub groups: Vec<String>,
    pub role: Role,
}

/// A session to stop or resume.
#[derive(Serialize, Deserialize, clap::Args)]
pub struct SessionKey {
    /// Its id, as `toolgate sessions list` shows it, or a unique start of that
    pub session: String,
    /// Whose it is, if several have that id
    #[arg(long, value_name = "NAME")]
    pub principal: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StopResponse {
    /// The mode in force. A stop holds in every mode.
    pub mode: Mode,
}
