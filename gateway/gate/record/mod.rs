//! The record phase: storing the verdicts, and all that later requests depend on, before the agent hears of them.

mod approved;
mod audit_log;
mod backlog;
pub(super) mod events;
mod journal;
pub(super) mod notes;
mod runs;
pub(super) mod state;
mod verdicts;

pub use approved::{APPROVED_PATH, take_approval};
pub(super) use audit_log::AuditLog;
pub(super) use backlog::CostRecord;
pub(super) use journal::{Journal, RECORDING_PATIENCE};
pub use runs::RunReport;
pub(super) use verdicts::{Permit, Recorded, round};
