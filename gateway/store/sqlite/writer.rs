//! The one thread that writes. Whatever is waiting shares a transaction, and so one disk flush.

use rusqlite::{Connection, OptionalExtension, TransactionBehavior, params};
use tokio::sync::{mpsc, oneshot};

use crate::store::{Change, Grant, Id, Memories, Memory, StoreError};

const MAX_GROUP: usize = 256;

pub(super) struct Job {
    /// A question and its answer. If it has one already, the job changes nothing.
    pub settles: Option<(Id, String)>,
    pub changes: Vec<Change>,
    pub done: oneshot::Sender<Result<Done, StoreError>>,
}

#[derive(Default)]
pub(super) struct Done {
    pub kept: Memories,
    pub earlier_answer: Option<String>,
}

#[derive(Clone, Copy)]
struct Log {
    writer: Id,
    seq: i64,
}

pub(super) fn serve(mut connection: Connection, mut queue: mpsc::Receiver<Job>) {
    let mut log = Log { writer: Id::random(), seq: 0 };
    let mut jobs = Vec::new();
    while queue.blocking_recv_many(&mut jobs, MAX_GROUP) > 0 {
        let results: Vec<_> = match write_group(&mut connection, log, &jobs) {
            Ok((advanced, results)) => {
                log = advanced;
                results.into_iter().map(Ok).collect()
            }
            Err(error) => {
                // A failed commit may still reach the disk, so its numbers are never used again.
                log = Log { writer: Id::random(), seq: 0 };
                jobs.iter().map(|_| Err(StoreError::new(&error))).collect()
            }
        };
        for (job, result) in jobs.drain(..).zip(results) {
            // Its request may have ended meanwhile.
            drop(job.done.send(result));
        }
    }
}

fn write_group(
    connection: &mut Connection,
    mut log: Log,
    jobs: &[Job],
) -> rusqlite::Result<(Log, Vec<Done>)> {
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let results = jobs.iter().map(|job| write_job(&transaction, &mut log, job)).collect::<Result<_, _>>()?;
    transaction.commit()?;
    Ok((log, results))
}

fn write_job(connection: &Connection, log: &mut Log, job: &Job) -> rusqlite::Result<Done> {
    let mut done = Done::default();
    let run = |sql: &str, values: &[&dyn rusqlite::ToSql]| connection.prepare_cached(sql)?.execute(values);
    if let Some((id, answer)) = &job.settles {
        done.earlier_answer = answer_of(connection, *id)?;
        if done.earlier_answer.is_some() {
            return Ok(done);
        }
        run("UPDATE questions SET answer = ?2 WHERE id = ?1", params![id.to_string(), answer])?;
    }
    for change in &job.changes {
        match change {
            Change::Event(event) => {
                log.seq += 1;
                let line = format!(
                    r#"{{"writer":"{}","seq":{},{}"#,
                    log.writer,
                    log.seq,
                    event.trim_start_matches('{')
                );
                run(
                    "INSERT INTO events (writer, seq, line) VALUES (?, ?, ?)",
                    params![log.writer.to_string(), log.seq, line],
                )?
            }
            Change::RememberFirst(memory) if let Some(value) = super::value_of(connection, memory.key)? => {
                done.kept.insert(memory.key, value);
                continue;
            }
            Change::Remember(Memory { key, principal, value })
            | Change::RememberFirst(Memory { key, principal, value }) => run(
                "INSERT OR REPLACE INTO memories (key, kind, principal, value) VALUES (?, ?, ?, ?)",
                params![key.digest, key.kind, principal, value],
            )?,
            Change::Forget(key) => run("DELETE FROM memories WHERE key = ?", params![key.digest])?,
            Change::Ask { id, question } => {
                run("INSERT INTO questions (id, question) VALUES (?, ?)", params![id.to_string(), question])?
            }
            Change::Grant(Grant { id, time, principal, session, tool, action, path }) => run(
                "INSERT OR REPLACE INTO grants VALUES (?, ?, ?, ?, ?, ?, ?)",
                params![id.to_string(), time, principal, session, tool, action, path],
            )?,
            Change::Revoke(id) => run("DELETE FROM grants WHERE id = ?", params![id.to_string()])?,
        };
    }
    Ok(done)
}

pub(super) fn answer_of(connection: &Connection, question: Id) -> rusqlite::Result<Option<String>> {
    let mut statement =
        connection.prepare_cached("SELECT answer FROM questions WHERE id = ? AND answer IS NOT NULL")?;
    statement.query_row([question.to_string()], |row| row.get(0)).optional()
}
