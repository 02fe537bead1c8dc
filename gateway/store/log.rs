//! Appending to the log, signing it, and deciding when its totals are written.

use std::collections::{BTreeMap, HashSet};
use std::hash::BuildHasher;
use std::sync::Arc;

use anyhow::Result;

use super::chain::{Chain, Checkpoint};
use super::rollup::Rollup;
use super::signing_key::{LazyKey, REGISTER};
use super::sql::{Db, values};
use crate::event::{Head, Header, Id, Kind, LogEntry};

const EVENTS_PER_CHECKPOINT: u64 = 1000;
/// A reader of the totals adds up the deferred events itself, so they are few.
const MAX_DEFERRED_EVENTS: usize = 128;
const MAX_DEFERRED_BYTES: usize = 256 << 10;
const MAX_ACTIVE_SESSIONS: usize = 4096;

pub(super) struct Log {
    pub chain: Chain,
    /// The id of this process among the gateways.
    pub gateway: Id,
    /// What the open transaction has appended, each with its line.
    written: Vec<(Arc<LogEntry>, String)>,
    /// The position of the first of those. In a store that is not shared, the others follow without a gap.
    first_written: u64,
    latest_event: u64,
    /// What the open transaction has yet to write to the totals.
    rollup: Rollup,
    /// The heads of other writers that the open transaction has named in a checkpoint.
    named: BTreeMap<String, Head>,
    /// `None` in a shared store, whose events become visible out of order, so that no position divides them into
    /// counted and uncounted.
    deferred: Option<Deferred>,
    has_announced_key: bool,
    pub key: Arc<LazyKey>,
}

/// This only decides when totals are written. What they lack is always read from the log, so a crash loses nothing.
#[derive(Default)]
struct Deferred {
    events: usize,
    bytes: usize,
    /// Hashes of the sessions that have been counted since the last checkpoint that was asked for. Any other is
    /// counted at once, so that retention never takes a resumed session for an idle one.
    active_sessions: HashSet<u64>,
    is_due: bool,
}

impl Log {
    pub fn new(key: Arc<LazyKey>, gateway: Id, is_shared: bool) -> Self {
        Self {
            chain: Chain::new(),
            gateway,
            written: Vec::new(),
            first_written: 0,
            latest_event: 0,
            rollup: Rollup::default(),
            named: BTreeMap::new(),
            deferred: (!is_shared).then(Deferred::new),
            has_announced_key: false,
            key,
        }
    }

    pub fn append(&mut self, db: &mut dyn Db, event: &Arc<LogEntry>) -> Result<()> {
        let line = self.chain.seal(db.next_position()?, event.json());
        self.insert(db, Arc::clone(event), line)?;
        self.latest_event = self.chain.head.pos;
        if self.chain.unsigned >= EVENTS_PER_CHECKPOINT {
            self.sign(db, Checkpoint::default())?;
        }
        Ok(())
    }

    /// Of the event that has just been appended, which a checkpoint may have followed at once.
    pub fn position_of_latest_event(&self) -> u64 {
        self.latest_event
    }

    /// Signs the log, unless that would say nothing new.
    pub fn checkpoint(&mut self, db: &mut dyn Db, checkpoint: Checkpoint) -> Result<()> {
        self.catch_up(db)?;
        self.deferred.iter_mut().for_each(|deferred| deferred.active_sessions.clear());
        let is_due = self.chain.unsigned > 0 || checkpoint.pruned.is_some() || checkpoint.is_final;
        let sql = "SELECT seq FROM heads WHERE writer != ?1 AND has_news = 1 LIMIT 1";
        if is_due || db.one::<i64>(sql, values![self.chain.writer])?.is_some() {
            self.sign(db, checkpoint)?;
        }
        Ok(())
    }

    /// Writes the totals that any writer has deferred. Call it before a statement that depends on them.
    pub fn catch_up(&mut self, db: &mut dyn Db) -> Result<()> {
        let Some(deferred) = &mut self.deferred else { return Ok(()) };
        (deferred.events, deferred.bytes, deferred.is_due) = (0, 0, false);
        let lines: Vec<_> = self.written.iter().map(|(_, line)| line.as_str()).collect();
        Rollup::of_uncounted_with(db, self.first_written, &lines)?.write(db, self.chain.writer)
    }

