//! Taking the text out of the state records and grants of idle sessions, for retention and for a purge.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Db, Row, values};
use super::writer::Transaction;
use crate::conversation::Key;
use crate::event::{now, timestamp};
use crate::json::Json;

pub(super) const STEP_ROWS: u64 = 2000;
/// Between the steps of a purge, so that another process gets the lock.
pub(super) const STEP_PAUSE: Duration = Duration::from_millis(5);
/// Whether the row `own` is in the scope, whose principal and time are the first values.
pub(super) const IN_SCOPE: &str = "own.principal = coalesce(?1, own.principal)
    AND NOT EXISTS (SELECT 1 FROM sessions WHERE session = own.session AND principal = own.principal AND last >= ?2)";
/// An agent sends a request again within minutes, or when its user resumes it.
const RETRY_TIME: Duration = Duration::from_hours(7 * 24);

/// From a record's kind and value, the value that stays of it, if any does.
pub type Reduce = fn(&str, &str) -> Option<String>;

/// What is given has to hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PurgeScope {
    pub principal: Option<String>,
    /// A time.
    pub unused_since: Option<String>,
}

/// A record as it was read, and what is to stay of it.
struct Reduction {
    key: Vec<u8>,
    session: String,
    written: String,
    value: Option<String>,
}

pub struct Expiry<'a>(pub(super) &'a Executor);

impl Expiry<'_> {
    /// Returns how many state records have lost their text, or have gone.
    pub async fn reduce_records(self, scope: &PurgeScope, reduce: Reduce) -> Result<usize, StoreError> {
        self.0.write(|Transaction { db, log, .. }| log.catch_up(*db)).await?;
        let wanted = format!("{IN_SCOPE} AND coalesce(written < ?2, TRUE) AND kind != '{}'", Key::OWNER);
        self.sweep(&wanted, [scope.principal.clone(), scope.unused_since.clone()], reduce).await
    }

    /// Returns how many went.
    pub async fn remove_grants(self, scope: &PurgeScope) -> Result<usize, StoreError> {
        let sql = format!("DELETE FROM grants AS own WHERE {IN_SCOPE} AND coalesce(time < ?2, TRUE)");
        let PurgeScope { principal, unused_since } = scope.clone();
        self.0
            .write(move |Transaction { db, log, .. }| {
                log.catch_up(*db)?;
                db.count(&sql, values![principal, unused_since])
            })
            .await
    }

    /// Removes the marks that keep an event from being logged twice: those whose event has been pruned,
    /// and those of requests that no agent will send again. So do those of the notices of budgets that have been reset. Returns how many went.
    pub async fn remove_marks(self) -> Result<usize, StoreError> {
        let sql = "SELECT line FROM events ORDER BY position LIMIT 1";
        let oldest = self.0.read(|db| db.one::<String>(sql, &[])).await?;
        let oldest =
            oldest.map(|line| Json::parse(&line).unwrap_or_default().get("time").text().into_owned());
        let wanted = "((kind IN ('logged', 'notified', 'redaction') AND written < ?1)
            OR (kind IN ('logged', 'notified') AND written < ?2) OR kind = 'budget-notice')";
        let unless_current: Reduce =
            |kind, value| (kind == Key::BUDGET_NOTICE && *value > *now()).then(|| value.to_owned());
        self.sweep(wanted, [oldest, Some(timestamp(SystemTime::now() - RETRY_TIME))], unless_current).await
    }

    /// Goes through all state records in short steps. Only a step that changes something holds up the writer.
    pub(super) async fn sweep(
        &self,
        wanted: &str,
        given: [Option<String>; 2],
        reduce: impl Fn(&str, &str) -> Option<String> + Clone + Send + 'static,
    ) -> Result<usize, StoreError> {
        let (mut count, mut next) = (0, Some(Vec::new()));
        while let Some(after) = next {
            let (wanted, given, reduce) = (wanted.to_owned(), given.clone(), reduce.clone());
            let reductions;
            (reductions, next) = self.0.read(move |db| find(db, &wanted, &given, &after, reduce)).await?;
            if !reductions.is_empty() {
                count += reductions.len();
                self.0
                    .write(move |Transaction { db, .. }| reductions.iter().try_for_each(|own| own.apply(*db)))
                    .await?;
                tokio::time::sleep(STEP_PAUSE).await;
            }
        }
        Ok(count)
    }
}

/// Looks at the state records after a key. Also returns the key to go on from.
fn find(
    db: &mut dyn Db,
    wanted: &str,
    [first, second]: &[Option<String>; 2],
    after: &[u8],
    reduce: impl Fn(&str, &str) -> Option<String>,
) -> Result<(Vec<Reduction>, Option<Vec<u8>>)> {
    let sql = "SELECT key FROM memories WHERE key > ?1 ORDER BY key LIMIT ?2";
    let last: Option<Vec<u8>> = db.all(sql, values![after, STEP_ROWS], Row::take)?.pop();
    let sql = format!(
        "SELECT key, session, written, kind, value FROM memories AS own WHERE {wanted} AND key > ?3 AND key <= ?4"
    );
    let found = db.all(&sql, values![first, second, after, last.as_deref()], |row| {
        let (key, session, written) = (row.take()?, row.take()?, row.take()?);
        let (kind, old): (String, String) = (row.take()?, row.take()?);
        let value = reduce(&kind, &old);
        Ok((value != Some(old)).then_some(Reduction { key, session, written, value }))
    })?;
    Ok((found.into_iter().flatten().collect(), last))
}

impl Reduction {
    /// A record that has been written or adopted since it was read is in use, and stays as it is.
    fn apply(&self, db: &mut dyn Db) -> Result<()> {
        const UNUSED: &str = "key = ?1 AND session = ?2 AND written = ?3";
        let Self { key, session, written, value } = self;
        match value {
            Some(value) => db.run(
                &format!("UPDATE memories SET value = ?4 WHERE {UNUSED}"),
                values![key[..], session, written, value],
            ),
            None => {
                db.run(&format!("DELETE FROM memories WHERE {UNUSED}"), values![key[..], session, written])
            }
        }
    }
}
