//! Counting rates and open requests across the gateways that share a store.
//!
//! A gateway knows its own open requests, and stores their number for the others. It writes that number again after
//! each change, so a request that was cancelled or a write that failed leaves nothing behind.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Semaphore;

use super::limits::{Excess, Limits};
use super::quotas::Covering;
use crate::config::Account;
use crate::conversation::Key;
use crate::gate::failure::Failure;
use crate::gate::locks::KeyedLocks;
use crate::gate::record::AuditLog;
use crate::store::{MeterChange, MeterKey, MeterReading, StoreError};

/// The store's other connections stay free for callers without such a quota.
const MAX_CONNECTIONS: usize = 2;
/// For a turn and the transaction together.
const TIMEOUT: Duration = Duration::from_secs(20);
/// An agent sends its next request as soon as a reply ends, and another gateway may not have stored that end yet.
const WAITS_FOR_ROOM: [Duration; 3] =
    [Duration::from_millis(20), Duration::from_millis(80), Duration::from_millis(400)];

pub(super) struct SharedRates {
    log: Arc<AuditLog>,
    open: Mutex<BTreeMap<MeterKey, u64>>,
    /// One for each principal, so that a flood from one does not starve the others.
    turns: KeyedLocks,
    connections: Semaphore,
}

/// Dropping it frees its place on every gateway.
pub(super) struct OpenRequest {
    rates: Arc<SharedRates>,
    turn: Key,
    /// The meters that limit open requests.
    keys: Vec<MeterKey>,
}

impl SharedRates {
    pub fn new(log: Arc<AuditLog>) -> Self {
        let (open, turns) = Default::default();
        Self { log, open, turns, connections: Semaphore::new(MAX_CONNECTIONS) }
    }

    pub async fn admit(
        self: &Arc<Self>,
        principal: &str,
        quotas: &[Covering<'_>],
    ) -> Result<OpenRequest, Failure> {
        let (meters, turn) = (meters_of(quotas), Key::builder("rate", principal).finish());
        let mut waits = WAITS_FOR_ROOM.into_iter();
        loop {
            let (rates, own) = (Arc::clone(self), meters.clone());
            let decide = move |readings: &[MeterReading]| match rates.take(turn, &own, readings) {
                Ok((changes, request)) => (changes, Ok(request)),
                Err(excess) => (Vec::new(), Err(excess)),
            };
            match self.update(turn, meters.keys().cloned().collect(), decide).await? {
                Err(Excess::Open(_)) if let Some(wait) = waits.next() => tokio::time::sleep(wait).await,
                admitted => return Ok(admitted?),
            }
        }
    }

    /// Runs while the store has the meters locked.
    fn take(
        self: &Arc<Self>,
        turn: Key,
        meters: &BTreeMap<MeterKey, Limits>,
        readings: &[MeterReading],
    ) -> Result<(Vec<MeterChange>, OpenRequest), Excess> {
        let mut open = self.open();
        for ((key, limits), reading) in meters.iter().zip(readings) {
            limits
                .check(reading.owed, reading.open_elsewhere + open.get(key).copied().unwrap_or_default())?;
        }
        let (mut changes, mut keys) = (Vec::new(), Vec::new());
        for (key, limits) in meters {
            let open_here = limits.open.map(|_| {
                keys.push(key.clone());
                *open.entry(key.clone()).and_modify(|count| *count += 1).or_insert(1)
            });
            changes.push(MeterChange { cost: limits.cost(), open_here });
        }
        Ok((changes, OpenRequest { rates: Arc::clone(self), turn, keys }))
    }

    /// Until the store is back, no other gateway can admit a request either.
    async fn store_open(self: Arc<Self>, turn: Key, keys: Vec<MeterKey>) {
        loop {
            let (rates, own) = (Arc::clone(&self), keys.clone());
            let counts = move |_: &[MeterReading]| {
                let open = rates.open();
                let change = |key: &MeterKey| MeterChange {
                    cost: None,
                    open_here: open.get(key).copied().or(Some(0)),
                };
                (own.iter().map(change).collect::<Vec<_>>(), ())
            };
            if self.update(turn, keys.clone(), counts).await.is_ok() {
                return;
            }
            self.log.store().changed().await;
        }
    }

    async fn update<T: Send + 'static>(
        &self,
        turn: Key,
        keys: Vec<MeterKey>,
        decide: impl FnOnce(&[MeterReading]) -> (Vec<MeterChange>, T) + Send + 'static,
    ) -> Result<T, StoreError> {
        let updating = async {
            let _turn = self.turns.lock(turn).await;
            let _connection = self.connections.acquire().await.map_err(StoreError::new)?;
            self.log.store().meters().update(keys, decide).await
        };
        tokio::time::timeout(TIMEOUT, updating)
            .await
            .map_err(|_| StoreError::new("it did not answer in time"))?
    }

    fn open(&self) -> MutexGuard<'_, BTreeMap<MeterKey, u64>> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for OpenRequest {
    fn drop(&mut self) {
        if self.keys.is_empty() {
            return;
        }
        let mut open = self.rates.open();
        for key in &self.keys {
            if let Some(count @ 2..) = open.remove(key) {
                open.insert(key.clone(), count - 1);
            }
        }
        drop(open);
        let keys = std::mem::take(&mut self.keys);
        self.rates.log.spawn(Arc::clone(&self.rates).store_open(self.turn, keys));
    }
}

/// Quotas with one account and one rate share a meter, which gets the lowest of their limits.
fn meters_of(quotas: &[Covering<'_>]) -> BTreeMap<MeterKey, Limits> {
    let mut meters = BTreeMap::new();
    for Covering { quota, account, .. } in quotas {
        let limits = Limits::of(quota);
        let (principal, pool) = match account {
            Account::Principal(name) => (name.clone(), String::new()),
            Account::Group(name) => (String::new(), name.clone()),
        };
        let per_minute = limits.per_minute.map_or(0, |rate| rate.get().into());
        let meter = meters.entry(MeterKey { principal, pool, per_minute }).or_insert(limits);
        meter.open = meter.open.into_iter().chain(limits.open).min();
    }
    meters
}