    /// Takes removed events out of the log's size.
    pub fn shrink(&mut self, bytes: i64) {
        self.rollup.add_bytes(-bytes as f64);
    }

    /// The last thing before a commit.
    pub fn close(&mut self, db: &mut dyn Db, may_defer_totals: bool) -> Result<()> {
        if may_defer_totals && self.deferred.as_ref().is_some_and(|deferred| !deferred.is_due) {
            return Ok(());
        }
        self.catch_up(db)?;
        std::mem::take(&mut self.rollup).write(db, self.chain.writer)?;
        for (writer, head) in std::mem::take(&mut self.named) {
            let sql = format!(
                "DELETE FROM heads WHERE writer IN (SELECT writer FROM heads WHERE writer = ?1 AND seq = ?2 {})",
                db.unless_locked()
            );
            db.run(&sql, values![writer, head.seq])?;
        }
        Ok(())
    }

    /// Forgets a transaction that has failed, and goes on with `chain`.
    pub fn abandon(&mut self, chain: Chain) {
        (self.chain, self.written, self.rollup, self.named) =
            (chain, Vec::new(), Rollup::default(), BTreeMap::new());
        self.deferred.iter_mut().for_each(|deferred| *deferred = Deferred::new());
    }

    /// What the transaction that has been committed has appended.
    pub fn take_written(&mut self) -> Vec<(Arc<LogEntry>, String)> {
        // Others can change a shared store, so the process's own log has what is needed to notice that.
        let is_shared = self.deferred.is_none();
        let announce =
            |text: String| if is_shared { tracing::info!("{text}") } else { tracing::debug!("{text}") };
        for (event, line) in &self.written {
            let Kind::Checkpoint(checkpoint) = event.kind() else { continue };
            if !std::mem::replace(&mut self.has_announced_key, true) {
                announce(format!("signing the audit log with the key {}", checkpoint.key));
            }
            announce(format!("checkpoint {line}"));
        }
        std::mem::take(&mut self.written)
    }

    fn sign(&mut self, db: &mut dyn Db, checkpoint: Checkpoint) -> Result<()> {
        let key = self.key.get()?;
        db.run(REGISTER, values![key.public()[..]])?;
        let position = db.next_position()?;
        let sql = "SELECT writer, seq, position, hash FROM heads WHERE writer != ?1 AND position < ?2";
        let heads = db.all(sql, values![self.chain.writer, position], |row| {
            Ok((row.take()?, Head { seq: row.take()?, pos: row.take()?, hash: row.take()? }))
        })?;
        let (event, line) = self.chain.sign(position, checkpoint, heads.iter().cloned().collect(), key);
        self.named.extend(heads);
        self.insert(db, Arc::new(event), line)?;
        if checkpoint.is_final {
            self.chain = Chain::new();
        }
        Ok(())
    }

    fn insert(&mut self, db: &mut dyn Db, event: Arc<LogEntry>, line: String) -> Result<()> {
        let (Header { id, reference, principal, session, .. }, position) =
            (event.header(), self.chain.head.pos);
        db.run(
            "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            values![position, id, reference, principal, session, event.is_notable(), line],
        )?;
        match &mut self.deferred {
            Some(deferred) => deferred.add(&event, line.len()),
            None => self.rollup.add(position, &line),
        }
        if self.written.is_empty() {
            self.first_written = position;
        }
        self.written.push((event, line));
        Ok(())
    }
}

impl Deferred {
    /// Another writer may have left events uncounted, so the first commit counts.
    fn new() -> Self {
        Self { is_due: true, ..Self::default() }
    }

    fn add(&mut self, event: &LogEntry, bytes: usize) {
        let Header { principal, session, sub_agent, .. } = event.header();
        if self.active_sessions.len() >= MAX_ACTIVE_SESSIONS {
            self.active_sessions.clear();
        }
        let hash = self.active_sessions.hasher().hash_one((principal, session, sub_agent));
        (self.events, self.bytes) = (self.events + 1, self.bytes + bytes);
        self.is_due |= self.active_sessions.insert(hash)
            || matches!(event.kind(), Kind::Checkpoint(_))
            || self.events >= MAX_DEFERRED_EVENTS
            || self.bytes >= MAX_DEFERRED_BYTES;
    }
}
