//! What a hook's exit code and output mean in its dialect. No I/O.

use std::time::{Duration, SystemTime};

use serde_json::{Map, Value, json};

use super::event::EventKind;
use super::hook::{Hook, OnError};
use super::job::Job;
use super::output::{Failure, Output};
use super::protocol::{Exit, ReplyFormat};
use super::view::response_text;
use crate::json::parse_strictly;
use crate::policy::Effect;

/// The fields that must not get lost.
const DECIDING_FIELDS: [&str; 9] = [
    "decision",
    "permissionDecision",
    "halt",
    "continue",
    "hookSpecificOutput",
    "updated_input",
    "updatedInput",
    "updated_output",
    "updatedToolOutput",
];

/// One hook's run.
#[derive(Debug)]
pub struct Run {
    pub job: Job,
    pub time: Duration,
    pub ended: SystemTime,
    pub output: Option<Output>,
    pub reply: Result<Reply, Failure>,
}

#[derive(Debug, Default)]
pub struct Reply {
    pub effect: Option<Effect>,
    pub reason: Option<String>,
    pub context: Vec<String>,
    /// A rewrite that stands for the whole input.
    pub(super) replacement: Option<Map<String, Value>>,
    /// A rewrite that is laid over the input.
    pub(super) patch: Option<Map<String, Value>>,
    pub(super) output: Option<String>,
    /// It exited with 1, where that is no failure.
    pub is_warning: bool,
}

impl Run {
    pub(super) fn new(job: Job, output: Result<Output, Failure>, time: Duration) -> Self {
        let Hook { dialect, event: kind, may_warn, on_error, .. } = *job.hook;
        let (format, is_partial) = (&dialect.protocol().reply, job.reverse_mapping.is_partial);
        let (reply, output) = match output {
            Ok(output)
                if on_error == OnError::Block
                    && needs_json(format, kind)
                    && output.code == 0
                    && output.stdout.trim().is_empty() =>
            {
                (Err(Failure::BrokenJson), Some(output))
            }
            Ok(output) => {
                let reply = Reply::read(&output, format, kind, may_warn);
                (reply.map(|reply| reply.interpreted(format, kind, is_partial)), Some(output))
            }
            Err(failure) => (Err(failure), None),
        };
        Self { job, time, ended: SystemTime::now(), output, reply }
    }
}

impl Reply {
    pub fn rewrites(&self) -> bool {
        self.replacement.is_some() || self.patch.is_some() || self.output.is_some()
    }

    fn read(output: &Output, format: &ReplyFormat, kind: EventKind, may_warn: bool) -> Result<Self, Failure> {
        let [stdout, stderr] =
            [&output.stdout, &output.stderr].map(|text| text.trim_start_matches('\u{feff}').trim());
        let replies_on_stderr = format.mixes_streams
            && stdout.is_empty()
            && parse_strictly(stderr).is_ok_and(|json| json.is_object());
        let (stdout, stderr) = if replies_on_stderr { (stderr, "") } else { (stdout, stderr) };
        let takes_text = format.text_is_context.contains(&kind);
        let printed = Self::from_stdout(stdout, takes_text, format, kind);
        let said = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        if output.code == 0 {
            let context = said(stdout).filter(|_| takes_text).into_iter().collect();
            return Ok(printed?.unwrap_or(Self { context, ..Self::default() }));
        }
        let exit = format.exit_codes.iter().find(|(code, _)| *code == output.code).map(|(_, exit)| *exit);
        let effect = match (exit, printed.ok().flatten()) {
            (Some(Exit::Deny), _) => Effect::Deny,
            (Some(Exit::Halt), _) => Effect::Halt,
            (Some(Exit::Warn), printed) if may_warn => {
                let counts =
                    |reply: &Self| format.reads_json_at_any_exit || reply.effect > Some(Effect::Allow);
                return Ok(Self { is_warning: true, ..printed.filter(counts).unwrap_or_default() });
            }
            (_, Some(reply)) if reply.effect >= Some(Effect::Deny) => return Ok(reply),
            _ => return Err(Failure::ExitCode(output.code)),
        };
        let plain = || Self { reason: said(stdout).filter(|_| format.mixes_streams), ..Self::default() };
        let printed = Self::from_stdout(stdout, false, format, kind).ok().flatten().unwrap_or_else(plain);
        let reason = match format.reads_json_at_any_exit {
            true => printed.reason.or(said(stderr)),
            false => said(stderr).or(printed.reason),
        };
        Ok(Self { effect: printed.effect.max(Some(effect)), reason, ..Self::default() })
    }

    /// `None` for plain text. A reply among other lines would be lost, so that is a failure.
    fn from_stdout(
        stdout: &str,
        takes_text: bool,
        format: &ReplyFormat,
        kind: EventKind,
    ) -> Result<Option<Self>, Failure> {
        let mut lines = stdout.lines().take(if takes_text { 1 } else { usize::MAX });
        let is_field = |field: &&str| stdout.contains(&format!("\"{field}\""));
        let has_reply = (stdout.contains('{') && DECIDING_FIELDS.iter().any(is_field))
            || (needs_json(format, kind) && !stdout.is_empty());
        if !has_reply && !lines.any(|line| line.trim_start().starts_with('{')) {
            return Ok(None);
        }
        let mut top: Value =
            parse_strictly(stdout).ok().filter(Value::is_object).ok_or(Failure::BrokenJson)?;
        let nested = field(&top, "hookSpecificOutput", |value| value.is_object().then(|| value.clone()))?
            .unwrap_or_default();
        let mut reply = Self::default();
        if !format.can_halt && top["continue"] == false {
            // At a stop, a deny would send the model back to work.
            reply.effect = (!format.context_is_objection.contains(&kind)).then_some(Effect::Deny);
            top["continue"].take();
        }
        for (own, common) in format.own_fields.iter().filter(|(own, _)| top.get(own).is_some()) {
            reply.add(&json!({*common: top[own]})).map_err(|_| Failure::InvalidField(own))?;
        }
        // Every envelope's fields count in every place, so that no deny is missed.
        for level in [&nested["decision"], &nested, &top["decision"], &top] {
            reply.add(level)?;
        }
        reply.patch = reply.patch.or(field(&nested, "tool_input", object)?);
        if reply.effect > Some(Effect::Allow) {
            let for_the_user = [&nested["decision"]["message"], &top["systemMessage"]];
            reply.reason = reply.reason.or(for_the_user.into_iter().find_map(text));
        }
        Ok(Some(reply))
    }

