//! Shell hooks: which apply, what they are told, running them, and what their replies mean.

mod environment;
mod matcher;
mod reply;
mod runner;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::policy::action::{Part, digest};

pub use matcher::Matcher;
pub use reply::{Folded, Run};
pub use runner::{Runner, Turnstile};

#[derive(Debug)]
pub struct Hook {
    pub event: Event,
    pub matcher: Matcher,
    pub command: String,
    pub folder: PathBuf,
    pub timeout: Duration,
    pub on_error: OnError,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Event {
    PreToolUse,
    PostToolUse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Deny,
    Ignore,
}

/// In configured order.
#[derive(Debug, Default)]
pub struct Hooks(pub Vec<Arc<Hook>>);

impl Hooks {
    pub fn has(&self, event: Event) -> bool {
        self.0.iter().any(|hook| hook.event == event)
    }

    /// Tells one set of hooks for the event from another.
    pub fn digest(&self, event: Event) -> String {
        let own = self.0.iter().filter(|hook| hook.event == event);
        let described: Vec<_> = own.map(|hook| (&hook.command, &hook.matcher)).collect();
        digest(&format!("{described:?}"))[..16].to_owned()
    }

    pub fn matching<'a>(&'a self, event: Event, part: &'a Part) -> impl Iterator<Item = &'a Arc<Hook>> {
        self.0.iter().filter(move |hook| hook.applies(event, part))
    }
}

impl Hook {
    pub fn applies(&self, event: Event, part: &Part) -> bool {
        self.event == event && self.matcher.matches(part)
    }
}

/// The call that a hook is run for.
pub struct Occasion<'a> {
    pub principal: &'a str,
    pub agent: &'a str,
    pub session: &'a str,
    pub sub_agent: &'a str,
    pub cwd: Option<&'a str>,
    pub call_id: &'a str,
    pub native_name: &'a str,
    pub native_input: &'a Value,
    /// The call's result, once there is one.
    pub response: Option<&'a str>,
}

impl Occasion<'_> {
    /// Claude Code's JSON, with Crush's name for the event and toolgate's own object.
    fn stdin(&self, event: Event, part: &Part) -> String {
        let actions: Vec<_> = part.actions.iter().map(|action| action.describe(part)).collect();
        let mut input = json!({
            "hook_event_name": event,
            "event": event,
            "session_id": self.session,
            "transcript_path": "",
            "cwd": self.cwd.unwrap_or_default(),
            "permission_mode": "default",
            "tool_name": part.tool,
            "tool_input": part.input,
            "tool_use_id": self.call_id,
            "toolgate": {
                "agent": self.agent,
                "principal": self.principal,
                "native_name": self.native_name,
                "native_input": self.native_input,
                "actions": actions,
            },
        });
        if !self.sub_agent.is_empty() {
            input["agent_id"] = self.sub_agent.into();
        }
        if let Some(response) = self.response {
            input["tool_response"] = response.into();
        }
        format!("{input}\n")
    }
}
