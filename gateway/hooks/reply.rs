//! What a hook's exit code and output mean, and folding several replies into one. No I/O.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};

use super::{Hook, OnError};
use crate::policy::Effect;
use crate::wire::json::parse_strictly;

const DENY: i32 = 2;
const HALT: i32 = 49;
/// How the names start of the fields that must not get lost.
const DECIDING_FIELDS: [&str; 5] = ["decision", "permissionDecision", "halt", "continue", "updated"];

#[derive(Debug)]
pub(super) struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("it timed out after {0}")]
    TimedOut(humantime::Duration),
    #[error("it timed out while too many other hooks were running")]
    NoPlace,
    #[error("it could not be run: {0}")]
    Io(#[from] std::io::Error),
    #[error("it was ended by signal {0}")]
    Signal(i32),
    #[error("it ended with exit code {0}")]
    ExitCode(i32),
    #[error("its output is past the limit of 1 MiB")]
    TooMuchOutput,
    #[error("its output is not one valid JSON object")]
    BrokenJson,
    #[error("its output has an invalid `{0}`")]
    InvalidField(&'static str),
}

/// One hook's run.
#[derive(Debug)]
pub struct Run {
    pub hook: Arc<Hook>,
    pub time: Duration,
    pub reply: Result<Reply, Failure>,
    /// For the log of a failure. It may quote anything, so the model is not told.
    pub stderr: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct Reply {
    pub effect: Option<Effect>,
    reason: Option<String>,
    context: Vec<String>,
    /// Claude Code's rewrite, which stands for the whole input.
    replacement: Option<Map<String, Value>>,
    /// Crush's rewrite, which is laid over the input.
    patch: Option<Map<String, Value>>,
    output: Option<String>,
}

/// What several hooks say together.
#[derive(Debug, Default)]
pub struct Folded {
    pub effect: Option<Effect>,
    /// The reasons of the hooks that gave `effect`.
    pub reasons: Vec<String>,
    pub context: Vec<String>,
    /// The input, if it has changed.
    pub input: Option<Map<String, Value>>,
    pub output: Option<String>,
}

impl Run {
    pub(super) fn new(hook: Arc<Hook>, output: Result<Output, Failure>, time: Duration) -> Self {
        let stderr = output.as_ref().map(|output| output.stderr.trim().to_owned()).unwrap_or_default();
        Self { hook, time, reply: output.and_then(|output| Reply::read(&output)), stderr }
    }
}

impl Reply {
    fn read(output: &Output) -> Result<Self, Failure> {
        let effect = match output.code {
            0 => return Self::from_stdout(&output.stdout),
            DENY => Effect::Deny,
            HALT => Effect::Halt,
            code => return Err(Failure::ExitCode(code)),
        };
        let printed = Self::from_stdout(&output.stdout).unwrap_or_default();
        let stderr = Some(output.stderr.trim().to_owned()).filter(|stderr| !stderr.is_empty());
        Ok(Self {
            effect: printed.effect.max(Some(effect)),
            reason: stderr.or(printed.reason),
            ..Self::default()
        })
    }

    fn from_stdout(stdout: &str) -> Result<Self, Failure> {
        let stdout = stdout.trim_start_matches('\u{feff}');
        // Plain text is no reply. A reply among other lines would be lost, so that is a failure.
        let has_reply = stdout.contains('{')
            && DECIDING_FIELDS.iter().any(|field| stdout.contains(&format!("\"{field}")));
        if !has_reply && !stdout.lines().any(|line| line.trim_start().starts_with('{')) {
            return Ok(Self::default());
        }
        let top: Value = parse_strictly(stdout).ok().filter(Value::is_object).ok_or(Failure::BrokenJson)?;
        let nested = field(&top, "hookSpecificOutput", |value| value.is_object().then(|| value.clone()))?
            .unwrap_or_default();
        let halts = field(&top, "halt", Value::as_bool)? == Some(true)
            || field(&top, "continue", Value::as_bool)? == Some(false);
        let mut reply = Self { effect: halts.then_some(Effect::Halt), ..Self::default() };
        // Either envelope's fields count in either place, so that no deny is missed.
        for level in [&nested, &top] {
            for name in ["decision", "permissionDecision"] {
                reply.effect = reply.effect.max(field(level, name, decision)?.flatten());
            }
            for name in ["stopReason", "permissionDecisionReason", "reason"] {
                reply.reason =
                    reply.reason.or(field(level, name, text)?.filter(|reason| !reason.trim().is_empty()));
            }
            for name in ["context", "additionalContext"] {
                reply.context.extend(
                    field(level, name, texts)?
                        .into_iter()
                        .flatten()
                        .filter(|context| !context.trim().is_empty()),
                );
            }
            for name in ["updated_output", "updatedToolOutput", "updatedMCPToolOutput"] {
                reply.output = reply.output.or(field(level, name, text)?);
            }
            reply.replacement = reply.replacement.or(field(level, "updatedInput", object)?);
            reply.patch = reply.patch.or(field(level, "updated_input", object)?);
        }
        Ok(reply)
    }
}

impl Folded {
    /// `runs` are in configured order, and all were given `input`.
    pub fn new(runs: &[Run], input: &Value) -> Self {
        let mut folded = Self::default();
        let mut rewritten = input.as_object().cloned().unwrap_or_default();
        for run in runs {
            match &run.reply {
                Ok(reply) => {
                    folded.decide(reply.effect, reply.reason.clone());
                    folded.context.extend_from_slice(&reply.context);
                    folded.output = reply.output.clone().or(folded.output);
                    rewritten = reply.replacement.clone().unwrap_or(rewritten);
                    rewritten.extend(reply.patch.clone().unwrap_or_default());
                }
                Err(_) if run.hook.on_error == OnError::Ignore => {}
                Err(failure) => folded.decide(
                    Some(Effect::Deny),
                    Some(format!("a {:?} hook failed: {failure}", run.hook.event)),
                ),
            }
        }
        folded.input = Some(rewritten).filter(|rewritten| input.as_object() != Some(rewritten));
        folded
    }

    fn decide(&mut self, effect: Option<Effect>, reason: Option<String>) {
        if effect > self.effect {
            self.effect = effect;
            self.reasons.clear();
        }
        self.reasons.extend(reason.filter(|_| effect == self.effect));
    }
}

fn field<T>(
    holder: &Value,
    name: &'static str,
    read: impl Fn(&Value) -> Option<T>,
) -> Result<Option<T>, Failure> {
    holder
        .get(name)
        .filter(|value| !value.is_null())
        .map(|value| read(value).ok_or(Failure::InvalidField(name)))
        .transpose()
}

fn decision(value: &Value) -> Option<Option<Effect>> {
    Some(match value.as_str()?.trim().to_lowercase().as_str() {
        "" | "none" => None,
        "allow" | "approve" => Some(Effect::Allow),
        "ask" | "defer" => Some(Effect::Ask),
        "deny" | "block" => Some(Effect::Deny),
        "halt" => Some(Effect::Halt),
        _ => return None,
    })
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

fn texts(value: &Value) -> Option<Vec<String>> {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice).iter().map(text).collect()
}

/// Crush also takes a string that holds the object.
fn object(value: &Value) -> Option<Map<String, Value>> {
    value.as_object().cloned().or_else(|| serde_json::from_str(value.as_str()?).ok())
}
