//! What follows from the log's lines: the totals by session and by hour, and the head of each writer's chain.
//!
//! They are always written together. So in SQLite, where they may be written some commits after their events, the
//! events that they lack are exactly those after the latest head.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::gaps::GapSign;
use super::sql::{Db, values};
use crate::event::{Head, Id};
use crate::json::Json;

pub(super) const HOUR: usize = "2026-12-25T09".len();

/// A session, or one of its sub-agents. The counts include the events that have been pruned.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Session {
    pub session: String,
    pub principal: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sub_agent: String,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub cwd: Option<String>,
    pub first: String,
    pub last: String,
    pub requests: u64,
    pub calls: u64,
    /// The calls that were denied or halted.
    pub stopped: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cost_usd: Option<f64>,
    /// Who has stopped the session, until it is resumed.
    pub stopped_by: Option<String>,
}

/// What some events add.
#[derive(Default)]
pub(super) struct Rollup {
    /// By session, principal and sub-agent, each with the position of its last event.
    pub sessions: BTreeMap<[String; 3], (Session, u64)>,
    /// By principal, hour, measure and name.
    pub tallies: BTreeMap<[String; 4], f64>,
    /// By writer, each with whether more than checkpoints have moved it.
    heads: BTreeMap<String, (Head, bool)>,
}

/// The fields of a line that are counted.
macro_rules! counted_fields {
    ($($name:ident),*) => {
        struct Fields<'a> {
            kind: Json<'a>,
            $($name: Json<'a>),*
        }

        impl<'a> Fields<'a> {
            fn of(event: Json<'a>) -> Self {
                let [kind, $($name),*] = event.fields(["type", $(stringify!($name)),*]);
                Self { kind, $($name),* }
            }
        }
    };
}

counted_fields! {
    time, principal, agent, session, parent, sub_agent, mode, cwd, usage, cost_usd, estimate, pools,
    effect, rule, rule_copy, observed, question, source, writer, seq, hash, client, unexplained
}

impl Session {
    /// Adds what has happened since.
    pub(super) fn merge(&mut self, later: Self) {
        self.last = later.last;
        self.cwd = self.cwd.take().or(later.cwd);
        self.requests += later.requests;
        self.calls += later.calls;
        self.stopped += later.stopped;
        self.input_tokens += later.input_tokens;
        self.output_tokens += later.output_tokens;
        self.cost_usd = self.cost_usd.into_iter().chain(later.cost_usd).reduce(|sum, cost| sum + cost);
    }
}

impl Rollup {
    /// Of the events in an SQLite store whose totals have not been written.
    pub fn of_uncounted(db: &mut dyn Db) -> Result<Self> {
        Self::of_uncounted_with(db, 0, &[])
    }

    /// The same, without reading back `lines`, which have the positions from `first` on. One may be megabytes long.
    pub fn of_uncounted_with(db: &mut dyn Db, first: u64, lines: &[&str]) -> Result<Self> {
        // If there is no head, as in a new store, the sessions tell how far they have been counted.
        let sql = "SELECT position, CASE WHEN position < ?1 OR position >= ?2 THEN line ELSE '' END
            FROM events WHERE position >
            coalesce((SELECT max(position) FROM heads), (SELECT max(position) FROM sessions), 0) ORDER BY position";
        let mut rollup = Self::default();
        db.each(sql, values![first, first + lines.len() as u64], &mut |mut row| {
            let (position, stored): (u64, String) = (row.take()?, row.take()?);
            let known = position.checked_sub(first).and_then(|at| lines.get(at as usize)).copied();
            rollup.add(position, known.unwrap_or(&stored));
            Ok(true)
        })?;
        Ok(rollup)
    }

    /// A damaged line is left for verification to find.
    pub fn add(&mut self, position: u64, line: &str) {
        let event = Fields::of(Json::parse(line).unwrap_or_default());
        let Ok(seq) = event.seq.raw().parse() else { return };
        let (head, has_news) = self.heads.entry(event.writer.text().into()).or_default();
        *head = Head { seq, pos: position, hash: event.hash.text().into() };
        *has_news |= event.kind.text() != "checkpoint";
        self.add_bytes(line.len() as f64);
        // What is done to a session from outside is no use of it.
        if event.session.exists() && event.agent.exists() {
            let used = use_of_session(&event);
            self.add_tallies(&event, &used);
            self.add_gap_signs(&event, &used);
            if event.sub_agent.exists() {
                let parent = text(event.parent);
                self.add_use(&event, &event.sub_agent.text(), Session { parent, ..used.clone() }, position);
            }
            self.add_use(&event, "", used, position);
        }
    }

    fn add_use(&mut self, event: &Fields<'_>, sub_agent: &str, used: Session, position: u64) {
        let key = [event.session.text().into(), event.principal.text().into(), sub_agent.to_owned()];
        match self.sessions.get_mut(&key) {
            Some((session, last)) => {
                session.merge(used);
                *last = position;
            }
            None => drop(self.sessions.insert(key, (used, position))),
        }
    }

