//! The explanation of a reference: the calls, what decided them, and what came of that.

use super::{Reader, Record, Zone};
use crate::event::{Id, shortened};
use crate::json::Json;
use crate::policy::provenance::TrailEntry;
use crate::store::{Cursor, Events, Lookup, StoreError, Trails};

/// How far into the session a released call's result is looked for.
const RESULT_WITHIN_EVENTS: usize = 500;
const MAX_REASON_CHARS: usize = 200;
/// Those that some events have beside `time`.
const TIME_FIELDS: [&str; 2] = ["expires", "unused_since"];

/// The label of a fact that quotes outside content.
pub const PASSAGE: &str = "passage";

/// Logged text is as it was logged, so whoever shows it has to escape it.
#[derive(Debug, Default)]
pub struct Section {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
}

/// What became of a question.
pub struct QuestionOutcome {
    /// One sentence or two.
    pub text: String,
    /// A person has said yes, and the call has no verdict yet.
    pub is_pending: bool,
}

/// The event with this id, and all that share its reference. Empty if there is none.
pub async fn events(store: &dyn Events, id: Id) -> Result<Vec<(u64, String)>, StoreError> {
    let own = store.events_of(id).await?;
    match own.first().and_then(|(_, line)| Record::new(line).text("ref").parse().ok()) {
        Some(reference) if reference != id => store.events_of(reference).await,
        _ => Ok(own),
    }
}

/// `None` if the question waits for an answer from outside, or was never asked. A yes does not settle it, since the turn can end before the
/// call is released.
pub async fn ending(store: &dyn Events, question: Id) -> Result<Option<QuestionOutcome>, StoreError> {
    let (events, question) = (events(store, question).await?, question.to_string());
    let find = |kind| {
        let mut records = events.iter().map(|(_, line)| Record::new(line));
        records.rfind(|record| record.is(kind) && record.text("question") == question)
    };
    let (Some(answer), verdict) = (find("answer"), find("verdict")) else {
        let text = "It is on the agent's screen, and can be answered only there.".to_owned();
        let is_in_agent = find("question").is_some_and(|own| own.text("via") == "agent");
        return Ok(is_in_agent.then_some(QuestionOutcome { text, is_pending: false }));
    };
    let [kind, by, via] = ["answer", "answered_by", "via"].map(|field| answer.text(field));
    let reason = |record: Record<'_>| match record.text("reason") {
        reason if reason.is_empty() => String::new(),
        reason => format!(": {}", shortened(&reason, MAX_REASON_CHARS)),
    };
    let lasting = match answer.0.fields(["always", "remember"]).map(Json::is_true) {
        [true, _] => " always",
        [_, true] => " for the session",
        _ => "",
    };
    if kind == "allow" && verdict.is_none_or(|verdict| verdict.text("effect") != "allow") {
        let yes = format!("{by} ({via}) said yes{lasting}");
        let text = match verdict {
            Some(verdict) => format!("Never released, although {yes}{}.", reason(verdict)),
            None => format!("Not released so far, although {yes}."),
        };
        return Ok(Some(QuestionOutcome { text, is_pending: verdict.is_none() }));
    }
    let what = match &*kind {
        "allow" if !lasting.is_empty() => &format!("Allowed{lasting}"),
        "allow" => "Allowed once",
        "deny" => "Denied",
        "halt" => "The turn was stopped",
        "timed_out" => "Denied, since nobody answered in time",
        _ => "Cancelled, since its turn has ended",
    };
    let by = if by.is_empty() { String::new() } else { format!(" by {by} ({via})") };
    Ok(Some(QuestionOutcome { text: format!("{what}{by}{}.", reason(answer)), is_pending: false }))
}

