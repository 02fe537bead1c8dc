//! Who a caller is, and the sets of callers that settings are for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::event::ERASED_NAME;
pub use crate::event::LOCAL_PRINCIPAL;

const MAX_NAME_BYTES: usize = 200;

/// Some people.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Audience {
    pub groups: Vec<String>,
    pub principals: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Identity {
    pub principal: String,
    pub groups: Vec<String>,
}

/// In order of what they may do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Member,
    Auditor,
    Admin,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "a principal's name has 1 to {MAX_NAME_BYTES} bytes and no invisible characters, and is not `{LOCAL_PRINCIPAL}` or `{ERASED_NAME}`"
)]
pub struct BadName;

impl Audience {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.principals.is_empty()
    }

    pub fn has(&self, identity: &Identity) -> bool {
        self.principals.contains(&identity.principal) || identity.is_in(&self.groups)
    }

    pub fn names(&self) -> Vec<String> {
        self.groups
            .iter()
            .map(|group| format!("group {group}"))
            .chain(self.principals.iter().cloned())
            .collect()
    }
}

impl Identity {
    /// Of somebody who has proved it.
    pub fn new(name: &str, groups: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, BadName> {
        let name = name.trim();
        let is_valid = (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(crate::event::is_hidden);
        let groups = groups
            .into_iter()
            .map(|group| group.as_ref().trim().to_owned())
            .filter(|group| !group.is_empty());
        (is_valid && ![LOCAL_PRINCIPAL, ERASED_NAME].contains(&name))
            .then(|| Self { principal: name.to_owned(), groups: groups.collect() })
            .ok_or(BadName)
    }

    pub fn local() -> Self {
        Self { principal: LOCAL_PRINCIPAL.to_owned(), groups: Vec::new() }
    }

    pub fn is_local(&self) -> bool {
        self.principal == LOCAL_PRINCIPAL
    }

    pub fn is_in(&self, groups: &[String]) -> bool {
        groups.iter().any(|group| self.groups.contains(group))
    }
}
