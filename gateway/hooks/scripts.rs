//! The files that hold a hook's code, as far as its command line tells.

use std::path::Path;
use std::sync::Arc;

use crate::policy::action::{Action, Target};
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::shell::{code_files, join_quoted, read_script};

pub(super) const SCRIPT_ENDINGS: [&str; 13] =
    [".sh", ".bash", ".zsh", ".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".php", ".lua"];

pub(super) fn actions(command: String, variables: &[(String, String)], folder: &Path) -> Vec<Action> {
    let folder = folder.to_string_lossy();
    let settings = variables.iter().map(|(name, value)| format!("{name}={}\n", join_quoted(&[value])));
    let home = dirs::home_dir();
    let place = Place::new(None, Some(&folder), home.as_deref().and_then(Path::to_str));
    let script: String = settings.chain([command]).collect();
    read_script(&script, Some(&folder), &place, &Budget::full()).unwrap_or_default()
}

/// Only the first pipeline counts, since it may make the scripts that follow.
pub(super) fn first_missing(actions: Vec<Action>) -> Option<String> {
    first_pipeline(actions).iter().filter_map(script_of).find(|script| !Path::new(script).exists())
}

fn first_pipeline(mut actions: Vec<Action>) -> Vec<Action> {
    actions.retain(|action| {
        action.command().is_some_and(|command| !matches!(command.program().as_str(), "" | "cd" | "export"))
    });
    let first = actions.first().and_then(|action| action.pipeline.clone());
    actions.retain(|action| {
        action.pipeline.as_ref().zip(first.as_ref()).is_some_and(|(own, first)| Arc::ptr_eq(own, first))
    });
    actions
}

/// A runner also takes names that are no files, as in `npx @scope/tool` and `bun run lint`.
fn script_of(action: &Action) -> Option<String> {
    let (script, command) = (code_files(std::slice::from_ref(action)).pop()?, action.command()?);
    let is_started_by_path = command.wrapper.is_none()
        && command
            .words
            .first()
            .is_some_and(|word| matches!(action.target, Target::Execute(_)) && word.contains('/'));
    let name = script.rsplit('/').next().unwrap_or_default();
    let is_path = |word: &String| word.starts_with(['/', '.']) && word.ends_with(name);
    (is_started_by_path
        || SCRIPT_ENDINGS.iter().any(|ending| name.ends_with(ending))
        || command.words.iter().any(is_path))
    .then_some(script)
}
