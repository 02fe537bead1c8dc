//! Whose protocol a hook speaks. Each dialect is one row of data, and no other code asks which it is.

use std::fmt;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cursor;
use super::event::EventKind;
use super::protocol::{
    Exit, ExtraField, FileFormat, InputFormat, InputShape, MatcherSyntax, McpStyle, Protocol, ReplyFormat,
    ResultShape, Tool, Tools, Variable,
};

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
    Cursor,
    Opencode,
}

impl Dialect {
    pub const ALL: [Self; 7] = [
        Self::Toolgate,
        Self::ClaudeCode,
        Self::Codex,
        Self::GeminiCli,
        Self::Crush,
        Self::Cursor,
        Self::Opencode,
    ];

    pub fn protocol(self) -> &'static Protocol {
        match self {
            Self::Toolgate => &TOOLGATE,
            Self::ClaudeCode => &CLAUDE_CODE,
            Self::Codex => &CODEX,
            Self::GeminiCli => &GEMINI_CLI,
            Self::Crush => &CRUSH,
            Self::Cursor => &CURSOR,
            Self::Opencode => &OPENCODE,
        }
    }

    pub fn events(self) -> &'static [(&'static str, EventKind)] {
        self.protocol().events
    }

    pub fn event_names(self) -> impl Iterator<Item = &'static str> {
        self.events()
            .iter()
            .map(|(name, _)| *name)
            .chain(self.protocol().tool_events.iter().map(|own| own.name))
    }

    pub fn event_named(self, name: &str) -> Option<EventKind> {
        let name = name.trim().replace(['_', '-'], "");
        self.events().iter().find(|(own, _)| own.eq_ignore_ascii_case(&name)).map(|(_, kind)| *kind)
    }

    pub(super) fn name_of(self, kind: EventKind) -> &'static str {
        self.events().iter().find(|(_, own)| *own == kind).map_or("", |(name, _)| name)
    }

    pub fn default_timeout(self, kind: EventKind) -> Duration {
        let Protocol { timeout, event_timeouts, .. } = self.protocol();
        event_timeouts.iter().find(|(own, _)| *own == kind).map_or(*timeout, |(_, timeout)| *timeout)
    }

    pub fn shell(self) -> &'static str {
        self.protocol().shell
    }
}

impl fmt::Display for Dialect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

const FOLDER_FIELDS: &[&str] = &["workdir", "working_dir", "dir_path"];
const STOPS: &[EventKind] = &[EventKind::Stop, EventKind::SubagentStop];

/// The other rows take from this one what they do not state.
const TOOLGATE: Protocol = Protocol {
    events: &[
        ("PreToolUse", EventKind::PreToolUse),
        ("PermissionRequest", EventKind::PermissionRequest),
        ("PostToolUse", EventKind::PostToolUse),
        ("PostToolUseFailure", EventKind::PostToolUseFailure),
        ("UserPromptSubmit", EventKind::UserPromptSubmit),
        ("Stop", EventKind::Stop),
        ("SubagentStop", EventKind::SubagentStop),
        ("SessionStart", EventKind::SessionStart),
        ("SubagentStart", EventKind::SubagentStart),
        ("PreCompact", EventKind::PreCompact),
        ("Notification", EventKind::Notification),
    ],
    tool_events: &[],
    shell: "/bin/sh",
    timeout: Duration::from_secs(30),
    event_timeouts: &[],
    runs_duplicates: true,
    variables: &[],
    file: FileFormat {
        folder: None,
        name: None,
        has_comments: false,
        has_trailing_commas: false,
        has_env: false,
        runs_in_own_folder: false,
        loop_limit: None,
        timeout_unit: Duration::from_secs(1),
        short_timeout_hint: None,
        quoted_variables: &[],
    },
    matcher: MatcherSyntax {
        list_marks: Some("_ ,|-"),
        list_ignores_case: true,
        usual_tools: &["Bash", "Read", "Edit", "Write", "WebFetch", "Agent"],
    },
    tools: Tools {
        known: &[],
        multi_edit: None,
        deletion: None,
        mcp_style: McpStyle::TwoUnderscores,
        matches_native_names: true,
        keeps_own_names: false,
        result: ResultShape::Text,
    },
    input: InputFormat {
        always_has_cwd: false,
        extra_fields: &[],
        derived_fields: &[],
        stop_prompt_field: None,
        stop_message_field: "last_assistant_message",
        question_type: "permission_prompt",
        failures_are_results: true,
    },
    reply: ReplyFormat {
        exit_codes: &[(2, Exit::Deny), (49, Exit::Halt)],
        reads_json_at_any_exit: false,
        mixes_streams: false,
        own_fields: &[],
        can_halt: true,
        needs_json: false,
        allow_approves: true,
        merges_rewrites: false,
        text_is_context: &EventKind::ON_PROMPTS,
        objection_is_context: &[],
        context_is_objection: STOPS,
    },
};

