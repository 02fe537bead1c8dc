//! The forward phase: sending the agent's request, and the hidden ones that follow denials.

mod attempt;
mod capture;
mod cost;
mod forwarder;
mod provider_name;
mod redact;
mod response;
mod retry;
mod send;
mod too_long;

pub(super) use forwarder::Forwarder;
pub use redact::without_secrets;
pub(super) use response::{ObservedResponse, ResponseReader, UpstreamResponse};
pub(super) use retry::retry_delay;
pub use send::relay;
pub(super) use too_long::is_too_long;