pub async fn explain(store: &dyn Events, id: Id, zone: &Zone) -> Result<Vec<Section>, StoreError> {
    let events = events(store, id).await?;
    let records: Vec<_> = events.iter().map(|(_, line)| Record::new(line)).collect();
    let Some(((position, _), last)) = events.last().zip(records.last()) else { return Ok(Vec::new()) };
    let verdicts = || records.iter().copied().filter(|record| record.is("verdict"));
    let mut results = Vec::new();
    if verdicts().any(was_released) {
        let [session, principal] = ["session", "principal"].map(|field| Some(last.text(field).into_owned()));
        let mut later =
            Reader::new(store, Cursor::After(*position), Lookup { session, principal, is_notable: false });
        for _ in 0..RESULT_WITHIN_EVENTS {
            let Some((_, line)) = later.next().await? else { break };
            results.extend(Record::new(&line).is("result").then_some(line));
        }
    }
    let mut results: Vec<_> = results.iter().map(|line| Record::new(line)).collect();
    let mut trails = Trails::new();
    if records.iter().any(|record| record.0.get("trail").exists()) {
        trails = store.trails_of(last.text("ref").parse().unwrap_or(id)).await?;
    }
    let mut sections = vec![context(*last, zone)];
    let keys: Vec<_> =
        records.iter().map(|record| record.0.fields(["question", "call_number", "ref"])).collect();
    let mut is_shown = vec![false; records.len()];
    for (verdict, own) in records.iter().zip(&keys).filter(|(record, _)| record.is("verdict")) {
        let shares = |at: usize, field: usize| own[field].exists() && keys[at][field] == own[field];
        let belongs = |at: &usize| shares(*at, 0) || (shares(*at, 1) && shares(*at, 2));
        let its: Vec<_> = (0..records.len())
            .filter(belongs)
            .inspect(|at| is_shown[*at] = true)
            .map(|at| records[at])
            .collect();
        sections.push(call(*verdict, &its, &trails, &mut results, zone));
    }
    let has_answer =
        |own: Json<'_>| records.iter().zip(&keys).any(|(record, key)| key[0] == own && record.is("answer"));
    for ((record, [question, ..]), _) in
        records.iter().zip(&keys).zip(is_shown).filter(|(_, is_shown)| !is_shown)
    {
        sections.push(if record.is("question") && !has_answer(*question) {
            waiting(*record, &trails)
        } else {
            other(*record, zone)
        });
    }
    Ok(sections)
}

fn was_released(verdict: Record<'_>) -> bool {
    verdict.text("effect") == "allow" || verdict.is_only_observed()
}

impl Section {
    fn add(&mut self, label: &'static str, text: impl Into<String>) {
        self.facts.extend(Some((label, text.into())).filter(|(_, text)| !text.is_empty()));
    }

    /// The event has its trail, and `stored` has the passages too, until retention removes them.
    fn add_trail(&mut self, record: Record<'_>, stored: &Trails) {
        let logged =
            || serde_json::from_str::<Vec<TrailEntry>>(record.0.get("trail").raw()).unwrap_or_default();
        for entry in stored.get(&*record.text("id")).cloned().unwrap_or_else(logged) {
            self.add("trail", entry.sentence());
            self.add(PASSAGE, entry.passage.unwrap_or_default());
        }
    }
}

fn waiting(question: Record<'_>, trails: &Trails) -> Section {
    let mut section =
        Section { title: format!("{}: waits for an answer", question.text("tool")), ..Section::default() };
    ["input", "reason", "question"].into_iter().for_each(|field| section.add(field, question.text(field)));
    section.add_trail(question, trails);
    section
}

fn context(record: Record<'_>, zone: &Zone) -> Section {
    let reference = record.0.get("ref").or(record.0.get("id")).text();
    let mut section = Section {
        title: format!("{reference} at {}", zone.exact(&record.text("time"))),
        ..Section::default()
    };
    for field in ["principal", "agent", "session", "sub_agent", "mode", "sandbox", "policy", "trace_id"] {
        section.add(field, record.text(field));
    }
    section
}

