//! What is known of one action once it has been held against the ledger. The log keeps it for backtests.

use serde::{Deserialize, Serialize};

use super::traffic::{Kind, Purpose};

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

impl Assessment {
    pub fn sends(&self) -> bool {
        self.destinations.iter().any(|own| own.purpose >= Purpose::Send && !own.local)
            || self.tool_effect.is_some_and(|effect| matches!(effect, ToolEffect::Send | ToolEffect::Publish))
    }

    /// The destinations that a question could be about.
    pub fn doubtful(&self) -> impl Iterator<Item = &Rated> {
        self.destinations
            .iter()
            .filter(|own| own.purpose == Purpose::Publish || (own.purpose > Purpose::Read && !own.vouched))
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
