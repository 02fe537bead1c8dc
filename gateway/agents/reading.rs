//! Reading one call into parts and actions.

use serde_json::{Map, Value, json};

use super::profile::Profile;
use super::tools::{Tool, ToolKind};
use crate::policy::action::{Action, Command, Part, Target, digest};
use crate::policy::patch::read_patch;
use crate::policy::path::{FilePath, Place};
use crate::policy::shell::{PastLimit, join_quoted, read_script};
use crate::wire::json::{Ambiguous, parse_strictly};
use crate::wire::reply::Input;

const MAX_PARTS: usize = 1024;

/// A call as the model wrote it.
#[derive(Clone, Copy, Debug)]
pub struct NativeCall<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub input: &'a Input,
}

/// Why a call is denied before any rule sees it.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error(transparent)]
    Ambiguous(#[from] Ambiguous),
    #[error(transparent)]
    PastLimit(#[from] PastLimit),
    #[error("its input is not a JSON object")]
    NotAnObject,
    #[error("it is past the limit of {MAX_PARTS} files or inner calls")]
    TooManyParts,
}

#[derive(Debug)]
pub struct CallReading<'p> {
    pub parts: Vec<Part>,
    /// The input as the model wrote it: parsed, or a string if it is free text.
    pub input: Value,
    tool: Option<&'p Tool>,
}

impl Profile {
    pub fn read_call(&self, call: NativeCall<'_>, place: &Place) -> Result<CallReading<'_>, Refused> {
        let input = match call.input {
            Input::Json(text) => parse_strictly(text)?,
            Input::Text(text) => Value::from(text.as_str()),
        };
        let name = qualified(call.namespace, call.name);
        let tool = self.tool_for(&name, &input);
        // A string of JSON inside the JSON would be parsed again by some clients.
        if matches!(call.input, Input::Json(_)) && !input.is_object() && (tool.is_some() || !input.is_array())
        {
            return Err(Refused::NotAnObject);
        }
        let parts = Reader { profile: self, place, name: &name, input: &input }.parts(tool)?;
        if parts.len() > MAX_PARTS {
            return Err(Refused::TooManyParts);
        }
        Ok(CallReading { parts, input, tool })
    }

    fn tool_for(&self, name: &str, input: &Value) -> Option<&Tool> {
        let tool = self.tool(name).or_else(|| self.tool(name.rsplit_once('.')?.1))?;
        let main_field = match tool.kind {
            ToolKind::Shell | ToolKind::ShellInput => "command",
            ToolKind::Search => "path",
            ToolKind::Fetch | ToolKind::Download => "url",
            ToolKind::Agent => "subagent_type",
            ToolKind::Patch => "patch",
            _ => "file_path",
        };
        let is_something_else = tool.common_word
            && self.is_unknown()
            && input.is_object()
            && tool.strings(main_field, input).is_empty();
        (!is_something_else).then_some(tool)
    }
}

impl CallReading<'_> {
    /// The agent's own form of a hook's new input, or `None` if the call cannot hold it.
    pub fn write_back(&self, mut canonical: Map<String, Value>) -> Option<Input> {
        let [part] = self.parts.as_slice() else { return None };
        let Some(tool) = self.tool else {
            return match &self.input {
                Value::String(_) => Some(Input::Text(canonical.get("input")?.as_str()?.to_owned())),
                Value::Object(_) => Some(Input::Json(Value::Object(canonical).to_string())),
                _ => None,
            };
        };
        if matches!(tool.kind, ToolKind::Patch | ToolKind::Parallel | ToolKind::Program) {
            return None;
        }
        if self.input.is_string() {
            return Some(Input::Text(canonical.get("command")?.as_str()?.to_owned()));
        }
        // What the hook left alone stays as the model wrote it, such as a relative path.
        let original = tool.to_canonical(&self.input);
        for (field, value) in &mut canonical {
            match original.get(field) {
                Some(old) if part.input.get(field) == Some(value) => value.clone_from(old),
                Some(Value::Array(_)) if field == "command" && value.is_string() => {
                    let is_list_of_scripts = tool
                        .entries("command", &self.input)
                        .iter()
                        .any(|(key, _)| key.eq_ignore_ascii_case("commands"));
                    *value = if is_list_of_scripts { json!([value]) } else { json!(["bash", "-c", value]) };
                }
                _ => {}
            }
        }
        Some(Input::Json(Value::Object(tool.to_native(canonical, &self.input)).to_string()))
    }
}

fn qualified(namespace: &str, name: &str) -> String {
    match namespace {
        "" | "functions" => name.to_owned(),
        _ if namespace.starts_with("mcp__") => {
            format!("{}__{}", namespace.trim_end_matches('_'), name.trim_start_matches('_'))
        }
        _ => format!("{namespace}.{name}"),
    }
}

struct Reader<'a> {
    profile: &'a Profile,
    place: &'a Place,
    name: &'a str,
    input: &'a Value,
}

