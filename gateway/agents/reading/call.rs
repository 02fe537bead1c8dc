//! A call as it was written and as it is read, and the way back for a hook's new input.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::input;
use super::parts::parts;
use super::program::{InnerArgument, program, sources};
use super::reader::{FindProcess, MAX_PARTS, Read, Reader, Refused};
use crate::agents::profile::Profile;
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::action::Part;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::tools::qualified;
use crate::policy::written::{Change, FollowedFile, WrittenFiles};
use crate::wire::reply::{Call, Input};

type Canonical = Map<String, Value>;

/// A call as the model wrote it.
#[derive(Clone, Copy, Debug)]
pub struct NativeCall<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub input: &'a Input,
}

#[derive(Debug)]
pub struct CallReading {
    pub parts: Vec<Part>,
    /// The input as the model wrote it: parsed, or a string if it is free text.
    pub input: Value,
    /// What it does to files.
    pub changes: Vec<Change>,
    /// The files of earlier calls that it runs or copies. `None` if it has no use for any.
    pub followed: Option<Vec<FollowedFile>>,
    /// After outside content it has a use for those files, even if `followed` is `None`.
    pub traces_origins: bool,
    tool: Option<Arc<Tool>>,
    /// For a program, those that can take a new input.
    arguments: Vec<InnerArgument>,
}

impl<'a> From<&'a Call> for NativeCall<'a> {
    fn from(call: &'a Call) -> Self {
        Self { name: &call.name, namespace: &call.namespace, input: &call.input }
    }
}

impl CallReading {
    pub(super) fn new(
        profile: &Profile,
        call: NativeCall<'_>,
        place: &Place,
        find_process: FindProcess<'_>,
        earlier: &[Change],
        budget: &Budget,
    ) -> Read<Self> {
        let input = input::parse(call.input, budget)?;
        budget.keep(call.namespace.len() + call.name.len())?;
        let name = qualified(call.namespace, call.name);
        let written = WrittenFiles::new(earlier, place.cwd.as_deref());
        let reader = Reader {
            profile,
            place,
            find_process,
            written: &written,
            earlier_code: &[],
            budget,
            name: &name,
            input: &input,
        };
        let tool = reader.tool()?.cloned();
        // A string of JSON inside the JSON would be parsed again by some clients.
        if matches!(call.input, Input::Json(_)) && !input.is_object() && (tool.is_some() || !input.is_array())
        {
            return Err(Refused::NotAnObject);
        }
        let (parts, arguments) = match tool.as_deref() {
            Some(tool) if tool.kind == ToolKind::Program => program(&reader, tool)?,
            tool => (parts(&reader, tool)?, Vec::new()),
        };
        if parts.len() > MAX_PARTS {
            return Err(Refused::TooManyParts);
        }
        budget.check()?;
        let traces_origins = written.has_asked_for_origins();
        let (changes, followed) = written.finish();
        Ok(Self { parts, input, changes, followed, traces_origins, tool, arguments })
    }

    pub fn is_program(&self) -> bool {
        self.tool.as_ref().is_some_and(|tool| tool.kind == ToolKind::Program)
    }

    /// `rewrites` has each part's new input, if it has one. `None` if the call cannot hold them.
    pub fn write_back(&self, mut rewrites: Vec<Option<Canonical>>) -> Option<Input> {
        let input = match (self.tool.as_deref(), self.parts.as_slice()) {
            (Some(tool), _) if tool.kind == ToolKind::Program => self.rewritten_program(tool, rewrites)?,
            (tool, [part]) => to_native(tool, &self.input, part, rewrites.pop()??)?,
            _ => return None,
        };
        Some(if let Value::String(text) = input { Input::Text(text) } else { Input::Json(input.to_string()) })
    }

    fn rewritten_program(&self, tool: &Tool, rewrites: Vec<Option<Canonical>>) -> Option<Value> {
        let mut edits = Vec::new();
        for (part, canonical) in
            rewrites.into_iter().enumerate().filter_map(|(part, input)| Some((part, input?)))
        {
            let own = self.arguments.iter().find(|own| own.part == part)?;
            edits.push((
                own.range.clone(),
                to_native(own.tool.as_deref(), &own.input, &self.parts[part], canonical)?,
            ));
        }
        edits.sort_by_key(|(argument, _)| std::cmp::Reverse(argument.start));
        let mut source = sources(tool, &self.input).pop()?.to_owned();
        edits.into_iter().for_each(|(argument, input)| source.replace_range(argument, &input.to_string()));
        let mut input = self.input.clone();
        match tool.entries("code", &self.input).first() {
            Some((key, _)) => input[key] = source.into(),
            None => input = source.into(),
        }
        Some(input)
    }
}

fn to_native(tool: Option<&Tool>, input: &Value, part: &Part, mut canonical: Canonical) -> Option<Value> {
    let Some(tool) = tool else {
        return match input {
            Value::String(_) => canonical.remove("input").filter(Value::is_string),
            Value::Object(_) => Some(canonical.into()),
            _ => None,
        };
    };
    if matches!(tool.kind, ToolKind::Patch | ToolKind::Parallel | ToolKind::Wrapper | ToolKind::ReadMany)
        || tool.program.is_some()
        || tool.names_more(input)
    {
        return None;
    }
    if input.is_string() {
        return canonical.remove("command").filter(Value::is_string);
    }
    // What the hook left alone stays as the model wrote it, such as a relative path.
    let original = tool.to_canonical(input);
    for (field, value) in &mut canonical {
        match original.get(field) {
            Some(old) if part.input.get(field) == Some(value) => value.clone_from(old),
            Some(Value::Array(_)) if field == "command" && value.is_string() => {
                let is_list_of_scripts = tool
                    .entries("command", input)
                    .iter()
                    .any(|(key, _)| key.eq_ignore_ascii_case("commands"));
                *value = if is_list_of_scripts { json!([value]) } else { json!(["bash", "-c", value]) };
            }
            _ => {}
        }
    }
    Some(tool.to_native(canonical, input).into())
}
