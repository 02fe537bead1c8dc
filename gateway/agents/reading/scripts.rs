//! Calls that run a shell script, or type into a running process.

use std::sync::Arc;

use serde_json::Value;

use super::reader::{MAX_PARTS, Process, Read, Reader, Refused, lacks};
use crate::agents::tools::{Tool, ToolKind};
use crate::policy::action::{Action, Part, Target};
use crate::policy::shell::{Language, join_quoted, script_option};

pub(super) const OTHER_LANGUAGE: &str = "only bash and its kin, PowerShell and cmd are read";
const MAX_FOLDERS: usize = 8;

pub(super) fn scripts(reader: &Reader<'_>, tool: &Tool) -> Read<Vec<Part>> {
    let (mut scripts, mut folders) = (given_scripts(reader, tool), tool.strings("workdir", reader.input));
    // A folder that the agent ignores must not move the paths that are judged.
    let is_given = |field: &String| reader.input[field].is_string();
    if !folders.is_empty()
        && reader.profile.folder_fields.as_ref().is_some_and(|own| !own.iter().any(is_given))
    {
        folders.push(".");
    }
    if scripts.len() > MAX_PARTS || folders.len() > MAX_FOLDERS {
        return Err(Refused::TooManyParts);
    }
    let folders: Vec<_> = folders
        .into_iter()
        .map(|folder| Ok(reader.file_as_written(folder)?.into_text()))
        .collect::<Read<_>>()?;
    if scripts.is_empty() {
        let is_restart = reader.input.get("restart").is_some();
        scripts
            .push((tool.kind == ToolKind::ShellInput || is_restart).then(|| (Language::Bash, String::new())));
    }
    let name = if tool.kind == ToolKind::PowerShell { "PowerShell" } else { "Bash" };
    let read = |script: Option<(Language, String)>| {
        let Some((language, script)) = script else {
            return reader.part(tool, name, [], vec![lacks(Target::Execute(Arc::default()), "command")]);
        };
        let (mut actions, typed_before) = match tool.kind {
            ToolKind::ShellInput if script.is_empty() => (Vec::new(), String::new()),
            ToolKind::ShellInput => {
                let process = (reader.find_process)(reader.input)?;
                (typed(reader, (language, &script), &process)?, process.unfinished_line)
            }
            _ => (run(reader, tool, (language, &script), &folders)?, String::new()),
        };
        if actions.is_empty() {
            actions.push(Action { inferred: true, ..Action::new(Target::Execute(Arc::default())) });
        }
        Ok(Part { typed_before, ..reader.part(tool, name, [("command", script.into())], actions)? })
    };
    scripts.into_iter().map(read).collect()
}

/// `None` is for a value that is no script.
fn given_scripts(reader: &Reader<'_>, tool: &Tool) -> Vec<Option<(Language, String)>> {
    let language = match tool.kind {
        ToolKind::PowerShell => Language::PowerShell,
        _ if tool.powershell_on_windows && reader.place.is_windows() => Language::LikelyPowerShell,
        _ => Language::Bash,
    };
    let own = |script: &str| (language, script.to_owned());
    let mut scripts: Vec<_> = reader.input.as_str().map(|script| Some(own(script))).into_iter().collect();
    let has_arguments = tool.takes_arguments() && !tool.entries("args", reader.input).is_empty();
    for (key, value) in tool.entries("command", reader.input) {
        // The agent may ignore the arguments, and give the command to a shell.
        if let Some(program) = value.as_str().filter(|_| has_arguments) {
            let words = [vec![program], tool.strings("args", reader.input)].concat();
            scripts.push(Some((Language::Bash, join_quoted(&words))));
        }
        match value.as_array().and_then(|words| words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()) {
            Some(list) if key.eq_ignore_ascii_case("commands") => {
                scripts.extend(list.into_iter().map(|script| Some(own(script))))
            }
            Some(words) => scripts.push(Some((Language::Bash, join_quoted(&words)))),
            None => scripts.push(value.as_str().map(own)),
        }
    }
    scripts
}

fn run(
    reader: &Reader<'_>,
    tool: &Tool,
    (language, script): (Language, &str),
    folders: &[String],
) -> Read<Vec<Action>> {
    let cwd = reader.place.cwd.as_deref();
    // Codex lets the model choose the program that gets the script.
    let script = match reader
        .input
        .get("shell")
        .filter(|_| !tool.exact_fields)
        .and_then(Value::as_str)
        .filter(|shell| !shell.is_empty())
    {
        Some(shell) if let Some(option) = script_option(shell) => {
            (Language::Bash, &*join_quoted(&[shell, option, script]))
        }
        Some(_) => {
            let mut actions = reader.script(script, cwd)?;
            actions.push(Action::unreadable(Target::Execute(Arc::default()), OTHER_LANGUAGE));
            return Ok(actions);
        }
        None => (language, script),
    };
    let mut actions = reader.script_in(script, folders.first().map(String::as_str).or(cwd))?;
    for folder in folders.iter().skip(1) {
        actions.extend(reader.script_in(script, Some(folder))?);
    }
    Ok(actions)
}

/// Input to an open process is shell, unless the history shows that the process is a REPL.
fn typed(reader: &Reader<'_>, (language, keys): (Language, &str), process: &Process) -> Read<Vec<Action>> {
    let is_enter = |key: char| matches!(key, '\n' | '\r');
    if keys.chars().count() == 1 && keys.starts_with(|key: char| key.is_control() && !is_enter(key)) {
        return Ok(Vec::new());
    }
    let directory = process.directory.as_deref().or(reader.place.cwd.as_deref());
    reader.budget.spend(8 * (process.unfinished_line.len() + keys.len()))?;
    // A terminal takes a carriage return for Enter, and these two keys run nothing.
    let text = [&process.unfinished_line, keys].concat().replace(['\r', '\u{3}', '\u{4}'], "\n");
    if let Some(repl) = &process.repl {
        return reader.script(&format!("{repl} <<< {}", join_quoted(&[text])), directory);
    }
    let mut actions = reader.script_in((language, &text), directory)?;
    if text.contains(|key: char| key.is_control() && !matches!(key, '\n' | '\t')) {
        actions.push(Action::unreadable(Target::Execute(Arc::default()), "it has keys that edit the line"));
    }
    Ok(actions)
}
