//! Code mode: a program whose inner calls are judged as if they had been made directly.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};

use super::parts::parts;
use super::reader::{MAX_PARTS, Read, Reader, Refused};
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::action::{Action, Part, Target};
use crate::policy::path::FilePath;
use crate::policy::script::{InnerCall, read_program};
use crate::policy::word::is_computed;

const COMPUTED_ARGUMENT: &str = "the program works out an argument as it runs";

/// The argument of an inner call that is one part.
#[derive(Debug)]
pub(super) struct InnerArgument {
    pub part: usize,
    pub tool: Option<Arc<Tool>>,
    pub input: Value,
    /// Where it stands in the program.
    pub range: Range<usize>,
}

pub(super) fn program(reader: &Reader<'_>, tool: &Tool) -> Read<(Vec<Part>, Vec<InnerArgument>)> {
    let [source] = sources(tool, reader.input)[..] else {
        return Ok((vec![reader.plain_call(Some("its input has no one program"))?], Vec::new()));
    };
    let reading = read_program(source, reader.budget)?;
    if reading.calls.len() > MAX_PARTS {
        return Err(Refused::TooManyParts);
    }
    let (mut all, mut arguments) = (Vec::new(), Vec::new());
    for InnerCall { path, input, argument, is_certain } in reading.calls {
        let name = match path.as_slice() {
            [name] => name.clone(),
            _ if reader.profile.bare_mcp_names => format!("mcp__{}", path.join("__")),
            _ => path.join("."),
        };
        let input = if input.is_null() { json!({}) } else { input };
        let inner = Reader { name: &name, input: &input, ..*reader };
        let tool = inner.tool()?.cloned();
        let changes = reader.written.count();
        let own = inner_parts(&inner, tool.as_deref())?;
        if !is_certain {
            reader.written.doubt_from(changes, reader.budget)?;
        }
        if let Some(range) = argument.filter(|_| own.len() == 1 && !has_computed(&input)) {
            arguments.push(InnerArgument { part: all.len(), tool, input, range });
        }
        all.extend(own);
        if all.len() > MAX_PARTS {
            return Err(Refused::TooManyParts);
        }
    }
    // A rule or hook that names the outer tool is for all that the program does.
    for part in &mut all {
        part.aliases.push(reader.alias()?);
    }
    if all.is_empty() || reading.unreadable.is_some() {
        all.push(reader.plain_call(reading.unreadable.as_deref())?);
    }
    Ok((all, arguments))
}

fn inner_parts(reader: &Reader<'_>, tool: Option<&Tool>) -> Read<Vec<Part>> {
    if !has_computed(reader.input) {
        return parts(reader, tool);
    }
    let (fields, name, target): (&[&str], _, _) = match tool.map(|tool| tool.kind) {
        Some(ToolKind::Shell | ToolKind::ShellInput) => {
            (&["command", "workdir", "shell"], "Bash", Target::Execute(Arc::default()))
        }
        Some(ToolKind::Read | ToolKind::ReadMany | ToolKind::Search) => {
            (&["file_path", "path"], "Read", Target::Read(FilePath::default()))
        }
        Some(ToolKind::Write | ToolKind::Edit | ToolKind::Refactor | ToolKind::Patch) => {
            (&["file_path", "patch"], "Edit", Target::Write(FilePath::default()))
        }
        Some(ToolKind::Fetch) => (&["url"], "WebFetch", Target::Fetch(String::new())),
        Some(ToolKind::Agent) => (&["subagent_type"], "Agent", Target::Delegate(String::new())),
        Some(ToolKind::Call) | None => return Ok(partial(parts(reader, tool)?)),
        Some(_) => return Ok(vec![reader.plain_call(Some(COMPUTED_ARGUMENT))?]),
    };
    let is_open = |tool: &&Tool| {
        let mut entries = fields.iter().flat_map(|field| tool.entries(field, reader.input));
        !reader.input.is_object() || entries.any(|(_, value)| has_computed(value))
    };
    match tool.filter(is_open) {
        Some(tool) => {
            let mut actions = vec![Action::unreadable(target, COMPUTED_ARGUMENT)];
            if matches!(name, "Bash" | "WebFetch") {
                actions.extend(with_traffic(reader, tool)?);
            }
            Ok(partial(vec![reader.part(tool, name, [], actions)?]))
        }
        // What else a shell takes, such as a time limit, is nothing that a hook or a rule is after.
        None if name == "Bash" => parts(reader, tool),
        None => parts(reader, tool).map(partial),
    }
}

/// What an unreadable call is known to send still counts, for a policy that lets such calls through.
fn with_traffic(reader: &Reader<'_>, tool: &Tool) -> Read<impl Iterator<Item = Action>> {
    let changes = reader.written.count();
    let actions = parts(reader, Some(tool))?.into_iter().flat_map(|part| part.actions);
    reader.written.doubt_from(changes, reader.budget)?;
    let reaching = actions.filter(|action| !action.destinations().is_empty());
    Ok(reaching.map(|action| Action { inferred: true, unreadable: None, ..action }))
}

pub(super) fn sources<'i>(tool: &Tool, input: &'i Value) -> Vec<&'i str> {
    input.as_str().into_iter().chain(tool.strings("code", input)).collect()
}

fn partial(parts: Vec<Part>) -> Vec<Part> {
    parts.into_iter().map(|part| Part { is_partial: true, ..part }).collect()
}

fn has_computed(value: &Value) -> bool {
    match value {
        Value::String(text) => is_computed(text),
        Value::Array(items) => items.iter().any(has_computed),
        Value::Object(fields) => fields.values().any(has_computed),
        _ => false,
    }
}
