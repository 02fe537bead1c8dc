//! The fields of the events about the tools that requests declare.

use serde::Serialize;

/// A definition that has followed another, or a first one with invisible characters.
#[derive(Clone, Debug, Serialize)]
pub struct ToolDefinition {
    pub tool: String,
    pub server: Option<String>,
    /// Its digest.
    pub definition: String,
    pub earlier_definition: Option<String>,
    pub diff: Option<String>,
    /// Code points.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub invisible: Vec<String>,
}

/// A rule keeps these definitions from the model.
#[derive(Clone, Debug, Serialize)]
pub struct ToolsWithheld {
    pub rule: String,
    pub tools: Vec<String>,
}
