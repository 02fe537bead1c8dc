//! Everything that outlives a request, behind one interface that shows no SQL.
//!
//! [`Store`] commits changes, and has a handle for each other job. All of them go through the `executor` to a pool
//! of readers or to the one `writer`. docs/store.md follows a step through it.

mod captures;
mod chain;
mod changes;
mod credentials;
mod database;
mod decisions;
mod erasure;
mod error;
mod events;
mod exceptions;
mod executor;
mod expiry;
mod gaps;
mod handle;
mod ids;
mod integrity;
mod key_filter;
mod log;
mod meters;
mod postgres;
mod questions;
mod replicas;
mod rollup;
mod seal;
mod signing_key;
mod spending;
mod sql;
mod sqlite;
mod state;
#[cfg(test)]
mod tests;
mod titles;
mod tools;
mod totals;
mod trails;
mod tree;
mod upkeep;
mod writer;

pub use captures::{Capture, Captured, Uncaptured};
pub use chain::{Chain, Checkpoint, FORMAT};
pub use changes::Change;
pub use credentials::{Credential, CredentialKind, new_secret};
pub use decisions::{Grant, Granted, Stop};
pub use erasure::ErasedEvents;
pub use error::StoreError;
pub use events::{Cursor, Events, Lines, Lookup};
pub use exceptions::{ExceptionChange, StoredException};
pub use expiry::PurgeScope;
pub use gaps::GapSign;
pub use handle::{Store, Stored};
pub use ids::{IdKind, IdQuery};
pub use integrity::CheckedColumns;
pub use meters::{MeterChange, MeterKey, MeterReading};
pub use postgres::Address;
pub use replicas::{Heartbeats, ReplicaReport};
pub use rollup::Session;
pub use seal::{Purpose, Seal};
pub use signing_key::{PUBLIC_KEYS, PublicKey, SigningKey, parse_keys};
pub use spending::{Amounts, Dimension, ReportScope, SpendingSums};
pub use state::{StateRecord, StoredNotes};
pub use titles::{TitleSource, title_record};
pub use tools::{NewTool, ToolText, ToolVersion};
pub use totals::{SessionQuery, Spender, Tally};
pub use trails::{Trails, trail_record};
pub use tree::Tree;
pub use upkeep::{Pruned, Retention};
pub use writer::Watcher;
