//! The phases of one request. [`pipeline`] calls them in order, and is the place to start reading.
//!
//! Each phase has a folder or a file of its name. The other files hold the values that the phases hand on, and
//! what all requests share. The gate knows no API by name.

mod admit;
mod budget_notice;
mod call_summary;
mod check_loops;
mod compact;
mod earlier_questions;
mod failure;
mod forward;
mod held;
mod history_only;
mod hooks;
mod inbound;
mod inventory;
mod judge;
mod locks;
mod observe;
mod offload;
mod outcome;
pub mod owners;
mod pipeline;
mod plan;
mod provenance;
mod record;
mod reload_notice;
mod reply;
mod restore;
mod resume;
mod review;
mod rounds;
mod run_watch;
mod sandbox_notice;
mod sandbox_refusal;
mod secrets;
mod session_writes;
mod sessions;
mod shared;
mod standing;
mod titles;
mod unjudged;
mod uses;

pub use admit::{OpenRequestPermit, Quotas, passes_unjudged};
pub use failure::{Failure, error_response};
pub use forward::{relay, without_secrets};
pub use inbound::{Inbound, Purpose, UpstreamChoice};
pub use pipeline::inspect;
pub use record::{APPROVED_PATH, RunReport, take_approval};
pub use run_watch::{RunSummary, RunWatch, WaitingQuestion};
pub use sandbox_refusal::Refusal;
pub use secrets::stored_values;
pub use shared::{Counts, Gate};
pub use unjudged::Unjudged;
