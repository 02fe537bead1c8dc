//! What a gateway does besides serving requests.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::approvals;
use crate::config::{Audit, Live};
use crate::gate::Gate;
use crate::proxy::Proxy;
use crate::store::chain::Checkpoint;
use crate::store::{Change, Pulses, Retention, Store, timestamp};

/// Requests look at the files themselves. This is so that a mistake is reported without one.
const RELOAD_INTERVAL: Duration = Duration::from_secs(1);
const BEAT_INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(proxy: Arc<Proxy>) {
    let (live, gate) = (&proxy.live, &proxy.gate);
    tokio::join!(
        follow_files(&proxy),
        keep_up(live, &gate.store),
        follow_stops(gate),
        beat(live, &gate.store)
    );
}

async fn follow_files(proxy: &Proxy) {
    loop {
        tokio::time::sleep(RELOAD_INTERVAL).await;
        proxy.config().await;
    }
}

/// Applies the retention, and signs what is new.
async fn keep_up(live: &Live, store: &Store) {
    loop {
        let Audit { checkpoint_interval, keep_for, max_bytes, .. } = live.last().audit;
        let retention = Retention {
            before: keep_for.and_then(|time| SystemTime::now().checked_sub(time)).map(timestamp),
            max_bytes,
        };
        let round = async {
            while (keep_for.is_some() || max_bytes.is_some()) && store.prune(retention.clone()).await? {}
            store.commit(vec![Change::Checkpoint(Checkpoint::default())]).await
        };
        if let Err(error) = round.await {
            tracing::error!("cannot sign or prune the audit log: {error}");
        }
        tokio::time::sleep(checkpoint_interval).await;
    }
}

/// Those that were made on another gateway. `beat` reports a store that is away.
async fn follow_stops(gate: &Gate) {
    while gate.store.is_shared() {
        gate.store.news().await;
        gate.read_stops().await.ok();
    }
}

async fn beat(live: &Live, store: &Store) {
    let (mut pulses, mut was_away) = (Pulses::default(), false);
    while store.is_shared() {
        tokio::time::sleep(BEAT_INTERVAL).await;
        let outcome = async {
            store.beat(&mut pulses).await.and(approvals::cancel_orphans(store, &live.last().stamp).await)
        }
        .await;
        match (&outcome, std::mem::replace(&mut was_away, outcome.is_err())) {
            (Err(error), false) => tracing::error!("no call is released until the store is back: {error}"),
            (Ok(()), true) => tracing::info!("the store is back"),
            _ => {}
        }
    }
}
