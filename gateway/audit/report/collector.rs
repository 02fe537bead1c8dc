//! Adding up the events of a period, which come latest first. No I/O.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use super::figures::{CallRow, Cause, Interruptions, Report, RuleRow, SessionRow, Totals};
use super::waiting::{Waits, wait_of};
use crate::audit::Record;
use crate::event::{parse_timestamp, shortened};

/// Of sessions and questions together, since a gateway holds them in memory.
const MAX_ROWS: usize = 200_000;
const MAX_LISTED_CALLS: usize = 200;
const MAX_CALL_CHARS: usize = 200;

/// A principal, and the id of a session of theirs.
type SessionName = (String, String);

pub(super) struct Collector {
    /// Without its sessions, its rules and the times of waiting.
    report: Report,
    sessions: BTreeMap<SessionName, SessionRow>,
    rules: BTreeMap<Cause, Interruptions>,
    /// By the id of a question that has yet to be read.
    answers: HashMap<String, Answer>,
    /// With those from before the period, which may reach into it.
    questions: Vec<Question>,
}

struct Answer {
    time: Option<SystemTime>,
    answer: String,
    via: Option<String>,
}

struct Question {
    id: String,
    session: SessionName,
    cause: Cause,
    asked: SystemTime,
    answered: Option<SystemTime>,
}

impl Collector {
    pub fn new(since: String, until: Option<String>) -> Self {
        let (sessions, rules, answers, questions) = Default::default();
        Self { report: Report { since, until, ..Report::default() }, sessions, rules, answers, questions }
    }

    pub fn is_full(&self) -> bool {
        self.sessions.len() + self.answers.len() + self.questions.len() > MAX_ROWS
    }

    pub fn add(&mut self, event: Record<'_>) {
        let [time, kind] = ["time", "type"].map(|field| event.text(field));
        let is_before_end = self.report.until.as_deref().is_none_or(|until| *time < *until);
        let answer = match &*kind {
            "answer" => {
                let (answer, via) = (event.text("answer").into_owned(), optional(event, "via"));
                self.answers.insert(
                    event.text("question").into(),
                    Answer { time: parse_timestamp(&time), answer, via },
                );
                None
            }
            "question" => self.answers.remove(&*event.text("question")),
            _ => None,
        };
        if let Some(asked) = (kind == "question" && is_before_end).then(|| parse_timestamp(&time)).flatten() {
            let (id, answered) = (event.text("question").into(), answer.as_ref().and_then(|own| own.time));
            self.questions.push(Question {
                id,
                session: session_of(event),
                cause: cause_of(event),
                asked,
                answered,
            });
        }
        if !is_before_end || *time < *self.report.since {
            return;
        }
        let added = match &*kind {
            "request" => usage_of(event),
            "verdict" => Totals { calls: 1, interruptions: self.add_verdict(event), ..Totals::default() },
            "question" => Totals { interruptions: self.add_question(event, answer), ..Totals::default() },
            _ => Totals::default(),
        };
        if kind == "halt" && !event.is_only_observed() {
            *self.report.halts.entry(event.text("cause").into()).or_default() += 1;
        }
        self.report.totals.add(&added);
        self.add_to_session(event, &time, &added);
    }

    /// `expiries` has the times at which questions expire, by their ids.
    pub fn finish(self, expiries: &HashMap<String, String>, now: SystemTime) -> Report {
        let Self { mut report, mut sessions, mut rules, questions, .. } = self;
        let since = parse_timestamp(&report.since).unwrap_or(SystemTime::UNIX_EPOCH);
        let until = report.until.as_deref().and_then(parse_timestamp);
        let mut all = Waits::default();
        let (mut by_session, mut by_rule) =
            (BTreeMap::<_, Waits<'_>>::new(), BTreeMap::<_, Waits<'_>>::new());
        for Question { id, session, cause, asked, answered } in &questions {
            let wait =
                wait_of(*asked, *answered, expiries.get(id).and_then(|time| parse_timestamp(time)), now);
            let wait = wait.start.max(since)..until.map_or(wait.end, |until| until.min(wait.end));
            if !wait.is_empty() {
                let lists =
                    [&mut all, by_session.entry(session).or_default(), by_rule.entry(cause).or_default()];
                lists.into_iter().for_each(|waits| waits.add(&session.0, wait.clone()));
            }
        }
        report.totals.interruptions.waited_seconds = all.seconds();
        for (name, waits) in by_session {
            if let Some(session) = sessions.get_mut(name) {
                session.totals.interruptions.waited_seconds = waits.seconds();
            }
        }
        for (cause, waits) in by_rule {
            rules.entry(cause.clone()).or_default().waited_seconds = waits.seconds();
        }
        report.sessions = sessions.into_values().collect();
        report.sessions.sort_by(|one, other| one.first.cmp(&other.first));
        report.rules =
            rules.into_iter().map(|(cause, interruptions)| RuleRow { cause, interruptions }).collect();
        report.rules.sort_by_key(|RuleRow { interruptions: own, .. }| {
            std::cmp::Reverse((own.denied + own.halted + own.asked, own.observed))
        });
        report.calls.reverse();
        report
    }

