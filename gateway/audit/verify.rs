//! Checking a log's chains and signatures, a line at a time. docs/audit-format.md has the rules. No I/O.

use std::collections::{BTreeMap, HashMap};

use super::Record;
use super::pins::{PinCount, Pins};
use super::trust::{Counts, Fault, Trust};
use crate::event::Head;
use crate::store::{FORMAT, Purpose};

pub struct Verifier {
    pub(super) trust: Trust,
    pins: Pins,
    chains: HashMap<String, Chain>,
    last_position: u64,
    /// The events that are not there, each with its position. Only a later pruning can excuse them.
    absent: Vec<(u64, Fault)>,
    /// The `erasure` events that replaced lines have named and that are yet to come, by position.
    erasures: BTreeMap<u64, Fault>,
    report: Report,
}

struct Chain {
    head: Head,
    unsigned: u64,
    has_ended: bool,
}

#[derive(Debug, Default, serde::Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub counts: Counts,
    pub writers: usize,
    /// The events after their writers' last checkpoints.
    pub unsigned: u64,
    /// Retention has removed the events up to this position.
    pub pruned: u64,
    pub pins: PinCount,
}

impl Verifier {
    pub fn new(trust: Trust, pins: Pins) -> Self {
        let (chains, absent, erasures, report) = Default::default();
        Self { trust, pins, chains, last_position: 0, absent, erasures, report }
    }

    /// `line` is without its line break.
    pub fn check(&mut self, line: &[u8]) -> Result<(), Fault> {
        let (number, text) = (self.report.counts.events + 1, String::from_utf8_lossy(line));
        let record = Record::new(&text);
        let fault = |what: &str| Fault::at(number, record, what);
        let seal = self.trust.check(line, record).map_err(|what| fault(&what))?;
        let [version, pos, writer, seq, after, prev, kind] =
            record.0.fields(["v", "pos", "writer", "seq", "after", "prev", "type"]);
        if matches!(kind.escaped(), "period_start" | "period_end") {
            return Err(fault(
                "it belongs to the export of a period, which has to start with its own first line",
            ));
        }
        let (Some(FORMAT), Some(pos), Some(seq @ 1..), Some(after)) =
            [version, pos, seq, after].map(|field| field.raw().parse().ok()).into()
        else {
            return Err(fault("it is in no format that this toolgate knows"));
        };
        if pos <= std::mem::replace(&mut self.last_position, pos) {
            return Err(fault("it is repeated, or it has been moved"));
        }
        let writer = writer.text();
        self.check_link(&writer, Head { seq: seq - 1, pos: after, hash: prev.text().into_owned() }, &fault)?;
        self.pins.check(pos, &seal.hash).map_err(|what| fault(&what))?;
        if kind.escaped() == "erasure" {
            self.erasures.remove(&pos);
        }
        let is_checkpoint = seal.purpose == Some(Purpose::Checkpoint);
        if is_checkpoint {
            self.check_heads(record, &fault)?;
            self.report.pruned = self.report.pruned.max(record.text("pruned").parse().unwrap_or_default());
        } else if seal.purpose == Some(Purpose::Erasure)
            && let Ok(erasure) = record.0.get("erasure").get("pos").raw().parse()
            && erasure > pos
        {
            let lacking = || fault("the event that tells of its erasure has been removed");
            self.erasures.entry(erasure).or_insert_with(lacking);
        }
        self.report.counts.add(record, &seal);
        let unsigned =
            if is_checkpoint { 0 } else { self.chains.get(&*writer).map_or(0, |chain| chain.unsigned) + 1 };
        let has_ended = is_checkpoint && record.0.get("final").is_true();
        let head = Head { seq, pos, hash: seal.hash };
        self.chains.insert(writer.into_owned(), Chain { head, unsigned, has_ended });
        Ok(())
    }

    pub fn finish(self) -> Result<Report, Fault> {
        let is_unexcused = |(position, _): &(u64, Fault)| *position > self.report.pruned || *position == 0;
        if let Some((_, fault)) = self.absent.into_iter().chain(self.erasures).find(is_unexcused) {
            return Err(fault);
        }
        if self.report.counts.events == 0 {
            return Err(Fault("it holds no event".to_owned()));
        }
        Ok(Report {
            writers: self.chains.len(),
            unsigned: self.chains.values().map(|chain| chain.unsigned).sum(),
            pins: self.pins.finish(self.report.pruned)?,
            ..self.report
        })
    }

    /// `before` is the event that a line says it follows.
    fn check_link(&mut self, writer: &str, before: Head, fault: &dyn Fn(&str) -> Fault) -> Result<(), Fault> {
        let missing = |seq: u64| {
            fault(&format!(
                "the event with seq {seq} of its writer should come before it, and has been removed or moved"
            ))
        };
        match self.chains.get(writer) {
            Some(chain) if chain.has_ended => Err(fault("it comes after its writer's final checkpoint")),
            Some(chain) if chain.head.seq < before.seq => Err(missing(chain.head.seq + 1)),
            Some(chain) if chain.head != before => Err(fault(&format!(
                "it does not follow from seq {} of its writer, so one of the two has been changed",
                chain.head.seq
            ))),
            None if before.seq == 0 && before != Head::default() => {
                Err(fault("it starts a chain, and yet follows something"))
            }
            None if before.seq > 0 => {
                self.absent.push((before.pos, missing(before.seq)));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_heads(&mut self, checkpoint: Record<'_>, fault: &dyn Fn(&str) -> Fault) -> Result<(), Fault> {
        let heads: BTreeMap<String, Head> =
            serde_json::from_str(&checkpoint.text("heads")).map_err(|_| fault("its heads cannot be read"))?;
        for (writer, head) in heads {
            let missing = || {
                fault(&format!(
                    "it names seq {} of writer {writer}, which has been removed or moved",
                    head.seq
                ))
            };
            match self.chains.get(&writer).map(|chain| &chain.head) {
                None => self.absent.push((head.pos, missing())),
                Some(own) if own.seq < head.seq => return Err(missing()),
                Some(own) if own.seq == head.seq && *own != head => {
                    return Err(fault(&format!("the chain of writer {writer} has been changed")));
                }
                Some(_) => {}
            }
        }
        Ok(())
    }
}
