//! The names of MCP tools, and the limits that a policy puts on servers and definitions.

mod limits;
mod names;

pub use limits::{Breach, DIGEST_LENGTH, Declared, DeclaredTool, ToolLimits};
pub use names::{has_mcp_prefix, is_of_server, qualified, split_name, tool_key, with_mcp_prefix};
