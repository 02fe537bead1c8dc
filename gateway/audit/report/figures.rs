//! A report as `toolgate report --json` and the admin API give it. docs/report.md describes the fields.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub since: String,
    pub until: Option<String>,
    pub totals: Totals,
    /// How many turns were halted, by the cause.
    pub halts: BTreeMap<String, u64>,
    /// Oldest first.
    pub sessions: Vec<SessionRow>,
    /// The busiest first.
    pub rules: Vec<RuleRow>,
    /// The latest calls that were denied, halted or asked about, oldest first.
    pub calls: Vec<CallRow>,
    /// How many earlier ones there are.
    pub earlier_calls: u64,
}

/// What some events add up to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Totals {
    pub requests: u64,
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// `None` if no request has a price.
    pub cost_usd: Option<f64>,
    /// They have used tokens of a model whose price is unknown.
    pub unpriced_requests: u64,
    pub calls: u64,
    #[serde(flatten)]
    pub interruptions: Interruptions,
}

/// A call that a person has refused counts as asked and as denied.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Interruptions {
    pub denied: u64,
    pub halted: u64,
    pub asked: u64,
    /// The questions that a person has said yes to.
    pub approved: u64,
    /// The calls that only observe mode, or a rule's being set to `observe`, has let through.
    pub observed: u64,
    pub waited_seconds: f64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SessionRow {
    pub session: String,
    /// The agent's own, or else `first_prompt`.
    pub title: Option<String>,
    /// Its start, masked.
    pub first_prompt: Option<String>,
    pub principal: String,
    pub agent: String,
    pub cwd: Option<String>,
    /// Its first and last event in the period.
    pub first: String,
    pub last: String,
    #[serde(flatten)]
    pub totals: Totals,
}

/// What has raised an objection to a call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Cause {
    pub rule: Option<String>,
    /// `rule`, or `ask` for a question that no rule has raised, or else the verdict's own `by`.
    pub by: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct RuleRow {
    #[serde(flatten)]
    pub cause: Cause,
    #[serde(flatten)]
    pub interruptions: Interruptions,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CallRow {
    /// Of its question, or else of its verdict.
    pub id: String,
    pub time: String,
    pub principal: String,
    pub session: String,
    /// The tool and the start of its input.
    pub call: String,
    /// `ask`, `deny` or `halt`.
    pub effect: String,
    #[serde(flatten)]
    pub cause: Cause,
    /// These two are a question's, once it has ended.
    pub answer: Option<String>,
    pub via: Option<String>,
}

impl Totals {
    pub(super) fn add(&mut self, other: &Self) {
        self.requests += other.requests;
        self.input_tokens += other.input_tokens;
        self.output_tokens += other.output_tokens;
        self.cost_usd = self.cost_usd.into_iter().chain(other.cost_usd).reduce(|sum, cost| sum + cost);
        self.unpriced_requests += other.unpriced_requests;
        self.calls += other.calls;
        self.interruptions.add(&other.interruptions);
    }
}

impl Interruptions {
    /// Leaves out the time, since waits may overlap.
    pub(super) fn add(&mut self, other: &Self) {
        self.denied += other.denied;
        self.halted += other.halted;
        self.asked += other.asked;
        self.approved += other.approved;
        self.observed += other.observed;
    }
}
