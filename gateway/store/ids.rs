//! Finding the ids that have some start.

use anyhow::Result;
use serde::Deserialize;

use super::sql::{Db, Row, equals, values};
use crate::event::IdStart;

/// Enough to name some candidates, and to tell that there are more.
const MAX_CANDIDATES: u64 = IdStart::MAX_NAMED as u64 + 1;
/// More, since the caller keeps only those that some person was asked.
const MAX_QUESTIONS: u64 = 200;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IdKind {
    /// Events, and the references of their rounds.
    Event,
    Question,
    Session,
    SubAgent,
}

#[derive(Clone, Debug, Deserialize)]
pub struct IdQuery {
    pub of: IdKind,
    /// In the ids' own letter case.
    pub start: IdStart,
    pub principal: Option<String>,
}

impl IdKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Event => "event",
            Self::Question => "question",
            Self::Session => "session",
            Self::SubAgent => "sub_agent",
        }
    }
}

/// The first few. An id that equals the start is always among them.
pub(super) fn starting_with(db: &mut dyn Db, query: &IdQuery) -> Result<Vec<String>> {
    // A session whose events have been pruned is listed nowhere, so it makes no start ambiguous.
    const IS_LISTED: &str = "(session = ?1 OR position >= (SELECT min(position) FROM events))";
    let (places, limit): (&[_], _) = match query.of {
        IdKind::Event => (&[("id", "events", "TRUE"), ("ref", "events", "ref IS NOT NULL")], MAX_CANDIDATES),
        IdKind::Question => {
            (&[("id", "events", "is_notable = 1 AND id IN (SELECT id FROM questions)")], MAX_QUESTIONS)
        }
        IdKind::Session => (&[("session", "sessions", IS_LISTED)], MAX_CANDIDATES),
        IdKind::SubAgent => (&[("sub_agent", "sessions", "TRUE")], MAX_CANDIDATES),
    };
    let (start, mut found) = (query.start.as_str(), Vec::new());
    // No id has one, and PostgreSQL would refuse it.
    if start.contains('\0') {
        return Ok(found);
    }
    let end = format!("{start}{}", char::MAX);
    // Written as an expression, the principal leaves the search to the index of ids.
    let is_theirs = equals("principal || ''", 3, &query.principal);
    for (column, table, condition) in places {
        let sql = format!(
            "SELECT DISTINCT {column} FROM {table} WHERE {column} >= ?1 AND {column} < ?2 AND {is_theirs} AND {condition}
                ORDER BY {column} LIMIT ?4"
        );
        found.extend(db.all(&sql, values![start, end, query.principal, limit], Row::take::<String>)?);
    }
    Ok(found)
}
