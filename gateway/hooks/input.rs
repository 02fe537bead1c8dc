//! The JSON that a hook is given, apart from the fields about a call.

use std::path::Path;

use serde_json::{Value, json};

use super::event::{EventKind, HookEvent, RequestInfo};
use super::hook::Hook;
use super::protocol::ExtraField;
use crate::event::{Who, now};

/// Those that every event has. The hook runs in `folder`.
pub(super) fn common_fields(hook: &Hook, request: RequestInfo<'_>, folder: &Path) -> Value {
    let Who { principal, agent, session, sub_agent, .. } = request.who;
    let (format, event) = (&hook.dialect.protocol().input, hook.event_name());
    let fallback_cwd = if format.always_has_cwd { folder.to_string_lossy() } else { "".into() };
    let mut fields = json!({
        "hook_event_name": event,
        "event": event,
        "session_id": session,
        "transcript_path": "",
        "cwd": request.place.cwd.as_deref().unwrap_or(&fallback_cwd),
        "permission_mode": "default",
        "model": request.model,
        "toolgate": {"agent": agent, "principal": principal},
    });
    for (name, field) in format.extra_fields {
        fields[name] = match field {
            ExtraField::Empty => "".into(),
            ExtraField::Projects => json!([request.place.root.as_deref().unwrap_or(&fallback_cwd)]),
            ExtraField::Now => now().into(),
        };
    }
    if let Some(sandbox) = request.sandbox {
        fields["toolgate"]["sandbox"] = sandbox.mode.into();
    }
    if let Some(kind) = request.sub_agent_type {
        (fields["agent_id"], fields["agent_type"]) = (sub_agent.as_str().into(), kind.into());
    }
    fields
}

/// The event's own, and what the matcher is held against, where that is no tool.
pub(super) fn event_fields<'a>(
    hook: &Hook,
    request: RequestInfo<'a>,
    event: HookEvent<'a>,
) -> (Value, Option<&'a str>) {
    let format = &hook.dialect.protocol().input;
    let notification = |kind, message| (json!({"notification_type": kind, "message": message}), Some(kind));
    match event {
        HookEvent::Result { text, .. } if hook.event == EventKind::PostToolUseFailure => {
            (json!({"error": text, "is_interrupt": false}), None)
        }
        HookEvent::Call(_) | HookEvent::Result { .. } => (json!({}), None),
        HookEvent::Ask(_) => (json!({"permission_suggestions": []}), None),
        HookEvent::Prompt(prompt) => (json!({"prompt": prompt}), None),
        HookEvent::Stop { prompt, last_message, sent_back } => {
            let mut fields = format.stop_prompt_field.map_or_else(|| json!({}), |name| json!({name: prompt}));
            fields[format.stop_message_field] = last_message.into();
            fields["stop_hook_active"] = (sent_back > 0).into();
            if hook.dialect.protocol().file.loop_limit.is_some() {
                (fields["loop_count"], fields["status"]) = (sent_back.into(), "completed".into());
            }
            (fields, request.sub_agent_type)
        }
        HookEvent::Start { source } => (json!({"source": source}), request.sub_agent_type.or(Some(source))),
        HookEvent::Compaction { trigger } => {
            (json!({"trigger": trigger, "custom_instructions": ""}), Some(trigger))
        }
        HookEvent::Question { message, .. } => notification(format.question_type, message),
        HookEvent::Halt { message } => notification("turn_halted", message),
    }
}

/// The file at `transcript_path`, in Claude Code's format.
pub(super) fn transcript(prompt: &str, last_message: &str) -> String {
    let line = |(role, text): (&str, &str)| {
        let content = [json!({"type": "text", "text": text})];
        format!("{}\n", json!({"type": role, "message": {"role": role, "content": content}}))
    };
    [("user", prompt), ("assistant", last_message)].map(line).concat()
}
