//! State records: what later requests of a conversation depend on. Their table is `memories`.

use anyhow::Result;

use super::sql::{Db, ToValue, values};
use super::writer::Transaction;
use crate::conversation::Key;
use crate::event::now;

/// A statement is prepared for each length of list, so there are few lengths.
const KEYS_PER_QUERY: [usize; 2] = [8, 128];

const MAX_NOTES_BYTES: usize = 24 << 20;

/// Such as an exchange, or a hook's edit of a result.
#[derive(Clone, Debug)]
pub struct StateRecord {
    pub key: Key,
    pub principal: String,
    pub session: String,
    pub value: String,
}

/// A session's notes of where things came from.
#[derive(Default)]
pub struct StoredNotes {
    pub values: Vec<String>,
    /// The largest have been left out.
    pub is_cut: bool,
}

impl StateRecord {
    pub(super) fn replace(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        let Self { key, principal, session, value } = self;
        let sql = "INSERT INTO memories VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (key) DO UPDATE SET session = ?4, written = ?5, value = ?6";
        transaction.announce_key(key);
        transaction.db.run(sql, values![key.digest[..], key.kind, principal, session, now(), value])
    }

    pub(super) fn append(&self, transaction: &mut Transaction<'_>) -> Result<()> {
        let Self { key, principal, session, value } = self;
        let sql = "INSERT INTO memories VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (key) DO UPDATE SET written = ?5, value = memories.value || excluded.value";
        transaction.announce_key(key);
        transaction.db.run(sql, values![key.digest[..], key.kind, principal, session, now(), value])
    }

    /// Returns false, and changes nothing, if its key has a record already.
    pub(super) fn insert(&self, transaction: &mut Transaction<'_>) -> Result<bool> {
        let Self { key, principal, session, value } = self;
        let sql = "INSERT INTO memories VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT (key) DO NOTHING";
        transaction.announce_key(key);
        Ok(transaction.db.count(sql, values![key.digest[..], key.kind, principal, session, now(), value])?
            > 0)
    }
}

/// With those that hold for all of the principal's sessions.
pub(super) fn notes(db: &mut dyn Db, principal: &str, session: &str) -> Result<StoredNotes> {
    let sql =
        "SELECT value FROM memories WHERE kind = 'provenance' AND principal = ?1 AND session IN (?2, '')
        ORDER BY length(value), key";
    let (mut notes, mut bytes) = (StoredNotes::default(), 0);
    db.each(sql, values![principal, session], &mut |mut row| {
        let value: String = row.take()?;
        bytes += value.len();
        notes.is_cut = bytes > MAX_NOTES_BYTES;
        notes.values.extend((!notes.is_cut).then_some(value));
        Ok(!notes.is_cut)
    })?;
    Ok(notes)
}

pub(super) fn read(db: &mut dyn Db, keys: &[Key]) -> Result<Vec<StateRecord>> {
    let mut records = Vec::new();
    for keys in keys.chunks(KEYS_PER_QUERY[1]) {
        let length = KEYS_PER_QUERY[usize::from(keys.len() > KEYS_PER_QUERY[0])];
        let places: Vec<_> = (1..=length).map(|number| format!("?{number}")).collect();
        let sql = format!(
            "SELECT key, principal, session, value FROM memories WHERE key IN ({})",
            places.join(",")
        );
        let values: Vec<_> = keys.iter().cycle().take(length).map(|key| key.digest[..].to_value()).collect();
        db.each(&sql, &values, &mut |mut row| {
            let digest: [u8; 32] = row.take()?;
            if let Some(&key) = keys.iter().find(|key| key.digest == digest) {
                records.push(StateRecord {
                    key,
                    principal: row.take()?,
                    session: row.take()?,
                    value: row.take()?,
                });
            }
            Ok(true)
        })?;
    }
    Ok(records)
}
