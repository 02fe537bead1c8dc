//! One configured hook.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::dialect::Dialect;
use super::environment::{self, fill_in};
use super::event::EventKind;
use super::http::Endpoint;
use super::matcher::Matcher;
use super::output::Output;
use super::pins::Pins;
use super::scripts;
use super::tool_event::ToolEvent;
use super::view::Names;
use crate::policy::action::{Action, Part};
use crate::policy::path::Place;
use crate::policy::pattern::{Pattern, Reading, Subject};
use crate::policy::shell::{code_files, join_quoted};

#[derive(Debug)]
pub struct Hook {
    /// The number of its file's layer. Its allow counts only there.
    pub layer: usize,
    pub event: EventKind,
    /// Where its dialect has an event of that kind for some tools only.
    pub tool_event: Option<&'static ToolEvent>,
    /// At a stop, it is not run once the model has been sent back this often.
    pub loop_limit: Option<usize>,
    pub dialect: Dialect,
    pub matcher: Matcher,
    /// Claude Code's `if`.
    pub only_if: Option<Pattern>,
    pub handler: Handler,
    pub origin: Origin,
    pub confinement: Option<Confinement>,
    /// For a repository's hook, the code that was trusted. It does not run once that has changed.
    pub pins: Option<Arc<Pins>>,
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
    pub on_error: OnError,
    pub schedule: Schedule,
    /// Exit 1 is a warning, and no failure.
    pub may_warn: bool,
    pub sees_sub_agents: bool,
    /// Its file and line.
    pub source: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Handler {
    Script {
        shell: &'static str,
        text: String,
    },
    /// A program and its arguments, with no shell.
    Program(Vec<String>),
    Http(Endpoint),
}

#[derive(Debug)]
pub struct Confinement {
    pub writes_folder: bool,
    pub has_network: bool,
    pub workspace: Workspace,
    pub own: crate::sandbox::OwnFiles,
}

/// The folder that a confined hook works on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Workspace {
    /// The folder of the hook's policy file
    #[default]
    Policy,
    /// The project of a local agent
    Agent,
}

/// Where a hook comes from, and so where it runs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub file: PathBuf,
    pub folder: PathBuf,
    /// For a local agent it runs in that agent's project instead.
    pub follows_agent: bool,
    /// The agent of its dialect loads the file by itself.
    pub is_native: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Schedule {
    Parallel,
    /// After the one before, and with that one's rewrite.
    Sequential,
    /// Nothing waits for it, so it decides nothing.
    Background,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    #[default]
    Deny,
    Ignore,
    /// Claude Code's `onFailure: "block"`. A failure also answers an ask with no.
    #[serde(skip)]
    Block,
}

impl Hook {
    pub fn is_for(&self, part: &Part, place: &Place) -> bool {
        self.name_for(part, None, place).is_some()
    }

    /// The name by which the hook knows the part's tool, if the hook is for it. `native_name` comes first.
    pub(super) fn name_for(&self, part: &Part, native_name: Option<&str>, place: &Place) -> Option<String> {
        let tools = self.tool_event.map(|event| event.tools);
        if tools.is_some_and(|tools| !tools.has(part)) {
            return None;
        }
        let subject = tools.and_then(|tools| tools.subject(part));
        let name = Names::new(self.dialect.protocol(), part, native_name)
            .choose(|name| self.matcher.matches(subject.unwrap_or(name)))?;
        let is_wanted = self.only_if.as_ref().is_none_or(|pattern| {
            part.actions.iter().any(|action| {
                action.unreadable.is_some()
                    || pattern.matches(&Subject::new(part, action, place), Reading::Any)
            })
        });
        is_wanted.then_some(name)
    }

    pub(super) fn event_name(&self) -> &'static str {
        self.tool_event.map_or_else(|| self.dialect.name_of(self.event), |event| event.name)
    }

    /// Where it starts, when `project` is its project.
    pub fn working_folder<'f>(&'f self, project: &'f Path) -> &'f Path {
        if self.dialect.protocol().file.runs_in_own_folder { &self.origin.folder } else { project }
    }

    /// What it gets beside the gateway's own variables, when it runs in `folder` with this `input`.
    pub(super) fn variables(&self, folder: &Path, input: &Value) -> Vec<(String, String)> {
        let mut variables = self.env.clone();
        variables.extend(environment::of_protocol(self.dialect.protocol(), &folder.to_string_lossy(), input));
        variables
    }

    /// What it does when it runs in `folder`.
    pub fn actions(&self, folder: &Path) -> Vec<Action> {
        let variables = self.variables(folder, &Value::Null);
        let command = match &self.handler {
            Handler::Script { text, .. } => text.clone(),
            Handler::Program(words) => {
                join_quoted(&words.iter().map(|word| fill_in(word, &variables)).collect::<Vec<_>>())
            }
            Handler::Http(_) => return Vec::new(),
        };
        scripts::actions(command, &variables, self.working_folder(folder))
    }

    pub fn scripts(&self, folder: &Path) -> Vec<String> {
        code_files(&self.actions(folder))
    }

    pub fn missing_script(&self, folder: &Path) -> Option<String> {
        scripts::first_missing(self.actions(folder))
    }

    /// Without their script, Node exits with 1 and Python with 2. Neither must pass for the hook's answer.
    pub(super) fn lacked_its_script(&self, output: &Output, folder: &Path) -> bool {
        let is_suspect = match output.code {
            1 => self.may_warn,
            // The command line may have meant it, as in `python3 check.py || exit 2`.
            2 => output.stderr.contains("No such file") && !self.handler.to_string().contains("exit 2"),
            _ => false,
        };
        is_suspect && self.missing_script(folder).is_some()
    }
}

impl fmt::Display for Handler {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Script { text, .. } => formatter.write_str(text),
            Self::Program(words) => formatter.write_str(&join_quoted(words)),
            Self::Http(endpoint) => endpoint.fmt(formatter),
        }
    }
}
