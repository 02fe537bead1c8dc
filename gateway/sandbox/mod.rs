//! Confining a program with the kernel: bubblewrap's namespaces, then Landlock and seccomp from the inside.

mod bubblewrap;
mod denies;
mod descriptors;
mod git;
#[cfg(target_os = "linux")]
mod init;
mod layout;
mod mounts;
pub mod paths;
mod placeholders;
pub mod ports;
mod process;
mod protocol;
pub mod relay;
#[cfg(target_os = "linux")]
mod restrictions;
mod search;
mod spec;
mod stand_ins;
mod tidier;
#[cfg(not(target_os = "linux"))]
mod unsupported;
#[cfg(target_os = "linux")]
mod watcher;

pub use bubblewrap::{Connection, Sandbox};
#[cfg(target_os = "linux")]
pub use init::start;
pub use layout::TEMPORARY;
pub use process::{FORWARDED_SIGNALS, exit_code, report_spawn_error};
pub use protocol::{HAS_STOPPED, IS_IT_STOPPED, IS_STOPPED, InitArguments};
#[cfg(target_os = "linux")]
pub use restrictions::{describe, limitation};
pub use spec::{Denies, Mode, OwnFiles, SandboxSpec};
pub use tidier::{TidyArguments, tidy};
#[cfg(not(target_os = "linux"))]
pub use unsupported::{describe, limitation, start};
