//! Judging recorded calls by other rules.

use std::collections::BTreeMap;

use super::recorded::RecordedCall;
use super::sessions::{SessionFacts, SessionId, Sessions, session_of};
use crate::audit::{Reader, Record};
use crate::config::Config;
use crate::engine::{Disk, Judgement, Verdict, config_in};
use crate::json::{JsonBuf, Object, ToJson};
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::provenance::{
    Assessment, Note, Provenance, Source, Sources, Traces, is_open_provider_tool,
};
use crate::policy::traffic::Destination;
use crate::store::{Cursor, Events, Lookup, StoreError};

/// What is known of the disk is dropped after this many calls, so that memory stays constant.
const CALLS_PER_DISK: u64 = 1000;

pub struct Backtest<'a> {
    candidate: &'a Config,
    /// The configuration as it is, if it loads.
    current: Option<&'a Config>,
    home: Option<String>,
    disk: Disk,
    judged: u64,
    sessions: Sessions,
    usual_sources: Sources,
    pub calls: u64,
    /// Those of them for which the log lacks something that the rules could ask for.
    pub estimated: u64,
    /// By the rule that makes the difference, the effect then, and the effect now.
    pub changes: BTreeMap<(String, Effect, Effect), Tally>,
}

pub struct Tally {
    pub count: u64,
    /// The id and the call of the latest one.
    pub example: (String, String),
}

/// A recorded call under one policy.
struct Retried {
    verdict: Verdict,
    /// `None` if it could not be judged.
    judgement: Option<Judgement>,
    place: Place,
    /// Some rule asks which files or sources the session has read.
    needs_notes: bool,
}

impl<'a> Backtest<'a> {
    pub fn new(candidate: &'a Config, current: Option<&'a Config>, home: Option<String>) -> Self {
        Self {
            candidate,
            current,
            home,
            disk: Disk::default(),
            judged: 0,
            sessions: Sessions::default(),
            usual_sources: Sources::default(),
            calls: 0,
            estimated: 0,
            changes: BTreeMap::new(),
        }
    }

