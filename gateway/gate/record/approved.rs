//! The calls that a person has just seen and approved. A hook that `toolgate run` gives the agent asks for them, so that the
//! agent's own prompt does not follow.

use std::time::Duration;

use serde_json::{Value, json};

use super::state::unix_time;
use crate::agents::Profile;
use crate::agents::launch::Recognition;
use crate::conversation::Key;
use crate::engine::Decider;
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::json::parse_to_compare;
use crate::policy::Effect;
use crate::store::{Change, Store, StoreError};

/// The calls before it in its reply may take long.
const LASTS: Duration = Duration::from_mins(10);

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
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let key = match hook.recognises {
        Recognition::Call => call_key(principal, &text(&event["tool_use_id"]), event["tool_input"].clone()),
        Recognition::Command => {
            command_key(principal, &text(&event["session_id"]), &text(&event["tool_input"]["command"]))
        }
    };
    let Some(record) = store.recall(vec![key]).await?.pop() else { return Ok(json!({})) };
    store.commit(vec![Change::Forget(key)]).await?;
    Ok(if record.value.parse().is_ok_and(|end: u64| unix_time() < end) {
        hook.output.clone()
    } else {
        json!({})
    })
}

pub(super) fn of_round(plan: &Plan, outcome: &Outcome) -> Vec<Change> {
    let (hook, principal) = (plan.caller.profile.launch.approval_hook.as_ref(), &plan.who.principal);
    let Some(hook) = hook.filter(|_| outcome.posed.is_none()) else { return Vec::new() };
    let mut keys = Vec::new();
    for (call, verdict) in
        outcome.calls().filter(|(_, own)| (own.effect, own.by) == (Effect::Allow, Decider::Person))
    {
        let Some(seen) = outcome.progress.seen.iter().find(|seen| Some(seen.question) == verdict.question)
        else {
            continue;
        };
        match hook.recognises {
            Recognition::Call => {
                let input =
                    parse_to_compare(verdict.rewrite.as_ref().map_or(&call.input, |own| &own.input).as_str());
                keys.extend(
                    input.filter(|_| !call.id.is_empty()).map(|input| call_key(principal, &call.id, input)),
                );
            }
            Recognition::Command => keys.extend(
                seen.unsandboxed.iter().map(|command| command_key(principal, &plan.who.session, command)),
            ),
        }
    }
    keys.into_iter().map(|key| Change::Remember(plan.state(key, &(unix_time() + LASTS.as_secs())))).collect()
}

/// Some providers use an id again, so the input counts too, but not the defaults that the agent fills in.
fn call_key(principal: &str, id: &str, mut input: Value) -> Key {
    if let Some(fields) = input.as_object_mut() {
        fields.retain(|_, value| !matches!(value, Value::Null | Value::Bool(false)));
    }
    input.sort_all_objects();
    Key::builder("approved", principal).with("call").with(id).with(input.to_string()).finish()
}

fn command_key(principal: &str, session: &str, command: &str) -> Key {
    Key::builder("approved", principal).with("command").with(session).with(command).finish()
}
