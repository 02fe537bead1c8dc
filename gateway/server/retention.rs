//! Signing the audit log, and removing from the store what is past its retention.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};

use tokio::sync::Notify;

use crate::config::{Audit, Live};
use crate::conversation::retention;
use crate::event::timestamp;
use crate::store::{Change, Checkpoint, Pruned, PurgeScope, Retention, Store, StoreError};

/// A sweep reads every stored exchange and edit, so the pause after it is this many times as long as it took.
const SWEEP_PAUSE_FACTOR: u32 = 20;
/// Without retention, there are only old marks to remove.
const RARE_SWEEP_INTERVAL: Duration = Duration::from_hours(1);

/// Applies the retention, and signs what is new. A sweep can take long, so it runs beside the signing.
pub async fn sign_and_sweep(live: &Live, store: &Store) {
    let (has_signed, needs_scrub) = (Notify::new(), AtomicBool::new(false));
    let signing = async {
        loop {
            match prune_and_sign(store, retention_of(live)).await {
                Ok(has_pruned) => _ = needs_scrub.fetch_or(has_pruned, Ordering::Relaxed),
                Err(error) => tracing::error!("cannot sign or prune the audit log: {error}"),
            }
            has_signed.notify_one();
            tokio::time::sleep(live.last().audit.checkpoint_interval).await;
        }
    };
    let sweeping = async {
        let mut last_sweep: Option<Instant> = None;
        loop {
            has_signed.notified().await;
            let (retention, started) = (retention_of(live), Instant::now());
            if !retention.is_set() && last_sweep.is_some_and(|last| last.elapsed() < RARE_SWEEP_INTERVAL) {
                continue;
            }
            last_sweep = Some(started);
            let outcome = sweep(store, retention.before).await;
            let pause = started.elapsed() * SWEEP_PAUSE_FACTOR;
            let has_removed = outcome
                .inspect_err(|error| {
                    tracing::error!("cannot apply the retention to exchanges and grants: {error}")
                })
                .unwrap_or(true);
            if needs_scrub.swap(false, Ordering::Relaxed) || has_removed {
                needs_scrub.fetch_or(!store.upkeep().scrub().await.unwrap_or(false), Ordering::Relaxed);
            }
            tokio::time::sleep(pause.min(RARE_SWEEP_INTERVAL)).await;
        }
    };
    tokio::join!(signing, sweeping);
}

fn retention_of(live: &Live) -> Retention {
    let Audit { keep_for, max_bytes, .. } = live.last().audit;
    let before = keep_for.and_then(|time| SystemTime::now().checked_sub(time)).map(timestamp);
    Retention { before, max_bytes }
}

/// Returns whether anything was removed.
async fn prune_and_sign(store: &Store, retention: Retention) -> Result<bool, StoreError> {
    let (mut has_more, mut has_pruned) = (retention.is_set(), false);
    while has_more {
        let pruned = store.upkeep().prune(retention.clone()).await?;
        (has_more, has_pruned) = (pruned == Pruned::Part, has_pruned || pruned != Pruned::Nothing);
    }
    store.commit(vec![Change::Checkpoint(Checkpoint::default())]).await?;
    Ok(has_pruned)
}

/// Returns whether any text was removed.
async fn sweep(store: &Store, unused_since: Option<String>) -> Result<bool, StoreError> {
    store.expiry().remove_marks().await?;
    let exceptions = store.exceptions().sweep(unused_since.clone()).await?;
    if unused_since.is_none() {
        return Ok(exceptions > 0);
    }
    let scope = PurgeScope { principal: None, unused_since };
    Ok(exceptions
        + store.expiry().remove_grants(&scope).await?
        + store.tools().remove(&scope).await?
        + store.people().remove_uses(&scope).await?
        + store.expiry().reduce_records(&scope, retention::after_retention).await?
        > 0)
}
