//! How a profile describes a tool, and the translation of its fields to Claude Code's and back.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::policy::lazy_regex::LazyRegex;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Tool {
    pub names: Vec<String>,
    pub kind: ToolKind,
    /// Claude Code's name for it, where the kind alone does not tell.
    pub hook_name: Option<String>,
    /// For each of Claude Code's fields, the names that it has here, beside the usual ones.
    #[serde(default)]
    fields: BTreeMap<String, Vec<String>>,
    /// The agent takes only the names in `fields`, as they are spelt. Another could then mislead, as a folder that it ignores.
    #[serde(default)]
    pub exact_fields: bool,
    /// Without its main field it is just a call.
    #[serde(default)]
    pub optional: bool,
    /// Lists whose items may be objects with the main field, and which the agent also takes as JSON in a string.
    #[serde(default)]
    pub loose_lists: Vec<String>,
    /// Its texts become the prompt of a sub-agent.
    #[serde(default)]
    pub writes_prompt: bool,
    /// Home-made agents use these names for other things too. From an unknown agent, such a call
    /// without the main field is just a call.
    #[serde(default)]
    pub common_word: bool,
    /// For a shell: in a working directory of Windows, it is PowerShell.
    #[serde(default)]
    pub powershell_on_windows: bool,
    /// Further fields that name a file to read. Dots lead into objects and lists of them.
    #[serde(default)]
    pub reads: Vec<String>,
    /// The same for a file or folder to write.
    #[serde(default)]
    pub writes: Vec<String>,
    /// The same for an address to fetch.
    #[serde(default)]
    pub fetches: Vec<String>,
    /// For an MCP tool, a field that makes the call do nothing if it is true.
    unless: Option<String>,
    /// For a shell, the program whose arguments its command is. After an option, that is one argument.
    pub program: Option<String>,
    /// With `program`: one interpreter runs every call, so their names carry over. This is the code that it starts with.
    pub prelude: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ToolKind {
    Shell,
    /// Input to a process that is already running.
    ShellInput,
    Read,
    /// Reads every file that some globs match.
    ReadMany,
    /// A search or listing, whose folder is the working directory unless it names one.
    Search,
    Write,
    Edit,
    /// Changes files in a folder, which is the working directory unless it names one.
    Refactor,
    /// One tool that views or changes a file, as its `command` says.
    Editor,
    Patch,
    Move,
    Copy,
    Delete,
    /// Gives SQL to a database.
    Sql,
    Fetch,
    /// A fetch into a file.
    Download,
    Agent,
    /// Several calls in one.
    Parallel,
    /// Calls the tool that its input names.
    Wrapper,
    /// A program that calls tools.
    Program,
    #[serde(rename = "powershell")]
    PowerShell,
    /// A shell whose language is not read.
    OtherShell,
    /// Nothing that rules can read.
    Call,
}

/// One change that an agent makes to the paths in its calls.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PathRewrite {
    pub matches: LazyRegex,
    /// It replaces every match. `$1` is the first group.
    pub with: String,
    #[serde(default)]
    pub except_on_windows: bool,
}

/// The names that agents give to each of Claude Code's fields.
const USUAL_FIELDS: [(&str, &[&str]); 19] = [
    ("command", &["command", "cmd", "commands", "script"]),
    ("workdir", &["workdir", "working_dir", "working_directory", "dir_path", "directory", "cwd"]),
    (
        "file_path",
        &[
            "file_path",
            "filepath",
            "path",
            "absolute_path",
            "notebook_path",
            "target_file",
            "filename",
            "file",
            "paths",
        ],
    ),
    ("path", &["path", "dir_path", "directory", "paths"]),
    ("content", &["content", "file_text", "contents"]),
    ("old_string", &["old_string", "oldstring", "old_str"]),
    ("new_string", &["new_string", "newstring", "new_str"]),
    ("replace_all", &["replace_all", "replaceall"]),
    ("patch", &["patch", "patchtext", "input"]),
    ("code", &["code", "source", "input"]),
    ("name", &["name"]),
    ("args", &["args", "arguments"]),
    ("source", &["source", "source_path", "sourcepath", "src", "from", "old_path", "oldpath", "path"]),
    (
        "destination",
        &[
            "destination",
            "destination_path",
            "destinationpath",
            "dest",
            "to",
            "new_path",
            "newpath",
            "target",
        ],
    ),
    ("sql", &["sql", "query", "statement"]),
    ("shell", &["shell"]),
    ("glob", &["glob", "include", "include_pattern"]),
    ("url", &["url", "urls"]),
    ("subagent_type", &["subagent_type", "agent_type", "agent_name"]),
];

/// What `input` holds under `field`, with lists opened. A value that cannot be looked into stands for its contents.
pub(super) fn values_at<'i>(field: &str, input: &'i Value) -> Vec<&'i Value> {
    let opened = |value: &'i Value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    field.split('.').fold(vec![input], |values, name| {
        let inside = |value: &'i Value| match value {
            Value::Object(entries) => {
                let named = entries.iter().filter(|(key, _)| folded(key).eq_ignore_ascii_case(name));
                named.flat_map(|(_, value)| opened(value)).collect()
            }
            other => vec![other],
        };
        values.into_iter().flat_map(inside).filter(|value| !value.is_null()).collect()
    })
}

