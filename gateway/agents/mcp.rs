//! Which entries describe an MCP tool, whatever its server is called and however the agent spells it.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use super::tools::{Tool, ToolKind};

/// How far from the end of a name the tool's own part may start.
const MAX_NAME_BYTES: usize = 128;

/// The keys are explained in the file.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    local_servers: Vec<String>,
    remote_servers: Vec<String>,
    remote_fields: Vec<String>,
    runs_no_query: Vec<String>,
    mcp_tools: Vec<Tool>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/mcp-tools.toml")).expect("the built-in table is valid")
});

/// Where a tool's files and commands are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Machine {
    Local,
    /// Nothing tells, so they may be local.
    Unknown,
    Remote,
}

/// The entries for a call. `own` are those of the user's profiles.
pub(super) fn entries<'a>(own: &'a [Arc<Tool>], name: &str, input: &Value) -> Vec<(&'a Tool, Machine)> {
    let endings = endings(name);
    let server_of = |tool: &Tool| {
        let named =
            endings.iter().find(|(_, ending)| tool.names.iter().any(|own| letters(own).eq(ending.chars())));
        named.filter(|_| tool.fits(input)).map(|(server, _)| *server)
    };
    let own = own.iter().filter(|tool| server_of(tool).is_some()).map(|tool| (&**tool, Machine::Local));
    let known = TABLE.mcp_tools.iter().filter_map(|tool| {
        let server = server_of(tool)?;
        let is_no_query = tool.kind == ToolKind::Sql && has_word(server, &TABLE.runs_no_query);
        (!is_no_query).then(|| (tool, machine(server, input)))
    });
    own.chain(known).collect()
}

/// For a tool that no entry describes. All before the last part of its name may be the server's.
pub(super) fn machine_of(name: &str, input: &Value) -> Machine {
    machine(
        name.rsplit_once("__").or_else(|| name.rsplit_once(['_', '.'])).map_or("", |(server, _)| server),
        input,
    )
}

fn machine(server: &str, input: &Value) -> Machine {
    if has_word(server, &TABLE.remote_servers) {
        Machine::Remote
    } else if has_word(server, &TABLE.local_servers) {
        Machine::Local
    } else if TABLE.remote_fields.iter().any(|field| input.get(field).is_some()) {
        Machine::Remote
    } else {
        Machine::Unknown
    }
}

/// Each way to split a name before a word, from the longest ending on. Not every agent shows where the server's name ends.
fn endings(name: &str) -> Vec<(&str, String)> {
    let bytes = name.as_bytes();
    let starts_word = |at: &usize| {
        let before = at.checked_sub(1).map_or(b'_', |before| bytes[before]);
        bytes[*at].is_ascii_alphanumeric()
            && (!before.is_ascii_alphanumeric()
                || (before.is_ascii_lowercase() && bytes[*at].is_ascii_uppercase()))
    };
    let starts = (name.len().saturating_sub(MAX_NAME_BYTES)..name.len()).filter(starts_word);
    starts.map(|at| (&name[..at], letters(&name[at..]).collect())).collect()
}

/// So that `read_file`, `read-file` and `readFile` are one name.
pub(super) fn letters(name: &str) -> impl Iterator<Item = char> {
    name.chars().filter(|letter| letter.is_alphanumeric()).map(|letter| letter.to_ascii_lowercase())
}

fn has_word(text: &str, words: &[String]) -> bool {
    let mut own = text.split(|letter: char| !letter.is_alphanumeric());
    own.any(|own| words.iter().any(|word| word.eq_ignore_ascii_case(own)))
}
