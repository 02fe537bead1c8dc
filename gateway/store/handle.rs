//! The store as its callers see it.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;

use super::access::AccessLists;
use super::captures::Captures;
use super::changes::{self, Change};
use super::credentials::Credentials;
use super::database::Database;
use super::decisions::Decisions;
use super::erasure::Erasure;
use super::error::StoreError;
use super::events::{self, Cursor, Events, Lines, Lookup};
use super::exceptions::Exceptions;
use super::executor::Executor;
use super::expiry::Expiry;
use super::ids::{self, IdQuery};
use super::integrity::Integrity;
use super::meters::Meters;
use super::people::People;
use super::personal_data::PersonalData;
use super::postgres::Address;
use super::questions::Questions;
use super::replicas::Replicas;
use super::signing_key::LazyKey;
use super::spending::Spending;
use super::sql::values;
use super::state::{self, StateRecord, StoredNotes};
use super::titles::{self, Titles};
use super::tools::Tools;
use super::totals::Totals;
use super::trails::{self, Trails};
use super::upkeep::Upkeep;
use super::writer::Watcher;
use crate::conversation::{Key, StateValues};
use crate::event::Id;
use crate::upstream::key::KeySource;

pub struct Store(Executor);

/// A value whose record is durable. Only the store makes one.
#[derive(Debug)]
pub struct Stored<T>(T);

impl Store {
    pub const FILE: &str = "toolgate.db";

    /// Without an address, it is a file in `data_dir`. So is the key that signs the log, without a source.
    pub fn open(
        data_dir: &Path,
        address: Option<Address>,
        watcher: Option<Arc<dyn Watcher>>,
        key: Option<KeySource>,
    ) -> anyhow::Result<Self> {
        let database =
            tokio::task::block_in_place(|| Database::prepare(&data_dir.join(Self::FILE), address))?;
        Executor::start(database, Arc::new(LazyKey::new(data_dir, key)), watcher).map(Self)
    }

    /// Makes all the changes durable, or none. Returns the values that were there already for
    /// [`Change::RememberFirst`].
    pub async fn commit(&self, changes: Vec<Change>) -> Result<StateValues, StoreError> {
        let mut workload = changes::workload(&changes);
        workload.may_defer_totals &=
            changes.is_empty() || !self.0.has_read_spending.swap(false, Ordering::Relaxed);
        let has_decision = changes.iter().any(Change::is_decision);
        let kept =
            self.0.write_with(workload, move |transaction| changes::apply(transaction, &changes)).await?;
        if has_decision {
            self.0.announce_decision();
        }
        Ok(kept)
    }

    /// Commits `changes`, and hands `value` back as proof of that.
    pub async fn record<T>(&self, changes: Vec<Change>, value: T) -> Result<Stored<T>, StoreError> {
        if !changes.is_empty() {
            self.commit(changes).await?;
        }
        Ok(Stored(value))
    }

    /// Withdraws a credential, and commits `changes` with that. Only the first to do so gets true.
    pub async fn redeem(&self, credential: Id, changes: Vec<Change>) -> Result<bool, StoreError> {
        let redeemed =
            self.0.write_with(
                changes::workload(&changes).with_totals(),
                move |transaction| match transaction
                    .db
                    .count("DELETE FROM credentials WHERE id = ?1", values![credential])?
                {
                    0 => Ok(false),
                    _ => changes::apply(transaction, &changes).map(|_| true),
                },
            );
        redeemed.await
    }

    /// The state records of those keys that have one.
    pub async fn recall(&self, mut keys: Vec<Key>) -> Result<Vec<StateRecord>, StoreError> {
        if !self.0.narrow(&mut keys) {
            return Ok(Vec::new());
        }
        self.0.read(move |db| state::read(db, &keys)).await
    }

    pub async fn notes(&self, principal: &str, session: &str) -> Result<StoredNotes, StoreError> {
        let (principal, session) = (principal.to_owned(), session.to_owned());
        self.0.read(move |db| state::notes(db, &principal, &session)).await
    }

