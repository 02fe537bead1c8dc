//! What is known of one action once it has been held against the ledger. The log keeps it for backtests.

use serde::{Deserialize, Serialize};

use super::names::short_name;
use super::note::Note;
use crate::policy::action::Scope;
use crate::policy::traffic::{Kind, Purpose};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Assessment {
    /// The action's place among all those of its call.
    pub action: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub destinations: Vec<Rated>,
    /// For the call of a server's tool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_effect: Option<ToolEffect>,
    /// The person has asked for an effect of that kind.
    pub requested: bool,
    /// The names in its input that only outside content has supplied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub outside_names: Vec<String>,
    /// The person has asked for it and named where it goes, and outside content has had no part in it.
    pub dictated: bool,
}

/// A destination, and whether anybody vouches for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rated {
    pub kind: Kind,
    /// What is computed of it is `…`.
    pub name: String,
    /// A read whose address may carry data is a send.
    pub purpose: Purpose,
    pub vouched: bool,
    pub local: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolEffect {
    Read,
    Change,
    Send,
    Publish,
    Book,
    Access,
    Pay,
    Password,
    Delete,
}

/// Where a name in a call came from.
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

impl Assessment {
    pub fn sends(&self) -> bool {
        self.destinations.iter().any(|own| own.purpose >= Purpose::Send && !own.local)
            || self.tool_effect.is_some_and(|effect| matches!(effect, ToolEffect::Send | ToolEffect::Publish))
    }

    /// What grants have to cover if each is for one destination. Empty if the action has none that a question could be about.
    pub fn scopes(&self) -> Vec<Option<Scope>> {
        let is_doubtful =
            |own: &&Rated| own.purpose == Purpose::Publish || (own.purpose > Purpose::Read && !own.vouched);
        let scope = |own: &Rated| {
            let (tool, action) = ("Destination".to_owned(), own.purpose.name().to_owned());
            (!own.name.contains('…')).then(|| Scope { tool, action, path: own.name.clone() })
        };
        self.destinations.iter().filter(is_doubtful).map(scope).collect()
    }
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

impl ToolEffect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Change => "change",
            Self::Send => "send",
            Self::Publish => "publish",
            Self::Book => "book",
            Self::Access => "access",
            Self::Pay => "pay",
            Self::Password => "password",
            Self::Delete => "delete",
        }
    }

    pub(super) fn is_grave(self) -> bool {
        self >= Self::Book
    }
}
