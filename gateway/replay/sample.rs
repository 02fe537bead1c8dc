//! A call that a person or a script describes, for `check` and for a rule's examples.

use std::cell::LazyCell;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use crate::agents::{NativeCall, Profile};
use crate::audit::Origin;
use crate::config::{Config, Identity, LOCAL_PRINCIPAL, home};
use crate::engine::{Engine, SecretFacts, Verdict};
use crate::json::Json;
use crate::policy::path::Place;
use crate::policy::provenance::{Ledger, Note, Provenance, Source, TrailEntry};
use crate::policy::shell::join_quoted;
use crate::wire::reply::Input;

/// The tools that can be written as `Tool(value)`, and the field that the value goes in.
const SHORT_FORMS: [(&str, &str); 8] = [
    ("Bash", "command"),
    ("PowerShell", "command"),
    ("Read", "file_path"),
    ("Edit", "file_path"),
    ("Write", "file_path"),
    ("Grep", "path"),
    ("WebFetch", "url"),
    ("Agent", "subagent_type"),
];

#[derive(clap::Args)]
pub struct Described {
    /// A shell command, or a call such as 'Read(.env)', as if made in this folder
    #[arg(value_name = "CALL")]
    call: Vec<String>,
    /// The tool, for any other call. CALL is then its input, as JSON or free text
    #[arg(long, requires = "call")]
    tool: Option<String>,
    /// The agent that makes the call
    #[arg(long, requires = "call")]
    agent: Option<String>,
    /// The model, for conditions
    #[arg(long, requires = "call")]
    model: Option<String>,
    /// Whose call it is, for conditions and for files that are scoped
    #[arg(long, value_name = "NAME", requires = "call")]
    principal: Option<String>,
    /// A group that they are in. It can be repeated
    #[arg(long = "group", value_name = "GROUP", requires = "call")]
    groups: Vec<String>,
    /// Judge it as after reading a page with this text
    #[arg(long, value_name = "TEXT", requires = "call")]
    outside: Option<String>,
    /// What the person has typed, which vouches for the names in it
    #[arg(long, value_name = "TEXT", requires = "call")]
    prompt: Option<String>,
    /// Judge it as if its placeholders had been read from this file
    #[arg(long, value_name = "FILE", requires = "call")]
    secrets_from: Option<String>,
}

impl Described {
    /// `None` if no call is given.
    pub fn read(self, config: &Config) -> Result<Option<Sample>> {
        let text = match self.call.as_slice() {
            [] => return Ok(None),
            [text] => text.clone(),
            words => join_quoted(words),
        };
        let identity = Identity {
            principal: self.principal.unwrap_or_else(|| LOCAL_PRINCIPAL.to_owned()),
            groups: self.groups,
        };
        let mut sample = Sample {
            identity,
            agent: self.agent,
            model: self.model,
            secrets_from: self.secrets_from,
            ..Sample::here(&text)?
        };
        sample.ensure_known_agent(config)?;
        sample.recall(self.prompt.as_deref(), self.outside.as_deref());
        if let Some(tool) = self.tool {
            sample.tool = tool;
            sample.input =
                if text.trim_start().starts_with('{') { Input::Json(text) } else { Input::Text(text) };
        }
        Ok(Some(sample))
    }
}

pub struct Sample {
    pub tool: String,
    pub input: Input,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub identity: Identity,
    pub cwd: Option<String>,
    /// Of the conversation that it is taken to be part of.
    pub ledger: Ledger,
    /// The text of the page that this conversation has read.
    pub page: String,
    /// The file that its placeholders count as read from.
    pub secrets_from: Option<String>,
}

impl Sample {
    /// A shell command, `Read(path)` or its like, or the name of an MCP tool.
    pub fn from_text(text: &str) -> Self {
        let short = |(tool, field): (&'static str, &str)| {
            Some((tool, json!({field: text.strip_prefix(tool)?.strip_prefix('(')?.strip_suffix(')')?})))
        };
        let named =
            (text.starts_with("mcp__") && !text.contains(char::is_whitespace)).then(|| (text, json!({})));
        let (tool, input) = SHORT_FORMS
            .into_iter()
            .filter(|_| !text.trim_end().contains('\n'))
            .find_map(short)
            .or(named)
            .unwrap_or_else(|| ("Bash", json!({"command": text})));
        Self {
            tool: tool.to_owned(),
            input: Input::Json(input.to_string()),
            agent: None,
            model: None,
            identity: Identity::local(),
            cwd: None,
            ledger: Ledger::default(),
            page: String::new(),
            secrets_from: None,
        }
    }

