//! One connection to SQLite, and the migrations of its file.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::Result;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, TransactionBehavior, params_from_iter};

use super::files::Files;
use crate::store::sql::{Db, Row, Value, migrations_after, values};

const MIGRATIONS: [&str; 4] = [
    include_str!("../migrations/sqlite/1.sql"),
    include_str!("../migrations/sqlite/2.sql"),
    include_str!("../migrations/sqlite/3.sql"),
    include_str!("../migrations/sqlite/4.sql"),
];
/// For each connection. Appending touches few pages, and a reader's are dropped at every commit anyway.
const CACHE_KIB: i64 = 512;
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// Writers wait while a scrub waits for readers, so it gives up soon.
const SCRUB_TIMEOUT: Duration = Duration::from_millis(100);
/// SQLite's own default: the commit that takes its write-ahead log past this also copies that into the file.
const AUTO_CHECKPOINT_PAGES: i64 = 1000;
/// After a larger commit that copy would take too long, with every other request waiting behind it.
const LARGE_COMMIT_BYTES: usize = 2 << 20;

pub(in crate::store) struct Sqlite {
    connection: Connection,
    files: Arc<Files>,
    /// Within a transaction. Another process may write between two.
    last_position: u64,
    /// The text that the open transaction has been given.
    written_bytes: usize,
    /// It stands in for the automatic checkpoints, which are off until it has ended.
    checkpointer: Option<JoinHandle<()>>,
}

/// Makes the file, and brings its format up to date.
pub(in crate::store) fn prepare(path: &Path) -> Result<Files> {
    // SQLite gives its side files the permissions of this one.
    if !path.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }
    let mut connection = connect(path)?;
    let version =
        |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get(0));
    let is_current =
        migrations_after(&MIGRATIONS, version(&connection).map(|version: u32| version as usize)?)?.is_empty();
    connection.pragma_update(None, "journal_mode", "WAL")?;
    if !is_current {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found = version(&transaction)?;
        for (migration, version) in migrations_after(&MIGRATIONS, found as usize)?.iter().zip(found + 1..) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
        }
        transaction.commit()?;
    }
    // The first read in WAL mode makes the side files.
    version(&connection)?;
    Files::new(path, connection)
}

/// Whether a commit that failed in this way has certainly left nothing behind.
pub(in crate::store) fn is_rolled_back(error: &anyhow::Error) -> bool {
    let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
    matches!(code, Some(ErrorCode::DiskFull | ErrorCode::ConstraintViolation))
}

fn connect(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE)?;
    connection.busy_timeout(LOCK_TIMEOUT)?;
    connection.pragma_update(None, "synchronous", "FULL")?;
    // On macOS, a plain fsync leaves the data in the drive's cache.
    connection.pragma_update(None, "fullfsync", "ON")?;
    connection.pragma_update(None, "checkpoint_fullfsync", "ON")?;
    connection.pragma_update(None, "secure_delete", "ON")?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

impl Sqlite {
    pub fn open(files: &Arc<Files>) -> Result<Self> {
        let (connection, files) = (connect(&files.path)?, Arc::clone(files));
        Ok(Self { connection, files, last_position: 0, written_bytes: 0, checkpointer: None })
    }

    /// If it fails, the next automatic checkpoint does its work.
    fn start_checkpointer(&mut self) {
        let files = Arc::clone(&self.files);
        let checkpoint = move || {
            let copied = Self::open(&files).and_then(|mut db| {
                files.ensure_in_place()?;
                <dyn Db>::one::<i64>(&mut db, "PRAGMA wal_checkpoint(PASSIVE)", &[])
            });
            copied.inspect_err(|error| tracing::debug!("cannot checkpoint the store: {error}")).ok();
        };
        self.checkpointer = std::thread::Builder::new().name("checkpoint".to_owned()).spawn(checkpoint).ok();
        if self.checkpointer.is_none() {
            self.checkpoint_automatically(true).ok();
        }
    }

