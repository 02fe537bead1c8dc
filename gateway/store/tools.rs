//! The tools that requests have declared. Each principal has rows of their own, so none can change what another is shown.

use std::sync::Arc;

use anyhow::Result;

use super::error::StoreError;
use super::executor::Executor;
use super::expiry::PurgeScope;
use super::sql::{Db, Row, equals, values};
use super::writer::{Transaction, Workload};
use crate::event::LogEntry;

/// Of one tool, for one principal and agent.
const MAX_VERSIONS: u64 = 8;
/// For one principal. What was seen longest ago goes first.
const MAX_ROWS: usize = 5000;
const MAX_BYTES: u64 = 16 << 20;
const MAX_LISTED: u64 = 100_000;
const KEY: &str = "principal = ?1 AND agent = ?2 AND name = ?3 AND digest = ?4";

/// One definition of a tool, as one principal's agent has declared it.
#[derive(Clone, Debug)]
pub struct ToolVersion {
    pub principal: String,
    pub agent: String,
    pub name: String,
    pub digest: String,
    /// Empty if it has none.
    pub server: String,
    pub first: String,
    pub last: String,
    /// Code points.
    pub invisible: Vec<String>,
    /// From that time up to this version, the tool has had `logged` events.
    pub counted_since: String,
    pub logged: u64,
}

/// Masked and escaped.
#[derive(Clone, Debug, Default)]
pub struct ToolText {
    pub description: String,
    pub schema: String,
}

#[derive(Debug)]
pub struct NewTool {
    pub version: ToolVersion,
    pub text: ToolText,
}

pub struct Tools<'a>(pub(super) &'a Executor);

impl Tools<'_> {
    /// The one that was seen last comes first.
    pub async fn versions(
        self,
        principal: Option<String>,
        agent: Option<String>,
    ) -> Result<Vec<ToolVersion>, StoreError> {
        let sql = format!(
            "SELECT principal, agent, name, digest, server, first, last, invisible, counted_since, logged FROM tools
            WHERE {} AND {} ORDER BY last DESC, first DESC LIMIT ?3",
            equals("principal", 1, &principal),
            equals("agent", 2, &agent)
        );
        self.0.read(move |db| db.all(&sql, values![principal, agent, MAX_LISTED], read_version)).await
    }

    /// One for each. It is empty for a version that has gone meanwhile.
    pub async fn texts(self, versions: Vec<ToolVersion>) -> Result<Vec<ToolText>, StoreError> {
        let sql = format!("SELECT description, fields FROM tools WHERE {KEY}");
        let text_of = move |db: &mut dyn Db, own: &ToolVersion| {
            let read = |row: &mut Row| Ok(ToolText { description: row.take()?, schema: row.take()? });
            let mut found = db.all(&sql, values![own.principal, own.agent, own.name, own.digest], read)?;
            Ok(found.pop().unwrap_or_default())
        };
        self.0.read(move |db| versions.iter().map(|own| text_of(db, own)).collect()).await
    }

    /// All are one principal's. An event is logged only if no other request or replica has added its version first.
    pub async fn record(
        self,
        seen_again: Vec<ToolVersion>,
        new: Vec<(NewTool, Option<Arc<LogEntry>>)>,
    ) -> Result<(), StoreError> {
        let events = new.iter().filter(|(_, event)| event.is_some()).count();
        let write = move |transaction: &mut Transaction<'_>| {
            if new.first().map_or(Ok(false), |(tool, _)| transaction.is_erased(&tool.version.principal))? {
                return Ok(());
            }
            let sql = format!("UPDATE tools SET last = ?5 WHERE {KEY} AND last < ?5");
            for own in &seen_again {
                transaction
                    .db
                    .run(&sql, values![own.principal, own.agent, own.name, own.digest, own.last])?;
            }
            new.iter().try_for_each(|(tool, event)| add(transaction, tool, event.as_ref()))?;
            new.first().map_or(Ok(()), |(tool, _)| trim(transaction.db, &tool.version.principal))
        };
        self.0.write_with(Workload { events, may_defer_totals: true }, write).await
    }

    /// Returns how many definitions went.
    pub async fn remove(self, scope: &PurgeScope) -> Result<usize, StoreError> {
        let sql = "DELETE FROM tools WHERE principal = coalesce(?1, principal) AND coalesce(last < ?2, TRUE)";
        let PurgeScope { principal, unused_since } = scope.clone();
        self.0.write(move |Transaction { db, .. }| db.count(sql, values![principal, unused_since])).await
    }
}

fn add(transaction: &mut Transaction<'_>, tool: &NewTool, event: Option<&Arc<LogEntry>>) -> Result<()> {
    let sql =
        "INSERT INTO tools VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12) ON CONFLICT DO NOTHING";
    let (own, invisible) = (&tool.version, tool.version.invisible.join(" "));
    let row = values![
        own.principal,
        own.agent,
        own.name,
        own.digest,
        own.server,
        own.first,
        own.last,
        invisible,
        own.counted_since,
        own.logged,
        tool.text.description,
        tool.text.schema
    ];
    match event {
        None => transaction.db.run(sql, row),
        Some(event) if transaction.db.count(sql, row)? > 0 => transaction.append(event),
        Some(_) => Ok(()),
    }
}

fn trim(db: &mut dyn Db, principal: &str) -> Result<()> {
    let sql = "SELECT agent, name, digest, CAST(octet_length(description) + octet_length(fields) AS BIGINT),
        row_number() OVER (PARTITION BY agent, name ORDER BY last DESC, first DESC, logged DESC)
        FROM tools WHERE principal = ?1 ORDER BY last DESC, first";
    let (mut rows, mut bytes) = (0, 0);
    let excess = db.all(sql, values![principal], |row| {
        let key: [String; 3] = [row.take()?, row.take()?, row.take()?];
        let (size, rank): (u64, u64) = (row.take()?, row.take()?);
        if rank <= MAX_VERSIONS {
            (rows, bytes) = (rows + 1, bytes + size);
        }
        Ok((rank > MAX_VERSIONS || rows > MAX_ROWS || bytes > MAX_BYTES).then_some(key))
    })?;
    let sql = format!("DELETE FROM tools WHERE {KEY}");
    let mut excess = excess.into_iter().flatten();
    excess.try_for_each(|[agent, name, digest]| db.run(&sql, values![principal, agent, name, digest]))
}

fn read_version(row: &mut Row) -> Result<ToolVersion> {
    Ok(ToolVersion {
        principal: row.take()?,
        agent: row.take()?,
        name: row.take()?,
        digest: row.take()?,
        server: row.take()?,
        first: row.take()?,
        last: row.take()?,
        invisible: row.take::<String>()?.split_whitespace().map(str::to_owned).collect(),
        counted_since: row.take()?,
        logged: row.take()?,
    })
}
