//! The store as one SQLite file.

mod captures;
mod log;
mod schema;
mod upkeep;
mod writer;

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params, params_from_iter};
use tokio::sync::{Mutex, Notify, mpsc, oneshot};

use super::{
    Captured, Change, Cursor, Grant, Id, Key, Memories, Memory, PurgeScope, Purged, Retention, Session,
    SessionQuery, Settled, Store, StoreError, Uncaptured, Watcher,
};
use log::Log;
use writer::Job;

const QUEUE_LENGTH: usize = 1024;
/// Longer than a write waits for a locked file, so this is for a disk that has stopped.
const PATIENCE: Duration = Duration::from_secs(30);
/// Between the steps of a purge, so that another process gets the lock.
const BREATHER: Duration = Duration::from_millis(5);
const PAGE_BYTES: usize = 1 << 20;

pub struct Sqlite {
    reader: Arc<Mutex<Connection>>,
    queue: mpsc::Sender<Job>,
    answered: Arc<Notify>,
    watcher: Option<Arc<dyn Watcher>>,
}

impl Sqlite {
    pub const FILE: &str = "toolgate.db";

    pub fn open(data_dir: &Path, watcher: Option<Arc<dyn Watcher>>) -> anyhow::Result<Self> {
        let path = data_dir.join(Self::FILE);
        let cannot_open = || format!("cannot open the store {}", path.display());
        let connection = schema::open_for_writing(&path).with_context(cannot_open)?;
        let reader = schema::open_for_reading(&path).with_context(cannot_open)?;
        let (queue, jobs) = mpsc::channel(QUEUE_LENGTH);
        let (log, for_writer) = (Log::new(data_dir.to_owned()), watcher.clone());
        std::thread::Builder::new()
            .name("store".to_owned())
            .spawn(|| writer::serve(connection, log, for_writer, jobs))?;
        Ok(Self { reader: Arc::new(Mutex::new(reader)), queue, answered: Arc::default(), watcher })
    }

    /// Writes a consistent copy to `path`, which has to be empty. A gateway can go on meanwhile.
    pub async fn back_up(&self, path: &Path) -> anyhow::Result<()> {
        let (connection, path) =
            (Arc::clone(&self.reader).lock_owned().await, path.to_string_lossy().into_owned());
        tokio::task::spawn_blocking(move || connection.execute("VACUUM INTO ?", [path])).await??;
        Ok(())
    }

