//! The audit log: finding, explaining and verifying its events.

pub mod capture;
mod credentials;
pub mod explanation;
mod feed;
mod filter;
mod gaps;
mod ids;
mod origin;
mod period;
mod pins;
mod reader;
mod reads;
mod record;
pub mod report;
pub mod spending;
mod trust;
mod verify;
mod zone;

pub use credentials::{KeyUse, is_credential};
pub use feed::{FeedCursor, FeedError};
pub use filter::Filter;
pub use gaps::Gaps;
pub use ids::{IdError, find_event, find_session};
pub use origin::Origin;
pub use period::{ExportError, Period, PeriodExport, PeriodVerifier, Statement};
pub use pins::Pins;
pub use reader::{Reader, first_position, new_checkpoint};
pub use reads::log_read_once;
pub use record::Record;
pub use trust::{Fault, Trust};
pub use verify::{Report, Verifier};
pub use zone::{Zone, parse_local_time};

pub const SCHEMA: &str = include_str!("../../docs/audit-event.schema.json");

pub fn to_value(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("toolgate's own records have only text keys")
}