    pub fn from_json(text: &str) -> Result<Self> {
        let fields = [
            "tool",
            "input",
            "groups",
            "agent",
            "model",
            "principal",
            "cwd",
            "prompt",
            "outside",
            "secrets_from",
        ];
        let [tool, input, groups, others @ ..] =
            Json::parse(text).context("it is not valid JSON")?.fields(fields);
        ensure!(tool.is_string(), "it needs `tool`, a string");
        ensure!(input.exists(), "it needs `input`, an object or a string");
        let input =
            if input.is_string() { Input::Text(input.text().into_owned()) } else { Input::from_value(input) };
        let [agent, model, principal, cwd, prompt, outside, secrets_from] =
            others.map(|field| Some(field.text().into_owned()).filter(|text| !text.is_empty()));
        let groups = groups.items().map(|group| group.text().into_owned()).collect();
        let identity =
            Identity { principal: principal.unwrap_or_else(|| LOCAL_PRINCIPAL.to_owned()), groups };
        let (ledger, page) = Default::default();
        let mut sample = Self {
            tool: tool.text().into_owned(),
            input,
            agent,
            model,
            identity,
            cwd,
            ledger,
            page,
            secrets_from,
        };
        sample.recall(prompt.as_deref(), outside.as_deref());
        Ok(sample)
    }

    /// As a TOML file has it: a string for `from_text`, or a table for `from_json`.
    pub fn from_value(call: &Value) -> Result<Self> {
        call.as_str().map_or_else(|| Self::from_json(&call.to_string()), |text| Ok(Self::from_text(text)))
    }

    pub fn ensure_known_agent(&self, config: &Config) -> Result<()> {
        if let Some(agent) = self.agent.as_ref().filter(|agent| config.profiles.named(agent).is_none()) {
            let names: Vec<_> = config.profiles.iter().map(|profile| profile.name.as_str()).collect();
            bail!("there is no agent `{agent}`; use {}", names.join(", "));
        }
        Ok(())
    }

    /// Puts a prompt and a page before the call.
    pub fn recall(&mut self, prompt: Option<&str>, page: Option<&str>) {
        page.unwrap_or_default().clone_into(&mut self.page);
        let page = page.map(|text| Note::outside(Source::labelled("the given page".to_owned()), 1, text));
        self.ledger.notes.extend(prompt.map(|text| Note::prompt(text, true)).into_iter().chain(page));
    }

    /// What the person would be shown with the verdict on it.
    pub fn trail(&self, config: &Config, verdict: &Verdict) -> Vec<Origin> {
        let masked = |text: &str| config.stamp.masked(text);
        let page = LazyCell::new(|| masked(&self.page));
        let shown = |entry: &TrailEntry| {
            let passage = entry.is_named.then(|| entry.passage_in(&page)).flatten();
            TrailEntry { name: masked(&entry.name), passage, ..entry.clone() }.into()
        };
        verdict.found_trail().iter().map(shown).collect()
    }

    /// As `from_text`, made in the current folder.
    pub fn here(text: &str) -> Result<Self> {
        let cwd = std::env::current_dir().context("cannot tell the current folder")?;
        Ok(Self { cwd: Some(cwd.to_string_lossy().into_owned()), ..Self::from_text(text) })
    }

    pub fn place(&self) -> Place {
        Place::new(None, self.cwd.as_deref(), home().as_deref().filter(|_| self.identity.is_local()))
    }

    pub fn call(&self) -> NativeCall<'_> {
        NativeCall { name: &self.tool, namespace: "", input: &self.input }
    }

    pub fn engine<'a>(&'a self, config: &'a Config, place: &'a Place) -> Engine<'a> {
        let named = self.agent.as_ref().and_then(|agent| config.profiles.named(agent));
        let profile: &Profile = named.unwrap_or(config.profiles.unknown());
        Engine {
            config,
            profile,
            principal: &self.identity.principal,
            model: self.model.as_deref().unwrap_or_default(),
            place,
            history: Engine::NO_HISTORY,
            written: &[],
            worktree_calls: Engine::NO_WORKTREE_CALLS,
            declared: None,
            logged_roots: None,
            secrets: SecretFacts { read_from: self.secrets_from.as_deref(), ..SecretFacts::default() },
            provenance: Provenance {
                is_outside: self.ledger.notes.iter().any(|note| matches!(note, Note::Outside { .. })),
                ledger: Some(&self.ledger),
                ..Provenance::default()
            },
        }
    }
}
