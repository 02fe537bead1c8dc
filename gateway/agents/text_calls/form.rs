//! One declared form as it holds for a request: what starts it, how it is read, and how it is written.

use regex::Regex;
use serde_json::{Map, Value, json};

use super::chat_files::{BACKTICKS, ChatFile, Fence};
use super::declared::{Reader, Values, filled, pattern};
use super::lines::strip;
use super::{diffs, invoke, json, python, search_replace, whole_files};
use crate::policy::lazy_regex::LazyRegex;
use crate::wire::reply::{Input, MAX_CALLS};

#[derive(Debug)]
pub(super) struct Form {
    /// Its place in the profile.
    pub number: usize,
    pub reader: Reader,
    pub fence: Fence,
    /// Every call has one of these before any of it could run.
    pub marks: Vec<String>,
    expression: Option<Regex>,
}

impl Form {
    /// `values` are what the prompt says for the form's `{names}`.
    pub fn new(number: usize, mut reader: Reader, values: &Values) -> Option<Self> {
        let fence =
            Fence::new(values.iter().find(|(name, _)| name == "fence").map_or(BACKTICKS, |(_, own)| own));
        let mut expression = None;
        if let Reader::Pattern { write, .. } | Reader::BarePython { write, .. } = &mut reader {
            *write = filled(write, values);
        }
        let marks = match &mut reader {
            Reader::Pattern { start, rest, .. } => {
                *start = filled(start, values);
                expression = Some(pattern(start, rest, values).ok()?);
                vec![start.as_str()]
            }
            Reader::Invoke {} => vec![invoke::MARK],
            Reader::JsonCall {} | Reader::JsonField { .. } => vec![json::MARK],
            Reader::BarePython { .. } => Vec::new(),
            Reader::SearchReplace { .. } => {
                [&search_replace::SHELL_FENCES[..], &[search_replace::MARK]].concat()
            }
            Reader::WholeFiles { .. } => vec![fence.open.as_str(), &fence.close],
            Reader::UnifiedDiff { .. } => vec![diffs::DIFF_FENCE],
            Reader::Patch { .. } => diffs::PATCH_HEADERS.into(),
        };
        let marks = marks.into_iter().filter(|mark| !mark.is_empty()).map(str::to_owned).collect();
        Some(Self { number, reader, fence, marks, expression })
    }

    /// Whether the lines before a mark name a file.
    pub fn has_name_lines(&self) -> bool {
        matches!(self.reader, Reader::SearchReplace { .. } | Reader::WholeFiles { .. })
    }

    /// Each tool's name and its input, in the order in which the agent acts on them.
    pub fn read(&self, text: &str, files: &[ChatFile]) -> Vec<(String, Input)> {
        let all_of = |tool: &String, inputs: Vec<Value>| -> Vec<_> {
            inputs.into_iter().map(|input| (tool.clone(), as_input(input))).collect()
        };
        match &self.reader {
            Reader::Pattern { tool, joined, .. } => all_of(tool, self.matches(text, *joined)),
            Reader::Invoke {} => {
                invoke::read(text).into_iter().map(|(name, input)| (name, as_input(input))).collect()
            }
            Reader::JsonCall {} => json::object(text).and_then(json_call).into_iter().collect(),
            Reader::JsonField { tool, field, inner } => {
                let inputs =
                    json::object(text).into_iter().flat_map(|object| json_field(object, field, inner));
                inputs.map(|input| (tool.clone(), input)).collect()
            }
            Reader::BarePython { tool, field, .. } => {
                all_of(tool, python::read(text).map(|code| json!({field: code})).into_iter().collect())
            }
            Reader::SearchReplace { tool, shell_tool, .. } => {
                let blocks = search_replace::read(text, &self.fence, files);
                [all_of(tool, blocks.edits), all_of(shell_tool, blocks.commands)].concat()
            }
            Reader::WholeFiles { tool, .. } => all_of(tool, whole_files::read(text, &self.fence, files)),
            Reader::UnifiedDiff { tool } => all_of(tool, diffs::read_unified(text)),
            Reader::Patch { tool } => all_of(tool, diffs::read_patch(text).into_iter().collect()),
        }
    }