impl Reader<'_> {
    fn parts(&self, tool: Option<&Tool>) -> Result<Vec<Part>, Refused> {
        let Some(tool) = tool else { return Ok(vec![self.plain_call(None)]) };
        let is_view = self.input.get("command").and_then(Value::as_str) == Some("view");
        Ok(match tool.kind {
            ToolKind::Shell | ToolKind::ShellInput => self.scripts(tool)?,
            ToolKind::Read => self.files(tool, "Read", Target::Read),
            ToolKind::Editor if is_view => self.files(tool, "Read", Target::Read),
            ToolKind::Editor if !tool.strings("content", self.input).is_empty() => {
                self.files(tool, "Write", Target::Write)
            }
            ToolKind::Write => self.files(tool, "Write", Target::Write),
            ToolKind::Edit | ToolKind::Editor => self.files(tool, "Edit", Target::Write),
            ToolKind::Search => vec![self.search(tool)],
            ToolKind::Patch => self.patch(tool),
            ToolKind::Fetch => vec![self.fetch(tool)],
            ToolKind::Download => [vec![self.fetch(tool)], self.files(tool, "Write", Target::Write)].concat(),
            ToolKind::Agent => {
                let kind =
                    tool.strings("subagent_type", self.input).first().copied().unwrap_or("general-purpose");
                vec![self.part(tool, "Agent", [], vec![Action::new(Target::Delegate(kind.to_owned()))])]
            }
            ToolKind::Parallel => self.parallel()?,
            ToolKind::Program => vec![self.plain_call(Some("it is a program that calls tools"))],
            ToolKind::Call => vec![Part {
                tool: tool.hook_name.clone().unwrap_or_else(|| self.name.to_owned()),
                ..self.plain_call(None)
            }],
        })
    }

    fn part<const N: usize>(
        &self,
        tool: &Tool,
        usual_name: &str,
        fields: [(&str, Value); N],
        actions: Vec<Action>,
    ) -> Part {
        let mut input = tool.to_canonical(self.input);
        input.extend(fields.map(|(field, value)| (field.to_owned(), value)));
        let name = tool.hook_name.as_deref().unwrap_or(usual_name);
        Part {
            tool: name.to_owned(),
            aliases: vec![self.name.trim().to_owned()],
            input: input.into(),
            actions,
        }
    }

    fn plain_call(&self, unreadable: Option<&str>) -> Part {
        let mut sorted = self.input.clone();
        sorted.sort_all_objects();
        let action = Action {
            unreadable: unreadable.map(str::to_owned),
            ..Action::new(Target::Call { input_digest: digest(&sorted.to_string()) })
        };
        let name = self.name.trim();
        let mut aliases = vec![name.to_owned(), name.rsplit('.').next().unwrap_or_default().to_owned()];
        aliases.extend((self.profile.bare_mcp_names && name.contains('_')).then(|| format!("mcp_{name}")));
        let input = if self.input.is_object() { self.input.clone() } else { json!({"input": self.input}) };
        Part { tool: name.to_owned(), aliases, input, actions: vec![action] }
    }

    fn scripts(&self, tool: &Tool) -> Result<Vec<Part>, Refused> {
        let mut scripts: Vec<Option<String>> =
            self.input.as_str().map(|script| Some(script.to_owned())).into_iter().collect();
        for (key, value) in tool.entries("command", self.input) {
            let words = value
                .as_array()
                .and_then(|words| words.iter().map(Value::as_str).collect::<Option<Vec<_>>>());
            match words {
                Some(list) if key.eq_ignore_ascii_case("commands") => {
                    scripts.extend(list.into_iter().map(|script| Some(script.to_owned())))
                }
                Some(words) => scripts.push(Some(join_quoted(&words))),
                None => scripts.push(value.as_str().map(str::to_owned)),
            }
        }
        if scripts.len() > MAX_PARTS {
            return Err(Refused::TooManyParts);
        }
        if scripts.is_empty() {
            let is_restart = self.input.get("restart").is_some();
            scripts.push((tool.kind == ToolKind::ShellInput || is_restart).then(String::new));
        }
        let folders: Vec<String> = tool
            .strings("workdir", self.input)
            .into_iter()
            .map(|folder| self.place.file(folder).into_text())
            .collect();
        let folders = if folders.is_empty() {
            vec![self.place.cwd.as_deref()]
        } else {
            folders.iter().take(8).map(|folder| Some(folder.as_str())).collect()
        };
        let read = |script: Option<String>| {
            let Some(script) = script else {
                return Ok(self.part(
                    tool,
                    "Bash",
                    [],
                    vec![lacks(Target::Execute(Command::default()), "command")],
                ));
            };
            // A terminal takes a carriage return for Enter, and control keys run nothing.
            let typed = || script.replace('\r', "\n").replace(['\u{3}', '\u{4}'], "\n");
            let text = if tool.kind == ToolKind::ShellInput { typed() } else { script.clone() };
            let mut actions = folders
                .iter()
                .map(|folder| read_script(&text, *folder, self.place))
                .collect::<Result<Vec<_>, _>>()?
                .concat();
            if actions.is_empty() {
                actions.push(Action { inferred: true, ..Action::new(Target::Execute(Command::default())) });
            }
            Ok(self.part(tool, "Bash", [("command", script.into())], actions))
        };
        scripts.into_iter().map(read).collect()
    }

    fn files(&self, tool: &Tool, usual_name: &str, target: fn(FilePath) -> Target) -> Vec<Part> {
        let paths = tool.strings("file_path", self.input);
        if paths.is_empty() {
            return vec![self.part(tool, usual_name, [], vec![lacks(target(FilePath::default()), "path")])];
        }
        let part = |path: &str| {
            let path = self.place.file(path);
            self.part(
                tool,
                usual_name,
                [("file_path", path.to_string().into())],
                vec![Action::new(target(path))],
            )
        };
        paths.into_iter().take(MAX_PARTS + 1).map(part).collect()
    }

    fn search(&self, tool: &Tool) -> Part {
        let folders = tool.strings("path", self.input);
        let folders = if folders.is_empty() { vec!["."] } else { folders };
        self.part(
            tool,
            "Grep",
            [],
            folders.into_iter().map(|folder| Action::new(Target::Read(self.place.file(folder)))).collect(),
        )
    }

    fn patch(&self, tool: &Tool) -> Vec<Part> {
        let mut patches: Vec<String> = self
            .input
            .as_str()
            .into_iter()
            .chain(tool.strings("patch", self.input))
            .map(str::to_owned)
            .collect();
        // The Responses API has a patch call of its own, with one file and a bare diff.
        for path in tool.strings("file_path", self.input) {
            let verb = if self.input["type"] == "create_file" { "Add" } else { "Update" };
            patches.push(format!(
                "*** {verb} File: {}\n{}",
                path.replace('\n', " "),
                self.input["diff"].as_str().unwrap_or_default()
            ));
        }
        let part = |name: &str, input: Value, action: Action| Part {
            tool: name.to_owned(),
            aliases: vec![self.name.trim().to_owned()],
            input,
            actions: vec![action],
        };
        let files = patches.iter().flat_map(|patch| read_patch(patch)).take(MAX_PARTS + 1).map(|file| {
            let path = self.place.file(&file.path);
            let (name, input) = match file.is_new {
                true => ("Write", json!({"file_path": path.to_string(), "content": file.added})),
                false => ("Edit", json!({"file_path": path.to_string(), "old_string": file.removed, "new_string": file.added})),
            };
            part(name, input, Action::new(Target::Write(path)))
        });
        let parts: Vec<_> = files.collect();
        if parts.is_empty() {
            vec![part("Edit", json!({}), lacks(Target::Write(FilePath::default()), "file to change"))]
        } else {
            parts
        }
    }

    fn fetch(&self, tool: &Tool) -> Part {
        let given = tool.strings("url", self.input);
        // Gemini CLI's tool has its addresses inside a sentence.
        let in_prompt = self.input["prompt"]
            .as_str()
            .filter(|_| given.is_empty())
            .into_iter()
            .flat_map(str::split_whitespace);
        let in_prompt = in_prompt.filter_map(|word| {
            Some(
                word[word.to_ascii_lowercase().find("http")?..]
                    .trim_end_matches(['.', ',', ')', '"', '\'', '>']),
            )
        });
        let urls: Vec<&str> =
            given.iter().copied().chain(in_prompt.filter(|word| word.contains("://"))).collect();
        let read = |text: &&str| {
            let url = url::Url::parse(text)
                .ok()
                .filter(|url| url.has_host() || url.scheme() == "file")
                .or_else(|| url::Url::parse(&format!("https://{text}")).ok());
            match url {
                Some(url) if url.scheme() == "file" => Action::new(Target::Read(
                    self.place.file(&percent_encoding::percent_decode_str(url.path()).decode_utf8_lossy()),
                )),
                Some(url) => Action::new(Target::Fetch(
                    url.host_str().unwrap_or_default().trim_end_matches('.').to_lowercase(),
                )),
                None => lacks(Target::Fetch(String::new()), "valid address"),
            }
        };
        match urls.first() {
            Some(first) if given.is_empty() => {
                self.part(tool, "WebFetch", [("url", (*first).into())], urls.iter().map(read).collect())
            }
            Some(_) => self.part(tool, "WebFetch", [], urls.iter().map(read).collect()),
            None => self.part(tool, "WebFetch", [], vec![lacks(Target::Fetch(String::new()), "address")]),
        }
    }

    fn parallel(&self) -> Result<Vec<Part>, Refused> {
        let mut parts = Vec::new();
        for inner in self.input["tool_uses"].as_array().into_iter().flatten() {
            let (Some(name), input @ Value::Object(_)) =
                (inner["recipient_name"].as_str(), &inner["parameters"])
            else {
                return Ok(vec![self.plain_call(Some("an inner call has no name or no parameters"))]);
            };
            let name = name.strip_prefix("functions.").unwrap_or(name);
            parts.extend(Reader { name, input, ..*self }.parts(self.profile.tool_for(name, input))?);
            if parts.len() > MAX_PARTS {
                return Err(Refused::TooManyParts);
            }
        }
        Ok(if parts.is_empty() { vec![self.plain_call(None)] } else { parts })
    }
}

fn lacks(target: Target, what: &str) -> Action {
    Action::unreadable(target, format!("its input has no {what}"))
}
