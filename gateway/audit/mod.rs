//! The audit log: finding, explaining and verifying its events.

pub mod capture;
mod credentials;
pub mod explanation;
mod filter;
mod gaps;
mod ids;
mod origin;
mod record;
pub mod report;
mod verify;
mod zone;

use std::collections::VecDeque;

use crate::store::{Cursor, Events, Lookup, StoreError};

pub use credentials::{KeyUse, is_credential};
pub use filter::Filter;
pub use gaps::Gaps;
pub use ids::{IdError, find_event, find_session};
pub use origin::Origin;
pub use record::Record;
pub use verify::Verifier;
pub use zone::{Zone, parse_local_time};

pub const SCHEMA: &str = include_str!("../../docs/audit-event.schema.json");

/// Goes through the log a page at a time, so that it holds neither much memory nor the store.
pub struct Reader<'a> {
    store: &'a dyn Events,
    cursor: Cursor,
    lookup: Lookup,
    page: VecDeque<(u64, String)>,
}

impl<'a> Reader<'a> {
    pub fn new(store: &'a dyn Events, cursor: Cursor, lookup: Lookup) -> Self {
        Self { store, cursor, lookup, page: VecDeque::new() }
    }

    /// An event and its position. After `None`, a later call gives what has been added since.
    pub async fn next(&mut self) -> Result<Option<(u64, String)>, StoreError> {
        if self.page.is_empty() {
            self.page = self.store.events(self.cursor, self.lookup.clone()).await?.into();
            if let Some((last, _)) = self.page.back() {
                let (Cursor::After(position) | Cursor::Before(position)) = &mut self.cursor;
                *position = *last;
            }
        }
        Ok(self.page.pop_front())
    }
}

/// The position of the first event that a reader from `cursor` would get, or 0.
pub async fn first_position(store: &dyn Events, cursor: Cursor) -> Result<u64, StoreError> {
    Ok(Reader::new(store, cursor, Lookup::default()).next().await?.map_or(0, |(position, _)| position))
}

pub fn to_value(value: &impl serde::Serialize) -> serde_json::Value {
    serde_json::to_value(value).expect("toolgate's own records have only text keys")
}
