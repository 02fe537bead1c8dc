//! The agents' port: finding out who is calling and on which route, and handing the request to the gate or passing it on.

mod bedrock;
mod body_reader;
mod dispatch;
mod handler;
mod identity;
mod listener;
mod locate;
mod objects;
mod redaction;
mod reports;
mod routed;
mod routes;
pub mod run_protocol;
mod run_upstreams;
mod small_reads;
pub mod tls;
mod workers;

pub use handler::Proxy;
pub use listener::{listen, listen_on};
pub use locate::NO_ASK_PREFIX;
pub use reports::{MAX_HOOK_EVENT_BYTES, QUESTIONS_PREFIX};
pub use routes::likely_api;
pub use workers::Workers;
