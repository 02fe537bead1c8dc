//! Logging refused requests. Anybody who can reach a port can cause one, so only so many get an event each.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{StatusCode, Uri};

use super::metrics::Metrics;
use crate::config::Config;
use crate::event::{Access, Refusal, TraceIds, shortened};
use crate::store::{Change, Store};

const PERIOD: Duration = Duration::from_mins(1);
/// For all callers together who have proved no name.
const EVENTS_FOR_ANONYMOUS: u32 = 20;
const EVENTS_FOR_A_PRINCIPAL: u32 = 60;
const MAX_PATH_CHARS: usize = 200;
const MAX_REASON_CHARS: usize = 1000;
/// How long a refusal waits for its record.
const WRITE_TIMEOUT: Duration = Duration::from_secs(2);

/// A request that may come to be refused.
pub struct Attempt {
    pub uri: Uri,
    pub trace: Option<TraceIds>,
    /// `None` until the caller has proved it.
    pub principal: Option<String>,
    pub access: Option<Arc<Access>>,
}

#[derive(Default)]
pub(super) struct RefusalLog(Mutex<Period>);

/// The refusals of the current period, by principal.
struct Period {
    since: Instant,
    logged: HashMap<Option<String>, u32>,
    /// By status as well.
    unlogged: BTreeMap<(Option<String>, u16), usize>,
}

impl Default for Period {
    fn default() -> Self {
        Self { since: Instant::now(), logged: HashMap::new(), unlogged: BTreeMap::new() }
    }
}

impl RefusalLog {
    /// One that gets an event is counted when that is stored.
    pub async fn note(
        &self,
        store: &Store,
        config: &Config,
        metrics: &Metrics,
        attempt: Attempt,
        status: StatusCode,
        reason: &str,
    ) {
        let upstream = upstream_in(config, attempt.uri.path());
        if !self.period().admit(&attempt.principal, status) {
            return metrics.count_refusal(&upstream, status.as_str());
        }
        // A secret that is cut in two is no longer recognised, so it is masked first.
        let cut = |text: &str, length| shortened(config.stamp.mask(text).as_deref().unwrap_or(text), length);
        let mut event = config.stamp.in_trace(attempt.trace).with_access(attempt.access).event(Refusal {
            upstream,
            path: cut(attempt.uri.path(), MAX_PATH_CHARS),
            status: Some(status.as_u16()),
            count: None,
            reason: cut(reason, MAX_REASON_CHARS),
        });
        event.header.principal = attempt.principal;
        write(store, vec![event.into()]).await;
    }

    pub async fn summarise_if_due(&self, store: &Store, config: &Config) {
        if self.period().since.elapsed() >= PERIOD {
            self.summarise(store, config).await;
        }
    }

    /// Ends the period, and logs how many refusals got no event.
    pub async fn summarise(&self, store: &Store, config: &Config) {
        let unlogged = std::mem::take(&mut *self.period()).unlogged;
        let events = unlogged.into_iter().map(|((principal, status), count)| {
            let mut event = config.stamp.event(Refusal {
                upstream: String::new(),
                path: String::new(),
                status: Some(status),
                count: Some(count),
                reason: format!("{count} more in this minute, which have no events of their own"),
            });
            event.header.principal = principal;
            event.into()
        });
        write(store, events.collect()).await;
    }

    fn period(&self) -> MutexGuard<'_, Period> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Period {
    /// Whether this one gets an event.
    fn admit(&mut self, principal: &Option<String>, status: StatusCode) -> bool {
        let limit = if principal.is_some() { EVENTS_FOR_A_PRINCIPAL } else { EVENTS_FOR_ANONYMOUS };
        let logged = self.logged.entry(principal.clone()).or_default();
        let has_room = *logged < limit;
        match has_room {
            true => *logged += 1,
            false => *self.unlogged.entry((principal.clone(), status.as_u16())).or_default() += 1,
        }
        has_room
    }
}

/// Empty unless the path names one that is configured, so that no caller can add a series.
fn upstream_in(config: &Config, path: &str) -> String {
    let name = path.split('/').find(|part| !part.is_empty() && !part.starts_with('~'));
    name.map(str::to_lowercase).filter(|name| config.upstreams.contains_key(name)).unwrap_or_default()
}

async fn write(store: &Store, events: Vec<Change>) {
    if let Ok(Err(error)) = tokio::time::timeout(WRITE_TIMEOUT, store.record(events, ())).await {
        tracing::error!("a refusal is missing from the audit log: {error}");
    }
}