    fn checkpoint_automatically(&self, is_on: bool) -> Result<()> {
        let pages = if is_on { AUTO_CHECKPOINT_PAGES } else { 0 };
        Ok(self.connection.pragma_update(None, "wal_autocheckpoint", pages)?)
    }
}

impl Db for Sqlite {
    fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        self.count(sql, values).map(drop)
    }

    fn count(&mut self, sql: &str, values: &[Value<'_>]) -> Result<usize> {
        let bytes = |value: &Value<'_>| if let Value::Text(text) = value { text.len() } else { 0 };
        self.written_bytes += values.iter().map(bytes).sum::<usize>();
        Ok(self.connection.prepare_cached(sql)?.execute(params_from_iter(values))?)
    }

    fn each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        take: &mut dyn FnMut(Row) -> Result<bool>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let columns = 0..statement.column_count();
        let mut rows = statement.query(params_from_iter(values))?;
        while let Some(row) = rows.next()? {
            let values: Vec<_> = columns.clone().map(|at| owned(row.get_ref_unwrap(at))).collect();
            if !take(Row(values.into_iter()))? {
                break;
            }
        }
        Ok(())
    }

    fn begin(&mut self, _: usize) -> Result<()> {
        self.run("BEGIN IMMEDIATE", &[])?;
        let last = <dyn Db>::one(self, "SELECT coalesce(max(position), 0) FROM events", &[])?;
        self.last_position = last.unwrap_or_default();
        Ok(())
    }

    fn next_position(&mut self) -> Result<u64> {
        self.last_position += 1;
        Ok(self.last_position)
    }

    fn commit(&mut self) -> Result<()> {
        let is_large = std::mem::take(&mut self.written_bytes) > LARGE_COMMIT_BYTES;
        let has_ended = self.checkpointer.take_if(|thread| thread.is_finished()).is_some();
        if is_large || has_ended {
            self.checkpoint_automatically(!is_large)?;
        }
        self.run("COMMIT", &[])?;
        self.files.ensure_in_place()?;
        if is_large && self.checkpointer.is_none() {
            self.start_checkpointer();
        }
        Ok(())
    }

    fn scrub(&mut self) -> Result<bool> {
        self.connection.busy_timeout(SCRUB_TIMEOUT)?;
        let is_busy = <dyn Db>::one::<i64>(self, "PRAGMA wal_checkpoint(TRUNCATE)", &[]);
        self.connection.busy_timeout(LOCK_TIMEOUT)?;
        Ok(is_busy? == Some(0))
    }

    /// `secure_delete` overwrites a row where it is, but not the copies that moving it has left in other pages.
    fn vacuum(&mut self) -> Result<()> {
        Ok(self.connection.execute_batch("VACUUM")?)
    }

    fn tables_with(&mut self, column: &str) -> Result<Vec<String>> {
        let sql = "SELECT own.name FROM sqlite_schema AS own, pragma_table_info(own.name) AS columns
            WHERE own.type = 'table' AND columns.name = ?1";
        <dyn Db>::all(self, sql, values![column], Row::take)
    }
}

fn owned(value: ValueRef<'_>) -> Value<'static> {
    match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        // A line that is no longer text is for verification to find.
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned().into()),
        ValueRef::Blob(bytes) => Value::Blob(bytes.to_vec().into()),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, place: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Null => place.assign_null(),
            Self::Integer(number) => place.assign_int(*number),
            Self::Real(number) => place.assign_real(*number),
            Self::Text(text) => place.assign_transient_text(text),
            Self::Blob(bytes) => place.assign_transient_blob(bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_is_flushed_through_the_drives_cache() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let connection = connect(file.path()).unwrap();
        for (pragma, expected) in [("synchronous", 2), ("fullfsync", 1), ("checkpoint_fullfsync", 1)] {
            assert_eq!(
                connection.pragma_query_value(None, pragma, |row| row.get::<_, i64>(0)).unwrap(),
                expected
            );
        }
    }
}