    async fn patiently<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Result<T, StoreError>>,
    ) -> Result<T, StoreError> {
        let started = Instant::now();
        let result = tokio::time::timeout(PATIENCE, work)
            .await
            .unwrap_or_else(|_| Err(StoreError::new("it did not answer in time")));
        self.watcher
            .iter()
            .for_each(|watcher| watcher.operated(operation, started.elapsed(), result.is_err()));
        result
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.patiently("read", async {
            let mut connection = Arc::clone(&self.reader).lock_owned().await;
            tokio::task::spawn_blocking(move || query(&mut connection))
                .await
                .map_err(StoreError::new)?
                .map_err(StoreError::new)
        })
        .await
    }

    async fn write<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Connection, &mut Log) -> anyhow::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let ((done, is_durable), (hand_over, value)) = (oneshot::channel(), oneshot::channel());
        let work = Box::new(|connection: &Connection, log: &mut Log| {
            work(connection, log).map(|value| drop(hand_over.send(value)))
        });
        self.patiently("write", async {
            self.queue.send(Job { work, done }).await.map_err(StoreError::new)?;
            is_durable.await.map_err(StoreError::new)??;
            value.await.map_err(StoreError::new)
        })
        .await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn recall(&self, keys: Vec<Key>) -> Result<Vec<Memory>, StoreError> {
        self.read(|connection| {
            let snapshot = connection.transaction()?;
            Ok(keys
                .into_iter()
                .filter_map(|key| memory_of(&snapshot, key).transpose())
                .collect::<Result<_, _>>()?)
        })
        .await
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<Memories, StoreError> {
        self.write(|connection, log| writer::apply(connection, log, changes)).await
    }

    async fn settle(
        &self,
        question: Id,
        answer: String,
        changes: Vec<Change>,
    ) -> Result<Settled, StoreError> {
        let settle = move |connection: &Connection, log: &mut Log| {
            if let Some(earlier) = writer::answer_of(connection, question)? {
                return Ok(Settled::Earlier(earlier));
            }
            // The question holds the call unmasked, and the log has all that is needed of it.
            connection.execute(
                "UPDATE questions SET answer = ?, question = '' WHERE id = ?",
                [answer, question.to_string()],
            )?;
            writer::apply(connection, log, changes).map(|_| Settled::Now)
        };
        let settled = self.write(settle).await?;
        self.answered.notify_waiters();
        Ok(settled)
    }

    async fn answer_to(&self, question: Id) -> Result<String, StoreError> {
        loop {
            // Listening starts before the look, so that no answer falls between the two.
            let answered = pin!(self.answered.notified());
            if let Some(answer) =
                self.read(move |connection| Ok(writer::answer_of(connection, question)?)).await?
            {
                return Ok(answer);
            }
            answered.await;
        }
    }

    async fn open_questions(&self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL ORDER BY rowid";
        self.read(|connection| rows(connection, sql, [], |row| row.get(0))).await
    }

    async fn grants(&self, of: Option<(String, String)>) -> Result<Vec<Grant>, StoreError> {
        let filter = if of.is_some() { "WHERE principal = ? AND session = ?" } else { "" };
        let sql = format!(
            "SELECT id, time, principal, session, tool, action, path FROM grants {filter} ORDER BY rowid"
        );
        let values = of.into_iter().flat_map(<[String; 2]>::from);
        self.read(move |connection| rows(connection, &sql, params_from_iter(values), read_grant)).await
    }

    async fn events(&self, from: Cursor, session: Option<String>) -> Result<Vec<(u64, String)>, StoreError> {
        let (position, comparison, order) = match from {
            Cursor::After(position) => (position, ">", "ASC"),
            Cursor::Before(position) => (position, "<", "DESC"),
        };
        let filter = if session.is_some() { "line ->> 'session' = ?2" } else { "?2 IS NULL" };
        let sql = format!(
            "SELECT position, line FROM events WHERE position {comparison} ?1 AND {filter} ORDER BY position {order}"
        );
        self.read(move |connection| {
            let mut statement = connection.prepare_cached(&sql)?;
            let (mut rows, mut page, mut bytes) =
                (statement.query(params![position.cast_signed(), session])?, Vec::new(), 0);
            while let Some(row) = rows.next()?.filter(|_| bytes < PAGE_BYTES) {
                page.push(read_event(row)?);
                bytes += page.last().map_or(0, |(_, line)| line.len());
            }
            Ok(page)
        })
        .await
    }

    async fn events_of(&self, id: Id) -> Result<Vec<(u64, String)>, StoreError> {
        let sql = "SELECT position, line FROM events WHERE line ->> 'id' = ?1 OR line ->> 'ref' = ?1";
        let mut events =
            self.read(move |connection| rows(connection, sql, [id.to_string()], read_event)).await?;
        events.sort();
        Ok(events)
    }

    async fn sessions(&self, query: SessionQuery) -> Result<Vec<Session>, StoreError> {
        let SessionQuery { session, principal, agent, limit } = query;
        let filter = if session.is_some() { "session = ?1" } else { "?1 IS NULL" };
        let sql = format!(
            "SELECT * FROM sessions WHERE {filter} AND principal = coalesce(?2, principal) AND agent = coalesce(?3, agent)
            AND position >= (SELECT min(position) FROM events) ORDER BY last DESC LIMIT ?4"
        );
        self.read(move |connection| {
            rows(connection, &sql, params![session, principal, agent, limit], read_session)
        })
        .await
    }

    async fn captured(
        &self,
        session: String,
        number: u64,
    ) -> Result<Result<Captured, Uncaptured>, StoreError> {
        self.read(move |connection| captures::find(&*connection.transaction()?, &session, number)).await
    }

    async fn prune(&self, retention: Retention) -> Result<bool, StoreError> {
        self.write(move |connection, log| upkeep::prune(connection, log, &retention)).await
    }

    async fn purge(&self, scope: PurgeScope) -> Result<Purged, StoreError> {
        let (mut purged, mut row, scope) = (Purged::default(), Some(0), Arc::new(scope));
        while let (Some(after), scope) = (row, Arc::clone(&scope)) {
            let (count, next) =
                self.write(move |connection, _| upkeep::purge_memories(connection, &scope, after)).await?;
            (purged.memories, row) = (purged.memories + count, next);
            tokio::time::sleep(BREATHER).await;
        }
        while let scope = Arc::clone(&scope)
            && let Some(count) =
                self.write(move |connection, _| upkeep::purge_captures(connection, &scope)).await?
        {
            purged.captures += count;
            tokio::time::sleep(BREATHER).await;
        }
        purged.grants = self.write(move |connection, _| upkeep::purge_grants(connection, &scope)).await?;
        // Until then the write-ahead log still holds the text.
        self.read(|connection| Ok(connection.pragma_update(None, "wal_checkpoint", "TRUNCATE")?)).await?;
        Ok(purged)
    }
}

fn rows<T>(
    connection: &Connection,
    sql: &str,
    values: impl rusqlite::Params,
    read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
) -> anyhow::Result<Vec<T>> {
    Ok(connection.prepare_cached(sql)?.query_map(values, read)?.collect::<Result<_, _>>()?)
}

fn memory_of(connection: &Connection, key: Key) -> rusqlite::Result<Option<Memory>> {
    let read =
        |row: &Row<'_>| Ok(Memory { key, principal: row.get(0)?, session: row.get(1)?, value: row.get(2)? });
    connection
        .prepare_cached("SELECT principal, session, value FROM memories WHERE key = ?")?
        .query_row([key.digest], read)
        .optional()
}

/// A line that is no longer text is for verification to find.
fn read_event(row: &Row<'_>) -> rusqlite::Result<(u64, String)> {
    Ok((
        row.get::<_, i64>(0)?.cast_unsigned(),
        String::from_utf8_lossy(row.get_ref(1)?.as_bytes()?).into_owned(),
    ))
}

fn read_session(row: &Row<'_>) -> rusqlite::Result<Session> {
    Ok(Session {
        session: row.get("session")?,
        principal: row.get("principal")?,
        agent: row.get("agent")?,
        cwd: row.get("cwd")?,
        first: row.get("first")?,
        last: row.get("last")?,
        requests: row.get("requests")?,
        calls: row.get("calls")?,
        stopped: row.get("stopped")?,
        input_tokens: row.get("input_tokens")?,
        output_tokens: row.get("output_tokens")?,
    })
}

fn read_grant(row: &Row<'_>) -> rusqlite::Result<Grant> {
    let id = row
        .get::<_, String>(0)?
        .parse()
        .map_err(|error| rusqlite::types::FromSqlError::Other(Box::new(error)))?;
    Ok(Grant {
        id,
        time: row.get(1)?,
        principal: row.get(2)?,
        session: row.get(3)?,
        tool: row.get(4)?,
        action: row.get(5)?,
        path: row.get(6)?,
    })
}
