//! What happened in a period: the sessions, what was denied or asked and by which rule, and the time spent waiting.
//!
//! It is counted from the events, and not from the store's running totals, since those are by the hour of UTC.

mod collector;
mod figures;
mod waiting;

use std::time::{Duration, SystemTime};

use super::{Reader, Record};
use crate::event::{parse_timestamp, timestamp};
use crate::store::{Cursor, Lookup, Store, StoreError};
use collector::Collector;

pub use crate::store::ReportScope;
pub use figures::{CallRow, Cause, Report, RuleRow, SessionRow, Totals};

/// The log is read backwards from its end, and is only roughly in the order of time. Reading ends after so many events
/// in a row that are more than `LOOKBACK` before the period.
const OLD_EVENTS_IN_A_ROW: usize = 5000;
/// For the questions that were already waiting when the period began.
const LOOKBACK: Duration = Duration::from_hours(24);

#[derive(Debug, thiserror::Error)]
pub enum ReportError {
    #[error("the period ends before it begins; without --since it begins today")]
    Backwards,
    #[error(
        "the period has too many sessions and questions for one report; shorten it, or name a --principal"
    )]
    TooLarge,
    #[error("the report would have over 100,000 rows; shorten the period, or name a --principal")]
    TooManyRows,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub async fn report(store: &Store, scope: ReportScope) -> Result<Report, ReportError> {
    if scope.is_backwards() {
        return Err(ReportError::Backwards);
    }
    let horizon = timestamp(parse_timestamp(&scope.since).unwrap_or(SystemTime::UNIX_EPOCH) - LOOKBACK);
    let lookup = Lookup { principal: scope.principal.clone(), ..Lookup::default() };
    let (mut reader, mut collector) =
        (Reader::new(store, Cursor::END, lookup), Collector::new(scope.since, scope.until));
    let (mut old_events, mut reached) = (0, 0);
    while old_events < OLD_EVENTS_IN_A_ROW
        && let Some((position, line)) = reader.next().await?
    {
        let record = Record::new(&line);
        old_events = if *record.text("time") < *horizon { old_events + 1 } else { 0 };
        reached = position;
        collector.add(record);
        if collector.is_full() {
            return Err(ReportError::TooLarge);
        }
    }
    let mut report = collector.finish(&store.questions().expiries(reached).await?, SystemTime::now());
    let titles = store.titles(report.sessions.iter().map(|own| (&*own.principal, &*own.session))).await?;
    for (session, titles) in report.sessions.iter_mut().zip(titles) {
        session.title = titles.agent.or_else(|| titles.first_prompt.clone());
        session.first_prompt = titles.first_prompt;
    }
    Ok(report)
}
