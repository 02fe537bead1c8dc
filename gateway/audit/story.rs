//! The story behind a reference: the calls, what decided them, and what came of that.

use super::{Reader, Record};
use crate::store::{Cursor, Events, Id, Lookup, StoreError};
use crate::wire::json::Json;

/// How far into the session a released call's result is looked for.
const RESULT_WITHIN_EVENTS: usize = 500;

/// Logged text is as it was logged, so whoever shows it has to escape it.
#[derive(Debug, Default)]
pub struct Chapter {
    pub title: String,
    pub facts: Vec<(&'static str, String)>,
}

/// The event with this id, and all that share its reference. Empty if there is none.
pub async fn events(store: &dyn Events, id: Id) -> Result<Vec<(u64, String)>, StoreError> {
    let own = store.events_of(id).await?;
    match own.first().and_then(|(_, line)| Record::new(line).text("ref").parse().ok()) {
        Some(reference) if reference != id => store.events_of(reference).await,
        _ => Ok(own),
    }
}

pub async fn tell(store: &dyn Events, id: Id) -> Result<Vec<Chapter>, StoreError> {
    let events = events(store, id).await?;
    let records: Vec<_> = events.iter().map(|(_, line)| Record::new(line)).collect();
    let Some(((position, _), last)) = events.last().zip(records.last()) else { return Ok(Vec::new()) };
    let verdicts = || records.iter().copied().filter(|record| record.is("verdict"));
    let mut results = Vec::new();
    if verdicts().any(|verdict| verdict.text("effect") == "allow") {
        let [session, principal] = ["session", "principal"].map(|field| Some(last.text(field).into_owned()));
        let mut later =
            Reader::new(store, Cursor::After(*position), Lookup { session, principal, is_notable: false });
        for _ in 0..RESULT_WITHIN_EVENTS {
            let Some((_, line)) = later.next().await? else { break };
            results.extend(Record::new(&line).is("result").then_some(line));
        }
    }
    let mut results: Vec<_> = results.iter().map(|line| Record::new(line)).collect();
    let mut chapters = vec![setting(*last)];
    let keys: Vec<_> = records.iter().map(|record| record.0.fields(["question", "call_number"])).collect();
    let mut is_told = vec![false; records.len()];
    for (verdict, own) in records.iter().zip(&keys).filter(|(record, _)| record.is("verdict")) {
        let belongs = |at: &usize| keys[*at].iter().zip(own).any(|(key, own)| key.exists() && key == own);
        let its: Vec<_> = (0..records.len())
            .filter(belongs)
            .inspect(|at| is_told[*at] = true)
            .map(|at| records[at])
            .collect();
        chapters.push(call(*verdict, &its, &mut results));
    }
    let has_answer =
        |own: Json<'_>| records.iter().zip(&keys).any(|(record, key)| key[0] == own && record.is("answer"));
    for ((record, [question, _]), _) in records.iter().zip(&keys).zip(is_told).filter(|(_, is_told)| !is_told)
    {
        chapters.push(if record.is("question") && !has_answer(*question) {
            waiting(*record)
        } else {
            other(*record)
        });
    }
    Ok(chapters)
}

impl Chapter {
    fn add(&mut self, label: &'static str, text: impl Into<String>) {
        self.facts.extend(Some((label, text.into())).filter(|(_, text)| !text.is_empty()));
    }
}

fn waiting(question: Record<'_>) -> Chapter {
    let mut chapter =
        Chapter { title: format!("{}: waits for an answer", question.text("tool")), ..Chapter::default() };
    ["input", "reason", "question"].into_iter().for_each(|field| chapter.add(field, question.text(field)));
    chapter
}

fn setting(record: Record<'_>) -> Chapter {
    let reference = record.0.get("ref").or(record.0.get("id")).text();
    let mut chapter =
        Chapter { title: format!("{reference} at {}", record.text("time")), ..Chapter::default() };
    for field in ["principal", "agent", "session", "sub_agent", "mode", "sandbox", "policy", "trace_id"] {
        chapter.add(field, record.text(field));
    }
    chapter
}

fn call(verdict: Record<'_>, its: &[Record<'_>], results: &mut Vec<Record<'_>>) -> Chapter {
    let mut chapter = Chapter {
        title: format!("{}: {}", verdict.text("tool"), verdict.text("effect")),
        ..Chapter::default()
    };
    chapter.add("input", verdict.text("input"));
    chapter.add("in", verdict.text("cwd"));
    for action in verdict.0.get("actions").items().map(Record) {
        chapter.add("would", format!("{} {}", action.text("action"), action.text("path")).trim_end());
    }
    let rule = Record(verdict.0.get("rule_copy"));
    if rule.0.exists() {
        chapter.add(
            "rule",
            format!("{} says {}, at {}", rule.text("id"), rule.text("effect"), rule.text("source")),
        );
        chapter.add("matched", rule.text("matched"));
        chapter.add("when", rule.text("when"));
    }
    chapter.add("observed", verdict.0.get("observed").items().map(Json::text).collect::<Vec<_>>().join(", "));
    for record in its.iter().copied() {
        match &*record.text("type") {
            "hook" => chapter.add("hook", hook(record)),
            "question" => {
                chapter.add("asked", format!("at {}, because {}", record.text("time"), record.text("reason")))
            }
            "answer" => chapter.add("answered", answer(record)),
            _ => {}
        }
    }
    chapter.add("rewritten", verdict.text("rewritten_input"));
    chapter.add("decided by", decider(&verdict.text("by")));
    chapter.add("reason", verdict.text("reason"));
    chapter.add("model told", verdict.text("told"));
    if verdict.text("effect") == "allow" {
        let is_its = |result: &Record<'_>| match verdict.text("call_id") {
            id if id.is_empty() => result.text("tool") == verdict.text("tool"),
            id => result.text("call_id") == id,
        };
        let result = results.iter().position(is_its).map(|at| results.remove(at));
        let came = |result: Record<'_>| {
            format!("{} bytes at {} {}", result.text("bytes"), result.text("time"), result.outcome())
                .trim_end()
                .to_owned()
        };
        chapter
            .add("result", result.map_or_else(|| "none has come, so it may not have run".to_owned(), came));
    }
    chapter
}

