//! Each agent spells an MCP tool in its own way: `mcp__s__t`, `mcp_s_t`, `s_t`, or `t` in the namespace `mcp__s`.

/// The one name of a tool in a namespace.
pub fn qualified(namespace: &str, name: &str) -> String {
    match namespace {
        "" | "functions" => name.to_owned(),
        _ if namespace.starts_with("mcp__") => {
            format!("{}__{}", namespace.trim_end_matches('_'), name.trim_start_matches('_'))
        }
        _ => format!("{namespace}.{name}"),
    }
}

pub fn has_mcp_prefix(tool: &str) -> bool {
    tool.get(.."mcp_".len()).is_some_and(|start| start.eq_ignore_ascii_case("mcp_"))
}

/// For a name that is known to be a server's tool.
pub fn with_mcp_prefix(tool: &str) -> String {
    if has_mcp_prefix(tool) { tool.to_owned() } else { format!("mcp_{tool}") }
}

/// Into its server's name and its own. Where the agent marks no border, the server's is the first word.
pub fn split_name(tool: &str) -> (&str, &str) {
    let marked = tool.strip_prefix("mcp__").map(|rest| rest.split_once("__").unwrap_or((rest, rest)));
    let unmarked =
        || tool.strip_prefix("mcp_").and_then(|rest| rest.split_once('_').or_else(|| rest.rsplit_once('-')));
    marked.or_else(unmarked).or_else(|| tool.rsplit_once('.')).unwrap_or(("tools", tool))
}

pub fn is_of_server(tool: &str, server: &str) -> bool {
    let (tool, server) = (tool.to_lowercase(), plain(server));
    match tool.strip_prefix("mcp__") {
        Some(_) => plain(split_name(&tool).0) == server,
        None => plain(tool.strip_prefix("mcp_").unwrap_or(&tool))
            .strip_prefix(&server)
            .is_some_and(|rest| rest.starts_with('_')),
    }
}

/// The same for each spelling that has the prefix.
pub fn tool_key(tool: &str) -> String {
    plain(tool.trim()).replace("__", "_")
}

/// Some agents turn the other marks in a name into `_`.
fn plain(name: &str) -> String {
    name.to_lowercase().replace(['-', '.', ' ', ':'], "_")
}
