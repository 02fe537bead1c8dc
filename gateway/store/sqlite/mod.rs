//! The store as one SQLite file.

mod schema;
mod writer;

use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use async_trait::async_trait;
use rusqlite::{Connection, OptionalExtension, Row, params_from_iter};
use tokio::sync::{Mutex, Notify, mpsc, oneshot};

use super::{Change, Grant, Id, Key, Memories, Settled, Store, StoreError};
use writer::{Done, Job};

const QUEUE_LENGTH: usize = 1024;
/// Longer than a write waits for a locked file, so this is for a disk that has stopped.
const PATIENCE: Duration = Duration::from_secs(30);
const PAGE_BYTES: usize = 1 << 20;

pub struct Sqlite {
    reader: Arc<Mutex<Connection>>,
    queue: mpsc::Sender<Job>,
    answered: Arc<Notify>,
}

impl Sqlite {
    pub const FILE: &str = "toolgate.db";

    pub fn open(data_dir: &Path) -> anyhow::Result<Self> {
        let path = data_dir.join(Self::FILE);
        let cannot_open = || format!("cannot open the store {}", path.display());
        let connection = schema::open_for_writing(&path).with_context(cannot_open)?;
        let reader = schema::open_for_reading(&path).with_context(cannot_open)?;
        let (queue, jobs) = mpsc::channel(QUEUE_LENGTH);
        std::thread::Builder::new().name("store".to_owned()).spawn(|| writer::serve(connection, jobs))?;
        Ok(Self { reader: Arc::new(Mutex::new(reader)), queue, answered: Arc::default() })
    }

    async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        patiently(async {
            let mut connection = Arc::clone(&self.reader).lock_owned().await;
            tokio::task::spawn_blocking(move || query(&mut connection))
                .await
                .map_err(StoreError::new)?
                .map_err(StoreError::new)
        })
        .await
    }

    async fn write(&self, settles: Option<(Id, String)>, changes: Vec<Change>) -> Result<Done, StoreError> {
        let (done, result) = oneshot::channel();
        patiently(async {
            self.queue.send(Job { settles, changes, done }).await.map_err(StoreError::new)?;
            result.await.map_err(StoreError::new)?
        })
        .await
    }
}

#[async_trait]
impl Store for Sqlite {
    async fn recall(&self, keys: Vec<Key>) -> Result<Memories, StoreError> {
        self.read(|connection| {
            let snapshot = connection.transaction()?;
            keys.into_iter()
                .filter_map(|key| Some(value_of(&snapshot, key).transpose()?.map(|value| (key, value))))
                .collect()
        })
        .await
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<Memories, StoreError> {
        Ok(self.write(None, changes).await?.kept)
    }

    async fn settle(
        &self,
        question: Id,
        answer: String,
        changes: Vec<Change>,
    ) -> Result<Settled, StoreError> {
        let done = self.write(Some((question, answer)), changes).await?;
        self.answered.notify_waiters();
        Ok(done.earlier_answer.map_or(Settled::Now, Settled::Earlier))
    }

    async fn answer_to(&self, question: Id) -> Result<String, StoreError> {
        loop {
            // Listening starts before the look, so that no answer falls between the two.
            let answered = pin!(self.answered.notified());
            if let Some(answer) = self.read(move |connection| writer::answer_of(connection, question)).await?
            {
                return Ok(answer);
            }
            answered.await;
        }
    }

    async fn open_questions(&self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL ORDER BY rowid";
        self.read(|connection| connection.prepare_cached(sql)?.query_map([], |row| row.get(0))?.collect())
            .await
    }

    async fn grants(&self, of: Option<(String, String)>) -> Result<Vec<Grant>, StoreError> {
        let filter = if of.is_some() { "WHERE principal = ? AND session = ?" } else { "" };
        let sql = format!(
            "SELECT id, time, principal, session, tool, action, path FROM grants {filter} ORDER BY rowid"
        );
        let values = of.into_iter().flat_map(<[String; 2]>::from);
        self.read(move |connection| {
            connection.prepare_cached(&sql)?.query_map(params_from_iter(values), read_grant)?.collect()
        })
        .await
    }

    async fn events(&self, after: u64) -> Result<Vec<(u64, String)>, StoreError> {
        self.read(move |connection| {
            let mut statement = connection
                .prepare_cached("SELECT position, line FROM events WHERE position > ? ORDER BY position")?;
            let (mut rows, mut page, mut bytes) = (statement.query([after.cast_signed()])?, Vec::new(), 0);
            while let Some(row) = rows.next()?.filter(|_| bytes < PAGE_BYTES) {
                let line: String = row.get(1)?;
                bytes += line.len();
                page.push((row.get::<_, i64>(0)?.cast_unsigned(), line));
            }
            Ok(page)
        })
        .await
    }
}

async fn patiently<T>(work: impl Future<Output = Result<T, StoreError>>) -> Result<T, StoreError> {
    tokio::time::timeout(PATIENCE, work).await.map_err(|_| StoreError::new("it did not answer in time"))?
}

fn value_of(connection: &Connection, key: Key) -> rusqlite::Result<Option<String>> {
    connection
        .prepare_cached("SELECT value FROM memories WHERE key = ?")?
        .query_row([key.digest], |row| row.get(0))
        .optional()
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
