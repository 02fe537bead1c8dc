//! Which reader each kind of tool gets.

use std::sync::Arc;

use serde_json::{Value, json};

use super::files::{fetch, files, globs, patch, refactor, search};
use super::functions;
use super::loose_input::hidden_meaning;
use super::mcp;
use super::moves::moved;
use super::named::named_parts;
use super::queries::add_queries;
use super::reader::{MAX_PARTS, Read, Reader, Refused};
use super::scripts::{OTHER_LANGUAGE, scripts};
use crate::agents::mcp::Machine;
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::EarlierCode;
use crate::policy::action::{Action, Part, Target};
use crate::policy::path::FilePath;

pub(super) fn parts(reader: &Reader<'_>, tool: Option<&Tool>) -> Read<Vec<Part>> {
    let Some(tool) = tool else { return Ok(vec![mcp::call(reader, parts)?]) };
    if let Some(cause) = hidden_meaning(reader, tool)? {
        return Ok(vec![unreadable(reader, tool, cause)?]);
    }
    let named = named_parts(reader, tool)?;
    // A monitor has an address in the place of its command, and a fetch may have a list of them.
    if matches!(tool.kind, ToolKind::Shell | ToolKind::Fetch)
        && !named.is_empty()
        && reader.input.is_object()
        && tool.entries(tool.main_field(), reader.input).is_empty()
    {
        return Ok(named);
    }
    let mut parts = main_parts(reader, tool)?;
    parts.extend(named);
    Ok(parts)
}

/// A part that any rule for this kind of tool could have stopped.
fn unreadable(reader: &Reader<'_>, tool: &Tool, cause: &str) -> Read<Part> {
    let (name, target) = match tool.kind {
        ToolKind::Read => ("Read", Target::Read(FilePath::default())),
        ToolKind::Edit => ("Edit", Target::Write(FilePath::default())),
        ToolKind::Fetch => ("WebFetch", Target::Fetch(String::new())),
        // A script or a sub-agent may do anything.
        _ => ("Bash", Target::Execute(Arc::default())),
    };
    let name = if tool.kind == ToolKind::Agent { "Agent" } else { name };
    reader.part(tool, name, [], vec![Action::unreadable(target, cause)])
}

fn main_parts(reader: &Reader<'_>, tool: &Tool) -> Read<Vec<Part>> {
    let is_view = || reader.input.get("command").and_then(Value::as_str) == Some("view");
    let has_content = || !tool.strings("content", reader.input).is_empty();
    Ok(match tool.kind {
        ToolKind::Shell if tool.program.is_some() => {
            let input = mcp::shell_input(reader, tool, Machine::Local)?;
            let mut earlier_code =
                Vec::from_iter(tool.prelude.clone().map(|text| EarlierCode { text, has_failed: false }));
            if tool.prelude.is_some() {
                earlier_code.extend((reader.find_process)(&Value::Null)?.code);
            }
            let mut all = scripts(&Reader { input: &input, earlier_code: &earlier_code, ..*reader }, tool)?;
            if let Some(part) = all.first_mut().filter(|_| tool.prelude.is_some()) {
                let code = tool.strings("command", reader.input).join("\n");
                part.actions.extend(functions::inferred_actions(reader, &code, parts)?);
            }
            all
        }
        ToolKind::Shell | ToolKind::ShellInput | ToolKind::PowerShell => scripts(reader, tool)?,
        ToolKind::Read => files(reader, tool, "Read", Target::Read)?,
        ToolKind::ReadMany => globs(reader, tool)?,
        ToolKind::Refactor => vec![refactor(reader, tool)?],
        ToolKind::Editor if is_view() => files(reader, tool, "Read", Target::Read)?,
        // An agent may guess the command from the other fields.
        ToolKind::Editor if !reader.input["command"].is_string() => {
            let mut parts = files(reader, tool, if has_content() { "Write" } else { "Edit" }, Target::Write)?;
            parts.extend(files(reader, tool, "Read", Target::Read)?);
            parts
        }
        ToolKind::Editor if has_content() => files(reader, tool, "Write", Target::Write)?,
        ToolKind::Write => files(reader, tool, "Write", Target::Write)?,
        ToolKind::Edit | ToolKind::Editor => files(reader, tool, "Edit", Target::Write)?,
        ToolKind::Move | ToolKind::Copy | ToolKind::Delete => vec![moved(reader, tool)?],
        ToolKind::Sql => {
            let mut part = reader.plain_call(None)?;
            add_queries(reader, tool, &mut part)?;
            vec![part]
        }
        ToolKind::Search => vec![search(reader, tool)?],
        ToolKind::Patch => patch(reader, tool)?,
        ToolKind::Fetch => vec![fetch(reader, tool)?],
        ToolKind::Download => {
            [fetch(reader, tool)?].into_iter().chain(files(reader, tool, "Write", Target::Write)?).collect()
        }
        ToolKind::Agent => {
            let kind =
                tool.strings("subagent_type", reader.input).first().copied().unwrap_or("general-purpose");
            vec![reader.part(tool, "Agent", [], vec![Action::new(Target::Delegate(kind.to_owned()))])?]
        }
        ToolKind::Parallel => parallel(reader)?,
        ToolKind::Wrapper => wrapped(reader, tool)?,
        ToolKind::Program => vec![reader.plain_call(Some("it is a program inside another call"))?],
        ToolKind::OtherShell => vec![reader.plain_call(Some(OTHER_LANGUAGE))?],
        ToolKind::Call => vec![Part {
            tool: tool.hook_name.clone().unwrap_or_else(|| reader.name.to_owned()),
            ..reader.plain_call(None)?
        }],
    })
}

fn wrapped(reader: &Reader<'_>, tool: &Tool) -> Read<Vec<Part>> {
    let (names, inputs, empty) =
        (tool.strings("name", reader.input), tool.entries("args", reader.input), json!({}));
    let (name, input) = match (names.as_slice(), inputs.as_slice()) {
        ([name], []) => (name, &empty),
        ([name], [(_, input @ Value::Object(_))]) => (name, *input),
        _ => {
            return Ok(vec![
                reader.plain_call(Some("it does not have one tool's name and an object for its input"))?,
            ]);
        }
    };
    let inner = Reader { name, input, ..*reader };
    let mut all = parts(&inner, inner.tool()?.map(AsRef::as_ref))?;
    for part in &mut all {
        part.aliases.push(reader.alias()?);
    }
    Ok(all)
}

fn parallel(reader: &Reader<'_>) -> Read<Vec<Part>> {
    let mut all = Vec::new();
    for inner in reader.input["tool_uses"].as_array().into_iter().flatten() {
        let (Some(name), input @ Value::Object(_)) = (inner["recipient_name"].as_str(), &inner["parameters"])
        else {
            return Ok(vec![reader.plain_call(Some("an inner call has no name or no parameters"))?]);
        };
        let inner = Reader { name: name.strip_prefix("functions.").unwrap_or(name), input, ..*reader };
        all.extend(parts(&inner, inner.tool()?.map(AsRef::as_ref))?);
        if all.len() > MAX_PARTS {
            return Err(Refused::TooManyParts);
        }
    }
    Ok(if all.is_empty() { vec![reader.plain_call(None)?] } else { all })
}