    fn add_verdict(&mut self, verdict: Record<'_>) -> Interruptions {
        let (effect, is_observed) = (verdict.text("effect"), verdict.is_only_observed());
        let mut added = Interruptions {
            denied: (effect == "deny" && !is_observed).into(),
            halted: (effect == "halt" && !is_observed).into(),
            observed: is_observed.into(),
            ..Interruptions::default()
        };
        let is_stopped = added.denied + added.halted > 0;
        if is_stopped || is_observed {
            self.rules.entry(cause_of(verdict)).or_default().add(&added);
        }
        // A call that was asked about is listed as its question.
        if is_stopped && !verdict.0.get("question").exists() {
            self.list(verdict, &effect, None);
        }
        for rule in verdict.0.get("observed").items().filter(|_| !is_stopped) {
            self.rules
                .entry(Cause { rule: Some(rule.text().into()), by: "rule".to_owned() })
                .or_default()
                .observed += 1;
            added.observed = 1;
        }
        added
    }

    fn add_question(&mut self, question: Record<'_>, answer: Option<Answer>) -> Interruptions {
        let approved = answer.as_ref().is_some_and(|own| own.answer == "allow").into();
        let added = Interruptions { asked: 1, approved, ..Interruptions::default() };
        self.rules.entry(cause_of(question)).or_default().add(&added);
        self.list(question, "ask", answer);
        added
    }

    /// What is done to a session from outside names no agent, and is no use of it.
    fn add_to_session(&mut self, event: Record<'_>, time: &str, added: &Totals) {
        let Some(agent) = optional(event, "agent").filter(|_| event.0.get("session").exists()) else {
            return;
        };
        let row =
            self.sessions.entry(session_of(event)).or_insert_with_key(|(principal, session)| SessionRow {
                session: session.clone(),
                principal: principal.clone(),
                first: time.to_owned(),
                ..SessionRow::default()
            });
        if *time < *row.first {
            time.clone_into(&mut row.first);
        }
        if *time > *row.last {
            time.clone_into(&mut row.last);
        }
        (row.agent, row.cwd) = (agent, optional(event, "cwd").or(row.cwd.take()));
        row.totals.add(added);
    }

    fn list(&mut self, event: Record<'_>, effect: &str, answer: Option<Answer>) {
        if self.report.calls.len() == MAX_LISTED_CALLS {
            self.report.earlier_calls += 1;
            return;
        }
        let ((principal, session), (answer, via)) =
            (session_of(event), answer.map(|own| (own.answer, own.via)).unzip());
        self.report.calls.push(CallRow {
            id: event.text("id").into(),
            time: event.text("time").into(),
            principal,
            session,
            call: shortened(&event.summary(), MAX_CALL_CHARS),
            effect: effect.to_owned(),
            cause: cause_of(event),
            answer,
            via: via.flatten(),
        });
    }
}

fn usage_of(request: Record<'_>) -> Totals {
    let counts = request.0.get("usage").fields(["input_tokens", "output_tokens"]);
    let [input_tokens, output_tokens] = counts.map(|count| count.raw().parse::<u32>().map_or(0, u64::from));
    let cost_usd = request.0.get("cost_usd").raw().parse().ok();
    let unpriced_requests = (cost_usd.is_none() && input_tokens + output_tokens > 0).into();
    Totals { requests: 1, input_tokens, output_tokens, cost_usd, unpriced_requests, ..Totals::default() }
}

/// Of a question or a verdict.
fn cause_of(event: Record<'_>) -> Cause {
    let by = event.text("by");
    let was_asked = event.0.get("question").exists();
    // A call that only fell with the rest of its response may name the rule that allows it.
    let is_own = was_asked || !matches!(&*by, "halt" | "hang_up");
    let rule = optional(event, "rule").filter(|_| is_own);
    let by = match &*by {
        _ if rule.is_some() => "rule",
        _ if was_asked => "ask",
        "no_ask" | "no_answer" => "ask",
        by => by,
    };
    Cause { rule, by: by.to_owned() }
}

fn session_of(event: Record<'_>) -> SessionName {
    (event.text("principal").into(), event.text("session").into())
}

fn optional(event: Record<'_>, field: &str) -> Option<String> {
    let value = event.0.get(field);
    value.exists().then(|| value.text().into_owned())
}
