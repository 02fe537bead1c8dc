//! What a call of a well-known MCP tool does, or what an unknown tool seems to. The call stays what it is, and gains inferred actions.

use serde_json::{Value, json};

use super::files::fetch_of;
use super::guessed::guessed_calls;
use super::queries::add_queries;
use super::reader::{MAX_PARTS, Read, Reader, Refused};
use super::scripts::scripts;
use crate::agents::guesses::is_harmless;
use crate::agents::mcp::{self, Machine};
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::action::{Action, Part, Target, ToolOwner};
use crate::policy::budget::{STEP, json_bytes};
use crate::policy::shell::join_quoted;
use crate::policy::word::{COMPUTED, SPLITS};

/// Holding the endings of a name against the table.
const LOOKUP_WORK: usize = 400 * STEP;

type ReadParts = fn(&Reader<'_>, Option<&Tool>) -> Read<Vec<Part>>;

/// For a tool that no profile describes. `read_parts` reads an agent's own tools.
pub(super) fn call(reader: &Reader<'_>, read_parts: ReadParts) -> Read<Part> {
    let mut part = reader.plain_call(None)?;
    let reader = &Reader { input: unwrapped(reader.input), ..*reader };
    let Reader { profile, name, input, budget, .. } = *reader;
    let may_be_mcp =
        name.starts_with("mcp_") || name.contains('.') || profile.bare_mcp_names || profile.has_open_tools();
    part.owner = if may_be_mcp { profile.owner_of(name.trim()) } else { ToolOwner::Agent };
    let (mut is_explained, mut is_dry_run) = (profile.ignores(name.trim()), false);
    if may_be_mcp && input.is_object() {
        budget.spend(LOOKUP_WORK + 128 * name.len() + 8 * reader.keys_work())?;
        for (tool, machine) in mcp::entries(&profile.mcp_tools, name.trim(), input) {
            part.is_guessed = true;
            // A name that ends in `run` or `exec` tells little, unless it has a known server's too.
            is_explained |= tool.kind != ToolKind::Shell || machine != Machine::Unknown;
            match tool.kind {
                _ if tool.is_dry_run(input) => is_dry_run = true,
                ToolKind::Sql => add_queries(reader, tool, &mut part)?,
                _ => add_inferred(reader, (tool, machine), &mut part, read_parts)?,
            }
        }
    }
    if part.actions.len() == 1 && !is_dry_run && !profile.ignores(name.trim()) {
        // Nothing tells that the tool does what it seems to, so what it writes only adds to what a file may hold.
        let machine = Some(mcp::machine_of(name, input)).filter(|own| *own != Machine::Local);
        for (tool, input) in guessed_calls(reader)? {
            let entry = (tool, machine.unwrap_or(Machine::Unknown));
            add_inferred(&Reader { input: &input, ..*reader }, entry, &mut part, read_parts)?;
        }
        part.is_guessed_from_fields = part.actions.len() > 1;
        part.is_guessed |= part.is_guessed_from_fields;
    }
    part.is_unexplained =
        !is_explained && part.owner != ToolOwner::Server && (part.is_guessed || !is_harmless(name));
    Ok(part)
}

/// Adds what the call would do as one of `tool`.
fn add_inferred(
    reader: &Reader<'_>,
    (tool, machine): (&Tool, Machine),
    part: &mut Part,
    read_parts: ReadParts,
) -> Read<()> {
    let first_change = reader.written.count();
    let actions = actions(reader, tool, machine, read_parts)?;
    if machine != Machine::Local {
        reader.written.doubt_from(first_change, reader.budget)?;
    }
    // What is left without a subject stands for a field that the call lacks.
    let named = actions.into_iter().filter(|action| action.text_bytes() > 0);
    part.actions.extend(named.map(|action| Action { inferred: true, unreadable: None, ..action }));
    Ok(())
}

/// Some servers take all their fields inside one.
fn unwrapped(input: &Value) -> &Value {
    let inner = ["params", "arguments", "args", "input", "request"].iter().find_map(|name| input.get(name));
    inner
        .filter(|inner| inner.is_object() && input.as_object().is_some_and(|all| all.len() == 1))
        .unwrap_or(input)
}

fn actions(reader: &Reader<'_>, tool: &Tool, machine: Machine, read_parts: ReadParts) -> Read<Vec<Action>> {
    let paths = tool.strings("file_path", reader.input);
    let is_address =
        |path: &&str| ["http://", "https://", "file://"].iter().any(|start| path.starts_with(start));
    let parts = match tool.kind {
        ToolKind::Shell => {
            let input = shell_input(reader, tool, machine)?;
            scripts(&Reader { input: &input, ..*reader }, tool)?
        }
        ToolKind::Read if paths.iter().all(is_address) => {
            return paths.into_iter().map(|address| fetch_of(reader, address)).collect();
        }
        ToolKind::Fetch | ToolKind::Download | ToolKind::Call => read_parts(reader, Some(tool))?,
        _ if machine == Machine::Remote => Vec::new(),
        ToolKind::Read => {
            return paths.into_iter().map(|path| Ok(Action::new(Target::Read(reader.file(path)?)))).collect();
        }
        _ => read_parts(reader, Some(tool))?,
    };
    if parts.len() > MAX_PARTS {
        return Err(Refused::TooManyParts);
    }
    Ok(parts.into_iter().flat_map(|part| part.actions).collect())
}

/// The call as one of an agent's own shell.
pub(super) fn shell_input(reader: &Reader<'_>, tool: &Tool, machine: Machine) -> Read<Value> {
    let input = reader.input;
    let (given, arguments) = (tool.entries("command", input), tool.strings("args", input));
    let arguments = if tool.program.is_some() { Vec::new() } else { arguments };
    // Quoting may make a text several times as long.
    reader.budget.keep(8 * json_bytes(input) * given.len())?;
    let mut scripts = Vec::new();
    for (key, value) in given {
        let values = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let texts: Vec<_> = values.iter().filter_map(Value::as_str).collect();
        let script = match &tool.program {
            Some(program) if value.is_string() && !program.contains(' ') => {
                format!("{program} {}", texts.concat())
            }
            Some(program) => format!("{program} {}", join_quoted(&texts)),
            None if value.is_string() || key.eq_ignore_ascii_case("commands") => texts.join("\n"),
            None => join_quoted(&texts),
        };
        let script =
            if arguments.is_empty() { script } else { format!("{script} {}", join_quoted(&arguments)) };
        // In code mode, it may be known only as the program runs.
        let script = script.replace([COMPUTED, SPLITS], "$(:)");
        scripts.push(if machine == Machine::Remote {
            join_quoted(&["ssh", "remote", &script])
        } else {
            script
        });
    }
    Ok(json!({"commands": scripts, "workdir": tool.strings("workdir", input), "shell": input["shell"]}))
}
