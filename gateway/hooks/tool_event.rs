//! Events that are for one kind of tool, as most of Cursor's are, and the fields that they derive from the common ones.

use serde_json::{Value, json};

use super::event::EventKind;
use crate::policy::action::{Part, Target};

#[derive(Debug)]
pub struct ToolEvent {
    pub name: &'static str,
    /// When a gateway runs its hooks.
    pub kinds: &'static [EventKind],
    pub tools: ToolKind,
    pub fields: &'static [(&'static str, Derived)],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    Shell,
    Mcp,
    Read,
    Edit,
    Agent,
}

/// A field of a hook's input. The texts are JSON pointers into that, and a field whose source is absent is left out.
#[derive(Debug)]
pub enum Derived {
    Copy(&'static str),
    /// As a string of JSON.
    Encoded(&'static str),
    /// Without `MCP:`.
    BareName(&'static str),
    /// The old and new texts of the call.
    Edits,
    /// Unless an earlier row has set the field.
    Fixed(fn() -> Value),
}

impl ToolKind {
    pub(super) fn has(self, part: &Part) -> bool {
        match self {
            Self::Shell => matches!(&*part.tool, "Bash" | "PowerShell"),
            Self::Mcp => part.names().any(|name| name.starts_with("mcp_")),
            Self::Read => part.tool == "Read",
            Self::Edit => matches!(&*part.tool, "Write" | "Edit" | "NotebookEdit"),
            Self::Agent => part.tool == "Agent",
        }
    }

    /// What a matcher is held against, where that is not the tool's name.
    pub(super) fn subject(self, part: &Part) -> Option<&str> {
        match (self, part.actions.first().map(|action| &action.target)) {
            (Self::Shell, _) => Some(part.input["command"].as_str().unwrap_or_default()),
            (Self::Agent, Some(Target::Delegate(kind))) => Some(kind),
            _ => None,
        }
    }
}

pub(super) fn derive(input: &mut Value, fields: &[(&str, Derived)]) {
    for (name, field) in fields {
        let value = match field {
            Derived::Copy(pointer) => input.pointer(pointer).cloned(),
            Derived::Encoded(pointer) => input.pointer(pointer).map(|own| own.to_string().into()),
            Derived::BareName(pointer) => input
                .pointer(pointer)
                .and_then(Value::as_str)
                .map(|own| own.trim_start_matches("MCP:").into()),
            Derived::Edits => Some(edits(&input["tool_input"])),
            Derived::Fixed(value) => input.get(name).is_none().then(value),
        };
        if let Some(value) = value {
            input[name] = value;
        }
    }
}

fn edits(call: &Value) -> Value {
    let text = |names: &[&str]| names.iter().find_map(|name| call[name].as_str()).unwrap_or_default();
    let single =
        || json!([{"old_string": text(&["old_string"]), "new_string": text(&["new_string", "content"])}]);
    call.get("edits").cloned().unwrap_or_else(single)
}
