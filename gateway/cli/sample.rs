//! A call that a person or a script describes, for `check` and for a rule's examples.

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::agents::{NativeCall, Profile, Scene};
use crate::config::Config;
use crate::gate::Setting;
use crate::policy::path::Place;
use crate::proxy::LOCAL_PRINCIPAL;
use crate::wire::json::Json;
use crate::wire::reply::Input;

/// The tools that can be written as `Tool(value)`, and the field that the value goes in.
const SHORT_FORMS: [(&str, &str); 7] = [
    ("Bash", "command"),
    ("Read", "file_path"),
    ("Edit", "file_path"),
    ("Write", "file_path"),
    ("Grep", "path"),
    ("WebFetch", "url"),
    ("Agent", "subagent_type"),
];

pub struct Sample {
    pub tool: String,
    pub input: Input,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub principal: Option<String>,
    pub cwd: Option<String>,
}

impl Sample {
    /// A shell command, `Read(path)` or its like, or the name of an MCP tool.
    pub fn from_text(text: &str) -> Self {
        let short = |(tool, field): (&'static str, &str)| {
            Some((tool, json!({field: text.strip_prefix(tool)?.strip_prefix('(')?.strip_suffix(')')?})))
        };
        let named = (text.starts_with("mcp__") && !text.contains(' ')).then(|| (text, json!({})));
        let (tool, input) = SHORT_FORMS
            .into_iter()
            .find_map(short)
            .or(named)
            .unwrap_or_else(|| ("Bash", json!({"command": text})));
        Self {
            tool: tool.to_owned(),
            input: Input::Json(input.to_string()),
            agent: None,
            model: None,
            principal: None,
            cwd: None,
        }
    }

    pub fn from_json(text: &str) -> Result<Self> {
        let fields = ["tool", "input", "agent", "model", "principal", "cwd"];
        let [tool, input, others @ ..] = Json::parse(text).context("it is not valid JSON")?.fields(fields);
        ensure!(tool.is_string(), "it needs `tool`, a string");
        ensure!(input.exists(), "it needs `input`, an object or a string");
        let input =
            if input.is_string() { Input::Text(input.text().into_owned()) } else { Input::from_value(input) };
        let [agent, model, principal, cwd] =
            others.map(|field| Some(field.text().into_owned()).filter(|text| !text.is_empty()));
        Ok(Self { tool: tool.text().into_owned(), input, agent, model, principal, cwd })
    }

    pub fn call(&self) -> NativeCall<'_> {
        NativeCall { name: &self.tool, namespace: "", input: &self.input }
    }

    pub fn setting<'p, 'a>(&'a self, config: &'p Config, place: &'a Place) -> Setting<'p, 'a> {
        let named = self.agent.as_ref().and_then(|agent| config.profiles.named(agent));
        let profile: &Profile = named.unwrap_or(config.profiles.unknown());
        Setting {
            config,
            profile,
            principal: self.principal.as_deref().unwrap_or(LOCAL_PRINCIPAL),
            model: self.model.as_deref().unwrap_or_default(),
            scene: Scene::without_history(place),
        }
    }
}
