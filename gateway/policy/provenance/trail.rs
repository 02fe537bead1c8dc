//! Where a name in a call came from, for a person.

use serde::{Deserialize, Serialize};

use super::names::short_name;
use super::note::Note;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TrailEntry {
    /// Empty if the entry only says what the conversation has read.
    pub name: String,
    /// The outside content that has the name. If none does, it is the latest that was read.
    pub source: String,
    /// Counted from 1. It is 0 where that is not known.
    pub step: usize,
    /// `source` has the name.
    pub is_named: bool,
    /// Masked. No event has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub passage: Option<String>,
}

impl TrailEntry {
    /// For the person whose agent has made the call.
    pub fn sentence(&self) -> String {
        let Self { name, source, .. } = self;
        let when = if self.step > 0 { format!(", read in step {}", self.step) } else { String::new() };
        let latest = format!("The latest outside content is {source}{when}.");
        match name {
            _ if self.is_named => format!("`{name}` comes from {source}{when}, and not from you."),
            _ if name.is_empty() => latest,
            _ if name == "…" => format!("Only running the call would tell where this goes. {latest}"),
            _ if name.contains('…') => {
                format!("Only running the call would tell all of `{name}`. {latest}")
            }
            _ => format!("Nobody named `{name}`. {latest}"),
        }
    }

    pub fn without_passage(&self) -> Self {
        Self { passage: None, ..self.clone() }
    }

    /// `text` has its secrets masked. A repository's address has many spellings, which all end alike.
    pub fn passage_in(&self, text: &str) -> Option<String> {
        self.spellings().find_map(|name| Note::passage(text, name))
    }

    pub fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.name.as_str()].into_iter().chain(short_name(&self.name))
    }
}
