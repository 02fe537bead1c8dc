//! What all requests share. The pipeline hands each phase the parts that it needs.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::admit::{Admission, RateLimiter};
use super::locks::KeyedLocks;
use super::plan::GatewayInfo;
use super::record::AuditLog;
use super::reload_notice::FailedReload;
use super::review::RecentPrompts;
use super::run_watch::RunRecords;
use super::sandbox_notice::ToldRefusals;
use super::sessions::Sessions;
use super::uses::RecentUses;
use crate::cache::Cache;
use crate::config::{Config, Fixed};
use crate::engine::WorkerPool;
use crate::hooks::Runner;
use crate::store::{Change, Store, StoreError};
use crate::telemetry::Telemetry;
use crate::upstream::Client;

/// For the indexes of histories. A step takes about 2 KB, whatever its length.
const CACHE_BYTES: usize = 8 << 20;

pub struct Gate {
    pub store: Arc<Store>,
    pub telemetry: Arc<Telemetry>,
    pub client: Arc<Client>,
    pub rates: RateLimiter,
    pub failed_reload: FailedReload,
    pub uses: RecentUses,
    pub(super) info: Arc<GatewayInfo>,
    pub(super) log: Arc<AuditLog>,
    pub(super) hooks: Arc<Runner>,
    pub(super) sessions: Sessions,
    pub(super) locks: KeyedLocks,
    pub(super) recent_prompts: RecentPrompts,
    pub(super) run_records: RunRecords,
    pub(super) told_refusals: ToldRefusals,
    requests: Mutex<BTreeMap<String, u64>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Counts {
    /// By agent.
    pub requests: BTreeMap<String, u64>,
    pub failed_audit_writes: u64,
}

impl Gate {
    pub fn new(
        store: Arc<Store>,
        telemetry: Arc<Telemetry>,
        settings: &Fixed,
        console: String,
        admin_token: String,
    ) -> Self {
        let client = Arc::new(Client::new(settings.extra_roots.clone()));
        let log = Arc::new(AuditLog::new(Arc::clone(&store)));
        Self {
            info: Arc::new(GatewayInfo {
                home: crate::config::home(),
                console,
                admin_token,
                workers: WorkerPool::for_this_machine(),
                cache: Cache::new(CACHE_BYTES),
                session_writes: Default::default(),
                stopping: CancellationToken::new(),
            }),
            hooks: Runner::new(settings.max_running_hooks, Arc::clone(&client)),
            rates: RateLimiter::new(&log),
            log,
            failed_reload: FailedReload::default(),
            uses: RecentUses::default(),
            sessions: Sessions::default(),
            locks: KeyedLocks::default(),
            recent_prompts: RecentPrompts::default(),
            run_records: RunRecords::default(),
            told_refusals: ToldRefusals::default(),
            requests: Mutex::default(),
            store,
            telemetry,
            client,
        }
    }

    /// Where people find the console.
    pub fn console<'a>(&'a self, config: &'a Config) -> &'a str {
        self.info.console(config)
    }

    /// It is cancelled once the gateway has been told to stop.
    pub fn stopping(&self) -> &CancellationToken {
        &self.info.stopping
    }

    /// The threads that judge costly calls.
    pub fn workers(&self) -> &WorkerPool {
        &self.info.workers
    }

    /// Commits changes that no release depends on.
    pub async fn note(&self, changes: Vec<Change>) {
        self.log.note(changes).await;
    }

    /// Waits for the records of requests that have ended.
    pub async fn drain(&self) {
        self.log.drain().await;
    }

    /// The principal and the session of each request that is open here.
    pub fn open_sessions(&self) -> Vec<(String, String)> {
        self.sessions.all_open()
    }

    /// Brings the stops and the disabled names of the store into force here.
    pub async fn read_stops(&self) -> Result<(), StoreError> {
        self.sessions.read_stops(&self.store).await
    }

    pub fn counts(&self) -> Counts {
        let requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner).clone();
        Counts { requests, failed_audit_writes: self.log.failed_writes() }
    }

    pub(super) fn count_request(&self, agent: &str) {
        *self.requests.lock().unwrap_or_else(PoisonError::into_inner).entry(agent.to_owned()).or_default() +=
            1;
    }

    pub(super) fn admission(&self) -> Admission<'_> {
        Admission { gateway: &self.info, log: &self.log, locks: &self.locks }
    }
}