    pub fn shell_results(&self) -> &[LazyRegex] {
        if let Reader::SearchReplace { shell_results, .. } = &self.reader { shell_results } else { &[] }
    }

    pub fn write(&self, name: &str, input: &Input) -> Option<String> {
        let input = match input {
            Input::Json(text) => serde_json::from_str(text).ok()?,
            Input::Text(text) => Value::from(text.as_str()),
        };
        match &self.reader {
            Reader::Pattern { write, .. } | Reader::BarePython { write, .. } => {
                let field =
                    |(name, value): (&String, &Value)| Some((name.clone(), value.as_str()?.to_owned()));
                Some(filled(write, &input.as_object()?.iter().filter_map(field).collect::<Vec<_>>()))
            }
            Reader::Invoke {} => invoke::write(name, &input),
            Reader::JsonCall {} => Some(json!({"name": name, "arguments": input}).to_string()),
            Reader::JsonField { .. } => Some(input.to_string()),
            Reader::SearchReplace { tool, .. } if tool == name => {
                search_replace::write_edit(&input, &self.fence)
            }
            Reader::SearchReplace { .. } => search_replace::write_commands(&input),
            Reader::WholeFiles { .. } => whole_files::write(&input, &self.fence),
            Reader::UnifiedDiff { .. } => diffs::write_unified(&input),
            Reader::Patch { .. } => input["patch"].as_str().map(str::to_owned),
        }
    }

    fn matches(&self, text: &str, is_joined: bool) -> Vec<Value> {
        let Some(expression) = &self.expression else { return Vec::new() };
        let found: Vec<_> =
            expression.captures_iter(text).take(if is_joined { usize::MAX } else { MAX_CALLS + 1 }).collect();
        let input = |matches: &[regex::Captures<'_>]| {
            let field = |name: &str| {
                let texts: Vec<_> =
                    matches.iter().filter_map(|own| Some(strip(own.name(name)?.as_str()))).collect();
                (!texts.is_empty()).then(|| (name.to_owned(), Value::from(strip(&texts.join("\n\n")))))
            };
            Value::from(expression.capture_names().flatten().filter_map(field).collect::<Map<_, _>>())
        };
        let inputs = found.chunks(if is_joined { found.len().max(1) } else { 1 }).map(input);
        // An empty one runs nothing, and must not keep a fallback from being read.
        inputs
            .filter(|input| input.as_object().is_some_and(|fields| fields.values().any(|own| own != "")))
            .collect()
    }
}

fn as_input(value: Value) -> Input {
    match value {
        Value::String(text) => Input::Text(text),
        value => Input::Json(value.to_string()),
    }
}

fn json_call(object: Result<Value, &str>) -> Option<(String, Input)> {
    let mut object = match object {
        Ok(object) => object,
        Err(text) => return Some(("json".to_owned(), Input::Json(text.to_owned()))),
    };
    let input = match object["arguments"].take() {
        Value::Null => json!({}),
        Value::String(text) => {
            serde_json::from_str(&text).ok().filter(Value::is_object).unwrap_or(Value::String(text))
        }
        other => other,
    };
    Some((object["name"].as_str()?.to_owned(), as_input(input)))
}

fn json_field(object: Result<Value, &str>, field: &str, inner: &[LazyRegex]) -> Vec<Input> {
    let object = match object {
        Ok(object) => object,
        Err(text) => return vec![Input::Json(text.to_owned())],
    };
    let Some(whole) = object[field].as_str() else { return Vec::new() };
    let found_by = |expression: &LazyRegex| {
        let found = expression.captures_iter(whole).filter_map(|own| Some(strip(own.get(1)?.as_str())));
        Some(found.collect::<Vec<_>>().join("\n\n")).filter(|code| !code.is_empty())
    };
    let all = std::iter::once(whole.to_owned()).chain(inner.iter().filter_map(found_by));
    all.map(|code| as_input(json!({field: code}))).collect()
}