fn other(record: Record<'_>) -> Chapter {
    let mut chapter = Chapter { title: record.text("type").into_owned(), ..Chapter::default() };
    if record.is("hook") {
        chapter.add("hook", hook(record));
        return chapter;
    }
    let is_told = |name: &str| {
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
    let own = record.0.entries().map(|(name, _)| name.text()).filter(|name| !is_told(name));
    own.for_each(|name| chapter.add("", format!("{name}: {}", record.text(&name))));
    chapter
}

fn hook(record: Record<'_>) -> String {
    let outcome =
        Some(record.outcome()).filter(|outcome| !outcome.is_empty()).unwrap_or("no objection".into());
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

fn answer(record: Record<'_>) -> String {
    let by = record
        .0
        .get("answered_by")
        .exists()
        .then(|| format!(" by {} ({})", record.text("answered_by"), record.text("via")));
    let remembered = if record.0.get("remember").is_true() { ", and remembered" } else { "" };
    let reason = Some(record.text("reason"))
        .filter(|text| !text.is_empty())
        .map(|text| format!(": {text}"))
        .unwrap_or_default();
    format!(
        "{}{} at {}{remembered}{reason}",
        record.text("answer").replace('_', " "),
        by.unwrap_or_default(),
        record.text("time")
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
        "person" => "a person",
        "yolo" => "yolo mode",
        "no_answer" => "the lack of an answer",
        "no_ask" => "the lack of anybody to ask",
        "hang_up" => "the end of the request",
        "halt" => "a halt of the whole response",
        other => other,
    }
}