/// What the agents' rows have in common.
const AGENT: Protocol = Protocol {
    shell: "bash",
    runs_duplicates: false,
    matcher: MatcherSyntax { list_marks: None, list_ignores_case: false, ..TOOLGATE.matcher },
    tools: Tools { matches_native_names: false, ..TOOLGATE.tools },
    input: InputFormat { always_has_cwd: true, ..TOOLGATE.input },
    reply: ReplyFormat {
        exit_codes: &[(1, Exit::Warn), (2, Exit::Deny), (49, Exit::Halt)],
        context_is_objection: &[],
        ..TOOLGATE.reply
    },
    ..TOOLGATE
};

const CLAUDE_CODE: Protocol = Protocol {
    shell: "/bin/sh",
    timeout: Duration::from_mins(10),
    event_timeouts: &[(EventKind::UserPromptSubmit, Duration::from_secs(30))],
    variables: &[("CLAUDE_PROJECT_DIR", Variable::Project)],
    file: FileFormat { folder: Some(".claude"), has_env: true, ..AGENT.file },
    matcher: MatcherSyntax { list_marks: Some("_ ,|-"), ..AGENT.matcher },
    tools: Tools {
        known: &[
            Tool::new("Bash", "Bash").result(ResultShape::ProcessOutput),
            Tool::new("Read", "Read").result(ResultShape::FileContent),
            Tool::new("Write", "Write").result(ResultShape::FileChange),
            Tool::new("Edit", "Edit").result(ResultShape::FileChange),
            Tool::new("Agent", "Agent").aliases(&["Task"]),
        ],
        multi_edit: Some("MultiEdit"),
        ..AGENT.tools
    },
    input: InputFormat { failures_are_results: false, ..AGENT.input },
    reply: ReplyFormat {
        reads_json_at_any_exit: true,
        text_is_context: &[EventKind::UserPromptSubmit, EventKind::SessionStart],
        objection_is_context: &EventKind::ON_RESULTS,
        context_is_objection: STOPS,
        ..AGENT.reply
    },
    ..AGENT
};

const CODEX: Protocol = Protocol {
    timeout: Duration::from_mins(10),
    variables: &[("CLAUDE_PROJECT_DIR", Variable::Project)],
    file: FileFormat { folder: Some(".codex"), ..AGENT.file },
    matcher: MatcherSyntax { list_marks: Some("_|"), ..AGENT.matcher },
    tools: Tools {
        known: &[
            Tool::new("Bash", "Bash").input(InputShape::OnlyField("command")),
            Tool::new("Write", "apply_patch").aliases(&["Edit", "Write"]).input(InputShape::Patch("command")),
            Tool::new("Edit", "apply_patch").aliases(&["Edit", "Write"]).input(InputShape::Patch("command")),
            Tool::new("NotebookEdit", "apply_patch")
                .aliases(&["Edit", "Write"])
                .input(InputShape::Patch("command")),
            Tool::new("Agent", "spawn_agent")
                .aliases(&["Agent"])
                .input(InputShape::Renamed(&["subagent_type"], "agent_type")),
        ],
        ..AGENT.tools
    },
    input: InputFormat { extra_fields: &[("turn_id", ExtraField::Empty)], ..AGENT.input },
    reply: ReplyFormat { allow_approves: false, ..AGENT.reply },
    ..AGENT
};

