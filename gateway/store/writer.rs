//! The one thread that writes. Whatever is waiting shares a transaction, and so one disk flush.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{mpsc, oneshot};

use super::chain::Chain;
use super::database::Database;
use super::error::StoreError;
use super::key_filter::KeyFilter;
use super::log::Log;
use super::names::{NameCache, Names};
use super::postgres;
use super::sql::Db;
use crate::conversation::Key;
use crate::event::{LOCAL_PRINCIPAL, LogEntry};

const MAX_GROUP: usize = 256;
const MAX_TRIES: usize = 3;
/// How long the writer looks for the job that fails its group. A store that fails slowly fails them all.
const SEARCH_TIME: Duration = Duration::from_secs(10);

/// Is told of what a store does. It must not block.
pub trait Watcher: Send + Sync {
    /// An event and its line in the log, once it is durable and before its writer learns of that.
    fn stored(&self, event: &LogEntry, line: &str);

    fn operated(&self, operation: &'static str, time: Duration, has_failed: bool);
}

/// It hands its value over by itself. That counts only once `done` says that it is durable.
type Work = Box<dyn FnMut(&mut Transaction<'_>) -> Result<()> + Send>;

pub(super) struct Job {
    pub work: Work,
    pub workload: Workload,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

/// What the writer has to know of a job before it runs.
#[derive(Clone, Copy, Default)]
pub(super) struct Workload {
    /// About how many it logs.
    pub events: usize,
    /// It only logs, as a usual step does, so the totals can follow in a later commit.
    pub may_defer_totals: bool,
}

pub(super) struct Transaction<'a> {
    pub db: &'a mut (dyn Db + 'static),
    pub log: &'a mut Log,
    filter: Option<&'a KeyFilter>,
    names: &'a NameCache,
}

pub(super) struct Writer {
    database: Database,
    /// Dropped after a failure, which rolls its transaction back.
    connection: Option<Box<dyn Db>>,
    log: Log,
    filter: Option<Arc<KeyFilter>>,
    names: Arc<NameCache>,
    watcher: Option<Arc<dyn Watcher>>,
}

enum Failure {
    /// Nothing was written, and one of the jobs may be the cause.
    Rejected(anyhow::Error),
    /// The store cannot be used, or it is unknown whether the commit has reached it.
    Unavailable(anyhow::Error),
}

impl Workload {
    pub fn with_totals(self) -> Self {
        Self { may_defer_totals: false, ..self }
    }
}

impl Transaction<'_> {
    pub fn append(&mut self, event: &Arc<LogEntry>) -> Result<()> {
        self.log.append(self.db, event)
    }

    /// Whether what is about this principal has to stay out of the store. A request can outlast its person's erasure.
    pub fn is_erased(&mut self, principal: &str) -> Result<bool> {
        if principal.is_empty() || principal == LOCAL_PRINCIPAL {
            return Ok(false);
        }
        let names = self.names.current().map_or_else(|| Names::read(self.db).map(Arc::new), Ok)?;
        Ok(names.state_of(principal).is_erased())
    }

    /// Whatever writes a state record calls this, or else no request would look for the record.
    pub fn announce_key(&self, key: &Key) {
        self.filter.iter().for_each(|filter| filter.add(key));
    }
}

impl Writer {
    pub fn new(
        database: Database,
        log: Log,
        filter: Option<Arc<KeyFilter>>,
        names: Arc<NameCache>,
        watcher: Option<Arc<dyn Watcher>>,
    ) -> Self {
        Self { database, connection: None, log, filter, names, watcher }
    }

    pub fn serve(mut self, mut queue: mpsc::Receiver<Job>) {
        let mut jobs = Vec::new();
        while queue.blocking_recv_many(&mut jobs, MAX_GROUP) > 0 {
            self.write_apart(std::mem::take(&mut jobs));
        }
    }

    /// Halves a group that is rejected, keeping the order, until the job at fault fails alone.
    fn write_apart(&mut self, jobs: Vec<Job>) {
        let (mut groups, deadline) = (vec![jobs], Instant::now() + SEARCH_TIME);
        while let Some(mut jobs) = groups.pop() {
            let result = match self.write_despite_deadlocks(&mut jobs) {
                Ok(()) => {
                    for (event, line) in self.log.take_written() {
                        self.watcher.iter().for_each(|watcher| watcher.stored(&event, &line));
                    }
                    Ok(())
                }
                Err(Failure::Rejected(error)) if Instant::now() < deadline => {
                    if jobs.len() > 1 {
                        groups.extend([jobs.split_off(jobs.len() / 2), jobs]);
                        continue;
                    }
                    Err(StoreError::from(error))
                }
                Err(Failure::Rejected(error) | Failure::Unavailable(error)) => {
                    jobs.extend(groups.drain(..).flatten());
                    Err(StoreError::from(error))
                }
            };
            // Its request may have ended meanwhile.
            jobs.into_iter().for_each(|job| drop(job.done.send(result.clone())));
        }
    }

    fn write_despite_deadlocks(&mut self, jobs: &mut [Job]) -> Result<(), Failure> {
        for _ in 1..MAX_TRIES {
            match self.write_group(jobs) {
                Err(Failure::Rejected(error)) if postgres::is_deadlock(&error) => {}
                result => return result,
            }
        }
        self.write_group(jobs)
    }

    fn write_group(&mut self, jobs: &mut [Job]) -> Result<(), Failure> {
        let mut db =
            self.begin(jobs.iter().map(|job| job.workload.events).sum()).map_err(Failure::Unavailable)?;
        let before = self.log.chain.clone();
        let committed = self.run(&mut *db, jobs).map_err(Failure::Rejected).and_then(|()| {
            db.commit().map_err(|error| match self.database.has_rolled_back(&error) {
                true => Failure::Rejected(error),
                false => Failure::Unavailable(error),
            })
        });
        match committed {
            Ok(()) => {
                if let Some(filter) = &self.filter {
                    filter.note_commit();
                    // If this fails, requests go on reading the table, and meet the same error there.
                    filter.read_more_keys(&mut *db).ok();
                }
                self.connection = Some(db);
            }
            Err(Failure::Rejected(_)) => self.log.abandon(before),
            // The commit may still reach the disk, so its numbers are never used again.
            Err(Failure::Unavailable(_)) => self.log.abandon(Chain::new()),
        }
        committed
    }

    fn begin(&mut self, events: usize) -> Result<Box<dyn Db>> {
        let earlier = self.connection.take();
        self.filter.iter().filter(|_| earlier.is_none()).for_each(|filter| filter.note_new_connection());
        let mut db = self.database.reuse(earlier)?;
        db.begin(events)?;
        self.filter.iter().try_for_each(|filter| filter.check_for_other_writers(&mut *db))?;
        Ok(db)
    }

    fn run(&mut self, db: &mut (dyn Db + 'static), jobs: &mut [Job]) -> Result<()> {
        let mut transaction =
            Transaction { db, log: &mut self.log, filter: self.filter.as_deref(), names: &self.names };
        jobs.iter_mut().try_for_each(|job| (job.work)(&mut transaction))?;
        self.log.close(db, jobs.iter().all(|job| job.workload.may_defer_totals))
    }
}
