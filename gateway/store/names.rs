//! The names that are disabled or have been erased. They are found by a keyed hash, so an erased one need not be stored.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use serde::{Deserialize, Serialize};

use super::sql::{Db, Row, values};

/// No process relies on what it has read of the names for longer, so after this time a change holds everywhere.
pub(super) const VALID_FOR: Duration = Duration::from_millis(600);

/// In order of strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NameState {
    Enabled,
    /// It is refused only until its erasure has ended.
    Erasing,
    Disabled,
    DisabledAndErased,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NameRecord {
    /// The name's HMAC under `key`.
    pub digest: String,
    /// Records share it, unless they come from different stores or were the first two at once.
    pub key: String,
    pub state: NameState,
    /// When its last erasure ended.
    pub erased: Option<String>,
}

/// All the records, as of one moment.
#[derive(Debug, Default)]
pub struct Names {
    revision: (i64, i64),
    keys: BTreeSet<String>,
    by_digest: HashMap<String, NameRecord>,
}

/// The names as this process has read them last, and when that read began.
#[derive(Default)]
pub(super) struct NameCache(Mutex<(Arc<Names>, Option<Instant>)>);

impl NameState {
    pub fn is_refused(self) -> bool {
        self != Self::Enabled
    }

    /// Whether the name has to stay out of the store.
    pub fn is_erased(self) -> bool {
        matches!(self, Self::Erasing | Self::DisabledAndErased)
    }
}

impl NameRecord {
    pub fn is_of(&self, name: &str) -> bool {
        self.digest == digest_of(name, &self.key)
    }

    /// `name` is for listing it, and is kept only while it is disabled and not erased.
    pub(super) fn write(&self, db: &mut dyn Db, name: Option<&str>) -> Result<()> {
        let (name, state) =
            (name.filter(|_| self.state == NameState::Disabled), serde_json::json!(self.state));
        let sql = "INSERT INTO names VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (digest) DO UPDATE SET principal = ?3, state = ?4, erased = ?5, revision = ?6";
        db.run(
            sql,
            values![self.digest, self.key, name, state.as_str(), self.erased, i64::from(getrandom::u32()?)],
        )
    }

    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            digest: row.take()?,
            key: row.take()?,
            state: serde_json::from_value(row.take::<String>()?.into())?,
            erased: row.take()?,
        })
    }
}

impl Names {
    pub fn state_of(&self, name: &str) -> NameState {
        self.records_of(name).map(|record| record.state).max().unwrap_or(NameState::Enabled)
    }

    pub fn last_erasure_of(&self, name: &str) -> Option<String> {
        self.records_of(name).filter_map(|record| record.erased.clone()).max()
    }

    pub fn records(&self) -> impl Iterator<Item = &NameRecord> {
        self.by_digest.values()
    }

    pub(super) fn read(db: &mut dyn Db) -> Result<Self> {
        let revision = revision(db)?;
        let records = db.all("SELECT digest, key, state, erased FROM names", &[], NameRecord::read)?;
        Ok(Self {
            revision,
            keys: records.iter().map(|record| record.key.clone()).collect(),
            by_digest: records.into_iter().map(|record| (record.digest.clone(), record)).collect(),
        })
    }

    /// Stores a name's new state. Of one that is enabled, only an erasure is worth a record.
    pub(super) fn set(
        &self,
        db: &mut dyn Db,
        name: &str,
        state: NameState,
        erased: Option<String>,
    ) -> Result<()> {
        for record in self.records_of(name) {
            db.run("DELETE FROM names WHERE digest = ?1", values![record.digest])?;
        }
        if state == NameState::Enabled && erased.is_none() {
            return Ok(());
        }
        let key = match self.keys.first() {
            Some(key) => key.clone(),
            None => hex::encode(aws_lc_rs::rand::generate::<[u8; 32]>(&SystemRandom::new())?.expose()),
        };
        NameRecord { digest: digest_of(name, &key), key, state, erased }.write(db, Some(name))
    }

    fn records_of(&self, name: &str) -> impl Iterator<Item = &NameRecord> {
        self.keys.iter().filter_map(move |key| self.by_digest.get(&digest_of(name, key)))
    }
}

impl NameCache {
    /// `None` if they have to be read again.
    pub fn current(&self) -> Option<Arc<Names>> {
        let (names, read) = &*self.lock();
        read.is_some_and(|read| read.elapsed() < VALID_FOR).then(|| Arc::clone(names))
    }

    pub fn last(&self) -> Arc<Names> {
        Arc::clone(&self.lock().0)
    }

    /// The value stays the same one for as long as nothing changes.
    pub fn refresh(&self, db: &mut dyn Db) -> Result<Arc<Names>> {
        let (started, known) = (Instant::now(), self.last());
        let names = if revision(db)? == known.revision { known } else { Arc::new(Names::read(db)?) };
        let mut cached = self.lock();
        if cached.1.is_none_or(|read| read <= started) {
            *cached = (names, Some(started));
        }
        Ok(Arc::clone(&cached.0))
    }

    fn lock(&self) -> MutexGuard<'_, (Arc<Names>, Option<Instant>)> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Each change of a record gives it a random number.
fn revision(db: &mut dyn Db) -> Result<(i64, i64)> {
    let sql = "SELECT count(*), CAST(coalesce(sum(revision), 0) AS BIGINT) FROM names";
    Ok(db.all(sql, &[], |row| Ok((row.take()?, row.take()?)))?.pop().unwrap_or_default())
}

fn digest_of(name: &str, key: &str) -> String {
    hex::encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key.as_bytes()), name.as_bytes()))
}
