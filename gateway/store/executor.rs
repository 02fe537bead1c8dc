//! Running the store's blocking work away from the I/O threads: reads on a few connections, writes on one.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::{Notify, Semaphore, mpsc, oneshot};

use super::database::Database;
use super::error::StoreError;
use super::key_filter::KeyFilter;
use super::log::Log;
use super::names::NameCache;
use super::signing_key::LazyKey;
use super::sql::Db;
use super::writer::{Job, Transaction, Watcher, Workload, Writer};
use crate::conversation::Key;
use crate::event::Id;

const QUEUE_LENGTH: usize = 1024;
const MAX_READERS: usize = 4;
/// How often a shared store is looked at for what another gateway has done.
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// Longer than a write waits for a locked file, so this is for a disk that has stopped.
const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) struct Executor {
    /// The id of this process among the gateways that use the store.
    pub gateway: Id,
    pub database: Database,
    pub key: Arc<LazyKey>,
    /// Only a write that is known to change something clears it, since an empty one succeeds on a full disk too.
    pub has_failed_to_write: AtomicBool,
    /// Since the last commit. While budgets are checked, keeping the totals current is cheaper than batching them.
    pub has_read_spending: AtomicBool,
    pub names: Arc<NameCache>,
    idle_readers: Arc<Mutex<Vec<Box<dyn Db>>>>,
    reading: Arc<Semaphore>,
    queue: mpsc::Sender<Job>,
    filter: Option<Arc<KeyFilter>>,
    decided: Notify,
    watcher: Option<Arc<dyn Watcher>>,
}

impl Executor {
    pub fn start(database: Database, key: Arc<LazyKey>, watcher: Option<Arc<dyn Watcher>>) -> Result<Self> {
        let (queue, jobs) = mpsc::channel(QUEUE_LENGTH);
        let filter = match &database {
            Database::Sqlite(files) => Some(Arc::new(KeyFilter::new(Arc::clone(files)))),
            Database::Postgres(..) => None,
        };
        let gateway = Id::random();
        let log = Log::new(Arc::clone(&key), gateway, database.is_shared());
        let names = Arc::<NameCache>::default();
        let writer = Writer::new(database.clone(), log, filter.clone(), Arc::clone(&names), watcher.clone());
        std::thread::Builder::new().name("store".to_owned()).spawn(|| writer.serve(jobs))?;
        Ok(Self {
            gateway,
            database,
            key,
            has_failed_to_write: AtomicBool::new(false),
            has_read_spending: AtomicBool::new(false),
            names,
            idle_readers: Arc::default(),
            reading: Arc::new(Semaphore::new(MAX_READERS)),
            queue,
            filter,
            decided: Notify::new(),
            watcher,
        })
    }

    pub async fn read<T: Send + 'static>(
        &self,
        query: impl FnOnce(&mut dyn Db) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.timed("read", async {
            let permit = Arc::clone(&self.reading).acquire_owned().await?;
            let (idle, database) = (Arc::clone(&self.idle_readers), self.database.clone());
            tokio::task::spawn_blocking(move || {
                let _permit = permit;
                let spare = lock(&idle).pop();
                let mut db = database.reuse(spare)?;
                query(&mut *db).inspect(|_| lock(&idle).push(db))
            })
            .await?
        })
        .await
    }

    /// Leaves out the keys that certainly have no record. Returns false if none is left to be read.
    pub fn narrow(&self, keys: &mut Vec<Key>) -> bool {
        let started = Instant::now();
        let is_answered = self.filter.as_ref().is_some_and(|filter| filter.narrow(keys)) && keys.is_empty();
        if is_answered {
            self.report("read", started, false);
        }
        !is_answered
    }

    /// `work` may run more than once. Its last value is returned once it is durable.
    pub async fn write<T: Send + 'static>(
        &self,
        work: impl FnMut(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.write_with(Workload::default(), work).await
    }

    pub async fn write_with<T: Send + 'static>(
        &self,
        workload: Workload,
        mut work: impl FnMut(&mut Transaction<'_>) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        self.key.prepare().await?;
        let (done, is_durable) = oneshot::channel();
        let value = Arc::new(Mutex::new(None));
        let slot = Arc::clone(&value);
        let work = Box::new(move |transaction: &mut Transaction<'_>| {
            work(transaction).map(|value| *lock(&slot) = Some(value))
        });
        self.timed("write", async move {
            self.queue.send(Job { work, workload, done }).await.ok().context("its writer has ended")?;
            is_durable.await?.map_err(|StoreError(cause)| anyhow::Error::msg(cause))?;
            lock(&value).take().context("its writer gave no value")
        })
        .await
        .inspect_err(|_| self.has_failed_to_write.store(true, Ordering::Relaxed))
    }

    /// Ends when a question, an answer or a stop may have come since the call.
    pub fn next_decision(&self) -> impl Future<Output = ()> + use<'_> {
        let (here, is_shared) = (self.decided.notified(), self.database.is_shared());
        async move { if is_shared { drop(tokio::time::timeout(POLL_INTERVAL, here).await) } else { here.await } }
    }

    pub fn announce_decision(&self) {
        self.decided.notify_waiters();
    }

    async fn timed<T>(
        &self,
        operation: &'static str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T, StoreError> {
        let started = Instant::now();
        let result =
            tokio::time::timeout(TIMEOUT, work).await.ok().context("it did not answer in time").flatten();
        self.report(operation, started, result.is_err());
        Ok(result?)
    }

    fn report(&self, operation: &'static str, started: Instant, has_failed: bool) {
        if let Some(watcher) = &self.watcher {
            watcher.operated(operation, started.elapsed(), has_failed);
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
