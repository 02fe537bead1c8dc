//! What hooks are run for, and the request in which that happens.

use std::fmt;
use std::path::Path;

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::event::Who;
use crate::policy::action::Part;
use crate::policy::path::Place;
use crate::sandbox::{Mode, SandboxSpec};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename = "Event")]
pub enum EventKind {
    PreToolUse,
    PermissionRequest,
    PostToolUse,
    PostToolUseFailure,
    UserPromptSubmit,
    Stop,
    SubagentStop,
    SessionStart,
    SubagentStart,
    PreCompact,
    Notification,
}

/// What hooks are told of the request that an event belongs to.
#[derive(Clone, Copy)]
pub struct RequestInfo<'a> {
    pub who: &'a Who,
    /// Empty if the wire does not show it. `None` for a main agent.
    pub sub_agent_type: Option<&'a str>,
    pub place: &'a Place,
    /// The agent works on this machine, as the gateway's own user.
    pub is_local: bool,
    pub model: &'a str,
    pub sandbox: Option<AgentSandbox<'a>>,
    /// What a sandbox in this project has to hide and guard.
    pub project_sandbox: &'a (dyn Fn(&Path) -> SandboxSpec + Sync),
}

/// The sandbox that the agent runs in, as its relay states it.
#[derive(Clone, Copy)]
pub struct AgentSandbox<'a> {
    pub mode: &'a str,
    /// Percent-encoded paths, separated by commas, and after `!` the exceptions within them.
    pub writable: &'a str,
}

#[derive(Clone, Copy)]
pub enum HookEvent<'a> {
    Call(ToolUse<'a>),
    Ask(ToolUse<'a>),
    Result { call: ToolUse<'a>, text: &'a str, has_failed: bool },
    Prompt(&'a str),
    Stop { prompt: &'a str, last_message: &'a str, sent_back: usize },
    Start { source: &'a str },
    Compaction { trigger: &'a str },
    Question { message: &'a str, id: &'a str },
    Halt { message: &'a str },
}

#[derive(Clone, Copy)]
pub struct ToolUse<'a> {
    pub id: &'a str,
    pub native_name: &'a str,
    pub native_input: &'a Value,
    /// A hook runs once, for the first of these that it matches.
    pub parts: &'a [Part],
}

impl EventKind {
    pub const ON_RESULTS: [Self; 2] = [Self::PostToolUse, Self::PostToolUseFailure];
    pub const ON_PROMPTS: [Self; 3] = [Self::UserPromptSubmit, Self::SessionStart, Self::SubagentStart];

    pub fn is_about_a_call(self) -> bool {
        matches!(self, Self::PreToolUse | Self::PermissionRequest) || Self::ON_RESULTS.contains(&self)
    }

    pub fn only_observes(self) -> bool {
        self == Self::Notification
    }
}

impl fmt::Display for EventKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl HookEvent<'_> {
    pub fn kind(&self, is_sub_agent: bool) -> EventKind {
        match self {
            Self::Call(_) => EventKind::PreToolUse,
            Self::Ask(_) => EventKind::PermissionRequest,
            Self::Result { has_failed: false, .. } => EventKind::PostToolUse,
            Self::Result { .. } => EventKind::PostToolUseFailure,
            Self::Prompt(_) => EventKind::UserPromptSubmit,
            Self::Stop { .. } if is_sub_agent => EventKind::SubagentStop,
            Self::Stop { .. } => EventKind::Stop,
            Self::Start { .. } if is_sub_agent => EventKind::SubagentStart,
            Self::Start { .. } => EventKind::SessionStart,
            Self::Compaction { .. } => EventKind::PreCompact,
            Self::Question { .. } | Self::Halt { .. } => EventKind::Notification,
        }
    }

    pub fn call(&self) -> Option<&ToolUse<'_>> {
        if let Self::Call(call) | Self::Ask(call) | Self::Result { call, .. } = self {
            Some(call)
        } else {
            None
        }
    }
}

impl AgentSandbox<'_> {
    pub(super) fn lets_write(&self, folder: &Path) -> bool {
        let decide = |item: &str| {
            let path = percent_decode_str(item.trim_start_matches('!')).decode_utf8_lossy();
            (!path.is_empty() && folder.starts_with(&*path)).then(|| (path.len(), !item.starts_with('!')))
        };
        self.mode == Mode::FullAccess.to_string()
            || self.writable.split(',').filter_map(decide).max().is_some_and(|(_, is_writable)| is_writable)
    }
}
