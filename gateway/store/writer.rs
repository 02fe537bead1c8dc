//! The one thread that writes. Whatever is waiting shares a transaction, and so one disk flush.

use std::sync::Arc;

use anyhow::{Result, anyhow};
use tokio::sync::{mpsc, oneshot};

use super::chain::Chain;
use super::log::Log;
use super::postgres::is_deadlock;
use super::sql::Db;
use super::{Database, StoreError, Watcher};

const MAX_GROUP: usize = 256;
const MAX_TRIES: usize = 3;

/// It hands its value over by itself. That counts only once `done` says that it is durable.
pub(super) type Work = Box<dyn FnMut(&mut dyn Db, &mut Log) -> Result<()> + Send>;

pub(super) struct Job {
    pub work: Work,
    /// About how many it logs.
    pub events: usize,
    pub done: oneshot::Sender<Result<(), StoreError>>,
}

pub(super) struct Writer {
    pub database: Database,
    /// Dropped after a failure, which rolls its transaction back.
    pub connection: Option<Box<dyn Db>>,
    pub log: Log,
    pub watcher: Option<Arc<dyn Watcher>>,
}

impl Writer {
    pub fn serve(mut self, mut queue: mpsc::Receiver<Job>) {
        let mut jobs = Vec::new();
        while queue.blocking_recv_many(&mut jobs, MAX_GROUP) > 0 {
            let mut tries = std::iter::repeat_with(|| self.write_group(&mut jobs)).take(MAX_TRIES);
            let result = tries.find(|result| !result.as_ref().is_err_and(is_deadlock));
            let result = result.unwrap_or_else(|| Err(anyhow!("it is deadlocked"))).map_err(StoreError::from);
            if result.is_ok() {
                self.log.announce(self.database.is_shared());
            }
            for line in self.log.written.drain(..).filter(|_| result.is_ok()) {
                self.watcher.iter().for_each(|watcher| watcher.stored(&line));
            }
            // Its request may have ended meanwhile.
            jobs.drain(..).for_each(|job| drop(job.done.send(result.clone())));
        }
    }

    fn write_group(&mut self, jobs: &mut [Job]) -> Result<()> {
        let mut db = self
            .connection
            .take()
            .filter(|db| !db.is_closed())
            .map_or_else(|| self.database.connect(), Ok)?;
        db.begin(jobs.iter().map(|job| job.events).sum())?;
        let before = self.log.begin();
        let written = jobs.iter_mut().try_for_each(|job| (job.work)(&mut *db, &mut self.log));
        written.and_then(|()| self.log.close(&mut *db)).inspect_err(|_| self.log.chain = before.clone())?;
        // A failed commit may still reach the disk, so its numbers are never used again.
        db.commit()
            .inspect_err(|error| self.log.chain = if is_deadlock(error) { before } else { Chain::new() })?;
        self.connection = Some(db);
        Ok(())
    }
}
