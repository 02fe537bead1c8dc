//! Writing the export of a period.
//!
//! Writers' times and positions interleave, and an event's hash does not show its time. So no part of the chains
//! could prove that the events left out are outside the period. The exporter verifies the whole log in their place,
//! and signs for what it has found.

use std::collections::{BTreeSet, HashMap};
use std::time::SystemTime;

use serde_json::{Value, json};

use super::seal::{LinesDigest, Period, Statement};
use crate::audit::{Fault, Pins, Record, Trust, Verifier};
use crate::event::{Id, now, printable_line, timestamp};
use crate::store::{Chain, Cursor, Events, Lookup, Purpose, Store, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("the export is not sealed, since the log is not intact: {0}")]
    Broken(#[from] Fault),
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub struct PeriodExport {
    statement: Statement,
    /// After a fault the events are still given, for whoever has to look into it. `None` at the end.
    verifier: Option<Result<Verifier, Fault>>,
    reached: u64,
    /// The time of the log's first event.
    oldest: Option<String>,
    /// Whether an event from the period's start on has been read.
    has_begun: bool,
    /// The keys of the latest checkpoint that says what retention has removed.
    pruning_keys: BTreeSet<String>,
    /// By writer, the period's events since its last checkpoint.
    unsigned: HashMap<String, u64>,
    output: Output,
}

struct Output {
    /// It links the first line and the last.
    chain: Chain,
    digest: LinesDigest,
    /// What has not been handed out yet.
    text: String,
    /// The position and the time of the last line. The export's own lines take those of their neighbours, so that a
    /// script finds all lines in order and within the period.
    last: Option<(u64, String)>,
}

impl PeriodExport {
    pub fn new(period: Period) -> Self {
        let trust = Trust::Any { seen: BTreeSet::new() };
        Self {
            statement: Statement { period, exported: now(), ..Statement::default() },
            verifier: Some(Ok(Verifier::new(trust, Pins::default()))),
            reached: 0,
            oldest: None,
            has_begun: false,
            pruning_keys: BTreeSet::new(),
            unsigned: HashMap::new(),
            output: Output {
                chain: Chain::new(),
                digest: LinesDigest::new(),
                text: String::new(),
                last: None,
            },
        }
    }

    /// The lines that the next page of the log gives, which may be none. `None` after the last line.
    pub async fn next(&mut self, store: &Store) -> Result<Option<String>, ExportError> {
        if self.verifier.is_none() {
            return Ok(None);
        }
        let page = store.events(Cursor::After(self.reached), Lookup::default()).await?;
        page.iter().for_each(|(position, line)| self.add(*position, line));
        if let Some(verifier) = self.verifier.take_if(|_| page.is_empty()) {
            let pruned = if self.oldest.is_some() { verifier?.finish()?.pruned } else { 0 };
            self.close(store, pruned > 0).await?;
        }
        Ok(Some(std::mem::take(&mut self.output.text)))
    }

    /// The position of the last event that has been read.
    pub fn reached(&self) -> u64 {
        self.reached
    }

    fn add(&mut self, position: u64, line: &str) {
        let [time, writer, kind, pruned] = Record::new(line).0.fields(["time", "writer", "type", "pruned"]);
        let (time, period) = (time.text(), &self.statement.period);
        self.reached = position;
        self.oldest.get_or_insert_with(|| time.to_string());
        self.has_begun |= period.has_begun_by(&time);
        if let Some(Ok(verifier)) = &mut self.verifier {
            let (checked, keys) = (verifier.check(line.as_bytes()), verifier.trust.take_seen());
            if self.has_begun {
                self.statement.keys.extend(keys);
            } else if pruned.exists() {
                self.pruning_keys = keys;
            }
            if let Err(fault) = checked {
                self.verifier = Some(Err(fault));
            }
        }
        let is_wanted = period.holds(&time);
        if is_wanted {
            self.output.begin(period, &time);
            self.output.add(&printable_line(line), position, &time);
            self.statement.events += 1;
        }
        if kind.escaped() == "checkpoint" {
            self.unsigned.remove(writer.escaped());
        } else if is_wanted {
            *self.unsigned.entry(writer.escaped().to_owned()).or_default() += 1;
        }
    }

    async fn close(&mut self, store: &Store, is_pruned: bool) -> Result<(), StoreError> {
        let (statement, key) = (&mut self.statement, store.integrity().signing_key().await?);
        let period = &statement.period;
        self.output.begin(period, &period.since.clone().unwrap_or_else(|| timestamp(SystemTime::UNIX_EPOCH)));
        let oldest = self.oldest.take().filter(|oldest| is_pruned && period.has_begun_by(oldest));
        statement.kept_since = oldest.map(|oldest| period.until.iter().cloned().fold(oldest, Ord::min));
        statement.keys.append(&mut self.pruning_keys);
        statement.unsigned = self.unsigned.values().sum();
        statement.digest = self.output.digest.in_hex();
        let (position, time) = self.output.last.clone().unwrap_or_default();
        let mut event = own_event("period_end", &time, json!(statement));
        event["key"] = hex::encode(key.public()).into();
        let line = self.output.chain.sign_json(position, &event.to_string(), Purpose::Period, key);
        self.output.add(&line, position, &time);
        Ok(())
    }
}

impl Output {
    /// Writes the first line, unless that has been done.
    fn begin(&mut self, period: &Period, time: &str) {
        if self.last.is_none() {
            let line = self.chain.seal(0, &own_event("period_start", time, json!(period)).to_string());
            self.add(&line, 0, time);
        }
    }

    fn add(&mut self, line: &str, position: u64, time: &str) {
        self.digest.add(line.as_bytes());
        self.text.extend([line, "\n"]);
        self.last = Some((position, time.to_owned()));
    }
}

/// It has the fields that every event has.
fn own_event(kind: &str, time: &str, period: Value) -> Value {
    json!({
        "id": Id::random(), "time": time, "type": kind,
        "principal": null, "agent": null, "session": null, "parent": null, "policy": null,
        "period": period,
    })
}
