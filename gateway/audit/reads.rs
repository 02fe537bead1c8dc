//! Logging that somebody reads the data of others. Pages poll and followers follow, so a repeated read gets no event of its own.

use std::time::{Duration, SystemTime};

use crate::conversation::Key;
use crate::event::{Event, Kind};
use crate::store::{Change, StateRecord, Store, StoreError};

/// The same read is logged once in each such period of the clock, whichever replica or command it goes through.
const PERIOD: Duration = Duration::from_mins(15);

/// The change that logs a `read` event, unless the log has the same read already or there is nothing to be read.
/// `selection` tells apart the reads whose events are alike.
pub async fn log_read_once(
    store: &Store,
    event: Event,
    selection: &str,
) -> Result<Option<Change>, StoreError> {
    let (Kind::Read(read), Some(reader)) = (&event.kind, event.header.principal.clone()) else {
        return Ok(None);
    };
    let period = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / PERIOD.as_secs();
    let how = serde_json::json!([read, event.header.access, event.header.via, selection, period]);
    let key = Key::builder("logged", &reader).with(how.to_string()).finish();
    if !store.recall(vec![key]).await?.is_empty() {
        return Ok(None);
    }
    // Looking for a name must not put it in the log, least of all one that has been erased.
    if let Some(name) = &read.of_principal
        && !store.people().has_data(name).await?
    {
        return Ok(None);
    }
    let mark = StateRecord { key, principal: reader, session: String::new(), value: true.to_string() };
    Ok(Some(Change::EventOnce(mark, event.serialize())))
}
