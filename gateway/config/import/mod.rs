//! Reading the hooks and rules in agents' own files.

mod agent_file;
mod codex_rules;
mod gemini_policy;
mod gemini_settings;
mod gemini_tools;
mod hooks;
mod opencode;
mod paths;
mod permissions;
mod precedence;
mod read;
mod starlark;
mod tool_names;

pub use paths::dialect_of;
pub use read::add;
