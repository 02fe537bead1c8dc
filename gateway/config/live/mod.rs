//! The configuration of a running gateway, which follows its files.
//!
//! The files' stamps (`stamps`) decide whether they are loaded again (`reload`). A `notify` watcher has that happen
//! soon after a save (`watch`). Its report can come after the request that the save has to apply to, so a
//! request asks the kernel itself whether anything has happened (`queue`), and looks at the stamps only if so.

mod queue;
mod reload;
mod stamps;
mod targets;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod watch;

pub use reload::{Live, Reload};