    fn add_tallies(&mut self, event: &Fields<'_>, used: &Session) {
        let (principal, hour) = (event.principal.text(), used.last.get(..HOUR).unwrap_or_default());
        let mut tally = |measure: &str, name: &str, amount: f64| {
            if amount > 0.0 {
                *self.tallies.entry([&*principal, hour, measure, name].map(str::to_owned)).or_default() +=
                    amount;
            }
        };
        let (input, output) = (used.input_tokens as f64, used.output_tokens as f64);
        let cost = used.cost_usd.unwrap_or_default();
        match &*event.kind.text() {
            "verdict" => {
                let effect = effect(event);
                tally("calls", &used.agent, 1.0);
                tally(
                    "verdicts",
                    if event.question.exists() && effect != "halt" { "ask" } else { effect },
                    1.0,
                );
                let rules =
                    [event.rule_copy.get("id").or(event.rule)].into_iter().chain(event.observed.items());
                rules.filter(|id| id.exists()).for_each(|id| tally("rule", &id.text(), 1.0));
            }
            "hook" => tally("hook", &event.source.text(), 1.0),
            _ => {
                tally("tokens", "input", input);
                tally("tokens", "output", output);
                tally("cost", "", cost);
            }
        }
        let [estimated_tokens, estimated_cost] =
            event.estimate.fields(["tokens", "cost_usd"]).map(|own| own.raw().parse().unwrap_or_default());
        tally("estimated_tokens", "", estimated_tokens);
        tally("estimated_cost", "", estimated_cost);
        let shared =
            [("group_tokens", input + output + estimated_tokens), ("group_cost", cost + estimated_cost)];
        for group in event.pools.items() {
            for (measure, amount) in shared {
                *self.tallies.entry(["", hour, measure, &group.text()].map(str::to_owned)).or_default() +=
                    amount;
            }
        }
    }

    fn add_gap_signs(&mut self, event: &Fields<'_>, used: &Session) {
        let of_client = text(event.client).map(if used.calls > 0 { GapSign::Call } else { GapSign::Request });
        let tools = event.unexplained.items();
        let of_tools =
            tools.map(|name| GapSign::Tool { agent: used.agent.clone(), name: name.text().into() });
        for sign in of_client.into_iter().chain(of_tools) {
            let key = sign.key(&event.principal.text(), used.last.get(..HOUR).unwrap_or_default());
            *self.tallies.entry(key).or_default() += 1.0;
        }
    }

    /// The log's size is kept as a tally of nobody and of no hour.
    pub fn add_bytes(&mut self, bytes: f64) {
        *self.tallies.entry(["", "", "bytes", ""].map(str::to_owned)).or_default() += bytes;
    }

    /// In the order of the keys, so that two writers cannot wait for each other.
    pub fn write(&self, db: &mut dyn Db, writer: Id) -> Result<()> {
        let sql = "INSERT INTO sessions AS own VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, 0)
            ON CONFLICT (session, principal, sub_agent) DO UPDATE SET cwd = coalesce(own.cwd, ?6), last = ?8, position = ?9,
            requests = own.requests + ?10, calls = own.calls + ?11, stopped = own.stopped + ?12,
            input_tokens = own.input_tokens + ?13, output_tokens = own.output_tokens + ?14,
            cost_usd = coalesce(own.cost_usd + ?15, own.cost_usd, ?15)";
        for ([session, principal, sub_agent], (own, position)) in &self.sessions {
            let Session { agent, parent, cwd, first, last, requests, calls, stopped, .. } = own;
            db.run(
                sql,
                values![
                    session,
                    principal,
                    sub_agent,
                    agent,
                    parent,
                    cwd,
                    first,
                    last,
                    position,
                    requests,
                    calls,
                    stopped,
                    own.input_tokens,
                    own.output_tokens,
                    own.cost_usd
                ],
            )?;
        }
        let sql = "INSERT INTO tallies AS own VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (principal, hour, measure, name, writer) DO UPDATE SET amount = own.amount + ?6";
        for ([principal, hour, measure, name], amount) in &self.tallies {
            db.run(sql, values![principal, hour, measure, name, writer, amount])?;
        }
        let sql = "INSERT INTO heads VALUES (?1, ?2, ?3, ?4, ?5)
            ON CONFLICT (writer) DO UPDATE SET seq = ?2, position = ?3, hash = ?4, has_news = heads.has_news | ?5";
        self.heads.iter().try_for_each(|(writer, (Head { seq, pos, hash }, has_news))| {
            db.run(sql, values![writer, seq, pos, hash, has_news])
        })
    }
}

pub(super) fn log_bytes(db: &mut dyn Db) -> Result<f64> {
    Ok(db
        .one::<Option<f64>>("SELECT sum(amount) FROM tallies WHERE hour = ''", &[])?
        .flatten()
        .unwrap_or_default())
}

/// The totals of a session that had only this event.
fn use_of_session(event: &Fields<'_>) -> Session {
    let (kind, time) = (event.kind.text(), event.time.text());
    let [input_tokens, output_tokens] = event
        .usage
        .fields(["input_tokens", "output_tokens"])
        .map(|count| count.raw().parse::<u32>().unwrap_or_default().into());
    Session {
        agent: event.agent.text().into(),
        cwd: text(event.cwd),
        first: time.to_string(),
        last: time.into(),
        requests: (kind == "request").into(),
        calls: (kind == "verdict").into(),
        stopped: (kind == "verdict" && matches!(effect(event), "deny" | "halt")).into(),
        input_tokens,
        output_tokens,
        cost_usd: event.cost_usd.raw().parse().ok(),
        ..Session::default()
    }
}

/// Of a verdict. Observe mode lets every call through, so there none counts as refused.
fn effect<'a>(verdict: &Fields<'a>) -> &'a str {
    let effect = verdict.effect.escaped();
    if effect != "allow" && verdict.mode.text() == "observe" { "observed" } else { effect }
}

fn text(field: Json<'_>) -> Option<String> {
    field.exists().then(|| field.text().into_owned())
}