const GEMINI_CLI: Protocol = Protocol {
    events: &[
        ("BeforeTool", EventKind::PreToolUse),
        ("AfterTool", EventKind::PostToolUse),
        ("BeforeAgent", EventKind::UserPromptSubmit),
        ("AfterAgent", EventKind::Stop),
        ("SessionStart", EventKind::SessionStart),
        ("PreCompress", EventKind::PreCompact),
        ("Notification", EventKind::Notification),
    ],
    timeout: Duration::from_mins(1),
    variables: &[
        ("GEMINI_PROJECT_DIR", Variable::Project),
        ("CLAUDE_PROJECT_DIR", Variable::Project),
        ("GEMINI_CWD", Variable::Field("/cwd")),
        ("GEMINI_SESSION_ID", Variable::Field("/session_id")),
    ],
    file: FileFormat {
        folder: Some(".gemini"),
        has_comments: true,
        timeout_unit: Duration::from_millis(1),
        short_timeout_hint: Some("Gemini CLI counts in milliseconds"),
        quoted_variables: &["GEMINI_PROJECT_DIR", "CLAUDE_PROJECT_DIR"],
        ..AGENT.file
    },
    matcher: MatcherSyntax {
        usual_tools: &["run_shell_command", "read_file", "write_file", "replace", "web_fetch"],
        ..AGENT.matcher
    },
    tools: Tools {
        known: &[
            Tool::new("Bash", "run_shell_command").input(InputShape::Renamed(FOLDER_FIELDS, "dir_path")),
            Tool::new("Read", "read_file"),
            Tool::new("Write", "write_file"),
            Tool::new("Edit", "replace"),
            Tool::new("NotebookEdit", "replace"),
            Tool::new("Grep", "grep_search")
                .aliases(&["search_file_content"])
                .input(InputShape::Renamed(&["path"], "dir_path")),
            Tool::new("Glob", "glob").input(InputShape::Renamed(&["path"], "dir_path")),
            Tool::new("WebFetch", "web_fetch").input(InputShape::UrlInPrompt),
            Tool::new("Agent", "invoke_agent").input(InputShape::Renamed(&["subagent_type"], "agent_name")),
        ],
        mcp_style: McpStyle::OneUnderscore,
        keeps_own_names: true,
        result: ResultShape::LlmContent,
        ..AGENT.tools
    },
    input: InputFormat {
        extra_fields: &[("timestamp", ExtraField::Now)],
        stop_prompt_field: Some("prompt"),
        stop_message_field: "prompt_response",
        question_type: "ToolPermission",
        ..AGENT.input
    },
    reply: ReplyFormat {
        reads_json_at_any_exit: true,
        mixes_streams: true,
        allow_approves: false,
        merges_rewrites: true,
        text_is_context: &[],
        ..AGENT.reply
    },
    ..AGENT
};

