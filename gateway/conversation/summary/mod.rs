//! The gateway's own summaries of histories that outgrow their model.
//!
//! They work on the history as the provider would get it, restored and redacted. Every other phase sees the agent's whole
//! history, so none of them forgets a step that has been summarised.

mod files;
mod record;
mod timeline;
mod transcript;

pub use files::{successful_calls, touched_files};
pub use record::Summary;
pub use timeline::{Stage, Timeline};
pub use transcript::{Transcript, instruction, summary_request, users_requests};