    /// Takes the next event of `log`. One that is not wanted still tells what its session has read.
    /// Returns the change, if it is a wanted verdict on which the rules now differ.
    pub async fn next(
        &mut self,
        log: &dyn Events,
        (position, record): (u64, Record<'_>),
        is_wanted: bool,
    ) -> Result<Option<JsonBuf>, StoreError> {
        if !matches!(&*record.text("type"), "verdict" | "provider_tool") {
            return Ok(None);
        }
        let id = session_of(record);
        let mut facts = match self.sessions.take(&id) {
            Some(facts) => facts,
            None if !is_wanted => {
                self.sessions.has_gaps = true;
                return Ok(None);
            }
            None if self.sessions.has_gaps => self.facts_before(log, &id, position).await?,
            None => SessionFacts::default(),
        };
        let change = self.follow(record, &mut facts, is_wanted);
        self.sessions.put(id, facts, position);
        Ok(change)
    }

    async fn facts_before(
        &mut self,
        log: &dyn Events,
        id: &SessionId,
        end: u64,
    ) -> Result<SessionFacts, StoreError> {
        let (principal, session) = (Some(id.0.clone()), Some(id.1.clone()));
        let mut reader = Reader::new(log, Cursor::START, Lookup { session, principal, is_notable: false });
        let mut facts = SessionFacts::default();
        while let Some((_, line)) = reader.next().await?.filter(|(position, _)| *position < end) {
            self.follow(Record::new(&line), &mut facts, false);
        }
        Ok(facts)
    }

    fn follow(&mut self, record: Record<'_>, facts: &mut SessionFacts, is_wanted: bool) -> Option<JsonBuf> {
        if record.is("provider_tool") && is_open_provider_tool(&record.text("tool")) {
            (facts.is_outside, facts.was_outside) = (true, true);
            facts.add(Note::outside(Source::of_provider(&record.text("tool")), 0, ""));
        }
        // A call that no rule got to see has none.
        let was: Effect = serde_json::from_str(record.0.get("rule_effect").raw()).ok()?;
        facts.heed(record);
        let is_outside = facts.is_outside || (facts.has_unseen_source && record.0.get("outside").is_true());
        let now = self.judge(self.candidate, record, facts, is_outside);
        let change = is_wanted.then(|| self.compare(record, was, &now, facts)).flatten();
        if record.text("effect") == "allow" || record.is_only_observed() {
            self.note_result(record, &now, facts);
        }
        change
    }

    fn compare(
        &mut self,
        record: Record<'_>,
        was: Effect,
        now: &Retried,
        facts: &SessionFacts,
    ) -> Option<JsonBuf> {
        let has_assessments =
            now.verdict.assessed.as_ref().is_some_and(|own| own.is_outside && !own.actions.is_empty());
        let is_estimated =
            (has_assessments && !record.0.get("assessments").exists()) || (now.needs_notes && facts.is_cut);
        self.calls += 1;
        self.estimated += u64::from(is_estimated);
        let now = Some(&now.verdict).filter(|now| now.effect != was)?;
        // If the same rules now say something else too, the cause is in the record: a masked secret, say.
        if let Some(current) = self.recorded_under(record)
            && self.judge(current, record, facts, record.0.get("outside").is_true()).verdict.effect
                == now.effect
        {
            return None;
        }
        let earlier_rule = record.0.get("rule_copy").get("id");
        let cause = now
            .rule
            .clone()
            .or_else(|| earlier_rule.exists().then(|| format!("{} (no longer)", earlier_rule.text())));
        let tally = self.changes.entry((cause.unwrap_or_else(|| "(no rule)".to_owned()), was, now.effect));
        let tally = tally.or_insert(Tally { count: 0, example: Default::default() });
        (tally.count, tally.example) = (tally.count + 1, (record.text("id").into_owned(), record.call()));
        let kept = ["id", "ref", "time", "principal", "agent", "session", "cwd", "tool", "input"];
        let change =
            kept.into_iter().fold(Object::default(), |change, field| change.set(field, record.0.get(field)));
        let change = change
            .set("was", was.to_string())
            .set("was_rule", earlier_rule)
            .set("now", now.effect.to_string());
        Some(
            change
                .set("rule", serde_json::Value::from(now.rule.clone()))
                .set("reason", serde_json::Value::from(now.reason.clone()))
                .set("estimated", serde_json::Value::from(is_estimated))
                .to_json(),
        )
    }

    /// Notes what a call that was released has read and saved.
    fn note_result(&self, record: Record<'_>, now: &Retried, facts: &mut SessionFacts) {
        let Some(judgement) = &now.judgement else { return };
        let (parts, known, budget) = (&judgement.reading.parts, &facts.ledger.notes, Budget::full());
        let source_by = |sources: &Sources| sources.of_call(parts, &now.place, known, &budget).ok().flatten();
        let source = source_by(&self.candidate.sources);
        facts.is_outside |= source.is_some();
        facts.was_outside = facts.was_outside || source_by(self.recorded_sources(record)).is_some();
        let Traces { notes, files_read, .. } = Traces::of(parts, known, &budget).unwrap_or_default();
        notes
            .into_iter()
            .filter(|note| !matches!(note, Note::Planted { .. }))
            .for_each(|note| facts.add(note));
        if now.needs_notes {
            files_read.into_iter().for_each(|path| facts.add(Note::FilesRead { paths: vec![path] }));
            source.into_iter().for_each(|source| facts.add(Note::outside(source, 0, "")));
        }
    }

    fn judge(
        &mut self,
        config: &Config,
        record: Record<'_>,
        facts: &SessionFacts,
        is_outside: bool,
    ) -> Retried {
        self.judged += 1;
        if self.judged.is_multiple_of(CALLS_PER_DISK) {
            self.disk = Disk::default();
        }
        let recorded = RecordedCall::new(record, self.home.as_deref());
        let config = &*config_in(config, &recorded.identity, &recorded.place);
        let logged = assessments(record, self.recorded_sources(record), &config.sources);
        let provenance =
            Provenance { is_outside, ledger: Some(&facts.ledger), earlier: &[], logged: logged.as_deref() };
        let (engine, call) = (recorded.engine(config, provenance), recorded.call());
        let (verdict, judgement) = match engine.judge(call, &mut self.disk, &Budget::full()) {
            Ok(judgement) => (judgement.verdict(), Some(judgement)),
            Err(refused) => (Verdict::refused(call.name, refused.to_string()), None),
        };
        let needs_notes = config.policy.iter().any(|layer| layer.needs_ledger);
        Retried { verdict, judgement, place: recorded.place, needs_notes }
    }

    /// The configuration that an event was recorded under, if that is still the current one.
    fn recorded_under(&self, record: Record<'_>) -> Option<&'a Config> {
        self.current.filter(|current| *current.stamp.policy == record.text("policy"))
    }

    fn recorded_sources(&self, record: Record<'_>) -> &Sources {
        self.recorded_under(record).map_or(&self.usual_sources, |config| &config.sources)
    }
}

/// Those that a verdict has, with the hosts that are trusted `now` in place of those that were `then`.
fn assessments(verdict: Record<'_>, then: &Sources, now: &Sources) -> Option<Vec<Assessment>> {
    let mut all: Vec<Assessment> = serde_json::from_str(verdict.0.get("assessments").raw()).ok()?;
    for rated in all.iter_mut().flat_map(|own| &mut own.destinations).filter(|own| !own.local) {
        let place = Destination::new(rated.kind, rated.name.clone(), rated.purpose);
        let is_trusted = !rated.name.contains('…') && now.trusts(&place);
        rated.vouched = is_trusted || (rated.vouched && !then.trusts(&place));
    }
    Some(all)
}
