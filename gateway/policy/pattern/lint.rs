//! Patterns that are valid, and hardly mean what their writer meant.

use std::sync::Arc;

use serde_json::json;

use super::command::CommandPattern;
use super::{Anchor, Kind, Pattern};
use crate::policy::Effect;
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::path::Place;

const ACTION_TOOLS: [&str; 7] = ["Bash", "Read", "Edit", "Write", "Delete", "WebFetch", "Agent"];
const SYSTEM_FOLDERS: [&str; 6] = ["/etc", "/home", "/Users", "/root", "/usr", "/var"];
const OPERATORS: [&str; 4] = ["|", "||", "&&", "&"];

pub struct Warning {
    pub message: String,
    pub remedy: String,
}

impl Warning {
    fn new(message: &str, remedy: impl Into<String>) -> Option<Self> {
        Some(Self { message: message.to_owned(), remedy: remedy.into() })
    }
}

/// The tool that `name` is likely to be a misspelling of.
pub(super) fn likely_tool(name: &str) -> Option<&'static str> {
    ACTION_TOOLS
        .into_iter()
        .find(|known| strsim::damerau_levenshtein(&known.to_lowercase(), &name.to_lowercase()) == 1)
}

impl Pattern {
    pub fn lint(&self, effect: Effect) -> Option<Warning> {
        if let Some((anchor, start)) = self.literal_path() {
            let is_system =
                SYSTEM_FOLDERS.iter().any(|folder| format!("{start}/").starts_with(&format!("{folder}/")));
            return match anchor {
                _ if start.contains("/..") && start.split('/').any(|name| name == "..") => Warning::new(
                    "the pattern can never match, since paths have their `..` resolved",
                    "start it at `~/` or `//`",
                ),
                Anchor::Project | Anchor::Folder(_) | Anchor::Fixed(_)
                    if is_system && self.text.contains("(/") =>
                {
                    Warning::new(
                        "one slash starts at the project, not at the root",
                        format!("did you mean `/{start}`?"),
                    )
                }
                _ => None,
            };
        }
        match &self.kind {
            Kind::Execute(Some(pattern)) => lint_command(pattern, effect),
            Kind::Tool(name) => Warning::new(
                "no agent is known to have this tool",
                format!("did you mean `{}`?", likely_tool(name)?),
            ),
            _ => None,
        }
    }

    /// A call that stands for all that the pattern matches: what stops it, stops them all.
    pub fn sample(&self, place: &Place) -> Option<Part> {
        let open = |text: &str| text.replace('*', "…");
        let file =
            || place.file(&self.file().map_or_else(|| "/…/…".to_owned(), |pattern| pattern.sample(place)));
        let (tool, target) = match &self.kind {
            Kind::Execute(pattern) => {
                let text =
                    pattern.as_ref().map_or("* *", |pattern| pattern.open.as_ref().unwrap_or(&pattern.text));
                let words = open(text).split_whitespace().map(str::to_owned).collect();
                ("Bash".to_owned(), Target::Execute(Arc::new(Command { words, ..Command::default() })))
            }
            Kind::Read(_) => ("Read".to_owned(), Target::Read(file())),
            Kind::Write(_) => ("Edit".to_owned(), Target::Write(file())),
            Kind::Fetch(host) => ("WebFetch".to_owned(), Target::Fetch(open(host.as_deref().unwrap_or("*")))),
            Kind::Delegate(kind) => {
                ("Agent".to_owned(), Target::Delegate(open(kind.as_deref().unwrap_or("*"))))
            }
            Kind::Tool(name) => (open(name), Target::Call { input_digest: String::new() }),
            Kind::Delete(_) | Kind::Field(_) => return None,
        };
        Some(Part::new(&tool, json!({}), vec![Action::new(target)]))
    }
}

fn lint_command(pattern: &CommandPattern, effect: Effect) -> Option<Warning> {
    let text = &pattern.text;
    let is_quoted = text.contains(['"', '\'']);
    let words: Vec<_> = text.split_whitespace().filter(|_| !is_quoted).collect();
    if words.iter().any(|word| {
        OPERATORS.contains(word) || word.contains("*|") || (word.ends_with(';') && !word.ends_with("\\;"))
    }) {
        return Warning::new(
            "the pattern can never match a chain, since each command is judged alone",
            "give each command a pattern, or look at `action.before` in a `when`",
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
