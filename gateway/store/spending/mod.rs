//! What the log's requests have cost in any period, without reading all of its events.
//!
//! The log is cut into blocks by position, and the sums of each full block are stored once. A period takes those of the
//! blocks that lie within it, and reads the lines of the few others. So no commit pays for it, and it makes no difference
//! which version has written the events.

mod amounts;
mod blocks;
mod scan;

use std::collections::BTreeMap;
use std::ops::Range;

use super::error::StoreError;
use super::executor::Executor;
use super::writer::Transaction;
use blocks::Block;
use scan::Scan;

pub use amounts::Amounts;
pub(super) use blocks::prune;
pub use scan::{Dimension, ReportScope};

/// These two keep each query short, since requests wait for the same connections.
const POSITIONS_PER_QUERY: u64 = 4096;
const BLOCKS_PER_QUERY: usize = 64;
const MAX_NAMES: usize = 100_000;

#[derive(Default)]
pub struct SpendingSums {
    /// A name of [`Dimension::Group`] is a JSON array of a caller's groups, or empty if the log does not have them.
    pub by_name: BTreeMap<String, Amounts>,
    pub erased_events: u64,
    /// The time of the log's first event, if earlier ones have been removed.
    pub pruned_before: Option<String>,
}

#[derive(Clone, Copy)]
pub struct Spending<'a>(pub(super) &'a Executor);

impl Spending<'_> {
    /// `None` if there are too many names.
    pub async fn sums(self, by: Dimension, scope: &ReportScope) -> Result<Option<SpendingSums>, StoreError> {
        // A store that takes no writes gives the same figures, only more slowly.
        if let Err(error) = self.summarise().await {
            tracing::debug!("cannot store the sums of spending: {error}");
        }
        let (all, stored) = self.0.read(|db| Ok((blocks::in_log(db)?, blocks::stored(db)?))).await?;
        let mut sums = SpendingSums { pruned_before: self.pruned_before().await?, ..SpendingSums::default() };
        let (mut whole, mut by_lines) = (Vec::new(), Vec::new());
        for number in all {
            match stored.binary_search_by_key(&number, |own| own.number).map(|at| &stored[at]) {
                Ok(block) if scope.has_time(&block.earliest) && scope.has_time(&block.latest) => {
                    whole.push(block)
                }
                Ok(block) if block.latest < scope.since => {}
                Ok(block) if scope.until.as_ref().is_some_and(|until| block.earliest >= *until) => {}
                _ => by_lines.push(number),
            }
        }
        let runs = whole.chunk_by(|one, next| one.number + 1 == next.number);
        let runs: Vec<_> = runs.flat_map(|run| run.chunks(BLOCKS_PER_QUERY)).collect();
        for run in runs {
            self.add_blocks(&mut sums, run, by, scope).await?;
            if sums.is_full() {
                return Ok(None);
            }
        }
        for number in by_lines {
            let scan = self.scan(blocks::positions_of(number), scope).await?;
            sums.erased_events += scan.erased_events;
            for (mut names, (_, amounts)) in scan.rows {
                sums.add(std::mem::take(&mut names[by as usize]), &amounts);
            }
            if sums.is_full() {
                return Ok(None);
            }
        }
        Ok(Some(sums))
    }

    /// Stores the sums of the full blocks that have none yet.
    pub async fn summarise(self) -> Result<(), StoreError> {
        for number in self.0.read(blocks::missing).await? {
            if !self.0.read(move |db| blocks::is_stored(db, number)).await? {
                let scan = self.scan(blocks::positions_of(number), &ReportScope::default()).await?;
                self.0.write(move |Transaction { db, .. }| blocks::write(*db, number, &scan)).await?;
            }
        }
        Ok(())
    }

    /// The blocks of `run` follow each other.
    async fn add_blocks(
        self,
        sums: &mut SpendingSums,
        run: &[&Block],
        by: Dimension,
        scope: &ReportScope,
    ) -> Result<(), StoreError> {
        let (first, principal) = (run.first().map_or(0, |own| own.number), scope.principal.clone());
        let numbers = first..first + run.len() as u64;
        let rows = self.0.read(move |db| blocks::sums(db, numbers, by, &principal)).await?;
        if scope.principal.is_none() {
            // Erasing a person removes their rows, so the events that no row has any more are the erased ones.
            let left: u64 = rows.iter().map(|(_, events, _)| events).sum();
            sums.erased_events += run.iter().map(|own| own.events).sum::<u64>().saturating_sub(left);
        }
        rows.into_iter().for_each(|(name, _, amounts)| sums.add(name, &amounts));
        Ok(())
    }

    async fn scan(self, positions: Range<u64>, scope: &ReportScope) -> Result<Scan, StoreError> {
        let mut scan = Scan::default();
        for start in positions.step_by(POSITIONS_PER_QUERY as usize) {
            let scope = scope.clone();
            let part = start..start + POSITIONS_PER_QUERY;
            scan = self.0.read(move |db| scan.read(db, part, &scope).map(|()| scan)).await?;
        }
        Ok(scan)
    }

    async fn pruned_before(self) -> Result<Option<String>, StoreError> {
        let sql = "SELECT substr(line, 1, 128) FROM events WHERE position = (SELECT min(position) FROM events) AND position > 1";
        let first = self.0.read(move |db| db.one::<String>(sql, &[])).await?;
        Ok(first.and_then(|line| Some(scan::first_text(&line, r#""time":""#)?.to_owned())))
    }
}

impl SpendingSums {
    fn add(&mut self, name: String, amounts: &Amounts) {
        if amounts.requests > 0 {
            self.by_name.entry(name).or_default().add(amounts);
        }
    }

    fn is_full(&self) -> bool {
        self.by_name.len() > MAX_NAMES
    }
}
