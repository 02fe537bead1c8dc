//! What the outside of a sandbox and its first process tell each other.

use std::ffi::OsString;
use std::path::PathBuf;

/// A program that suspends itself cannot signal the rest of its job, so the sandbox reports it. The report is
/// stale if Ctrl-Z stopped the whole job, hence the question.
pub const HAS_STOPPED: u8 = 1;
pub const IS_IT_STOPPED: u8 = 0;
pub const IS_STOPPED: u8 = 2;

/// What the first process of a sandbox is told.
#[derive(clap::Args)]
pub struct InitArguments {
    #[arg(long)]
    pub(super) writable: Vec<PathBuf>,
    #[arg(long)]
    pub(super) may_mount: bool,
    /// A socket on which the outside takes the listeners and sends signals, and then asks for sockets.
    #[arg(long, requires = "port")]
    pub(super) link: Option<PathBuf>,
    #[arg(long)]
    pub(super) port: Option<u16>,
    #[arg(long, requires = "link")]
    pub(super) host_port: Vec<u16>,
    #[arg(required = true, last = true)]
    pub(super) command: Vec<OsString>,
}
