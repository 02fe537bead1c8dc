//! A call and its result as one dialect shows them, and a rewrite mapped back from there. No I/O.

use serde_json::{Map, Value, json};

use super::protocol::{InputShape, McpStyle, Protocol, ResultShape};
use crate::policy::action::{Action, Part};
use crate::policy::patch::write_patch;

type Fields = Map<String, Value>;

/// A server's name may hold underscores, so some agents' names can be split in several places.
const MAX_MCP_SPLITS: usize = 8;

/// A tool's names in one dialect.
pub(super) struct Names {
    /// Those that the hook may be told, best first.
    told: Vec<String>,
    /// Others that its matcher may go by.
    aliases: Vec<String>,
}

/// From the input that a hook was shown back to the call's own.
#[derive(Debug, Default)]
pub(super) struct ReverseMapping {
    /// The dialect's name for a field, and the part's.
    renamed: Option<(&'static str, &'static str)>,
    /// A field that was put together for the hook, so that no change to it can be carried out.
    derived: Option<(&'static str, Value)>,
    /// The hook saw only some of the fields, so its rewrite leaves the others.
    pub is_partial: bool,
}

impl Names {
    pub fn new(protocol: &Protocol, part: &Part, native_name: Option<&str>) -> Self {
        let tools = &protocol.tools;
        let multi_edit = tools.multi_edit.filter(|_| part.input.get("edits").is_some());
        let translated = (!part.tool.starts_with("mcp_")).then(|| tools.name_of(&part.tool));
        let is_deletion = |own: &Action| own.change(part) == "delete";
        let deletion = tools.deletion.filter(|_| part.tool != "Bash" && part.actions.iter().all(is_deletion));
        let mut told: Vec<_> = [native_name, multi_edit, deletion, translated]
            .into_iter()
            .flatten()
            .map(str::to_owned)
            .collect();
        if let Some(name) = part.names().find(|name| name.starts_with("mcp_")) {
            let at = if matches!(tools.mcp_style, McpStyle::ToolAlone) { 0 } else { told.len() };
            told.splice(at..at, mcp_names(name, tools.mcp_style));
        }
        let mut aliases = tools.get(&part.tool).map_or(&[][..], |tool| tool.aliases).to_vec();
        if tools.matches_native_names {
            aliases.extend(part.names());
        } else if part.patch.is_some() && matches!(part.tool.as_str(), "Write" | "Edit") {
            // A patch can do either.
            aliases.extend(["Edit", "Write"].map(|name| tools.name_of(name)));
        }
        Self { told, aliases: aliases.into_iter().map(str::to_owned).collect() }
    }

    /// The name to tell a hook whose matcher is `matches`, if that takes any of them.
    pub fn choose(self, matches: impl Fn(&str) -> bool) -> Option<String> {
        let by_alias = || self.aliases.iter().any(|name| matches(name)).then_some(0);
        let index = self.told.iter().position(|name| matches(name)).or_else(by_alias)?;
        self.told.into_iter().nth(index)
    }
}

fn mcp_names(name: &str, style: McpStyle) -> Vec<String> {
    match (name.strip_prefix("mcp__"), style) {
        (Some(rest), McpStyle::OneUnderscore) => vec![format!("mcp_{}", rest.replacen("__", "_", 1))],
        (None, McpStyle::TwoUnderscores) => {
            let rest = &name["mcp_".len()..];
            let splits = rest.match_indices('_').take(MAX_MCP_SPLITS);
            splits
                .map(|(at, _)| format!("mcp__{}_{}", &rest[..at], &rest[at..]))
                .chain([name.to_owned()])
                .collect()
        }
        (_, McpStyle::ToolAlone) => {
            let in_full = mcp_names(name, McpStyle::TwoUnderscores);
            let tool = |name: &String| format!("MCP:{}", name.splitn(3, "__").last().unwrap_or_default());
            in_full.iter().map(tool).collect()
        }
        _ => vec![name.to_owned()],
    }
}

/// The part's input in the dialect's shape.
pub(super) fn input(protocol: &Protocol, part: &Part) -> (Fields, ReverseMapping) {
    let mut fields = part.input.as_object().cloned().unwrap_or_default();
    let mut mapping = ReverseMapping::default();
    let text = |field: &str| part.input[field].as_str().unwrap_or_default();
    match protocol.tools.get(&part.tool).map_or(InputShape::Common, |tool| tool.input) {
        InputShape::Common => {}
        InputShape::OnlyField(name) => {
            fields.retain(|field, _| field == name);
            mapping.is_partial = true;
        }
        InputShape::Renamed(candidates, name) => {
            if let Some((own, value)) =
                candidates.iter().find_map(|own| Some((*own, fields.shift_remove(*own)?)))
            {
                fields.insert(name.to_owned(), value);
                mapping.renamed = Some((name, own));
            }
        }
        InputShape::Patch(name) => {
            fields.clear();
            mapping.derived = Some((name, write_patch(part).into()));
        }
        InputShape::UrlInPrompt if text("prompt").contains(text("url")) => {}
        InputShape::UrlInPrompt => {
            mapping.derived = Some(("prompt", format!("{} {}", text("url"), text("prompt")).trim().into()));
        }
    }
    if let Some((name, value)) = &mapping.derived {
        fields.insert((*name).to_owned(), value.clone());
        mapping.is_partial = true;
    }
    (fields, mapping)
}

impl ReverseMapping {
    /// A rewrite under the part's names, or `None` if the part cannot take it.
    pub fn apply(&self, mut fields: Fields) -> Option<Fields> {
        if let Some((field, given)) = &self.derived
            && fields.shift_remove(*field).is_some_and(|new| new != *given)
        {
            return None;
        }
        if let Some((name, own)) = self.renamed.filter(|(name, own)| name != own)
            && let Some(value) = fields.shift_remove(name)
        {
            fields.insert(own.to_owned(), value);
        }
        Some(fields)
    }
}

/// A result's text in the dialect's shape.
pub(super) fn response(protocol: &Protocol, part: &Part, text: &str, has_failed: bool) -> Value {
    let (tools, path) = (&protocol.tools, &part.input["file_path"]);
    match tools.get(&part.tool).and_then(|tool| tool.result).unwrap_or(tools.result) {
        ResultShape::Text => text.into(),
        ResultShape::ProcessOutput => {
            json!({"stdout": text, "stderr": "", "interrupted": false, "isImage": false})
        }
        ResultShape::FileContent => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        ResultShape::FileChange => json!({"filePath": path, "success": !has_failed, "message": text}),
        ResultShape::LlmContent if has_failed => {
            json!({"llmContent": text, "returnDisplay": text, "error": {"message": text}})
        }
        ResultShape::LlmContent => json!({"llmContent": text, "returnDisplay": text}),
    }
}

/// The text of a result that a hook gives in one of those shapes, or in MCP's.
pub(super) fn response_text(value: &Value) -> Option<String> {
    let joined = |values: Vec<&Value>| {
        let texts: Vec<_> =
            values.into_iter().filter_map(Value::as_str).filter(|text| !text.is_empty()).collect();
        texts.join("\n")
    };
    let blocks = value.as_array().or(value["content"].as_array());
    Some(match [value, &value["file"]["content"], &value["message"]].into_iter().find_map(Value::as_str) {
        Some(text) => text.to_owned(),
        None if value["stdout"].is_string() => joined(vec![&value["stdout"], &value["stderr"]]),
        None if let Some(blocks) = blocks => joined(blocks.iter().map(|block| &block["text"]).collect()),
        None => value.is_object().then(|| value.to_string())?,
    })
}
