//! The columns of the table of dialects: all the ways in which agents' hook protocols differ.

use std::time::Duration;

use super::event::EventKind;
use super::tool_event::{Derived, ToolEvent};

pub struct Protocol {
    /// Its names for the events that a gateway can tell from the wire.
    pub events: &'static [(&'static str, EventKind)],
    /// Its further events, for some tools only.
    pub tool_events: &'static [ToolEvent],
    pub shell: &'static str,
    pub timeout: Duration,
    /// The events that have another default timeout.
    pub event_timeouts: &'static [(EventKind, Duration)],
    /// A hook that several files list runs once for each.
    pub runs_duplicates: bool,
    pub variables: &'static [(&'static str, Variable)],
    pub file: FileFormat,
    pub matcher: MatcherSyntax,
    pub tools: Tools,
    pub input: InputFormat,
    pub reply: ReplyFormat,
}

pub enum Variable {
    Text(&'static str),
    /// The folder that the hook runs in.
    Project,
    /// A JSON pointer into the hook's input.
    Field(&'static str),
}

/// Of the agent's JSON file that lists the hooks.
pub struct FileFormat {
    /// A file in a folder of this name is the agent's.
    pub folder: Option<&'static str>,
    /// So is one of this name, with or without a leading dot.
    pub name: Option<&'static str>,
    pub has_comments: bool,
    pub has_trailing_commas: bool,
    /// Its `env` goes to every hook.
    pub has_env: bool,
    /// Even a user's hooks start in the folder of their file, and not in the agent's project.
    pub runs_in_own_folder: bool,
    /// How often a hook may send the model back, unless it has a `loop_limit`. With this, it is told the count.
    pub loop_limit: Option<usize>,
    pub timeout_unit: Duration,
    /// The remedy for a timeout that seems to be in another unit.
    pub short_timeout_hint: Option<&'static str>,
    /// The agent quotes these where a command has them before a slash.
    pub quoted_variables: &'static [&'static str],
}

pub struct MatcherSyntax {
    /// A matcher of only letters, digits and these marks is a list of names. Any other is a regular expression.
    pub list_marks: Option<&'static str>,
    pub list_ignores_case: bool,
    /// A name that is nearly one of these gets a warning.
    pub usual_tools: &'static [&'static str],
}

pub struct Tools {
    /// Any other tool keeps its common name and input.
    pub known: &'static [Tool],
    /// Its name for an edit that has a list of `edits`.
    pub multi_edit: Option<&'static str>,
    /// Its name for an edit that deletes the file.
    pub deletion: Option<&'static str>,
    pub mcp_style: McpStyle,
    /// The matcher is also held against the calling agent's own name for the tool.
    pub matches_native_names: bool,
    /// A call by the dialect's own agent keeps its name, which the common one may lose, as with `list_directory`.
    pub keeps_own_names: bool,
    /// For a tool that has no shape of its own.
    pub result: ResultShape,
}

pub struct Tool {
    /// Claude Code's name, which toolgate uses for every agent.
    pub common_name: &'static str,
    pub name: &'static str,
    /// More names that a matcher may go by.
    pub aliases: &'static [&'static str],
    pub input: InputShape,
    pub result: Option<ResultShape>,
}

#[derive(Clone, Copy)]
pub enum McpStyle {
    /// `mcp__server__tool`
    TwoUnderscores,
    /// `mcp_server_tool`
    OneUnderscore,
    /// `MCP:tool`
    ToolAlone,
}

#[derive(Clone, Copy)]
pub enum InputShape {
    Common,
    OnlyField(&'static str),
    /// The first of these fields that the input has, under another name.
    Renamed(&'static [&'static str], &'static str),
    /// The change as a patch, in this field.
    Patch(&'static str),
    /// The `url` has to be part of the `prompt`.
    UrlInPrompt,
}

/// The wire has only a result's text. This is the JSON around it that the dialect's scripts look into.
#[derive(Clone, Copy)]
pub enum ResultShape {
    Text,
    ProcessOutput,
    FileContent,
    FileChange,
    LlmContent,
}

/// Of the JSON that a hook is given.
pub struct InputFormat {
    /// Where the agent's working directory is unknown, `cwd` is the hook's folder, since scripts count on one.
    pub always_has_cwd: bool,
    /// Beside the fields that all dialects have.
    pub extra_fields: &'static [(&'static str, ExtraField)],
    pub derived_fields: &'static [(&'static str, Derived)],
    /// At a stop, the fields for the turn's prompt and for the model's last message.
    pub stop_prompt_field: Option<&'static str>,
    pub stop_message_field: &'static str,
    /// The `notification_type` of a question.
    pub question_type: &'static str,
    /// PostToolUse also runs for a call that has failed.
    pub failures_are_results: bool,
}

pub enum ExtraField {
    Empty,
    Now,
    /// A list of the agent's project.
    Projects,
}

/// Of what a hook prints, and how it exits.
pub struct ReplyFormat {
    /// Any other code but 0 is a failure.
    pub exit_codes: &'static [(i32, Exit)],
    /// JSON counts in full after any of those, and its reason comes before stderr. Else it can only tighten.
    pub reads_json_at_any_exit: bool,
    /// JSON may come on stderr, and a reason as plain text on stdout.
    pub mixes_streams: bool,
    /// Its own names for fields, each with the one that it is read as.
    pub own_fields: &'static [(&'static str, &'static str)],
    /// `"continue": false` ends the turn. Else it only denies.
    pub can_halt: bool,
    /// Before a call, plain text is a failure, and so is no output from a hook that asks to block on failure.
    pub needs_json: bool,
    /// An allow approves a call. Else it only says that the hook has no objection.
    pub allow_approves: bool,
    /// Even `updatedInput` is laid over the input, and does not replace it.
    pub merges_rewrites: bool,
    /// The events at which plain text is context for the model.
    pub text_is_context: &'static [EventKind],
    /// Those at which the result stays after an objection, and the model reads that beside it.
    pub objection_is_context: &'static [EventKind],
    /// Those at which context sends the model back to work.
    pub context_is_objection: &'static [EventKind],
}

#[derive(Clone, Copy)]
pub enum Exit {
    Warn,
    Deny,
    Halt,
}

impl Tools {
    pub fn get(&self, common_name: &str) -> Option<&Tool> {
        self.known.iter().find(|tool| tool.common_name == common_name)
    }

    pub fn name_of<'n>(&self, common_name: &'n str) -> &'n str {
        self.get(common_name).map_or(common_name, |tool| tool.name)
    }
}

impl Tool {
    pub const fn new(common_name: &'static str, name: &'static str) -> Self {
        Self { common_name, name, aliases: &[], input: InputShape::Common, result: None }
    }

    pub const fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    pub const fn input(self, input: InputShape) -> Self {
        Self { input, ..self }
    }

    pub const fn result(self, result: ResultShape) -> Self {
        Self { result: Some(result), ..self }
    }
}
