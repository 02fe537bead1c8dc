//! An action as the texts that other agents hold their rules against.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::path::{Place, below};
use crate::policy::programs::Runs;
use crate::policy::word;

/// Gemini CLI's names for the fields that have others here.
const GEMINI_FIELDS: [(&str, &str); 4] =
    [("path", "dir_path"), ("workdir", "dir_path"), ("subagent_type", "agent_name"), ("skill", "name")];

/// A command in the script of its call.
pub(super) struct InScript {
    /// With its assignments and redirects, in each way that the script has it.
    pub lines: BTreeSet<String>,
    /// The pipeline that goes on from it, and the script of an inner shell if it starts that.
    pub chains: Vec<String>,
    /// A rule that matches the whole script is about this command.
    pub stands_for_script: bool,
    pub has_assignment: bool,
    /// These two are about the whole script.
    pub has_redirect: bool,
    pub has_substitution: bool,
}

impl InScript {
    /// `pay` charges for work, and tells whether the budget has covered it.
    pub fn new(part: &Part, action: &Action, command: &Command, pay: impl Fn(usize) -> bool) -> Self {
        let source = command.source.as_str();
        let shell = command.wrapper.as_deref().filter(|outer| pay(outer.arguments_work()) && is_shell(outer));
        let inner_script =
            shell.and_then(|shell| shell.words.iter().skip(1).find(|own| own.contains(source)));
        let script = inner_script.map_or(script_of(part), String::as_str);
        let places = script.match_indices(source).filter(|_| !source.is_empty());
        let found = places.map(|(at, _)| statement(script, at, at + source.len()));
        let paid = found.take_while(|(line, _)| pay(16 + line.len()));
        let mut lines: BTreeSet<_> =
            paid.filter(|(_, is_whole)| *is_whole).map(|(line, _)| line.to_owned()).collect();
        let has_assignment =
            !command.assignments.is_empty() || lines.iter().any(|line| !line.starts_with(source));
        if lines.is_empty() || !command.assignments.is_empty() {
            lines.insert(line_of(command));
        }
        let leads = |own: &Command| !own.source.is_empty() && script.trim_start().starts_with(&own.source);
        let is_redirect = |own: &Action| own.file().is_some() && !own.inferred;
        let later =
            action.stage.iter().flat_map(|(stages, own)| &stages[own + 1..]).filter_map(|own| own.first());
        let later: Vec<_> =
            later.take_while(|own| pay(own.arguments_work())).map(|own| line_of(own)).collect();
        let pipeline = (!later.is_empty()).then(|| format!("{} | {}", line_of(command), later.join(" | ")));
        Self {
            lines,
            chains: pipeline.into_iter().chain(inner_script.filter(|_| leads(command)).cloned()).collect(),
            stands_for_script: inner_script.is_none()
                && (leads(command) || !part.actions.iter().filter_map(Action::command).any(|own| leads(own))),
            has_assignment,
            has_redirect: part.actions.iter().any(is_redirect) || script.contains("<<"),
            has_substitution: ["$(", "`", "<(", ">("].iter().any(|mark| script.contains(mark)),
        }
    }
}

pub(super) fn is_shell(command: &Command) -> bool {
    command.arguments().program.runs == Some(Runs::Shell)
}

pub(super) fn script_of(part: &Part) -> &str {
    part.input["command"].as_str().unwrap_or_default()
}

pub(super) fn line_of(command: &Command) -> String {
    let words =
        if command.source.is_empty() { &command.words[..] } else { std::slice::from_ref(&command.source) };
    word::shown(&[&command.assignments[..], words].concat().join(" "))
}

/// The words at `start..end` with the assignments before them and the rest of their command, and whether
/// that rest is only redirects.
fn statement(script: &str, mut start: usize, end: usize) -> (&str, bool) {
    const SEPARATORS: [char; 7] = ['\n', ';', '|', '&', '(', ')', '`'];
    let is_boundary = |letter: char| letter.is_whitespace() || SEPARATORS.contains(&letter);
    if script[..start].ends_with(|letter| !is_boundary(letter)) {
        return ("", false);
    }
    loop {
        let before = script[..start].trim_end_matches([' ', '\t']);
        let last = before.rsplit(is_boundary).next().unwrap_or_default();
        let is_name = |name: &str| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        match last.split_once('=') {
            Some((name, _)) if is_name(name) => start = before.len() - last.len(),
            _ => break,
        }
    }
    let rest = &script[end..];
    let is_in_redirect = |at: usize| {
        rest[at..].starts_with("&>") || (rest[at..].starts_with('&') && rest[..at].ends_with(['>', '<']))
    };
    let length = rest.match_indices(SEPARATORS).map(|(at, _)| at).find(|at| !is_in_redirect(*at));
    let tail = rest[..length.unwrap_or(rest.len())].trim_end();
    let operator =
        tail.trim_start().trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '&');
    (&script[start..end + tail.len()], tail.is_empty() || operator.starts_with(['<', '>']))
}

/// `path` as seen from `folder`, with `..` if it lies outside.
pub(super) fn relative(path: &str, folder: &str) -> String {
    let (mut folder, mut up) = (folder, String::new());
    loop {
        match (below(path, folder), folder.rsplit_once('/')) {
            (Some(rest), _) => return up + rest,
            (None, Some((parent, _))) => (folder, up) = (parent, up + "../"),
            (None, None) => return path.to_owned(),
        }
    }
}

/// The arguments that Gemini CLI would have for an action. There is a list for each name
/// of its file, with the ways to write that name.
pub(super) fn arguments(part: &Part, action: &Action, place: &Place) -> Vec<Vec<String>> {
    let is_tools_own =
        matches!(action.target, Target::Execute(_)) || (action.origin.is_none() && !action.inferred);
    let mut fields = part.input.as_object().filter(|_| is_tools_own).cloned().unwrap_or_default();
    if let Target::Fetch(host) = &action.target {
        let address = action.command().map(|own| line_of(own));
        let address = address.as_deref().or(part.input["url"].as_str()).unwrap_or(host);
        let prompt = fields.get("prompt").and_then(Value::as_str).unwrap_or_default();
        if !prompt.contains(address) {
            fields.insert("prompt".to_owned(), format!("{address} {prompt}").trim().into());
        }
    }
    let Some(file) = action.file() else { return vec![vec![stable_json(fields)]] };
    let field = if fields.contains_key("path") || matches!(&*part.tool, "Grep" | "Glob") {
        "path"
    } else {
        "file_path"
    };
    let spellings = |name: &str| {
        let names = [name.to_owned()].into_iter().chain(place.cwd.iter().map(|cwd| relative(name, cwd)));
        let with = |name: String| {
            let mut fields = fields.clone();
            fields.insert(field.to_owned(), word::shown(&name).into());
            stable_json(fields)
        };
        names.map(with).collect()
    };
    file.names().map(spellings).collect()
}

pub(super) fn command_arguments(line: &str) -> String {
    stable_json(Map::from_iter([("command".to_owned(), line.into())]))
}

/// Gemini CLI's form: the keys are in order, and a NUL stands on each side of a top-level field.
fn stable_json(mut fields: Map<String, Value>) -> String {
    for (own, theirs) in GEMINI_FIELDS {
        if let Some(value) = fields.get(own).cloned() {
            fields.entry(theirs).or_insert(value);
        }
    }
    fields.sort_keys();
    let field = |(name, mut value): (String, Value)| {
        value.sort_all_objects();
        format!("\0{}:{value}\0", Value::from(name))
    };
    format!("{{{}}}", fields.into_iter().map(field).collect::<Vec<_>>().join(","))
}
