//! Gateways that share a store: which of them are alive, what they run, and taking turns.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Db, values};
use super::writer::Transaction;
use crate::conversation::Key;
use crate::event::Id;

/// A gateway whose count has stood still for so many beats of another is dead. No clocks are compared.
const MISSED_BEATS: u32 = 6;

/// For each other gateway its count of beats, and how often that has been seen.
#[derive(Default)]
pub struct Heartbeats(HashMap<Id, (i64, u32)>);

/// What a gateway says of itself. Other versions read it too, so its fields can only be added to.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplicaReport {
    pub host: String,
    pub version: String,
    /// The digest of the configuration in force.
    pub policy: String,
    /// Why its files as they are now are not in force.
    pub config_error: Option<String>,
}

pub struct Replica {
    pub id: Id,
    /// The first release makes none.
    pub report: Option<ReplicaReport>,
    beats: i64,
}

impl Replica {
    pub fn differs_from(&self, other: &ReplicaReport) -> bool {
        self.report.as_ref().is_none_or(|own| own.version != other.version || own.policy != other.policy)
    }
}

pub struct Replicas<'a>(pub(super) &'a Executor);

impl Replicas<'_> {
    pub fn own_id(self) -> Id {
        self.0.gateway
    }

    /// The other gateways that are alive, or were until a few seconds ago.
    pub async fn others(self) -> Result<Vec<Replica>, StoreError> {
        let own = self.0.gateway;
        self.0.read(move |db| others(db, own)).await
    }

    /// Says that this gateway is alive, strikes off those that are not, and returns the rest. A file has only one gateway.
    pub async fn beat(
        self,
        heartbeats: &mut Heartbeats,
        report: &ReplicaReport,
    ) -> Result<Vec<Replica>, StoreError> {
        let report = serde_json::to_string(report).map_err(StoreError::new)?;
        let (own, is_shared) = (self.0.gateway, self.0.database.is_shared());
        let dead = heartbeats
            .0
            .iter()
            .filter(|(_, (_, seen))| *seen >= MISSED_BEATS)
            .map(|(id, (beats, _))| (*id, *beats));
        let dead: Vec<_> = dead.collect();
        let alive = self.0.write(move |Transaction { db, .. }| {
            db.run("INSERT INTO gateways VALUES (?1, 0) ON CONFLICT (id) DO UPDATE SET beats = gateways.beats + 1", values![own])?;
            let sql = "INSERT INTO gateway_reports VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET report = ?2
                WHERE gateway_reports.report != ?2";
            db.run(sql, values![own, report])?;
            db.run("DELETE FROM gateways WHERE id != ?1 AND CAST(?2 AS BIGINT) = 0", values![own, is_shared])?;
            for (id, beats) in &dead {
                db.run("DELETE FROM gateways WHERE id = ?1 AND beats = ?2", values![id, beats])?;
            }
            db.run("DELETE FROM gateway_reports WHERE id NOT IN (SELECT id FROM gateways)", &[])?;
            others(*db, own)
        });
        let alive = alive.await?;
        let seen = |&Replica { id, beats, .. }: &Replica| {
            let before = heartbeats.0.get(&id).filter(|(known, _)| *known == beats);
            (id, (beats, before.map_or(0, |(_, seen)| seen + 1)))
        };
        heartbeats.0 = alive.iter().map(seen).collect();
        Ok(alive)
    }

    pub async fn leave(self) -> Result<(), StoreError> {
        let own = self.0.gateway;
        self.0
            .write(move |Transaction { db, .. }| db.run("DELETE FROM gateways WHERE id = ?1", values![own]))
            .await
    }

    /// Whether this gateway has the turn now. It takes over from one that is gone.
    pub async fn take_turn(self, key: Key) -> Result<bool, StoreError> {
        let sql = "INSERT INTO turns VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET gateway = ?2
            WHERE turns.gateway NOT IN (SELECT id FROM gateways WHERE id != ?2)";
        let own = self.0.gateway;
        self.0.write(move |Transaction { db, .. }| Ok(db.count(sql, values![key.digest[..], own])? > 0)).await
    }

    pub async fn end_turn(self, key: Key) -> Result<(), StoreError> {
        let (sql, own) = ("DELETE FROM turns WHERE key = ?1 AND gateway = ?2", self.0.gateway);
        self.0.write(move |Transaction { db, .. }| db.run(sql, values![key.digest[..], own])).await
    }
}

fn others(db: &mut dyn Db, own: Id) -> anyhow::Result<Vec<Replica>> {
    let sql = "SELECT id, beats, report FROM gateways LEFT JOIN gateway_reports USING (id) WHERE id != ?1";
    db.all(sql, values![own], |row| {
        let (id, beats, report): (_, _, Option<String>) = (row.take()?, row.take()?, row.take()?);
        // A report that cannot be read must not stop the heartbeats.
        Ok(Replica { id, beats, report: report.and_then(|text| serde_json::from_str(&text).ok()) })
    })
}
