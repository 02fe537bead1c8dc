//! Traces, metrics and logs. Counts and log records follow from the audit log, so the two always agree.

mod commands;
mod events;
mod metrics;
mod otlp;
mod refusals;
mod scrapes;
mod service;
mod span;
mod spending;
mod variables;

pub use commands::Unexported;
pub use metrics::{Metrics, Tracked, label};
pub use refusals::Attempt;
pub use service::Telemetry;
pub use span::Span;
