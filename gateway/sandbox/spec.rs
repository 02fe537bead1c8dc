//! What a sandbox is asked to allow.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::policy::file_denies::FileDeny;
use crate::policy::path::Place;
use crate::policy::roots::Roots;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "SandboxMode")]
pub enum Mode {
    /// It may write only a private temporary folder, and its own state
    ReadOnly,
    /// It may write the current folder too
    WorkspaceWrite,
    /// It is not confined
    FullAccess,
}

/// toolgate's own files.
#[derive(Clone, Debug, Default)]
pub struct OwnFiles {
    pub data_dir: PathBuf,
    /// The configuration, policies and hook scripts.
    pub guarded: Vec<PathBuf>,
    /// Keys.
    pub hidden: Vec<PathBuf>,
}

/// The policy's rules that the kernel enforces, and where their paths start.
#[derive(Debug, Default)]
pub struct Denies {
    pub rules: Vec<FileDeny>,
    pub place: Place,
    pub roots: Roots,
    /// Real paths that the program cannot run without, such as its state and its login.
    pub spared: Vec<PathBuf>,
}

/// What a sandbox is made for. Paths are absolute, and a folder that may be absent ends in a slash.
#[derive(Debug, Default)]
pub struct SandboxSpec {
    pub folder: PathBuf,
    pub writes_folder: bool,
    /// Where the program starts, if not in `folder`.
    pub start: Option<PathBuf>,
    pub own: OwnFiles,
    /// Folders. They are made if they are absent.
    pub writable: Vec<PathBuf>,
    /// They stay in view although they would be hidden.
    pub readable: Vec<PathBuf>,
    /// They stay in view if they are in a temporary folder.
    pub needed: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    /// They stay read-only, wherever they are.
    pub guarded: Vec<PathBuf>,
    pub denies: Denies,
    /// Files that can be changed, without that lasting.
    pub copied: Vec<PathBuf>,
    /// Guarded paths that are absent are kept from appearing. That costs files on the host meanwhile.
    pub guards_absent: bool,
    /// The program makes a sandbox of its own, so it has to mount.
    pub may_mount: bool,
    pub has_network: bool,
    /// Where the relay is reached, inside.
    pub port: Option<u16>,
    /// The ports inside that lead to the same ports of this machine.
    pub host_ports: Vec<u16>,
}

impl std::fmt::Display for Mode {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}
