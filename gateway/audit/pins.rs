//! Checkpoints that have been kept elsewhere, and that a log has to hold. No I/O.

use std::collections::BTreeMap;

use super::Record;
use super::trust::{Fault, Trust};

const LOST: &str = "so it has been cut, rolled back or replaced";

/// Those that are yet to be found, by position, each with its hash and its time.
#[derive(Default)]
pub struct Pins {
    wanted: BTreeMap<u64, (String, String)>,
    count: PinCount,
}

#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct PinCount {
    pub found: u64,
    /// Retention has removed them, so they prove nothing.
    pub pruned: u64,
}

impl Pins {
    /// Takes a checkpoint from each line that is not blank or a comment. The error says what is wrong with the text.
    pub fn add(&mut self, text: &str, trust: &mut Trust) -> Result<(), String> {
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
        let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')).peekable();
        lines.peek().ok_or("it holds no checkpoint")?;
        for (line, number) in lines {
            // The gateway's own log has words before a checkpoint.
            let line = line.find(r#"{"id":"#).map_or(line, |start| &line[start..]);
            let record = Record::new(line);
            let position = record.text("pos").parse().ok().filter(|_| record.is("checkpoint"));
            let position = position.ok_or_else(|| format!("line {number} is no checkpoint"))?;
            let seal =
                trust.check(line.as_bytes(), record).map_err(|what| format!("line {number}: {what}"))?;
            let pin = (seal.hash, record.text("time").into_owned());
            if *self.wanted.entry(position).or_insert_with(|| pin.clone()) != pin {
                return Err(format!("line {number} and another checkpoint are from different logs"));
            }
        }
        Ok(())
    }

    /// For each event of the log.
    pub(super) fn check(&mut self, position: u64, hash: &str) -> Result<(), String> {
        match self.wanted.remove(&position) {
            Some((own, _)) if own == hash => self.count.found += 1,
            Some((_, time)) => return Err(format!("the log had the checkpoint of {time} here, {LOST}")),
            None => {}
        }
        Ok(())
    }

    /// The time of one that `is_outside` a period.
    pub(super) fn find_time(&self, is_outside: impl Fn(&str) -> bool) -> Option<&str> {
        self.wanted.values().map(|(_, time)| time.as_str()).find(|time| is_outside(time))
    }

    /// Retention has removed the events up to `pruned`.
    pub(super) fn finish(self, pruned: u64) -> Result<PinCount, Fault> {
        match self.wanted.range(pruned.saturating_add(1)..).next() {
            Some((position, (_, time))) => {
                Err(Fault(format!("it lacks the checkpoint of {time}, at position {position}, {LOST}")))
            }
            None => Ok(PinCount { pruned: self.wanted.len() as u64, ..self.count }),
        }
    }
}
