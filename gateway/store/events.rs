//! Reading the log.

use std::collections::HashSet;

use async_trait::async_trait;

use super::error::StoreError;
use super::ids::IdQuery;
use super::sql::{Db, Row, equals, values};
use super::trails::Trails;
use crate::event::Id;
use crate::json::Json;

const PAGE_BYTES: usize = 1 << 20;
const MAX_LINKED_ROUNDS: usize = 16;

/// Each with its position.
pub type Lines = Vec<(u64, String)>;

/// The log, or the part of it that somebody may see.
#[async_trait]
pub trait Events: Send + Sync {
    /// The next few. None means that there are no more.
    async fn events(&self, from: Cursor, lookup: Lookup) -> Result<Lines, StoreError>;

    /// Those that have this id or this reference. Where a retry has taken a question over, both rounds belong together.
    async fn events_of(&self, id: Id) -> Result<Lines, StoreError>;

    /// The trails of those same events, where their passages are still stored.
    async fn trails_of(&self, id: Id) -> Result<Trails, StoreError>;

    /// Some of the ids that have a start: all of them if there are few, in no order.
    async fn ids(&self, query: IdQuery) -> Result<Vec<String>, StoreError>;
}

#[derive(Clone, Copy, Debug)]
pub enum Cursor {
    After(u64),
    /// Backwards.
    Before(u64),
}

impl Cursor {
    pub const START: Self = Self::After(0);
    pub const END: Self = Self::Before(i64::MAX.cast_unsigned());
}

/// What the store can pick out without reading every event.
#[derive(Clone, Debug, Default)]
pub struct Lookup {
    pub session: Option<String>,
    pub principal: Option<String>,
    /// Only those that name a rule or a question, or whose call was not simply allowed.
    pub is_notable: bool,
}

pub(super) fn page(db: &mut dyn Db, from: Cursor, lookup: Lookup) -> anyhow::Result<Lines> {
    let Lookup { session, principal, is_notable } = lookup;
    let (range, order) = match from {
        Cursor::After(position) => ([position, u64::MAX], "ASC"),
        Cursor::Before(position) => ([0, position], "DESC"),
    };
    // Written as an expression, the principal leaves the search to a narrower index.
    let owner = if session.is_some() || is_notable { "principal || ''" } else { "principal" };
    let sql = format!(
        "SELECT position, line FROM events WHERE position > ?1 AND position < ?2 AND {} AND {} {}
            ORDER BY position {order} LIMIT 1000",
        equals("session", 3, &session),
        equals(owner, 4, &principal),
        if is_notable { "AND is_notable = 1" } else { "" },
    );
    let (mut page, mut bytes) = (Lines::new(), 0);
    let end = range[1].min(db.complete_through()? + 1);
    db.each(&sql, values![range[0], end, session, principal], &mut |mut row| {
        page.push(line(&mut row)?);
        bytes += page.last().map_or(0, |(_, line)| line.len());
        Ok(bytes < PAGE_BYTES)
    })?;
    Ok(page)
}

pub(super) fn with_id(db: &mut dyn Db, id: Id) -> anyhow::Result<Lines> {
    let sql = "SELECT position, line FROM events WHERE id = ?1 OR ref = ?1";
    let mut events = db.all(sql, values![id], line)?;
    for link in links(&events).into_iter().take(MAX_LINKED_ROUNDS) {
        events.extend(db.all(sql, values![link], line)?);
    }
    events.sort();
    events.dedup();
    Ok(events)
}

/// The rounds that have taken over a question of these events, and the questions that their verdicts have taken over.
fn links(events: &Lines) -> Vec<Id> {
    let fields = events.iter().filter_map(|(_, line)| Json::parse(line).ok());
    let fields: Vec<_> = fields.map(|event| event.fields(["id", "type", "question", "retry_ref"])).collect();
    let own: HashSet<_> = fields.iter().map(|[id, ..]| id.raw()).collect();
    let links = fields
        .iter()
        .map(|[_, kind, question, retry]| if kind.text() == "verdict" { question } else { retry });
    links.filter(|link| !own.contains(link.raw())).filter_map(|link| link.text().parse().ok()).collect()
}

fn line(row: &mut Row) -> anyhow::Result<(u64, String)> {
    Ok((row.take()?, row.take()?))
}
