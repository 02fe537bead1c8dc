//! An id as a person types it: whole, or cut to a start that no other has.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

use serde::Deserialize;

use super::id::Id;
use super::text::shown;

/// It is never empty, since that would be the start of any id.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct IdStart(String);

#[derive(Debug, thiserror::Error)]
#[error("it is empty; give an id, or the start of one")]
pub struct EmptyId;

#[derive(Debug, thiserror::Error)]
#[error("several ids start with {start}: {candidates}; type more of the one that you mean")]
pub struct AmbiguousId {
    start: IdStart,
    candidates: String,
}

impl IdStart {
    /// How many candidates a refusal names. One more tells that there are others.
    pub const MAX_NAMED: usize = 10;

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The id, if this is all of one of toolgate's.
    pub fn whole(&self) -> Option<Id> {
        self.0.parse().ok()
    }

    /// As toolgate's own ids are spelt. They can be typed in any letter case.
    pub fn in_capitals(&self) -> Self {
        Self(self.0.to_ascii_uppercase())
    }

    /// The one of toolgate's own `ids` that is meant. Give only those that the person may see.
    pub fn pick(&self, ids: impl IntoIterator<Item = Id>) -> Result<Option<Id>, AmbiguousId> {
        let found = self.in_capitals().pick_text(ids.into_iter().map(String::from))?;
        Ok(found.and_then(|id| id.parse().ok()))
    }

    /// The same for ids that others choose, such as those of sessions. Their letter case counts, and one may be the
    /// start of another, so a whole id always means itself.
    pub fn pick_text(&self, ids: impl IntoIterator<Item = String>) -> Result<Option<String>, AmbiguousId> {
        let mut found: BTreeSet<_> = ids.into_iter().filter(|id| id.starts_with(&self.0)).collect();
        if found.len() < 2 || found.contains(&self.0) {
            return Ok(found.pop_first());
        }
        let named: Vec<_> = found.iter().take(Self::MAX_NAMED).map(|id| shown(id)).collect();
        let others = if found.len() > named.len() { " and others" } else { "" };
        Err(AmbiguousId { start: self.clone(), candidates: named.join(", ") + others })
    }
}

impl FromStr for IdStart {
    type Err = EmptyId;

    fn from_str(text: &str) -> Result<Self, EmptyId> {
        text.to_owned().try_into()
    }
}

impl TryFrom<String> for IdStart {
    type Error = EmptyId;

    fn try_from(text: String) -> Result<Self, EmptyId> {
        if text.trim().is_empty() { Err(EmptyId) } else { Ok(Self(text)) }
    }
}

impl fmt::Display for IdStart {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&shown(&self.0))
    }
}
