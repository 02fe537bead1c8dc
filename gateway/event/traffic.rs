//! The fields of the events about agents' requests. Those that are `None` are left out of the log.

use std::sync::Arc;

use serde::Serialize;

use super::id::Id;
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::policy::action::Scope;
use crate::policy::exception::ExceptionUse;
use crate::policy::provenance::{Assessment, TrailEntry};
use crate::policy::roots::Roots;
use crate::policy::secret_use::SecretUse;
use crate::policy::written::FollowedFile;
use crate::wire::usage::Usage;

/// One request to a provider.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Request {
    pub api: &'static str,
    pub upstream: String,
    pub operation: &'static str,
    pub provider: String,
    pub model: String,
    /// The groups whose shared budgets it counts against.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<String>,
    /// The caller's, if they have authenticated.
    pub groups: Option<Vec<String>>,
    pub cwd: Option<String>,
    /// Its root, where that is not `cwd`.
    pub project: Option<String>,
    pub hidden: bool,
    pub side: bool,
    /// The user agent of a client that no profile recognises, if it has got a reply from the model.
    pub client: Option<String>,
    pub status: Option<u16>,
    pub error_type: Option<String>,
    pub error: Option<String>,
    pub duration_ms: f64,
    pub first_chunk_ms: Option<f64>,
    pub response_model: Option<String>,
    pub usage: Option<Usage>,
    pub cost_usd: Option<f64>,
    pub priced_as: Option<String>,
    pub estimate: Option<Estimate>,
}

/// What a budget is charged for the usage that a provider has not reported.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Estimate {
    pub tokens: u32,
    /// Absent if the event's own cost includes it, and null if the model has no price.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<Option<f64>>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Verdict {
    pub effect: Effect,
    pub by: Decider,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub tool: String,
    pub namespace: Option<String>,
    pub call_id: String,
    pub input: JsonBuf,
    pub rewritten_input: Option<JsonBuf>,
    pub actions: Vec<Scope>,
    pub rule_effect: Option<Effect>,
    #[serde(skip_serializing_if = "is_false")]
    pub unreadable: bool,
    /// The tools in the call that no profile explains.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unexplained: Vec<String>,
    /// The user agent of a client that no profile recognises.
    pub client: Option<String>,
    pub rule_copy: Option<RuleCopy>,
    /// The rules set to `observe` that matched.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub observed: Vec<String>,
    /// Those that have lifted a rule for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub exceptions: Vec<ExceptionUse>,
    /// What earlier calls had written to the files that this one runs or copies.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<FollowedFile>,
    /// What the model got as, or with, the call's result.
    pub told: Option<String>,
    pub cwd: Option<String>,
    pub project: Option<String>,
    /// Where else path rules held from, if the call names a file.
    pub roots: Option<Arc<Roots>>,
    /// The conversation had read outside content.
    #[serde(skip_serializing_if = "is_false")]
    pub outside: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub assessments: Vec<Arc<Assessment>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub secrets: Vec<SecretUse>,
    /// Without its passages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trail: Vec<TrailEntry>,
    pub model: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    pub api: Option<&'static str>,
    pub upstream: Option<String>,
}

/// What decided a verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, serde::Deserialize)]
#[serde(into = "&str", rename_all = "snake_case")]
pub enum Decider {
    Default,
    Rule,
    Unreadable,
    /// The input was invalid, cut off or past a limit.
    Input,
    Hook,
    Grant,
    /// One that "Always allow" has stored.
    Exception,
    Person,
    Yolo,
    NoAnswer,
    NoAsk,
    /// Another call of the response halted the turn.
    Halt,
    HangUp,
}

