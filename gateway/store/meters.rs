//! The rates and the open requests of accounts, where several gateways share a store. Only PostgreSQL runs this.
//!
//! An account is changed under a lock of its own, in a short transaction that bypasses the writer. So it never holds up
//! a verdict, and two of them cannot wait for each other. All times are the database's.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result};

use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Db, values};
use super::writer::Transaction;
use crate::event::Id;
use crate::policy::hashing::sha256;

/// The first half of the keys of its advisory locks.
const METERING: u32 = 0x7261_7465;
/// In microseconds.
const NOW: &str = "CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS BIGINT)";
const OF_METER: &str = "principal = ?1 AND pool = ?2 AND per_minute = ?3";

/// An account at one rate. It does not depend on a quota's place in the configuration, which may differ between gateways.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MeterKey {
    /// One of these two is empty.
    pub principal: String,
    pub pool: String,
    /// Zero for no rate.
    pub per_minute: u64,
}

pub struct MeterReading {
    /// Until the requests so far are paid off, at the rate.
    pub owed: Duration,
    /// On the other gateways that are alive.
    pub open_elsewhere: u64,
}

/// What is `None` stays as it is.
pub struct MeterChange {
    /// What one more request adds to the time that is owed.
    pub cost: Option<Duration>,
    /// The whole number, so that writing it again repairs a write that was lost.
    pub open_here: Option<u64>,
}

pub struct Meters<'a>(pub(super) &'a Executor);

impl Meters<'_> {
    /// `decide` gets a reading for each key, and gives a change for each, or none. No other gateway comes between.
    pub async fn update<T: Send + 'static>(
        self,
        keys: Vec<MeterKey>,
        decide: impl FnOnce(&[MeterReading]) -> (Vec<MeterChange>, T) + Send + 'static,
    ) -> Result<T, StoreError> {
        let gateway = self.0.gateway;
        let transaction = move |db: &mut dyn Db| {
            db.run("BEGIN", &[])?;
            // A crash of the database may forget its last moments, and no request has to wait for its disk.
            db.run("SET LOCAL synchronous_commit = off", &[])?;
            let lock =
                format!("SELECT pg_advisory_xact_lock({METERING}, CAST(CAST(?1 AS BIGINT) AS INTEGER))");
            for number in keys.iter().map(MeterKey::lock_number).collect::<BTreeSet<_>>() {
                db.run(&lock, values![number])?;
            }
            let readings = keys.iter().map(|key| key.read(db, gateway)).collect::<Result<Vec<_>>>()?;
            let (changes, value) = decide(&readings);
            keys.iter().zip(changes).try_for_each(|(key, change)| key.write(db, gateway, change))?;
            db.commit().map(|()| value)
        };
        self.0.read(transaction).await
    }

    /// Removes the rows that no longer count: rates that are paid off, and the requests of gateways that are gone.
    pub async fn sweep(self) -> Result<(), StoreError> {
        let rates = format!(
            "DELETE FROM rates WHERE ctid IN (SELECT ctid FROM rates WHERE clear_at < {NOW} FOR UPDATE SKIP LOCKED)"
        );
        let open = "DELETE FROM open_requests WHERE ctid IN
            (SELECT ctid FROM open_requests WHERE gateway NOT IN (SELECT id FROM gateways) FOR UPDATE SKIP LOCKED)";
        self.0.write(move |Transaction { db, .. }| db.run(&rates, &[]).and_then(|()| db.run(open, &[]))).await
    }
}

impl MeterKey {
    fn lock_number(&self) -> i64 {
        let [first, second, third, fourth, ..] = sha256(format!("{}\n{}", self.principal, self.pool));
        i32::from_be_bytes([first, second, third, fourth]).into()
    }

    fn read(&self, db: &mut dyn Db, gateway: Id) -> Result<MeterReading> {
        let sql = format!(
            "SELECT (SELECT greatest(max(clear_at) - {NOW}, 0) FROM rates WHERE {OF_METER}),
            (SELECT CAST(coalesce(sum(requests), 0) AS BIGINT) FROM open_requests
                WHERE {OF_METER} AND gateway IN (SELECT id FROM gateways WHERE id != ?4))"
        );
        let mut rows = db.all(&sql, values![self.principal, self.pool, self.per_minute, gateway], |row| {
            Ok(MeterReading { owed: Duration::from_micros(row.take()?), open_elsewhere: row.take()? })
        })?;
        rows.pop().context("a meter gave no reading")
    }

    fn write(
        &self,
        db: &mut dyn Db,
        gateway: Id,
        MeterChange { cost, open_here }: MeterChange,
    ) -> Result<()> {
        let Self { principal, pool, per_minute } = self;
        if let Some(cost) = cost {
            let sql = format!(
                "INSERT INTO rates VALUES (?1, ?2, ?3, {NOW} + ?4)
                ON CONFLICT (principal, pool, per_minute) DO UPDATE SET clear_at = greatest(rates.clear_at + ?4, excluded.clear_at)"
            );
            db.run(&sql, values![principal, pool, per_minute, cost.as_micros() as u64])?;
        }
        match open_here {
            None => Ok(()),
            Some(0) => db.run(
                &format!("DELETE FROM open_requests WHERE {OF_METER} AND gateway = ?4"),
                values![principal, pool, per_minute, gateway],
            ),
            Some(count) => db.run(
                "INSERT INTO open_requests VALUES (?1, ?2, ?3, ?4, ?5)
                ON CONFLICT (principal, pool, per_minute, gateway) DO UPDATE SET requests = ?5",
                values![principal, pool, per_minute, gateway, count],
            ),
        }
    }
}