fn call(
    verdict: Record<'_>,
    its: &[Record<'_>],
    trails: &Trails,
    results: &mut Vec<Record<'_>>,
    zone: &Zone,
) -> Section {
    let mut section = Section {
        title: format!("{}: {}", verdict.text("tool"), verdict.shown_outcome()),
        ..Section::default()
    };
    let time = |record: Record<'_>| zone.short(&record.text("time"));
    if verdict.is_only_observed() {
        section.add("released", "yes, since the mode was observe");
    }
    section.add("input", verdict.text("input"));
    section.add("in", verdict.text("cwd"));
    for action in verdict.0.get("actions").items().map(Record) {
        if verdict.is_unreadable(action) {
            section.add("would", "do something that cannot be read");
        } else {
            section.add("would", format!("{} {}", action.text("action"), action.subject()));
        }
    }
    let rule = Record(verdict.0.get("rule_copy"));
    if rule.0.exists() {
        section.add(
            "rule",
            format!("{} says {}, at {}", rule.text("id"), rule.text("effect"), rule.text("source")),
        );
        section.add("matched", rule.text("matched"));
        section.add("when", rule.text("when"));
    }
    section.add("observed", verdict.0.get("observed").items().map(Json::text).collect::<Vec<_>>().join(", "));
    for used in verdict.0.get("exceptions").items().map(Record) {
        let from =
            if used.0.get("source").exists() { used.text("source") } else { "an \"Always allow\"".into() };
        let reason =
            if used.0.get("reason").exists() { format!(": {}", used.text("reason")) } else { String::new() };
        section.add(
            "exception",
            format!("{} lifts {}, from {from}{reason}", used.text("id"), used.text("rule")),
        );
    }
    section.add_trail(verdict, trails);
    for record in its.iter().copied() {
        match &*record.text("type") {
            "hook" => section.add("hook", hook(record)),
            "question" => {
                section.add("asked", format!("at {}, because {}", time(record), record.text("reason")))
            }
            "question_retry" => {
                section.add("taken over", format!("at {}, by the agent's retry", time(record)))
            }
            "answer" => section.add("answered", answer(record, &time(record))),
            _ => {}
        }
    }
    section.add("rewritten", verdict.text("rewritten_input"));
    section.add("decided by", decider(&verdict.text("by")));
    section.add("reason", verdict.text("reason"));
    section.add("model told", verdict.text("told"));
    if was_released(verdict) {
        let is_its = |result: &Record<'_>| match verdict.text("call_id") {
            id if id.is_empty() => result.text("tool") == verdict.text("tool"),
            id => result.text("call_id") == id,
        };
        let result = results.iter().position(is_its).map(|at| results.remove(at));
        let came = |result: Record<'_>| {
            format!("{} bytes at {} {}", result.text("bytes"), time(result), result.outcome())
                .trim_end()
                .to_owned()
        };
        section
            .add("result", result.map_or_else(|| "none has come, so it may not have run".to_owned(), came));
    }
    section
}

fn other(record: Record<'_>, zone: &Zone) -> Section {
    let title = if record.is("halt") && record.is_only_observed() {
        record.shown_outcome()
    } else {
        record.text("type")
    };
    let mut section = Section { title: title.into_owned(), ..Section::default() };
    if record.is("hook") {
        section.add("hook", hook(record));
        return section;
    }
    let is_shown = |name: &str| {
        [
            "id",
            "time",
            "type",
            "principal",
            "agent",
            "session",
            "sub_agent",
            "parent",
            "mode",
            "policy",
            "ref",
            "trace_id",
            "span_id",
            "v",
            "after",
            "prev",
            "hash",
        ]
        .contains(&name)
    };
    let own = record.0.entries().map(|(name, _)| name.text()).filter(|name| !is_shown(name));
    for name in own {
        let text = record.text(&name);
        let text = if TIME_FIELDS.contains(&&*name) { zone.short(&text).into() } else { text };
        section.add("", format!("{name}: {text}"));
    }
    section
}

fn hook(record: Record<'_>) -> String {
    let outcome =
        Some(record.shown_outcome()).filter(|outcome| !outcome.is_empty()).unwrap_or("no objection".into());
    let said = ["reason", "context", "error", "warning", "stderr"].map(|field| record.text(field));
    let said: String = said.iter().filter(|text| !text.is_empty()).map(|text| format!(": {text}")).collect();
    let rewrites = if record.0.get("rewrites").is_true() { ", with a rewrite" } else { "" };
    format!(
        "{} at {} (`{}`), {} ms: {outcome}{rewrites}{said}",
        record.text("event"),
        record.text("source"),
        record.text("command"),
        record.text("duration_ms")
    )
}

fn answer(record: Record<'_>, time: &str) -> String {
    let by = record
        .0
        .get("answered_by")
        .exists()
        .then(|| format!(" by {} ({})", record.text("answered_by"), record.text("via")));
    let remembered = match record.0.fields(["always", "remember"]).map(Json::is_true) {
        [true, _] => ", and stored as an exception",
        [_, true] => ", and remembered",
        _ => "",
    };
    let reason = Some(record.text("reason"))
        .filter(|text| !text.is_empty())
        .map(|text| format!(": {text}"))
        .unwrap_or_default();
    format!(
        "{}{} at {time}{remembered}{reason}",
        record.text("answer").replace('_', " "),
        by.unwrap_or_default()
    )
}

fn decider(by: &str) -> &str {
    match by {
        "rule" => "the rule",
        "default" => "the default, since no rule matched",
        "unreadable" => "the policy for what cannot be read",
        "input" => "its input, which is invalid, cut off or past a limit",
        "hook" => "a hook",
        "grant" => "an earlier answer that was remembered",
        "exception" => "an earlier answer of \"Always allow\"",
        "person" => "a person",
        "yolo" => "yolo mode",
        "no_answer" => "the lack of an answer",
        "no_ask" => "the lack of anybody to ask",
        "hang_up" => "the end of the request",
        "halt" => "a halt of the whole response",
        other => other,
    }
}