    /// Of those events whose passages are still stored.
    pub async fn trails(&self, events: &[(u64, String)]) -> Result<Trails, StoreError> {
        let mut ids = trails::keys_of(events);
        let records = self.recall(ids.keys().copied().collect()).await?;
        let read = |own: StateRecord| Some((ids.remove(&own.key)?, serde_json::from_str(&own.value).ok()?));
        Ok(records.into_iter().filter_map(read).collect())
    }

    /// For each principal and session, the titles that are stored.
    pub async fn titles(
        &self,
        sessions: impl Iterator<Item = (&str, &str)>,
    ) -> Result<Vec<Titles>, StoreError> {
        let keys: Vec<_> = sessions.map(|(principal, session)| titles::keys_of(principal, session)).collect();
        Ok(titles::found(&keys, self.recall(keys.concat()).await?))
    }

    /// Fails while no verdict could be stored. A store that is full or read-only still answers a read.
    pub async fn ready(&self) -> Result<(), StoreError> {
        self.decisions().stops().await?;
        if self.0.has_failed_to_write.load(Ordering::Relaxed) {
            let (sql, own) = ("UPDATE gateways SET beats = beats + 1 WHERE id = ?1", self.0.gateway);
            self.0.write(move |transaction| transaction.db.run(sql, values![own])).await?;
            self.0.has_failed_to_write.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Ends when a question, an answer or a stop may have come since the call. So call it before looking.
    pub fn changed(&self) -> impl Future<Output = ()> + use<'_> {
        self.0.next_decision()
    }

    /// Whether other gateways may be using it.
    pub fn is_shared(&self) -> bool {
        self.0.database.is_shared()
    }

    pub fn access_lists(&self) -> AccessLists<'_> {
        AccessLists(&self.0)
    }

    pub fn captures(&self) -> Captures<'_> {
        Captures(&self.0)
    }

    pub fn credentials(&self) -> Credentials<'_> {
        Credentials(&self.0)
    }

    pub fn decisions(&self) -> Decisions<'_> {
        Decisions(&self.0)
    }

    pub fn erasure(&self) -> Erasure<'_> {
        Erasure(&self.0)
    }

    pub fn exceptions(&self) -> Exceptions<'_> {
        Exceptions(&self.0)
    }

    pub fn expiry(&self) -> Expiry<'_> {
        Expiry(&self.0)
    }

    pub fn integrity(&self) -> Integrity<'_> {
        Integrity(&self.0)
    }

    pub fn meters(&self) -> Meters<'_> {
        Meters(&self.0)
    }

    pub fn people(&self) -> People<'_> {
        People(&self.0)
    }

    pub fn personal_data<'a>(&'a self, name: &'a str) -> PersonalData<'a> {
        PersonalData { executor: &self.0, name }
    }

    pub fn questions(&self) -> Questions<'_> {
        Questions(&self.0)
    }

    pub fn replicas(&self) -> Replicas<'_> {
        Replicas(&self.0)
    }

    pub fn spending(&self) -> Spending<'_> {
        Spending(&self.0)
    }

    pub fn tools(&self) -> Tools<'_> {
        Tools(&self.0)
    }

    pub fn totals(&self) -> Totals<'_> {
        Totals(&self.0)
    }

    pub fn upkeep(&self) -> Upkeep<'_> {
        Upkeep(&self.0)
    }
}

#[async_trait]
impl Events for Store {
    async fn events(&self, from: Cursor, lookup: Lookup) -> Result<Lines, StoreError> {
        self.0.read(move |db| events::page(db, from, lookup)).await
    }

    async fn events_of(&self, id: Id) -> Result<Lines, StoreError> {
        self.0.read(move |db| events::with_id(db, id)).await
    }

    async fn trails_of(&self, id: Id) -> Result<Trails, StoreError> {
        self.trails(&self.events_of(id).await?).await
    }

    async fn ids(&self, query: IdQuery) -> Result<Vec<String>, StoreError> {
        self.0.read(move |db| ids::starting_with(db, &query)).await
    }
}

impl fmt::Display for Store {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.database.fmt(formatter)
    }
}

impl<T> Stored<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}
