//! Whose protocol a hook speaks, and where the protocols differ in more than a tool's name.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Event;

/// Each goes by the name of its agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Dialect {
    Toolgate,
    #[serde(alias = "claude")]
    ClaudeCode,
    Codex,
    #[serde(alias = "gemini")]
    GeminiCli,
    Crush,
}

const CLAUDE_EVENTS: [(&str, Event); 11] = [
    ("PreToolUse", Event::PreToolUse),
    ("PermissionRequest", Event::PermissionRequest),
    ("PostToolUse", Event::PostToolUse),
    ("PostToolUseFailure", Event::PostToolUseFailure),
    ("UserPromptSubmit", Event::UserPromptSubmit),
    ("Stop", Event::Stop),
    ("SubagentStop", Event::SubagentStop),
    ("SessionStart", Event::SessionStart),
    ("SubagentStart", Event::SubagentStart),
    ("PreCompact", Event::PreCompact),
    ("Notification", Event::Notification),
];
const GEMINI_EVENTS: [(&str, Event); 7] = [
    ("BeforeTool", Event::PreToolUse),
    ("AfterTool", Event::PostToolUse),
    ("BeforeAgent", Event::UserPromptSubmit),
    ("AfterAgent", Event::Stop),
    ("SessionStart", Event::SessionStart),
    ("PreCompress", Event::PreCompact),
    ("Notification", Event::Notification),
];

impl Dialect {
    /// Those that a gateway can tell from the wire.
    pub fn events(self) -> &'static [(&'static str, Event)] {
        match self {
            Self::GeminiCli => &GEMINI_EVENTS,
            Self::Crush => &CLAUDE_EVENTS[..1],
            Self::Toolgate | Self::ClaudeCode | Self::Codex => &CLAUDE_EVENTS,
        }
    }

    pub fn event_named(self, name: &str) -> Option<Event> {
        let name = name.trim().replace(['_', '-'], "");
        self.events().iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)).map(|(_, event)| *event)
    }

    pub(super) fn name_of(self, event: Event) -> &'static str {
        self.events().iter().find(|(_, own)| *own == event).map_or("", |(name, _)| name)
    }

    pub fn timeout_unit(self) -> Duration {
        if self == Self::GeminiCli { Duration::from_millis(1) } else { Duration::from_secs(1) }
    }

    pub fn default_timeout(self, event: Event) -> Duration {
        Duration::from_secs(match (self, event) {
            (Self::Toolgate | Self::Crush, _) | (Self::ClaudeCode, Event::UserPromptSubmit) => 30,
            (Self::GeminiCli, _) => 60,
            (Self::ClaudeCode | Self::Codex, _) => 600,
        })
    }

    pub fn shell(self) -> &'static str {
        if matches!(self, Self::Toolgate | Self::ClaudeCode) { "/bin/sh" } else { "bash" }
    }

    /// Elsewhere an allow only says that the hook has no objection.
    pub(super) fn allow_approves(self, event: Event) -> bool {
        event == Event::PermissionRequest || !matches!(self, Self::Codex | Self::GeminiCli)
    }

    pub(super) fn takes_text_as_context(self, event: Event) -> bool {
        Event::ON_PROMPTS.contains(&event)
            && !matches!((self, event), (Self::GeminiCli, _) | (Self::ClaudeCode, Event::SubagentStart))
    }

    pub(super) fn reads_json_at_any_exit(self) -> bool {
        matches!(self, Self::ClaudeCode | Self::GeminiCli)
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
