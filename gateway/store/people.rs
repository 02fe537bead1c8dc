//! Who is known to the store, and whose name is refused.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use super::changes::{self, Change};
use super::error::StoreError;
use super::executor::Executor;
use super::expiry::PurgeScope;
use super::names::{NameState, Names, VALID_FOR};
use super::sql::{Db, Row, values};
use super::uses::{self, LastUse};
use super::writer::Transaction;
use crate::event::Event;
use crate::json::Json;

#[derive(Clone, Copy)]
pub struct People<'a>(pub(super) &'a Executor);

impl People<'_> {
    pub async fn is_disabled(self, name: &str) -> Result<bool, StoreError> {
        Ok(self.names().await?.state_of(name).is_refused())
    }

    /// A gateway reads them in the background, so a request seldom has to.
    pub async fn names(self) -> Result<Arc<Names>, StoreError> {
        match self.0.names.current() {
            Some(names) => Ok(names),
            None => Box::pin(self.read_names()).await,
        }
    }

    pub async fn read_names(self) -> Result<Arc<Names>, StoreError> {
        let cache = Arc::clone(&self.0.names);
        self.0.read(move |db| cache.refresh(db)).await
    }

    /// However old they are.
    pub fn last_names(self) -> Arc<Names> {
        self.0.names.last()
    }

    /// Returns whether that has changed anything. Only then is `event` logged, with the name unless that is erased.
    pub async fn set_disabled(self, name: &str, disables: bool, event: Event) -> Result<bool, StoreError> {
        let name = name.to_owned();
        let change = move |transaction: &mut Transaction<'_>| {
            let names = Names::read(transaction.db)?;
            let (before, erased) = (names.state_of(&name), names.last_erasure_of(&name));
            let is_erased = before.is_erased() || (erased.is_some() && !has_data(transaction.db, &name)?);
            let state = match (disables, is_erased) {
                (false, _) => NameState::Enabled,
                (true, false) => NameState::Disabled,
                (true, true) => NameState::DisabledAndErased,
            };
            if state != before {
                names.set(transaction.db, &name, state, erased)?;
                let mut event = event.clone();
                event.header.principal = (!is_erased).then(|| name.clone());
                changes::apply(transaction, &[Change::from(event)])?;
            }
            Ok(state != before)
        };
        let has_changed = self.0.write(change).await?;
        self.wait_for_gateways().await?;
        Ok(has_changed)
    }

    /// Ends once no gateway acts on the names as they were before the call.
    pub async fn wait_for_gateways(self) -> Result<(), StoreError> {
        tokio::time::sleep(VALID_FOR).await;
        // These wait for the transactions that are open, in SQLite and in PostgreSQL.
        self.0.write(|_| Ok(())).await?;
        self.0.read(|db| db.complete_through().map(drop)).await
    }

    /// The disabled names that have not been erased.
    pub async fn disabled(self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT principal FROM names WHERE principal IS NOT NULL";
        self.0.read(|db| db.all(sql, &[], Row::take)).await
    }

    pub async fn has_data(self, name: &str) -> Result<bool, StoreError> {
        let name = name.to_owned();
        // The tallies of nobody have an empty name.
        Ok(!name.is_empty() && self.0.read(move |db| has_data(db, &name)).await?)
    }

    /// Whether anybody has proved a name.
    pub async fn is_team(self) -> Result<bool, StoreError> {
        self.0.read(|db| Ok(db.one::<String>("SELECT principal FROM uses LIMIT 1", &[])?.is_some())).await
    }

    pub async fn uses(self) -> Result<Vec<LastUse>, StoreError> {
        self.0.read(uses::all).await
    }

    /// A key keeps its last use. Returns how many went.
    pub async fn remove_uses(self, scope: &PurgeScope) -> Result<usize, StoreError> {
        let sql = "DELETE FROM uses AS own WHERE principal = coalesce(?1, principal) AND coalesce(last < ?2, TRUE)
            AND (credential NOT IN (SELECT id FROM credentials)
            OR last < (SELECT max(last) FROM uses WHERE principal = own.principal AND credential = own.credential))";
        let PurgeScope { principal, unused_since } = scope.clone();
        self.0.write(move |Transaction { db, .. }| db.count(sql, values![principal, unused_since])).await
    }

    /// Those of one principal that have no answer, wherever they wait.
    pub async fn open_questions(self, name: &str) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL";
        let mut open: Vec<String> = self.0.read(|db| db.all(sql, &[], Row::take)).await?;
        open.retain(|question| Json::parse(question).unwrap_or_default().get("principal").text() == name);
        Ok(open)
    }

    /// The principals of the sessions that have an id.
    pub async fn owners_of_session(self, session: &str) -> Result<BTreeSet<String>, StoreError> {
        let (sql, session) = ("SELECT principal FROM sessions WHERE session = ?1", session.to_owned());
        Ok(self
            .0
            .read(move |db| db.all(sql, values![session], Row::take::<String>))
            .await?
            .into_iter()
            .collect())
    }
}

fn has_data(db: &mut dyn Db, name: &str) -> Result<bool> {
    let sql = "SELECT principal FROM events WHERE principal = ?1 UNION ALL SELECT principal FROM uses WHERE principal = ?1
        UNION ALL SELECT principal FROM tallies WHERE principal = ?1 LIMIT 1";
    Ok(db.one::<String>(sql, values![name])?.is_some())
}
