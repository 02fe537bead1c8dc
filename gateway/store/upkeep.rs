//! Retention, purging and backups, in steps that are short enough not to hold up a gateway.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::chain::Checkpoint;
use super::log::Log;
use super::sql::{Db, Row, values};
use super::totals::log_bytes;
use super::{Store, StoreError, captures};
use crate::wire::json::Json;

const STEP_ROWS: u64 = 2000;
/// Between the steps of a purge, so that another process gets the lock.
const BREATHER: Duration = Duration::from_millis(5);
/// Whether the row `own` is in the scope, whose principal and time are the first values.
const IN_SCOPE: &str = "own.principal = coalesce(?1, own.principal)
    AND NOT EXISTS (SELECT 1 FROM sessions WHERE session = own.session AND principal = own.principal AND last >= ?2)";

#[derive(Clone, Debug)]
pub struct Retention {
    /// A time. What is older goes.
    pub before: Option<String>,
    /// For the events, and again for the captures.
    pub max_bytes: Option<i64>,
}

/// What is given has to hold.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PurgeScope {
    pub principal: Option<String>,
    /// A time.
    pub unused_since: Option<String>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Purged {
    pub memories: usize,
    pub captures: usize,
    pub grants: usize,
}

impl Store {
    /// Removes a few of the oldest events, and the oldest session's captures. Returns whether there may be more.
    /// Memories stay, since their conversations can be resumed.
    pub async fn prune(&self, retention: Retention) -> Result<bool, StoreError> {
        self.write(0, move |db, log| {
            let sql = "SELECT principal, session FROM sessions WHERE captured_bytes > 0
                AND (last < ?1 OR (SELECT CAST(sum(captured_bytes) AS BIGINT) FROM sessions) > ?2) ORDER BY last LIMIT 1";
            let stale = db.all(sql, values![retention.before, retention.max_bytes], captures::owner)?;
            stale.iter().try_for_each(|owner| captures::remove(db, owner).map(drop))?;
            Ok(prune_events(db, log, &retention)? == STEP_ROWS || !stale.is_empty())
        })
        .await
    }

    /// Removes the memories, captures and grants of some sessions.
    pub async fn purge(&self, scope: PurgeScope) -> Result<Purged, StoreError> {
        let (mut purged, mut key) = (Purged::default(), Some(Vec::new()));
        while let (Some(after), scope) = (key, scope.clone()) {
            let (count, next) = self.write(0, move |db, _| purge_memories(db, &scope, &after)).await?;
            (purged.memories, key) = (purged.memories + count, next);
            tokio::time::sleep(BREATHER).await;
        }
        while let scope = scope.clone()
            && let Some(count) = self.write(0, move |db, _| purge_captures(db, &scope)).await?
        {
            purged.captures += count;
            tokio::time::sleep(BREATHER).await;
        }
        let sql = format!("DELETE FROM grants AS own WHERE {IN_SCOPE}");
        purged.grants =
            self.write(0, move |db, _| db.count(&sql, values![scope.principal, scope.unused_since])).await?;
        self.read(|db| db.scrub()).await?;
        Ok(purged)
    }

    /// Writes a consistent copy to `path`, which has to be empty. A gateway can go on meanwhile.
    pub async fn back_up(&self, path: &Path) -> Result<()> {
        let (database, path) = (self.database.clone(), path.to_string_lossy().into_owned());
        tokio::task::spawn_blocking(move || database.connect()?.run("VACUUM INTO ?1", values![path])).await?
    }
}

/// Returns how many went.
fn prune_events(db: &mut dyn Db, log: &mut Log, Retention { before, max_bytes }: &Retention) -> Result<u64> {
    let excess = log_bytes(db)? - max_bytes.map_or(f64::MAX, |limit| limit as f64);
    // The last event stays, or else each pruning would call for another.
    let sql = "SELECT position, line FROM events WHERE position < (SELECT max(position) FROM events) ORDER BY position LIMIT ?1";
    let (mut through, mut count, mut bytes) = (None, 0, 0.0);
    db.each(sql, values![STEP_ROWS], &mut |mut row| {
        let (position, line): (u64, String) = (row.take()?, row.take()?);
        let is_old = |before: &String| *Json::parse(&line).unwrap_or_default().get("time").text() < **before;
        let goes = bytes < excess || before.as_ref().is_some_and(is_old);
        if goes {
            (through, count, bytes) = (Some(position), count + 1, bytes + line.len() as f64);
        }
        Ok(goes)
    })?;
    if through.is_some() {
        log.sign(db, Checkpoint { pruned: through, is_final: false })?;
        db.run("DELETE FROM questions WHERE position <= ?1 AND answer IS NOT NULL", values![through])?;
        let sql = "DELETE FROM events WHERE position <= ?1 RETURNING octet_length(line)";
        log.totals.add_bytes(-db.all(sql, values![through], Row::take::<i64>)?.iter().sum::<i64>() as f64);
    }
    Ok(count)
}

/// Looks at the memories after this key. Returns how many went, and the key to go on from.
fn purge_memories(db: &mut dyn Db, scope: &PurgeScope, after: &[u8]) -> Result<(usize, Option<Vec<u8>>)> {
    let sql = "SELECT key FROM memories WHERE key > ?1 ORDER BY key LIMIT ?2";
    let last: Option<Vec<u8>> = db.all(sql, values![after, STEP_ROWS], Row::take)?.pop();
    let sql = format!(
        "DELETE FROM memories AS own WHERE {IN_SCOPE} AND key > ?3 AND key <= ?4 AND coalesce(written < ?2, TRUE) AND kind != '{}'",
        super::Key::OWNER
    );
    Ok((db.count(&sql, values![scope.principal, scope.unused_since, after, last.as_deref()])?, last))
}

/// Of one session. `None` once there is none left.
fn purge_captures(db: &mut dyn Db, scope: &PurgeScope) -> Result<Option<usize>> {
    let sql = format!(
        "SELECT principal, session FROM sessions AS own WHERE captured_bytes > 0 AND {IN_SCOPE} LIMIT 1"
    );
    let found = db.all(&sql, values![scope.principal, scope.unused_since], captures::owner)?;
    found.first().map(|owner| captures::remove(db, owner)).transpose()
}
