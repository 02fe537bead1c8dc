//! The longer cells of Cursor's row in the table of dialects.

use serde_json::json;

use super::event::EventKind::{PostToolUse, PreToolUse};
use super::tool_event::Derived::{self, BareName, Copy, Edits, Encoded, Fixed};
use super::tool_event::{ToolEvent, ToolKind};

type Field = (&'static str, Derived);

const COMMAND: Field = ("command", Copy("/tool_input/command"));
const FILE: Field = ("file_path", Copy("/tool_input/file_path"));
const MCP_NAME: Field = ("tool_name", BareName("/tool_name"));
const MCP_INPUT: Field = ("tool_input", Encoded("/tool_input"));

pub const COMMON_FIELDS: [Field; 6] = [
    ("conversation_id", Copy("/session_id")),
    ("user_email", Fixed(|| json!(null))),
    ("attachments", Fixed(|| json!([]))),
    ("tool_output", Copy("/tool_response")),
    ("error_message", Copy("/error")),
    ("subagent_type", Copy("/agent_type")),
];

pub const TOOL_EVENTS: [ToolEvent; 7] = [
    ToolEvent {
        name: "beforeShellExecution",
        kinds: &[PreToolUse],
        tools: ToolKind::Shell,
        fields: &[COMMAND, ("cwd", Copy("/tool_input/working_directory"))],
    },
    ToolEvent {
        name: "afterShellExecution",
        kinds: &[PostToolUse],
        tools: ToolKind::Shell,
        fields: &[COMMAND, ("output", Copy("/tool_response"))],
    },
    ToolEvent {
        name: "beforeMCPExecution",
        kinds: &[PreToolUse],
        tools: ToolKind::Mcp,
        fields: &[MCP_NAME, MCP_INPUT],
    },
    ToolEvent {
        name: "afterMCPExecution",
        kinds: &[PostToolUse],
        tools: ToolKind::Mcp,
        fields: &[MCP_NAME, MCP_INPUT, ("result_json", Encoded("/tool_response"))],
    },
    // Only the result has the file's content, and a deny there still keeps it from the model.
    ToolEvent {
        name: "beforeReadFile",
        kinds: &[PreToolUse, PostToolUse],
        tools: ToolKind::Read,
        fields: &[FILE, ("content", Copy("/tool_response")), ("content", Fixed(|| json!("")))],
    },
    ToolEvent {
        name: "afterFileEdit",
        kinds: &[PostToolUse],
        tools: ToolKind::Edit,
        fields: &[FILE, ("edits", Edits)],
    },
    ToolEvent {
        name: "subagentStart",
        kinds: &[PreToolUse],
        tools: ToolKind::Agent,
        fields: &[
            ("subagent_type", Copy("/tool_input/subagent_type")),
            ("prompt", Copy("/tool_input/prompt")),
            ("task", Copy("/tool_input/prompt")),
        ],
    },
];

/// The first of those for a reason counts, so the model gets the one that is meant for it.
pub const REPLY_FIELDS: [(&str, &str); 8] = [
    ("permission", "decision"),
    ("agent_message", "reason"),
    ("agentMessage", "reason"),
    ("user_message", "reason"),
    ("userMessage", "reason"),
    ("additional_context", "context"),
    ("followup_message", "context"),
    ("updated_mcp_tool_output", "updated_output"),
];
