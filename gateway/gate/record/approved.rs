//! The calls that a person has just seen and approved. A hook that `toolgate run` gives the agent asks for them, so that the
//! agent's own prompt does not follow.

use std::time::Duration;

use serde_json::{Value, json};

use super::state::unix_time;
use crate::agents::launch::Recognition;
use crate::agents::{NativeCall, Profile, read_call};
use crate::conversation::Key;
use crate::engine::Decider;
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::json::parse_to_compare;
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::policy::patch::read_patch;
use crate::store::{Change, Store, StoreError};

/// The calls before it in its reply may take long.
const LASTS: Duration = Duration::from_mins(10);
const MAX_PATCHED_FILES: usize = 64;

/// The agent's name follows.
pub const APPROVED_PATH: &str = "/~toolgate/approved/";

/// What the agent's hook is to print for `event`, which is its input. Each approval is given out once.
pub async fn take_approval(
    store: &Store,
    principal: &str,
    profile: &Profile,
    event: &Value,
) -> Result<Value, StoreError> {
    let Some(hook) = &profile.launch.approval_hook else { return Ok(json!({})) };
    let [id, cwd, session, tool] = ["tool_use_id", "cwd", "session_id", "tool_name"]
        .map(|field| event[field].as_str().unwrap_or_default());
    let command = event["tool_input"]["command"].as_str().unwrap_or_default();
    let keys = match hook.recognises {
        Recognition::Call => vec![call_key(principal, id, cwd, &event["tool_input"])],
        Recognition::Command if tool == "Bash" => vec![text_key(principal, session, "command", command)],
        Recognition::Command => {
            let files = read_patch(command).take(MAX_PATCHED_FILES + 1);
            files.map(|file| text_key(principal, session, "patch", &file.section)).collect()
        }
    };
    let records = store.recall(keys.clone()).await?;
    let lasts = |key: &Key| {
        records.iter().any(|own| own.key == *key && own.value.parse().is_ok_and(|end: u64| unix_time() < end))
    };
    if !(1..=MAX_PATCHED_FILES).contains(&keys.len()) || !keys.iter().all(lasts) {
        return Ok(json!({}));
    }
    store.commit(keys.into_iter().map(Change::Forget).collect()).await?;
    Ok(hook.output.clone())
}

pub(super) fn of_round(plan: &Plan, outcome: &Outcome) -> Vec<Change> {
    let Plan { caller, who, .. } = plan;
    let hook = caller.profile.launch.approval_hook.as_ref();
    let Some(hook) = hook.filter(|_| outcome.posed.is_none()) else { return Vec::new() };
    let mut keys = Vec::new();
    for (call, verdict) in
        outcome.calls().filter(|(_, own)| (own.effect, own.by) == (Effect::Allow, Decider::Person))
    {
        let Some(seen) = outcome.progress.seen.iter().find(|seen| Some(seen.question) == verdict.question)
        else {
            continue;
        };
        let input = verdict.rewrite.as_ref().map_or(&call.input, |own| &own.input);
        match hook.recognises {
            Recognition::Call => {
                let cwd = caller.place.cwd.as_deref().unwrap_or_default();
                let input = parse_to_compare(input.as_str()).filter(|_| !call.id.is_empty());
                keys.extend(input.map(|input| call_key(&who.principal, &call.id, cwd, &input)));
            }
            Recognition::Command => {
                let key = |kind: &str, text: &str| text_key(&who.principal, &who.session, kind, text);
                keys.extend(seen.unsandboxed.iter().map(|command| key("command", command)));
                let reading = read_call(
                    &caller.profile,
                    NativeCall { input, ..call.into() },
                    &caller.place,
                    &Budget::quick(),
                );
                let parts = reading.map(|own| own.parts).unwrap_or_default();
                keys.extend(parts.iter().filter_map(|part| Some(key("patch", part.patch.as_ref()?))));
            }
        }
    }
    keys.into_iter().map(|key| Change::Remember(plan.state(key, &(unix_time() + LASTS.as_secs())))).collect()
}

/// Some providers use an id again, so the input counts too.
fn call_key(principal: &str, id: &str, cwd: &str, input: &Value) -> Key {
    let fields = input.as_object().into_iter().flatten();
    let fields = fields.filter(|(_, value)| !matches!(value, Value::Null | Value::Bool(false)));
    let mut fields: Vec<_> = fields.map(|(name, value)| (name, untidied(value, cwd))).collect();
    fields.sort();
    let key = Key::builder("approved", principal).with("call").with(id);
    fields.into_iter().fold(key, |key, (name, value)| key.with(name).with(value)).finish()
}

/// A field without what an agent changes before its hooks see it: a number's quotes, blanks at the ends of lines, and the
/// working directory at the start of a path or a command.
fn untidied(value: &Value, cwd: &str) -> String {
    let Some(text) = value.as_str() else {
        let mut value = value.clone();
        value.sort_all_objects();
        return value.to_string();
    };
    let starts = [format!("cd {cwd} && "), format!("{cwd}/"), "./".to_owned()];
    let text =
        starts.iter().filter(|_| !cwd.is_empty()).find_map(|start| text.strip_prefix(start)).unwrap_or(text);
    text.lines().map(str::trim_end).collect::<Vec<_>>().join("\n")
}

fn text_key(principal: &str, session: &str, kind: &str, text: &str) -> Key {
    Key::builder("approved", principal).with(kind).with(session).with(text.trim_end()).finish()
}
