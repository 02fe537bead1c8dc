//! One connection to PostgreSQL, and the migrations of its tables.
//!
//! Writers take their positions from a sequence and do not wait for each other, so events become visible out
//! of order. Each holds a lock of its own meanwhile, by which a reader finds how far the log is complete.

use std::collections::{HashMap, VecDeque};
use std::error::Error;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::BytesMut;
use futures_util::future::{MaybeDone, maybe_done};
use futures_util::{FutureExt, TryStreamExt};
use tokio::runtime::Handle;
use tokio_postgres::error::{Severity, SqlState};
use tokio_postgres::types::{FromSql, IsNull, ToSql, Type, to_sql_checked};
use tokio_postgres::{Client, Statement};

use super::address::{self, Address, TIMEOUT};
use crate::store::sql::{Db, Row, Value, migrations_after, values};

const MIGRATIONS: [&str; 4] = [
    include_str!("../migrations/postgres/1.sql"),
    include_str!("../migrations/postgres/2.sql"),
    include_str!("../migrations/postgres/3.sql"),
    include_str!("../migrations/postgres/4.sql"),
];
/// A migration may build an index of a large table.
const MIGRATION_TIMEOUT: Duration = Duration::from_mins(30);
const MAX_DEFERRED: usize = 256;
/// The first halves of the keys of advisory locks.
const WRITING: u32 = 0x7467_6174;
const MIGRATING: u32 = WRITING + 1;

type Failed = Box<dyn Error + Sync + Send>;

pub(in crate::store) struct Postgres {
    client: Client,
    runtime: Handle,
    _connection: address::Connection,
    statements: HashMap<String, Statement>,
    /// They are sent together with the next query, to save round trips.
    deferred: Vec<(Statement, Vec<Value<'static>>)>,
    positions: VecDeque<u64>,
}

impl Postgres {
    pub fn connect(address: &Address, runtime: &Handle) -> Result<Self> {
        let (client, _connection) = runtime.block_on(address.connect())?;
        let (statements, deferred, positions) = Default::default();
        let db = Self { client, runtime: runtime.clone(), _connection, statements, deferred, positions };
        // A gateway that freezes must not keep its locks.
        db.batch("SET idle_in_transaction_session_timeout = '10s'; SET default_transaction_isolation = 'read committed'")?;
        Ok(db)
    }

    /// Brings the format up to date. Several gateways may do so at once.
    pub fn prepare(mut self) -> Result<()> {
        self.batch_within(
            MIGRATION_TIMEOUT,
            &format!("BEGIN; SELECT pg_advisory_xact_lock({MIGRATING}, 0)"),
        )?;
        if <dyn Db>::one::<Option<String>>(&mut self, "SELECT to_regclass('toolgate')::text", &[])?
            .flatten()
            .is_none()
        {
            self.batch("CREATE TABLE toolgate (format BIGINT NOT NULL); INSERT INTO toolgate VALUES (0); CREATE SEQUENCE positions")?;
        }
        let version: u64 = <dyn Db>::one(&mut self, "SELECT format FROM toolgate", &[])?.unwrap_or_default();
        for sql in migrations_after(&MIGRATIONS, version as usize)? {
            self.batch_within(MIGRATION_TIMEOUT, &format!("{sql} UPDATE toolgate SET format = format + 1"))?;
        }
        self.batch("COMMIT")
    }

    fn batch(&self, sql: &str) -> Result<()> {
        self.batch_within(TIMEOUT, sql)
    }

    fn batch_within(&self, limit: Duration, sql: &str) -> Result<()> {
        wait(&self.runtime, limit, async { Ok(self.client.batch_execute(sql).await?) })
    }

    fn statement(&mut self, sql: &str) -> Result<Statement> {
        if let Some(known) = self.statements.get(sql) {
            return Ok(known.clone());
        }
        let statement =
            wait(&self.runtime, TIMEOUT, async { Ok(self.client.prepare(&sql.replace('?', "$")).await?) })?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }

    fn take_positions(&mut self, count: usize) -> Result<()> {
        let sql = "SELECT nextval('positions') FROM generate_series(1, CAST(?1 AS BIGINT))";
        self.positions = <dyn Db>::all(self, sql, values![count as u64], Row::take)?.into();
        Ok(())
    }
}

impl Db for Postgres {
    fn run(&mut self, sql: &str, values: &[Value<'_>]) -> Result<()> {
        if self.deferred.len() >= MAX_DEFERRED {
            return self.each(sql, values, &mut |_| Ok(true));
        }
        let statement = self.statement(sql)?;
        self.deferred.push((statement, values.iter().map(Value::to_static).collect()));
        Ok(())
    }

    fn count(&mut self, sql: &str, values: &[Value<'_>]) -> Result<usize> {
        Ok(<dyn Db>::all(self, &format!("{sql} RETURNING 1"), values, |_| Ok(()))?.len())
    }

    fn each(
        &mut self,
        sql: &str,
        values: &[Value<'_>],
        take: &mut dyn FnMut(Row) -> Result<bool>,
    ) -> Result<()> {
        let (statement, deferred) = (self.statement(sql)?, std::mem::take(&mut self.deferred));
        wait(&self.runtime, TIMEOUT, async {
            let earlier: Vec<_> =
                deferred.iter().map(|(own, values)| sent(self.client.execute_raw(own, values))).collect();
            let rows = sent(self.client.query_raw(&statement, values));
            for result in earlier {
                result.await?;
            }
            let mut rows = std::pin::pin!(rows.await?);
            while let Some(row) = rows.try_next().await? {
                let values = (0..row.len()).map(|at| row.try_get(at)).collect::<Result<Vec<_>, _>>()?;
                if !take(Row(values.into_iter()))? {
                    break;
                }
            }
            Ok(())
        })
    }

    fn begin(&mut self, events: usize) -> Result<()> {
        self.run("BEGIN", &[])?;
        self.run(&format!("SELECT pg_advisory_xact_lock({WRITING}, pg_backend_pid())"), &[])?;
        self.positions.clear();
        if events > 0 { self.take_positions(events) } else { Ok(()) }
    }

    fn next_position(&mut self) -> Result<u64> {
        if self.positions.is_empty() {
            self.take_positions(1)?;
        }
        self.positions.pop_front().context("the sequence gave no position")
    }

    fn complete_through(&mut self) -> Result<u64> {
        let last =
            <dyn Db>::one(self, "SELECT last_value - CAST(NOT is_called AS INTEGER) FROM positions", &[])?;
        let sql = format!(
            "SELECT CAST(pg_advisory_xact_lock_shared({WRITING}, pid) AS TEXT) FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {WRITING} AND mode = 'ExclusiveLock' AND granted ORDER BY pid"
        );
        self.each(&sql, &[], &mut |_| Ok(true))?;
        Ok(last.unwrap_or_default())
    }

    fn commit(&mut self) -> Result<()> {
        self.each("COMMIT", &[], &mut |_| Ok(true))
    }

    fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    fn unless_locked(&self) -> &'static str {
        "FOR UPDATE SKIP LOCKED"
    }

    fn scrub(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// The planner's statistics quote common values. `VACUUM FULL` would stop every gateway meanwhile.
    fn vacuum(&mut self) -> Result<()> {
        let sql = format!("VACUUM (ANALYZE) {}", Vec::from_iter(own_tables()).join(", "));
        Ok(self.runtime.block_on(self.client.batch_execute(&sql))?)
    }

    fn tables_with(&mut self, column: &str) -> Result<Vec<String>> {
        let sql = "SELECT CAST(attname AS TEXT) FROM pg_attribute WHERE attrelid = to_regclass(?1) AND CAST(attname AS TEXT) = ?2";
        let mut tables = Vec::new();
        for table in own_tables() {
            tables.extend(
                <dyn Db>::one::<String>(self, sql, values![table, column])?.map(|_| table.to_owned()),
            );
        }
        Ok(tables)
    }
}

/// The database may have those of other programs too.
fn own_tables() -> impl Iterator<Item = &'static str> {
    let lines = MIGRATIONS.iter().flat_map(|sql| sql.lines());
    lines.filter_map(|line| line.strip_prefix("CREATE TABLE ")?.split_whitespace().next())
}

/// The transaction was rolled back in favour of another, and can be tried again.
pub(in crate::store) fn is_deadlock(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(tokio_postgres::Error::code) == Some(&SqlState::T_R_DEADLOCK_DETECTED)
}

/// Whether the server has refused a statement, so that its transaction has certainly left nothing behind.
pub(in crate::store) fn is_rolled_back(error: &anyhow::Error) -> bool {
    let refusal = error.downcast_ref().and_then(tokio_postgres::Error::as_db_error);
    // A pooler reports a lost server in class 08, and the commit may have reached that.
    refusal.is_some_and(|own| {
        own.parsed_severity() == Some(Severity::Error) && !own.code().code().starts_with("08")
    })
}

fn wait<T>(runtime: &Handle, limit: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    runtime.block_on(async {
        tokio::time::timeout(limit, work).await.ok().context("PostgreSQL does not answer")?
    })
}

/// The client sends a request when it is first polled.
fn sent<F: Future>(request: F) -> impl Future<Output = F::Output> {
    let mut request = Box::pin(maybe_done(request));
    request.as_mut().now_or_never();
    async move {
        request.as_mut().await;
        MaybeDone::take_output(request.as_mut()).expect("it has ended, and is taken only here")
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Result<IsNull, Failed> {
        match self {
            Self::Null => Ok(IsNull::Yes),
            Self::Integer(number) => number.to_sql_checked(kind, out),
            Self::Real(number) => number.to_sql_checked(kind, out),
            // Text cannot hold a NUL. JSON has an escape for it, so this is only for names.
            Self::Text(text) => text.replace('\0', "\u{fffd}").to_sql_checked(kind, out),
            Self::Blob(bytes) => (&bytes[..]).to_sql_checked(kind, out),
        }
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl FromSql<'_> for Value<'static> {
    fn from_sql(kind: &Type, raw: &[u8]) -> Result<Self, Failed> {
        Ok(match *kind {
            Type::INT8 => Self::Integer(i64::from_sql(kind, raw)?),
            Type::INT4 => Self::Integer(i32::from_sql(kind, raw)?.into()),
            Type::FLOAT8 => Self::Real(f64::from_sql(kind, raw)?),
            Type::BYTEA => Self::Blob(raw.to_vec().into()),
            _ => Self::Text(String::from_sql(kind, raw)?.into()),
        })
    }

    fn from_sql_null(_: &Type) -> Result<Self, Failed> {
        Ok(Self::Null)
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
