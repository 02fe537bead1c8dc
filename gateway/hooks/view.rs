//! A call under one dialect's names, and the way back for a rewrite. No I/O.

use serde_json::{Map, Value, json};

use super::{Dialect, Hook, ToolUse};
use crate::policy::action::Part;
use crate::policy::patch::write_patch;
use crate::policy::path::Place;
use crate::policy::pattern::{Reading, Subject};

type Fields = Map<String, Value>;

/// Claude Code's name, and then those of Codex, Gemini CLI and Crush.
const NAMES: [[&str; 4]; 9] = [
    ["Bash", "Bash", "run_shell_command", "bash"],
    ["Read", "Read", "read_file", "view"],
    ["Write", "apply_patch", "write_file", "write"],
    ["Edit", "apply_patch", "replace", "edit"],
    ["NotebookEdit", "apply_patch", "replace", "edit"],
    ["Grep", "Grep", "grep_search", "grep"],
    ["Glob", "Glob", "glob", "glob"],
    ["WebFetch", "WebFetch", "web_fetch", "fetch"],
    ["Agent", "spawn_agent", "invoke_agent", "agent"],
];
const FOLDER_FIELDS: &[&str] = &["workdir", "working_dir", "dir_path"];
/// A server's name may hold underscores, so some agents' names can be split in several places.
const MAX_MCP_SPLITS: usize = 8;

#[derive(Debug)]
pub(super) struct View {
    pub name: String,
    pub input: Fields,
    pub way_back: WayBack,
}

#[derive(Debug, Default)]
pub(super) struct WayBack {
    /// The dialect's name for a field, and the part's.
    renamed: Option<(&'static str, &'static str)>,
    /// A field that was put together for the hook, so that no change to it can be carried out.
    made_up: Option<(&'static str, Value)>,
    /// The hook saw only some of the fields, so its rewrite leaves the others.
    pub is_partial: bool,
}

impl Hook {
    /// The name by which the hook knows the part's tool, if the hook is for it.
    pub(super) fn name_for(&self, part: &Part, home_name: Option<&str>, place: &Place) -> Option<String> {
        let (names, others) = names(self.dialect, part, home_name);
        let fits = |name: &String| self.matcher.matches(name);
        let name =
            names.iter().find(|name| fits(name)).or(names.first().filter(|_| others.iter().any(fits)))?;
        let is_wanted = self.only_if.as_ref().is_none_or(|pattern| {
            part.actions.iter().any(|action| {
                action.unreadable.is_some()
                    || pattern.matches(&Subject::new(part, action, place), Reading::Any)
            })
        });
        is_wanted.then(|| name.clone())
    }

    pub fn is_for(&self, part: &Part, place: &Place) -> bool {
        self.name_for(part, None, place).is_some()
    }