    fn add(&mut self, level: &Value) -> Result<(), Failure> {
        for (name, halting) in [("halt", true), ("interrupt", true), ("continue", false)] {
            let halts = field(level, name, Value::as_bool)? == Some(halting);
            self.effect = self.effect.max(halts.then_some(Effect::Halt));
        }
        for name in ["decision", "permissionDecision"] {
            self.effect = self.effect.max(field(level, name, decision)?.flatten());
        }
        let is_filled = |text: &String| !text.trim().is_empty();
        for name in ["stopReason", "permissionDecisionReason", "reason"] {
            self.reason = self.reason.take().or(field(level, name, text)?.filter(is_filled));
        }
        for name in ["context", "additionalContext"] {
            self.context.extend(field(level, name, texts)?.into_iter().flatten().filter(is_filled));
        }
        for name in ["updated_output", "updatedToolOutput", "updatedMCPToolOutput"] {
            self.output = self.output.take().or(field(level, name, response_text)?);
        }
        self.replacement = self.replacement.take().or(field(level, "updatedInput", object)?);
        self.patch = self.patch.take().or(field(level, "updated_input", object)?);
        Ok(())
    }

    /// From what the hook said to what that does in its own agent.
    fn interpreted(mut self, format: &ReplyFormat, kind: EventKind, saw_part_of_input: bool) -> Self {
        if !format.allow_approves && kind != EventKind::PermissionRequest {
            self.effect.take_if(|effect| *effect == Effect::Allow);
        }
        if format.merges_rewrites || saw_part_of_input {
            self.patch = self.patch.or(self.replacement.take());
        }
        if format.objection_is_context.contains(&kind)
            && matches!(self.effect, Some(Effect::Ask | Effect::Deny))
        {
            self.effect = None;
            self.context.splice(..0, self.reason.take());
        }
        if format.context_is_objection.contains(&kind) && !self.context.is_empty() {
            self.effect = self.effect.max(Some(Effect::Deny));
        }
        self
    }
}

fn needs_json(format: &ReplyFormat, kind: EventKind) -> bool {
    format.needs_json && kind == EventKind::PreToolUse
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
    if value.is_object() {
        return decision(&value["behavior"]);
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hooks::Dialect;

    fn reply(
        dialect: Dialect,
        kind: EventKind,
        code: i32,
        stdout: &str,
        stderr: &str,
    ) -> Result<Reply, Failure> {
        let (format, output) =
            (&dialect.protocol().reply, Output { code, stdout: stdout.into(), stderr: stderr.into() });
        Ok(Reply::read(&output, format, kind, true)?.interpreted(format, kind, false))
    }

    #[test]
    fn every_dialect_denies_and_halts_by_exit_code_and_fails_on_an_unknown_one() {
        for dialect in Dialect::ALL {
            let exit = |code| reply(dialect, EventKind::PreToolUse, code, "", "why");
            let denied = exit(2).unwrap();
            assert_eq!((denied.effect, denied.reason.as_deref()), (Some(Effect::Deny), Some("why")));
            assert_eq!(exit(49).unwrap().effect, Some(Effect::Halt));
            assert!(matches!(exit(3), Err(Failure::ExitCode(3))));
            assert_eq!(exit(1).is_ok_and(|reply| reply.is_warning), dialect != Dialect::Toolgate);
        }
    }

    #[test]
    fn an_allow_approves_a_call_only_where_the_agent_takes_it_so() {
        let allow = |dialect, kind| reply(dialect, kind, 0, r#"{"decision": "allow"}"#, "").unwrap().effect;
        assert_eq!(allow(Dialect::ClaudeCode, EventKind::PreToolUse), Some(Effect::Allow));
        assert_eq!(allow(Dialect::Codex, EventKind::PreToolUse), None);
        assert_eq!(allow(Dialect::Codex, EventKind::PermissionRequest), Some(Effect::Allow));
    }

    #[test]
    fn an_objection_to_a_result_replaces_it_or_stands_beside_it() {
        let object = |dialect| reply(dialect, EventKind::PostToolUse, 2, "", "why").unwrap();
        assert_eq!(object(Dialect::Toolgate).effect, Some(Effect::Deny));
        let beside = object(Dialect::ClaudeCode);
        assert_eq!((beside.effect, beside.context), (None, vec!["why".to_owned()]));
    }

    #[test]
    fn a_reply_among_other_lines_is_a_failure() {
        for dialect in Dialect::ALL {
            let read = reply(dialect, EventKind::PreToolUse, 0, "checking\n{\"decision\": \"deny\"}", "");
            assert!(matches!(read, Err(Failure::BrokenJson)));
        }
    }
}
