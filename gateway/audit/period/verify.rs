//! Checking the export of a period, a line at a time. No I/O.

use std::collections::HashMap;

use super::seal::{LinesDigest, Statement};
use crate::audit::trust::Counts;
use crate::audit::{Fault, Pins, Record, Report, Trust};
use crate::store::Purpose;

pub struct PeriodVerifier {
    trust: Trust,
    pins: Pins,
    lines: u64,
    digest: LinesDigest,
    counts: Counts,
    /// By writer, the `seq` of its last event.
    writers: HashMap<String, u64>,
    /// The first line that does not follow its writer's last. An event outside the period can be the cause.
    first_gap: Option<u64>,
    statement: Option<Statement>,
}

impl PeriodVerifier {
    /// Whether a file with this first line is the export of a period.
    pub fn is_for(first_line: &[u8]) -> bool {
        Record::new(&String::from_utf8_lossy(first_line)).is("period_start")
    }

    pub fn new(trust: Trust, pins: Pins) -> Self {
        let (lines, counts, writers, first_gap, statement) = Default::default();
        Self { trust, pins, lines, digest: LinesDigest::new(), counts, writers, first_gap, statement }
    }

    /// `line` is without its line break.
    pub fn check(&mut self, line: &[u8]) -> Result<(), Fault> {
        self.lines += 1;
        let (number, text) = (self.lines, String::from_utf8_lossy(line));
        let record = Record::new(&text);
        let fault = |what: String| Fault::at(number, record, &what);
        let seal = self.trust.check(line, record).map_err(fault)?;
        if self.statement.is_some() {
            return Err(fault("it has been added after the export's last line".to_owned()));
        }
        if seal.purpose == Some(Purpose::Period) {
            self.statement = Some(self.check_statement(record).map_err(fault)?);
        } else if number > 1 {
            let [pos, seq, writer] = record.0.fields(["pos", "seq", "writer"]);
            let [pos, seq] = [pos, seq].map(|field| field.raw().parse::<u64>().unwrap_or_default());
            self.pins.check(pos, &seal.hash).map_err(fault)?;
            if self
                .writers
                .insert(writer.text().into(), seq)
                .is_some_and(|last| last.checked_add(1) != Some(seq))
            {
                self.first_gap.get_or_insert(number);
            }
            self.counts.add(record, &seal);
        }
        self.digest.add(line);
        Ok(())
    }

    pub fn finish(self) -> Result<(Report, Statement), Fault> {
        let statement = self.statement.ok_or_else(|| {
            Fault(
                "it is the export of a period, and lacks the last line, so it has been cut short".to_owned(),
            )
        })?;
        if let Some(time) = self.pins.find_time(|time| !statement.period.holds(time)) {
            return Err(Fault(format!(
                "the checkpoint of {time} is outside its period, so it cannot be compared; give one from within"
            )));
        }
        let (writers, unsigned, pins) = (self.writers.len(), statement.unsigned, self.pins.finish(0)?);
        Ok((Report { counts: self.counts, writers, unsigned, pruned: 0, pins }, statement))
    }

    fn check_statement(&mut self, record: Record<'_>) -> Result<Statement, String> {
        let statement: Statement = serde_json::from_str(record.0.get("period").raw())
            .map_err(|_| "it is in no format that this toolgate knows")?;
        let (stated, found) = (statement.events, self.counts.events);
        let place = self.first_gap.map(|line| format!("; look just before line {line}")).unwrap_or_default();
        if stated != found {
            let what = if found < stated { "removed" } else { "added" };
            return Err(format!(
                "it signs for {stated} events and the file has {found}, so events have been {what}{place}"
            ));
        }
        if statement.digest != self.digest.in_hex() {
            return Err(format!("a line before it has been changed, replaced or moved{place}"));
        }
        statement.keys.iter().try_for_each(|key| self.trust.require(key))?;
        Ok(statement)
    }
}
