//! Retention, purging, backups and copies. What removes rows does so in
//! steps that are short enough not to hold up a gateway.

use std::path::Path;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::captures;
use super::chain::Checkpoint;
use super::error::StoreError;
use super::exceptions::Exceptions;
use super::executor::Executor;
use super::expiry::{Expiry, IN_SCOPE, PurgeScope, Reduce, STEP_PAUSE, STEP_ROWS};
use super::log::Log;
use super::people::People;
use super::rollup::{Rollup, log_bytes};
use super::signing_key::{PublicKey, REGISTER};
use super::sql::{Db, Row, values};
use super::tools::Tools;
use super::writer::Transaction;
use crate::event::Id;
use crate::json::Json;

const SCRUB_TRIES: usize = 50;

#[derive(Clone, Debug)]
pub struct Retention {
    /// A time. What is older goes.
    pub before: Option<String>,
    /// For the events, and again for the captures.
    pub max_bytes: Option<i64>,
}

/// How much of what is due one step of pruning has removed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pruned {
    Nothing,
    Part,
    All,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Purged {
    pub memories: usize,
    pub captures: usize,
    pub grants: usize,
    pub definitions: usize,
    pub exceptions: usize,
}

impl Retention {
    pub fn is_set(&self) -> bool {
        self.before.is_some() || self.max_bytes.is_some()
    }
}

#[derive(Clone, Copy)]
pub struct Upkeep<'a>(pub(super) &'a Executor);

impl Upkeep<'_> {
    /// Removes a few of the oldest events, and the oldest session's captures. Returns what has gone.
    pub async fn prune(self, retention: Retention) -> Result<Pruned, StoreError> {
        self.0.write(move |Transaction { db, log, .. }| {
            log.catch_up(*db)?;
            let sql = "SELECT principal, session FROM sessions WHERE captured_bytes > 0
                AND (last < ?1 OR (SELECT CAST(sum(captured_bytes) AS BIGINT) FROM sessions) > ?2) ORDER BY last LIMIT 1";
            let stale = db.all(sql, values![retention.before, retention.max_bytes], captures::owner)?;
            stale.iter().try_for_each(|owner| captures::remove(*db, owner).map(drop))?;
            Ok(match prune_events(*db, log, &retention)? {
                count if count == STEP_ROWS || !stale.is_empty() => Pruned::Part,
                0 => Pruned::Nothing,
                _ => Pruned::All,
            })
        })
        .await
    }

    /// Removes the captures and grants of some sessions, the definitions of their tools and their stored exceptions, and reduces their state records.
    pub async fn purge(self, scope: PurgeScope, reduce: Reduce) -> Result<Purged, StoreError> {
        let mut purged =
            Purged { memories: Expiry(self.0).reduce_records(&scope, reduce).await?, ..Purged::default() };
        while let scope = scope.clone()
            && let Some(count) =
                self.0.write(move |Transaction { db, .. }| purge_captures(*db, &scope)).await?
        {
            purged.captures += count;
            tokio::time::sleep(STEP_PAUSE).await;
        }
        purged.grants = Expiry(self.0).remove_grants(&scope).await?;
        purged.exceptions = Exceptions(self.0).purge(&scope).await?;
        purged.definitions = Tools(self.0).remove(&scope).await?;
        People(self.0).remove_uses(&scope).await?;
        self.scrub_patiently().await?;
        Ok(purged)
    }

    /// As `scrub`, with many tries.
    pub(super) async fn scrub_patiently(self) -> Result<bool, StoreError> {
        for _ in 0..SCRUB_TRIES {
            if self.scrub().await? {
                return Ok(true);
            }
            tokio::time::sleep(STEP_PAUSE).await;
        }
        Ok(false)
    }

    /// Takes what has been removed out of the store's files too. Returns false if that has to be tried again.
    pub async fn scrub(self) -> Result<bool, StoreError> {
        self.0.read(|db| db.scrub()).await
    }

    /// Writes a consistent copy to `path`, which has to be empty. A gateway can go on meanwhile.
    pub async fn back_up(self, path: &Path) -> Result<()> {
        let (database, path) = (self.0.database.clone(), path.to_string_lossy().into_owned());
        tokio::task::spawn_blocking(move || database.connect()?.run("VACUUM INTO ?1", values![path])).await?
    }

    /// Copies all of an SQLite store, or nothing, into an empty PostgreSQL one, with the `keys` that have signed its
    /// log. Returns how many events there are.
    pub async fn copy_to(self, target: Upkeep<'_>, keys: Vec<PublicKey>) -> Result<u64> {
        let (source, own, target) = (self.0.database.clone(), target.0.gateway, target.0.database.clone());
        tokio::task::spawn_blocking(move || {
            copy(&mut *source.connect()?, &mut *target.connect()?, &keys, own)
        })
        .await?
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
    if let Some(through) = through {
        log.checkpoint(db, Checkpoint { pruned: Some(through), is_final: false })?;
        db.run("DELETE FROM questions WHERE position <= ?1 AND answer IS NOT NULL", values![through])?;
        let sql = "DELETE FROM events WHERE position <= ?1 RETURNING octet_length(line)";
        log.shrink(db.all(sql, values![through], Row::take::<i64>)?.iter().sum());
        super::spending::prune(db, through)?;
        super::gaps::prune(db, super::rollup::HOUR)?;
    }
    Ok(count)
}

/// Of one session. `None` once there is none left.
fn purge_captures(db: &mut dyn Db, scope: &PurgeScope) -> Result<Option<usize>> {
    let sql = format!(
        "SELECT principal, session FROM sessions AS own WHERE captured_bytes > 0 AND {IN_SCOPE} LIMIT 1"
    );
    let found = db.all(&sql, values![scope.principal, scope.unused_since], captures::owner)?;
    found.first().map(|owner| captures::remove(db, owner)).transpose()
}

fn copy(from: &mut dyn Db, to: &mut dyn Db, keys: &[PublicKey], writer: Id) -> Result<u64> {
    from.run("BEGIN", &[])?;
    to.begin(0)?;
    to.run("SET LOCAL idle_in_transaction_session_timeout = 0", &[])?;
    to.run("LOCK TABLE events IN EXCLUSIVE MODE", &[])?;
    ensure!(
        to.one::<i64>("SELECT position FROM events LIMIT 1", &[])?.is_none(),
        "that database has events already; copy into an empty one, before a gateway uses it"
    );
    for table in
        from.all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| row.take::<String>())?
    {
        from.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
            let places: Vec<_> = (1..=row.0.len()).map(|number| format!("?{number}")).collect();
            to.run(&format!("INSERT INTO {table} VALUES ({})", places.join(", ")), row.0.as_slice())
                .map(|()| true)
        })?;
    }
    Rollup::of_uncounted(from)?.write(to, writer)?;
    keys.iter().try_for_each(|key| to.run(REGISTER, values![key[..]]))?;
    to.run("SELECT setval('positions', max(position)) FROM events", &[])?;
    to.commit()?;
    Ok(from.one("SELECT count(*) FROM events", &[])?.unwrap_or_default())
}
