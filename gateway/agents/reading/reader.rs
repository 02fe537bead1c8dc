//! One tool's name and input, and the steps that the readers of every kind of tool share. Each charges the budget.

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::agents::profile::Profile;
use crate::agents::tools::{Tool, ToolKind};
use crate::json::Ambiguous;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP, json_bytes};
use crate::policy::hashing::digest;
use crate::policy::path::{FilePath, Place};
use crate::policy::shell::Language;
use crate::policy::written::WrittenFiles;
use crate::policy::{EarlierCode, script, shell};

pub(super) const MAX_PARTS: usize = 1024;
/// A part or an action without its texts, with its share of a list's spare room.
pub(super) const ITEM_BYTES: usize = 8 * STEP;
/// Each key of an input is held against the usual names of several fields.
const KEY_WORK: usize = 8 * STEP;

/// Why a call is denied before any rule sees it.
#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error(transparent)]
    Ambiguous(#[from] Ambiguous),
    #[error(transparent)]
    Script(#[from] shell::PastLimit),
    #[error(transparent)]
    Program(#[from] script::PastLimit),
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    #[error("its input is not a JSON object")]
    NotAnObject,
    #[error("it is past the limit of {MAX_PARTS} files or inner calls")]
    TooManyParts,
}

pub(super) type Read<T> = Result<T, Refused>;

/// A process that is still open.
#[derive(Clone, Default)]
pub(super) struct Process {
    /// Its command line, if it is known to be no shell.
    pub repl: Option<String>,
    pub directory: Option<String>,
    /// What has been typed into it since the last Enter.
    pub unfinished_line: String,
    /// For the agent's own interpreter, what it has run.
    pub code: Vec<EarlierCode>,
}

/// Finds the process that an input types into. For `null`, that is the agent's own interpreter.
pub(super) type FindProcess<'a> = &'a dyn Fn(&Value) -> Read<Process>;

#[derive(Clone, Copy)]
pub(super) struct Reader<'a> {
    pub profile: &'a Profile,
    pub place: &'a Place,
    pub find_process: FindProcess<'a>,
    pub written: &'a WrittenFiles<'a>,
    /// What the interpreter of this call's code has run before.
    pub earlier_code: &'a [EarlierCode],
    pub budget: &'a Budget,
    pub name: &'a str,
    pub input: &'a Value,
}

impl<'a> Reader<'a> {
    /// `None` for a tool that no profile describes.
    pub fn tool(&self) -> Read<Option<&'a Arc<Tool>>> {
        let Self { profile, name, input, .. } = *self;
        self.budget.spend(16 * STEP + 8 * name.len() + 2 * self.keys_work() + json_bytes(input))?;
        let Some(tool) = profile.tool(name).or_else(|| profile.tool(without_namespace(name)?)) else {
            return Ok(None);
        };
        let is_something_else = tool.common_word
            && profile.has_open_tools()
            && input.is_object()
            && !tool.names_more(input)
            && tool.strings(tool.main_field(), input).is_empty()
            && (tool.kind != ToolKind::Search || input.get("pattern").is_none());
        let does_nothing = tool.optional && tool.entries(tool.main_field(), input).is_empty();
        Ok((!is_something_else && !does_nothing).then_some(tool))
    }

    /// A part that has the whole input under Claude Code's names, and these `fields`.
    pub fn part<const N: usize>(
        &self,
        tool: &Tool,
        usual_name: &str,
        fields: [(&str, Value); N],
        actions: Vec<Action>,
    ) -> Read<Part> {
        self.budget.spend(self.keys_work())?;
        self.budget.keep(json_bytes(self.input))?;
        let mut input = tool.to_canonical(self.input);
        input.extend(fields.map(|(field, value)| (field.to_owned(), value)));
        self.part_with(tool.hook_name.as_deref().unwrap_or(usual_name), input.into(), actions)
    }

    /// A part with an input of its own, which has been paid for.
    pub fn part_with(&self, name: &str, input: Value, actions: Vec<Action>) -> Read<Part> {
        Ok(Part { aliases: vec![self.alias()?], ..Part::new(name, input, actions) })
    }

    /// The tool's name as the agent has it, for one more part.
    pub fn alias(&self) -> Read<String> {
        self.budget.keep(2 * ITEM_BYTES + self.name.len())?;
        Ok(self.name.trim().to_owned())
    }

    /// A part of which rules know only the tool's name and the input.
    pub fn plain_call(&self, unreadable: Option<&str>) -> Read<Part> {
        let bytes = json_bytes(self.input);
        self.budget.keep(2 * ITEM_BYTES + bytes + 4 * self.name.len())?;
        self.budget.spend(8 * bytes)?;
        let input_digest = {
            let _copy = self.budget.reserve(bytes)?;
            let mut sorted = self.input.clone();
            sorted.sort_all_objects();
            digest(sorted.to_string())
        };
        let action = Action {
            unreadable: unreadable.map(str::to_owned),
            ..Action::new(Target::Call { input_digest })
        };
        let name = self.name.trim();
        let mut aliases = vec![name.to_owned(), without_namespace(name).unwrap_or(name).to_owned()];
        aliases.extend(
            (self.profile.bare_mcp_names && name.contains(['_', '-'])).then(|| format!("mcp_{name}")),
        );
        let input = if self.input.is_object() { self.input.clone() } else { json!({"input": self.input}) };
        Ok(Part { aliases, ..Part::new(name, input, vec![action]) })
    }

    /// A path from the input as the agent takes it, for one more action.
    pub fn file(&self, text: &str) -> Read<FilePath> {
        let mut text = Cow::Borrowed(text);
        let rewrites = self.profile.path_rewrites.iter();
        for rewrite in rewrites.filter(|own| !(own.except_on_windows && self.place.is_windows())) {
            self.budget.spend(STEP + 32 * text.len())?;
            if let Cow::Owned(changed) = rewrite.matches.replace_all(&text, &rewrite.with) {
                text = changed.into();
            }
        }
        self.file_as_written(&text)
    }

    pub fn file_as_written(&self, text: &str) -> Read<FilePath> {
        let bytes = text.len() + self.place.cwd.as_ref().map_or(0, String::len);
        self.budget.keep(ITEM_BYTES + 4 * bytes)?;
        // Normalising lists its segments.
        drop(self.budget.reserve(16 * bytes)?);
        self.budget.spend(16 * bytes)?;
        Ok(self.place.file(text))
    }

    pub fn script(&self, script: &str, directory: Option<&str>) -> Read<Vec<Action>> {
        self.script_in((Language::Bash, script), directory)
    }

    pub fn script_in(&self, script: (Language, &str), directory: Option<&str>) -> Read<Vec<Action>> {
        Ok(shell::read_script_among(
            self.written,
            self.earlier_code,
            script,
            directory,
            self.place,
            self.budget,
        )?)
    }

    pub fn keys_work(&self) -> usize {
        let keys = self.input.as_object().into_iter().flat_map(|fields| fields.keys());
        keys.map(|key| KEY_WORK + key.len() * if key.is_ascii() { 2 } else { 2 * STEP }).sum()
    }
}

/// In a program, a namespace is joined to its tool's name as an MCP server is.
fn without_namespace(name: &str) -> Option<&str> {
    let split = name.rsplit_once('.').or_else(|| name.rsplit_once("__"));
    split.filter(|_| !name.starts_with("mcp_")).map(|(_, bare)| bare)
}

pub(super) fn lacks(target: Target, what: &str) -> Action {
    Action::unreadable(target, format!("its input has no {what}"))
}
