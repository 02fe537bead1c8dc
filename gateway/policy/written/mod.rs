//! The files that the model has written: what each call changed, and what a file may hold now.
//!
//! A file has several versions where a change may or may not have happened. A file that the model has not written has
//! none, and nothing is known of it.

mod change;
mod diff;
mod files;
mod patches;
mod sed;
#[cfg(test)]
mod tests;
mod versions;

pub use change::{Change, MAX_SCRIPT_BYTES, Operation, Version};
pub use diff::read_diff;
pub use files::{FollowedFile, WrittenFiles};
pub use patches::changes_of_patch;
pub use sed::read_sed;
