//! The store as one SQLite file.

use std::fs::OpenOptions;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ToSql, TransactionBehavior, params_from_iter};

use super::sql::{Db, Row, Value, migrations_after};

const LOCK_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Sqlite {
    connection: Connection,
    /// Within a transaction. Another process may write between two.
    last_position: u64,
}

/// Makes the file, and brings its format up to date.
pub(super) fn prepare(path: &Path) -> Result<()> {
    // SQLite gives its side files the permissions of this one.
    if !path.exists() {
        OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
    }
    let mut connection = Sqlite::open(path)?.connection;
    let version =
        |connection: &Connection| connection.pragma_query_value(None, "user_version", |row| row.get(0));
    let is_current = migrations_after(version(&connection).map(|version: u32| version as usize)?)?.is_empty();
    connection.pragma_update(None, "journal_mode", "WAL")?;
    if !is_current {
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let found = version(&transaction)?;
        for (migration, version) in migrations_after(found as usize)?.iter().zip(found + 1..) {
            transaction.execute_batch(migration)?;
            transaction.pragma_update(None, "user_version", version)?;
        }
        transaction.commit()?;
    }
    Ok(())
}

impl Sqlite {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.busy_timeout(LOCK_PATIENCE)?;
        connection.pragma_update(None, "synchronous", "FULL")?;
        connection.pragma_update(None, "secure_delete", "ON")?;
        connection.set_prepared_statement_cache_capacity(64);
        Ok(Self { connection, last_position: 0 })
    }
}

impl Db for Sqlite {
    fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        self.connection.prepare_cached(sql)?.execute(params_from_iter(values))?;
        Ok(())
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
        self.run("COMMIT", &[])
    }

    fn scrub(&mut self) -> Result<()> {
        Ok(self.connection.pragma_update(None, "wal_checkpoint", "TRUNCATE")?)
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
