//! The one thread that writes. Whatever is waiting shares a transaction, and so one disk flush.

use std::sync::Arc;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use super::captures;
use super::log::Log;
use crate::store::chain::Chain;
use crate::store::{Change, Grant, Id, Memories, Memory, StoreError, Watcher, now};

const MAX_GROUP: usize = 256;

/// It hands its value over by itself. That counts only once `done` says that it is durable.
pub(super) type Work = Box<dyn FnOnce(&Connection, &mut Log) -> Result<()> + Send>;

pub(super) struct Job {
    pub work: Work,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

pub(super) fn serve(
    mut connection: Connection,
    mut log: Log,
    watcher: Option<Arc<dyn Watcher>>,
    mut queue: mpsc::Receiver<Job>,
) {
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, MAX_GROUP) > 0 {
        let (works, waiting): (Vec<_>, Vec<_>) = jobs.drain(..).map(|job| (job.work, job.done)).unzip();
        let result = write_group(&mut connection, &mut log, works)
            .map_err(|error| StoreError::new(format!("{error:#}")));
        for line in log.written.drain(..).filter(|_| result.is_ok()) {
            watcher.iter().for_each(|watcher| watcher.stored(&line));
        }
        // Its request may have ended meanwhile.
        waiting.into_iter().for_each(|done| drop(done.send(result.clone())));
    }
}

fn write_group(connection: &mut Connection, log: &mut Log, works: Vec<Work>) -> Result<()> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let before = log.chain.clone();
    works.into_iter().try_for_each(|work| work(&transaction, log)).inspect_err(|_| log.chain = before)?;
    // A failed commit may still reach the disk, so its numbers are never used again.
    Ok(transaction.commit().inspect_err(|_| log.chain = Chain::new())?)
}

/// Returns the values that were there already for [`Change::RememberFirst`].
pub(super) fn apply(connection: &Connection, log: &mut Log, changes: Vec<Change>) -> Result<Memories> {
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| {
        connection.prepare_cached(sql)?.execute(values).map(drop)
    };
    let remember = |Memory { key, principal, session, value }| {
        run(
            "INSERT OR REPLACE INTO memories VALUES (?, ?, ?, ?, ?, ?)",
            params![key.digest, key.kind, principal, session, now(), value],
        )
    };
    let mut kept = Memories::new();
    for change in changes {
        match change {
            Change::Event(event) => log.append(connection, &event)?,
            Change::EventOnce(mark, _) if super::memory_of(connection, mark.key)?.is_some() => {}
            Change::EventOnce(mark, event) => {
                remember(mark)?;
                log.append(connection, &event)?;
            }
            Change::Checkpoint(checkpoint) => log.sign(connection, checkpoint)?,
            Change::RememberFirst(memory)
                if let Some(earlier) = super::memory_of(connection, memory.key)? =>
            {
                kept.insert(memory.key, earlier.value);
            }
            Change::Remember(memory) | Change::RememberFirst(memory) => remember(memory)?,
            Change::Forget(key) => run("DELETE FROM memories WHERE key = ?", params![key.digest])?,
            Change::Adopt(key, session) => {
                run("UPDATE memories SET session = ? WHERE key = ?", params![session, key.digest])?
            }
            Change::Capture(capture) => captures::add(connection, &capture)?,
            Change::CaptureReply(id, reply) => captures::add_reply(connection, id, &reply)?,
            Change::Ask { id, question } => {
                run("INSERT INTO questions (id, question) VALUES (?, ?)", params![id.to_string(), question])?
            }
            Change::Grant(Grant { id, time, principal, session, tool, action, path }) => run(
                "INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![id.to_string(), time, principal, session, tool, action, path],
            )?,
            Change::Revoke(id) => run("DELETE FROM grants WHERE id = ?", params![id.to_string()])?,
        }
    }
    Ok(kept)
}

pub(super) fn answer_of(connection: &Connection, question: Id) -> rusqlite::Result<Option<String>> {
    let mut statement =
        connection.prepare_cached("SELECT answer FROM questions WHERE id = ? AND answer IS NOT NULL")?;
    statement.query_row([question.to_string()], |row| row.get(0)).optional()
}
