//! Gateways that share a store: which of them are alive, and taking turns.

use std::collections::HashMap;

use super::sql::{Row, values};
use super::{Id, Key, Store, StoreError};

/// A gateway whose count has stood still for so many beats of another is dead. No clocks are compared.
const MISSED_BEATS: u32 = 6;

/// For each other gateway its count of beats, and how often that has been seen.
#[derive(Default)]
pub struct Pulses(HashMap<Id, (i64, u32)>);

impl Store {
    /// Says that this gateway is alive, and strikes off those that are not. A file has only one gateway.
    pub async fn beat(&self, pulses: &mut Pulses) -> Result<(), StoreError> {
        let (own, is_shared) = (self.id, self.is_shared());
        let dead = pulses
            .0
            .iter()
            .filter(|(_, (_, seen))| *seen >= MISSED_BEATS)
            .map(|(id, (beats, _))| (*id, *beats));
        let dead: Vec<_> = dead.collect();
        let others = self.write(0, move |db, _| {
            db.run("INSERT INTO gateways VALUES (?1, 0) ON CONFLICT (id) DO UPDATE SET beats = gateways.beats + 1", values![own])?;
            db.run("DELETE FROM gateways WHERE id != ?1 AND CAST(?2 AS BIGINT) = 0", values![own, is_shared])?;
            for (id, beats) in &dead {
                db.run("DELETE FROM gateways WHERE id = ?1 AND beats = ?2", values![id, beats])?;
            }
            db.all("SELECT id, beats FROM gateways WHERE id != ?1", values![own], |row| Ok((row.take()?, row.take()?)))
        });
        let seen = |(id, beats): (Id, i64)| {
            let before = pulses.0.get(&id).filter(|(known, _)| *known == beats);
            (id, (beats, before.map_or(0, |(_, seen)| seen + 1)))
        };
        pulses.0 = others.await?.into_iter().map(seen).collect();
        Ok(())
    }

    pub async fn leave(&self) -> Result<(), StoreError> {
        let own = self.id;
        self.write(0, move |db, _| db.run("DELETE FROM gateways WHERE id = ?1", values![own])).await
    }

    /// The open questions whose gateway is gone, or that expired before a time.
    pub async fn orphans(&self, before: String) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL AND (gateway NOT IN (SELECT id FROM gateways) OR expires < ?1)";
        self.read(move |db| db.all(sql, values![before], Row::take)).await
    }

    /// Whether this gateway has the turn now. It takes over from one that is gone.
    pub async fn take_turn(&self, key: Key) -> Result<bool, StoreError> {
        let sql = "INSERT INTO turns VALUES (?1, ?2) ON CONFLICT (key) DO UPDATE SET gateway = ?2
            WHERE turns.gateway NOT IN (SELECT id FROM gateways WHERE id != ?2)";
        let own = self.id;
        self.write(0, move |db, _| Ok(db.count(sql, values![key.digest[..], own])? > 0)).await
    }

    pub async fn end_turn(&self, key: Key) -> Result<(), StoreError> {
        let (sql, own) = ("DELETE FROM turns WHERE key = ?1 AND gateway = ?2", self.id);
        self.write(0, move |db, _| db.run(sql, values![key.digest[..], own])).await
    }
}