/// As Go matches a key, where `ſ` is `s`.
fn folded(key: &str) -> Cow<'_, str> {
    if key.is_ascii() { key.into() } else { key.to_uppercase().to_lowercase().into() }
}

impl Tool {
    pub fn is_named(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    /// The one without which a call tells nothing.
    pub fn main_field(&self) -> &'static str {
        match self.kind {
            ToolKind::Shell | ToolKind::ShellInput | ToolKind::PowerShell => "command",
            ToolKind::Search | ToolKind::Refactor => "path",
            ToolKind::Fetch | ToolKind::Download => "url",
            ToolKind::Agent => "subagent_type",
            ToolKind::Patch => "patch",
            ToolKind::Program => "code",
            ToolKind::Move | ToolKind::Copy => "source",
            ToolKind::Sql => "sql",
            _ => "file_path",
        }
    }

    /// Whether its command may be a program, with the arguments in a field of their own.
    pub fn takes_arguments(&self) -> bool {
        self.exact_fields && self.fields.contains_key("args")
    }

    /// Whether an MCP tool of this name is this tool.
    pub fn fits(&self, input: &Value) -> bool {
        !self.entries(self.main_field(), input).is_empty() || self.names_more(input)
    }

    pub fn is_dry_run(&self, input: &Value) -> bool {
        self.unless.as_ref().is_some_and(|field| input[field] == true)
    }

    /// Whether `input` has one of the fields in `reads`, `writes` or `fetches`.
    pub fn names_more(&self, input: &Value) -> bool {
        let mut fields = self.reads.iter().chain(&self.writes).chain(&self.fetches);
        fields.any(|field| !values_at(field, input).is_empty())
    }

    /// The entries of `input` that stand for one of Claude Code's fields. There may be several,
    /// and which of them the agent takes is not known.
    pub fn entries<'i>(&self, field: &str, input: &'i Value) -> Vec<(&'i String, &'i Value)> {
        let entries = input.as_object().into_iter().flatten();
        let mut found: Vec<_> = entries
            .filter(|(_, value)| !value.is_null())
            .filter_map(|entry| Some((self.rank(field, entry.0)?, entry)))
            .collect();
        found.sort_by_key(|(rank, _)| *rank);
        found.into_iter().map(|(_, entry)| entry).collect()
    }

    pub fn strings<'i>(&self, field: &str, input: &'i Value) -> Vec<&'i str> {
        let mut found = Vec::new();
        for (key, value) in self.entries(field, input) {
            for item in value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice) {
                match item {
                    Value::Object(_) if self.loose_lists.contains(key) => {
                        found.extend(self.strings(field, item))
                    }
                    _ => found.extend(item.as_str()),
                }
            }
        }
        found
    }

    /// The input as a hook expects it.
    pub fn to_canonical(&self, input: &Value) -> Map<String, Value> {
        let renames = self.renames(input);
        let canonical_name = |key: &String| {
            renames
                .iter()
                .find(|(_, native)| native == key)
                .map_or_else(|| key.clone(), |(field, _)| (*field).to_owned())
        };
        let (renamed, kept): (Vec<_>, Vec<_>) =
            input.as_object().into_iter().flatten().partition(|(key, _)| canonical_name(key) != **key);
        kept.into_iter().chain(renamed).map(|(key, value)| (canonical_name(key), value.clone())).collect()
    }

    /// A hook's new input under the field names of the `original`.
    pub fn to_native(&self, canonical: Map<String, Value>, original: &Value) -> Map<String, Value> {
        let renames = self.renames(original);
        let native_name = |key: String| match renames.iter().find(|(field, _)| *field == key) {
            Some((_, native)) => native.clone(),
            None => self.fields.get(&key).and_then(|names| names.first().cloned()).unwrap_or(key),
        };
        canonical.into_iter().map(|(key, value)| (native_name(key), value)).collect()
    }

    fn renames(&self, input: &Value) -> Vec<(&'static str, String)> {
        let fields: &[&'static str] = match self.kind {
            ToolKind::Shell | ToolKind::ShellInput | ToolKind::PowerShell => &["command"],
            ToolKind::Read | ToolKind::Write | ToolKind::Edit | ToolKind::Editor => {
                &["file_path", "content", "old_string", "new_string", "replace_all"]
            }
            ToolKind::Search | ToolKind::Refactor => &["path"],
            ToolKind::Agent => &["subagent_type"],
            _ => &[],
        };
        let is_native = |(_, native): &(&str, String)| native == "notebook_path";
        fields
            .iter()
            .filter_map(|field| Some((*field, self.entries(field, input).first()?.0.clone())))
            .filter(|rename| !is_native(rename))
            .collect()
    }

    fn rank(&self, field: &str, key: &str) -> Option<usize> {
        let mut own = self.fields.get(field).into_iter().flatten().map(String::as_str);
        if self.exact_fields {
            return own.position(|name| name == key);
        }
        let usual = USUAL_FIELDS
            .iter()
            .filter(|(name, _)| *name == field)
            .flat_map(|(_, names)| names.iter().copied());
        let key = folded(key);
        own.chain(usual).position(|name| name.eq_ignore_ascii_case(&key))
    }
}