/// Files change, so the log has a rule as it was.
#[derive(Clone, Debug, Serialize)]
pub struct RuleCopy {
    pub id: String,
    pub source: String,
    pub effect: Effect,
    #[serde(rename = "match")]
    pub patterns: Vec<String>,
    pub except: Vec<String>,
    pub when: Option<String>,
    pub reason: Option<String>,
    pub matched: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct ToolResult {
    pub tool: String,
    pub call_id: String,
    pub bytes: usize,
    pub digest: String,
    pub failed: bool,
    /// Nothing marks it as failed, but its text reads like an error.
    #[serde(skip_serializing_if = "is_false")]
    pub looks_failed: bool,
}

/// One run of a hook.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Hook {
    pub event: String,
    pub command: String,
    pub source: String,
    pub tool: Option<String>,
    pub call_id: Option<String>,
    pub duration_ms: f64,
    pub decision: Option<Effect>,
    pub reason: Option<String>,
    pub context: Option<String>,
    #[serde(skip_serializing_if = "is_false")]
    pub rewrites: bool,
    pub warning: Option<String>,
    pub error: Option<String>,
    pub ignored: Option<bool>,
    pub stderr: Option<String>,
    #[serde(rename = "async", skip_serializing_if = "is_false")]
    pub is_async: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Question {
    pub tool: String,
    pub input: JsonBuf,
    pub actions: Vec<Scope>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvers: Vec<Vec<String>>,
    #[serde(skip_serializing_if = "is_false")]
    pub excludes_asker: bool,
    pub rule: Option<String>,
    pub reason: String,
    /// Without its passages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub trail: Vec<TrailEntry>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Answer {
    pub answer: &'static str,
    pub remember: Option<bool>,
    #[serde(skip_serializing_if = "is_false")]
    pub always: bool,
    pub reason: Option<String>,
    pub answered_by: Option<String>,
    pub slack_user: Option<String>,
}

/// The agent's retry has taken a question over from another replica.
#[derive(Clone, Debug, Serialize)]
pub struct QuestionRetry {
    /// Of the round that now waits for it.
    pub retry_ref: Id,
}

/// What hooks did to a result.
#[derive(Clone, Debug, Serialize)]
pub struct Edit {
    pub edit: &'static str,
    pub tool: String,
    pub call_id: String,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Redaction {
    pub placeholders: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Halt {
    pub model: String,
    pub cause: HaltCause,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum HaltCause {
    Budget,
    Call,
    Denials,
    Loop,
    Prompt,
    Result,
    Stop,
    SubAgent,
    Upstream,
}

/// A Stop hook wants the model to go on.
#[derive(Clone, Debug, Serialize)]
pub struct SentBack {
    pub reason: String,
    pub applied: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Fallback {
    pub upstream: String,
    pub model: String,
    pub reason: String,
    pub to_upstream: String,
    pub to_model: String,
}

/// The gateway has put a summary in the place of a history's older steps, or has tried to.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Compaction {
    pub upstream: String,
    pub model: String,
    pub cause: CompactionCause,
    pub applied: bool,
    pub tokens: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub summarised_steps: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_steps: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CompactionCause {
    /// The history is near the model's window.
    #[default]
    Size,
    /// The provider has said that it is too long.
    Refusal,
}

/// A tool that the provider has run itself.
#[derive(Clone, Debug, Serialize)]
pub struct ProviderTool {
    pub tool: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Refusal {
    pub upstream: String,
    pub path: String,
    pub status: Option<u16>,
    /// How many refusals it stands for, where there were too many to log each.
    pub count: Option<usize>,
    pub reason: String,
}

impl Verdict {
    /// With every other field empty.
    pub fn new(effect: Effect, by: Decider, input: JsonBuf) -> Self {
        Self {
            effect,
            by,
            rule: None,
            reason: None,
            tool: String::new(),
            namespace: None,
            call_id: String::new(),
            input,
            rewritten_input: None,
            actions: Vec::new(),
            rule_effect: None,
            unexplained: Vec::new(),
            client: None,
            unreadable: false,
            rule_copy: None,
            observed: Vec::new(),
            exceptions: Vec::new(),
            files: Vec::new(),
            told: None,
            cwd: None,
            project: None,
            roots: None,
            outside: false,
            assessments: Vec::new(),
            secrets: Vec::new(),
            trail: Vec::new(),
            model: None,
            groups: Vec::new(),
            api: None,
            upstream: None,
        }
    }
}

impl From<Decider> for &'static str {
    fn from(value: Decider) -> Self {
        match value {
            Decider::Default => "default",
            Decider::Rule => "rule",
            Decider::Unreadable => "unreadable",
            Decider::Input => "input",
            Decider::Hook => "hook",
            Decider::Grant => "grant",
            Decider::Exception => "exception",
            Decider::Person => "person",
            Decider::Yolo => "yolo",
            Decider::NoAnswer => "no_answer",
            Decider::NoAsk => "no_ask",
            Decider::Halt => "halt",
            Decider::HangUp => "hang_up",
        }
    }
}

impl From<HaltCause> for &'static str {
    fn from(value: HaltCause) -> Self {
        match value {
            HaltCause::Budget => "budget",
            HaltCause::Call => "call",
            HaltCause::Denials => "denials",
            HaltCause::Loop => "loop",
            HaltCause::Prompt => "prompt",
            HaltCause::Result => "result",
            HaltCause::Stop => "stop",
            HaltCause::SubAgent => "sub_agent",
            HaltCause::Upstream => "upstream",
        }
    }
}

fn is_false(flag: &bool) -> bool {
    !flag
}
