//! Patterns that are valid, and hardly mean what their writer meant.

use super::command::CommandPattern;
use super::error::likely_tool;
use super::file::Anchor;
use super::pipeline::Chain;
use crate::policy::Effect;

const SYSTEM_FOLDERS: [&str; 6] = ["/etc", "/home", "/Users", "/root", "/usr", "/var"];

pub struct Warning {
    pub message: String,
    pub remedy: String,
}

impl Warning {
    fn new(message: &str, remedy: impl Into<String>) -> Option<Self> {
        Some(Self { message: message.to_owned(), remedy: remedy.into() })
    }
}

/// `start` is what the pattern names literally from its anchor.
pub(super) fn lint_path(text: &str, anchor: &Anchor, start: &str) -> Option<Warning> {
    let is_system =
        SYSTEM_FOLDERS.iter().any(|folder| format!("{start}/").starts_with(&format!("{folder}/")));
    match anchor {
        _ if start.split('/').any(|name| name == "..") => Warning::new(
            "the pattern can never match, since paths have their `..` resolved",
            "start it at `~/` or `//`",
        ),
        Anchor::Project | Anchor::Folder(_) | Anchor::Fixed(_) if is_system && text.contains("(/") => {
            Warning::new(
                "one slash starts at the project, not at the root",
                format!("did you mean `/{start}`?"),
            )
        }
        _ => None,
    }
}

pub(super) fn lint_tool(name: &str) -> Option<Warning> {
    Warning::new("no agent is known to have this tool", format!("did you mean `{}`?", likely_tool(name)?))
}

pub(super) fn lint_command(pattern: &CommandPattern, effect: Effect) -> Option<Warning> {
    let text = &pattern.text;
    let is_quoted = text.contains(['"', '\'']);
    let words: Vec<_> = text.split_whitespace().filter(|_| !is_quoted).collect();
    if Chain::of(text) != Chain::Single {
        return Warning::new(
            "the pattern can never match a chain, since each command is judged alone",
            "give each command a pattern; only `|` between commands joins them",
        );
    }
    if words.iter().any(|word| word.starts_with(['>', '<']) || word.starts_with("2>")) {
        return Warning::new(
            "the pattern can never match, since a redirect is no part of a command",
            "use `Edit(…)` or `Read(…)` for the file",
        );
    }
    if text.contains(":* ") && words.first().is_some_and(|first| first.ends_with(":*")) {
        return Warning::new(
            "the colon is literal here, since `:*` is a wildcard only at the end",
            "write ` *`",
        );
    }
    if words.iter().any(|word| word.contains("*-") && !word.contains("*--")) {
        return Warning::new(
            "the pattern matches too much: the option may be part of any word, such as a branch's name",
            "put spaces around the option; a deny finds it in any position",
        );
    }
    match words.first() {
        Some(first) if effect == Effect::Allow && first.starts_with('*') => {
            Warning::new("the pattern allows any program", "start it with the program's name")
        }
        Some(first) if effect == Effect::Allow && first.ends_with('*') && !first.contains('/') => {
            Warning::new(
                "the pattern also allows every program whose name starts like this",
                format!("did you mean `{} *`?", first.trim_end_matches('*')),
            )
        }
        _ => None,
    }
}