    pub(super) fn view(&self, part: &Part, call: &ToolUse<'_>, agent: &str, place: &Place) -> Option<View> {
        // A dialect's own agent has names that the common ones lose, such as `list_directory`.
        let is_at_home = matches!(self.dialect, Dialect::GeminiCli | Dialect::Crush)
            && self.dialect.to_string() == agent
            && part.tool != "Bash"
            && part.patch.is_none();
        let name = self.name_for(part, is_at_home.then_some(call.native_name.trim()), place)?;
        let mut view = View {
            name,
            input: part.input.as_object().cloned().unwrap_or_default(),
            way_back: WayBack::default(),
        };
        let text = |field: &str| part.input[field].as_str().unwrap_or_default();
        match (self.dialect, part.tool.as_str()) {
            (Dialect::Codex, "Bash") => {
                view.input.retain(|field, _| field == "command");
                view.way_back.is_partial = true;
            }
            (Dialect::Codex, "Write" | "Edit" | "NotebookEdit") => {
                view.input.clear();
                view.make_up("command", write_patch(part));
            }
            (Dialect::Codex, "Agent") => view.rename(&["subagent_type"], "agent_type"),
            (Dialect::GeminiCli, "Bash") => view.rename(FOLDER_FIELDS, "dir_path"),
            (Dialect::GeminiCli, "Grep" | "Glob") => view.rename(&["path"], "dir_path"),
            (Dialect::GeminiCli, "Agent") => view.rename(&["subagent_type"], "agent_name"),
            (Dialect::GeminiCli, "WebFetch") if !text("prompt").contains(text("url")) => {
                view.make_up("prompt", format!("{} {}", text("url"), text("prompt")).trim().to_owned());
            }
            (Dialect::Crush, "Bash") => view.rename(FOLDER_FIELDS, "working_dir"),
            _ => {}
        }
        Some(view)
    }
}

/// The names that the hook may be told, best first, and others that its matcher may go by.
fn names(dialect: Dialect, part: &Part, home_name: Option<&str>) -> (Vec<String>, Vec<String>) {
    let column = match dialect {
        Dialect::Toolgate | Dialect::ClaudeCode => 0,
        Dialect::Codex => 1,
        Dialect::GeminiCli => 2,
        Dialect::Crush => 3,
    };
    let translated =
        |name: &str| NAMES.iter().find(|row| row[0] == name).map_or(name, |row| row[column]).to_owned();
    let mut names: Vec<_> = home_name.map(str::to_owned).into_iter().collect();
    match dialect {
        Dialect::ClaudeCode if part.input.get("edits").is_some() => names.push("MultiEdit".to_owned()),
        Dialect::Crush if part.input.get("edits").is_some() => names.push("multiedit".to_owned()),
        _ => {}
    }
    names.extend((!part.tool.starts_with("mcp_")).then(|| translated(&part.tool)));
    names.extend(
        part.names()
            .find(|name| name.starts_with("mcp_"))
            .into_iter()
            .flat_map(|name| mcp_names(name, column < 2)),
    );
    let others: Vec<&str> = match (dialect, part.tool.as_str()) {
        (Dialect::Toolgate, _) => part.names().collect(),
        (Dialect::Codex, "Write" | "Edit" | "NotebookEdit") => {
            return (names, vec!["Edit".into(), "Write".into()]);
        }
        (Dialect::Codex, "Agent") => return (names, vec!["Agent".into()]),
        (_, "Write" | "Edit") if part.patch.is_some() => vec!["Edit", "Write"],
        (Dialect::ClaudeCode, "Agent") => vec!["Task"],
        (Dialect::GeminiCli, "Grep") => vec!["search_file_content"],
        _ => Vec::new(),
    };
    (names, others.into_iter().map(translated).collect())
}

fn mcp_names(name: &str, with_two_underscores: bool) -> Vec<String> {
    match (name.strip_prefix("mcp__"), with_two_underscores) {
        (Some(rest), false) => vec![format!("mcp_{}", rest.replacen("__", "_", 1))],
        (None, true) => {
            let rest = &name["mcp_".len()..];
            let splits = rest.match_indices('_').take(MAX_MCP_SPLITS);
            splits
                .map(|(at, _)| format!("mcp__{}_{}", &rest[..at], &rest[at..]))
                .chain([name.to_owned()])
                .collect()
        }
        _ => vec![name.to_owned()],
    }
}

impl View {
    fn rename(&mut self, fields: &[&'static str], name: &'static str) {
        if let Some((field, value)) =
            fields.iter().find_map(|field| Some((*field, self.input.shift_remove(*field)?)))
        {
            self.input.insert(name.to_owned(), value);
            self.way_back.renamed = Some((name, field));
        }
    }

    fn make_up(&mut self, field: &'static str, text: String) {
        self.input.insert(field.to_owned(), text.as_str().into());
        self.way_back = WayBack { made_up: Some((field, text.into())), is_partial: true, renamed: None };
    }
}

impl WayBack {
    /// A rewrite under the part's names, or `None` if the part cannot take it.
    pub fn follow(&self, mut fields: Fields) -> Option<Fields> {
        if let Some((field, given)) = &self.made_up
            && fields.shift_remove(*field).is_some_and(|new| new != *given)
        {
            return None;
        }
        fields.extend(self.renamed.and_then(|(name, own)| Some((own.to_owned(), fields.get(name)?.clone()))));
        self.renamed.filter(|(name, own)| name != own).map(|(name, _)| fields.shift_remove(name));
        Some(fields)
    }
}

/// The wire has only a result's text. This gives it the shape that the dialect's scripts look into.
pub(super) fn response(dialect: Dialect, part: &Part, text: &str, has_failed: bool) -> Value {
    let path = &part.input["file_path"];
    match (dialect, part.tool.as_str()) {
        (Dialect::ClaudeCode, "Bash") => {
            json!({"stdout": text, "stderr": "", "interrupted": false, "isImage": false})
        }
        (Dialect::ClaudeCode, "Read") => json!({"type": "text", "file": {"filePath": path, "content": text}}),
        (Dialect::ClaudeCode, "Write" | "Edit") => {
            json!({"filePath": path, "success": !has_failed, "message": text})
        }
        (Dialect::GeminiCli, _) if has_failed => {
            json!({"llmContent": text, "returnDisplay": text, "error": {"message": text}})
        }
        (Dialect::GeminiCli, _) => json!({"llmContent": text, "returnDisplay": text}),
        _ => text.into(),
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