const CRUSH: Protocol = Protocol {
    events: &[("PreToolUse", EventKind::PreToolUse)],
    variables: &[
        ("CRUSH", Variable::Text("1")),
        ("AGENT", Variable::Text("crush")),
        ("AI_AGENT", Variable::Text("crush")),
        ("CRUSH_PROJECT_DIR", Variable::Project),
        ("CRUSH_CWD", Variable::Field("/cwd")),
        ("CRUSH_SESSION_ID", Variable::Field("/session_id")),
        ("CRUSH_EVENT", Variable::Field("/event")),
        ("CRUSH_TOOL_NAME", Variable::Field("/tool_name")),
        ("CRUSH_TOOL_INPUT_COMMAND", Variable::Field("/tool_input/command")),
        ("CRUSH_TOOL_INPUT_FILE_PATH", Variable::Field("/tool_input/file_path")),
    ],
    file: FileFormat { name: Some("crush.json"), ..AGENT.file },
    matcher: MatcherSyntax { usual_tools: &["bash", "view", "edit", "write", "fetch"], ..AGENT.matcher },
    tools: Tools {
        known: &[
            Tool::new("Bash", "bash").input(InputShape::Renamed(FOLDER_FIELDS, "working_dir")),
            Tool::new("Read", "view"),
            Tool::new("Write", "write"),
            Tool::new("Edit", "edit"),
            Tool::new("NotebookEdit", "edit"),
            Tool::new("Grep", "grep"),
            Tool::new("Glob", "glob"),
            Tool::new("WebFetch", "fetch"),
            Tool::new("Agent", "agent"),
        ],
        multi_edit: Some("multiedit"),
        mcp_style: McpStyle::OneUnderscore,
        keeps_own_names: true,
        ..AGENT.tools
    },
    reply: ReplyFormat { merges_rewrites: true, ..AGENT.reply },
    ..AGENT
};

const CURSOR: Protocol = Protocol {
    events: &[
        ("preToolUse", EventKind::PreToolUse),
        ("postToolUse", EventKind::PostToolUse),
        ("postToolUseFailure", EventKind::PostToolUseFailure),
        ("beforeSubmitPrompt", EventKind::UserPromptSubmit),
        ("stop", EventKind::Stop),
        ("subagentStop", EventKind::SubagentStop),
        ("sessionStart", EventKind::SessionStart),
        ("preCompact", EventKind::PreCompact),
    ],
    tool_events: &cursor::TOOL_EVENTS,
    timeout: Duration::from_mins(1),
    variables: &[("CURSOR_PROJECT_DIR", Variable::Project), ("CLAUDE_PROJECT_DIR", Variable::Project)],
    file: FileFormat {
        folder: Some(".cursor"),
        has_comments: true,
        runs_in_own_folder: true,
        loop_limit: Some(5),
        ..AGENT.file
    },
    matcher: MatcherSyntax { usual_tools: &["Shell", "Write", "Delete"], ..AGENT.matcher },
    tools: Tools {
        known: &[
            Tool::new("Bash", "Shell").input(InputShape::Renamed(FOLDER_FIELDS, "working_directory")),
            Tool::new("PowerShell", "Shell"),
            Tool::new("Edit", "Write").aliases(&["Edit", "StrReplace"]),
            Tool::new("NotebookEdit", "Write"),
            Tool::new("Agent", "Task"),
        ],
        deletion: Some("Delete"),
        mcp_style: McpStyle::ToolAlone,
        ..AGENT.tools
    },
    input: InputFormat {
        extra_fields: &[
            ("generation_id", ExtraField::Empty),
            ("cursor_version", ExtraField::Empty),
            ("workspace_roots", ExtraField::Projects),
        ],
        derived_fields: &cursor::COMMON_FIELDS,
        failures_are_results: false,
        ..AGENT.input
    },
    reply: ReplyFormat {
        own_fields: &cursor::REPLY_FIELDS,
        can_halt: false,
        needs_json: true,
        allow_approves: false,
        text_is_context: &[],
        context_is_objection: STOPS,
        ..AGENT.reply
    },
    ..AGENT
};

/// Its files have rules, and no hooks.
const OPENCODE: Protocol = Protocol {
    events: &[],
    file: FileFormat {
        folder: Some(".opencode"),
        name: Some("opencode.json"),
        has_trailing_commas: true,
        ..AGENT.file
    },
    ..AGENT
};
