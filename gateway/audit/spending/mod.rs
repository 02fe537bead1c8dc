//! The bill of a period, split by group, principal, project, model or agent. docs/spending.md describes the fields.

mod notes;
mod rows;
mod settings;

use std::io::Write;

use serde::{Deserialize, Serialize};

use super::report::ReportError;
use crate::event::as_cell;
use crate::store::{Amounts, Dimension, ReportScope, Store};

pub use rows::{NO_GROUP, NO_PROJECT, SpendingRow};
pub use settings::ReportSettings;

#[derive(Debug, Serialize, Deserialize)]
pub struct SpendingReport {
    pub by: Dimension,
    pub since: String,
    pub until: Option<String>,
    /// The one whose requests it has, if not everybody's.
    pub principal: Option<String>,
    /// The rows add up to this.
    pub totals: Amounts,
    /// The dearest first.
    pub rows: Vec<SpendingRow>,
    /// Of any kind. What they have cost is no longer known.
    pub erased_events: u64,
    /// Sentences that say what the figures include and leave out.
    pub notes: Vec<String>,
}

pub async fn spending_report(
    store: &Store,
    settings: &ReportSettings,
    by: Dimension,
    scope: ReportScope,
) -> Result<SpendingReport, ReportError> {
    if scope.is_backwards() {
        return Err(ReportError::Backwards);
    }
    let sums = store.spending().sums(by, &scope).await?.ok_or(ReportError::TooManyRows)?;
    let (split, mut totals) = (rows::split(by, &sums.by_name, settings), Amounts::default());
    sums.by_name.values().for_each(|amounts| totals.add(amounts));
    let mut notes = notes::of_rows(&split);
    notes.extend(notes::of_totals(&totals));
    notes.extend(notes::of_log(&sums, &scope));
    let ReportScope { since, until, principal } = scope;
    let erased_events = sums.erased_events;
    Ok(SpendingReport { by, since, until, principal, totals, rows: split.rows, erased_events, notes })
}

impl SpendingReport {
    /// It has no row for the totals, so that a column can be summed.
    pub fn write_csv(&self, out: impl Write) -> csv::Result<()> {
        let mut csv = csv::Writer::from_writer(out);
        csv.write_record([self.by.name()].iter().chain(Amounts::COSTS).chain(Amounts::COUNTS))?;
        for SpendingRow { name, amounts, .. } in &self.rows {
            let costs = amounts.costs().map(|cost| format!("{cost:.9}"));
            let counts = amounts.counts().map(|count| count.to_string());
            csv.write_record([as_cell(name)].into_iter().chain(costs).chain(counts))?;
        }
        Ok(csv.flush()?)
    }

    /// A row's part of the cost, in hundredths.
    pub fn share_of(&self, row: &SpendingRow) -> f64 {
        if self.totals.cost_usd > 0.0 { 100.0 * row.amounts.cost_usd / self.totals.cost_usd } else { 0.0 }
    }
}
