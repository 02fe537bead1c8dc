//! The passages of a trail. They quote results, which no event may hold, so each event's are in a state record.

use std::collections::HashMap;

use super::changes::Change;
use super::state::StateRecord;
use crate::conversation::Key;
use crate::event::{Id, Who};
use crate::json::Json;
use crate::policy::provenance::TrailEntry;

/// With their passages, by the ids of their events.
pub type Trails = HashMap<String, Vec<TrailEntry>>;

/// `None` if the event itself has all there is. Retention and a purge remove the record.
pub fn trail_record(who: &Who, event: Id, trail: &[TrailEntry]) -> Option<Change> {
    trail.iter().find(|entry| entry.passage.is_some())?;
    Some(Change::Remember(StateRecord {
        key: key(&who.principal, &event.to_string()),
        principal: who.principal.clone(),
        session: who.session.clone(),
        value: serde_json::to_string(trail).ok()?,
    }))
}

/// For each event that has a trail, the key of its record, and its id.
pub(super) fn keys_of(events: &[(u64, String)]) -> HashMap<Key, String> {
    let key_of = |(_, line): &(u64, String)| {
        let [id, principal, trail] = Json::parse(line).ok()?.fields(["id", "principal", "trail"]);
        trail.exists().then(|| (key(&principal.text(), &id.text()), id.text().into_owned()))
    };
    events.iter().filter_map(key_of).collect()
}

fn key(principal: &str, event: &str) -> Key {
    Key::builder("trail", principal).with(event).finish()
}
