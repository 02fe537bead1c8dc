//! What a gateway does in the background, besides serving requests.

use std::sync::Arc;
use std::time::Duration;

use super::retention::sign_and_sweep;
use crate::admin::own_report;
use crate::approvals;
use crate::config::Live;
use crate::gate::Gate;
use crate::proxy::Proxy;
use crate::store::{Heartbeats, Store};

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
const SPENDING_INTERVAL: Duration = Duration::from_mins(1);
/// Well within the time for which the store trusts the names that it has read.
const NAMES_INTERVAL: Duration = Duration::from_millis(250);
/// Only to notice that `[auth]` has been turned on.
const NO_AUTH_INTERVAL: Duration = Duration::from_secs(5);
const OVERDUE_INTERVAL: Duration = Duration::from_mins(1);

pub async fn run(proxy: Arc<Proxy>) {
    let (live, gate) = (&proxy.live, &proxy.gate);
    tokio::join!(
        reload_config(&proxy),
        sign_and_sweep(live, &gate.store),
        tend_spending(live, &gate.store),
        follow_stops(live, gate),
        end_overdue_questions(live, &gate.store),
        gate.telemetry.follow(&gate.store),
        send_heartbeats(live, gate)
    );
}

/// Requests notice a change themselves. This is so that a mistake is reported without one.
async fn reload_config(proxy: &Proxy) {
    loop {
        proxy.live.changed().await;
        proxy.config().await;
    }
}

/// Reads the stops and the disabled names that come from another gateway or from a command. `send_heartbeats` reports a
/// store that is away.
async fn follow_stops(live: &Live, gate: &Gate) {
    loop {
        if gate.store.is_shared() {
            gate.store.changed().await;
        } else if live.last().auth.is_on() {
            tokio::time::sleep(NAMES_INTERVAL).await;
        } else {
            tokio::time::sleep(NO_AUTH_INTERVAL).await;
            continue;
        }
        gate.read_stops().await.ok();
    }
}

/// Keeps a team's reports quick, and its tables of rates small. A report adds up what is missing itself, which is
/// enough for one developer's log.
async fn tend_spending(live: &Live, store: &Store) {
    loop {
        tokio::time::sleep(SPENDING_INTERVAL).await;
        if store.is_shared() {
            store.meters().sweep().await.ok();
        }
        if live.last().auth.is_on()
            && let Err(error) = store.spending().summarise().await
        {
            tracing::warn!("cannot add up the log's spending ahead of a report: {error}");
        }
    }
}

/// An agent may never send the answer to a question in its screen. On a shared store, each heartbeat does this.
async fn end_overdue_questions(live: &Live, store: &Store) {
    while !store.is_shared() {
        tokio::time::sleep(OVERDUE_INTERVAL).await;
        if let Err(error) = approvals::cancel_orphans(store, &live.last().stamp).await {
            tracing::error!("cannot end the questions that are overdue: {error}");
        }
    }
}

async fn send_heartbeats(live: &Live, gate: &Gate) {
    let store = &gate.store;
    let (mut pulses, mut was_away) = (Heartbeats::default(), false);
    while store.is_shared() {
        tokio::time::sleep(HEARTBEAT_INTERVAL).await;
        let outcome = async {
            let report = own_report(live);
            let others = store.replicas().beat(&mut pulses, &report).await;
            if let Ok(others) = &others {
                let differing = others.iter().filter(|other| other.differs_from(&report)).count();
                gate.telemetry.metrics.differing_replicas.record(differing as u64, &[]);
            }
            others.and(approvals::cancel_orphans(store, &live.last().stamp).await)
        }
        .await;
        match (&outcome, std::mem::replace(&mut was_away, outcome.is_err())) {
            (Err(error), false) => tracing::error!("no call is released until the store is back: {error}"),
            (Ok(()), true) => tracing::info!("the store is back"),
            _ => {}
        }
    }
}
