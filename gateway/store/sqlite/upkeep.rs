//! Retention and purging, in steps that are short enough not to hold up a gateway.

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, named_params, params};

use super::captures;
use super::log::{Log, end};
use crate::store::chain::Checkpoint;
use crate::store::{PurgeScope, Retention};

const STEP_ROWS: i64 = 2000;
/// Whether the row `own` is in the scope.
const IN_SCOPE: &str = "own.principal = coalesce(:principal, own.principal)
    AND NOT EXISTS (SELECT 1 FROM sessions WHERE session = own.session AND principal = own.principal AND last >= :since)";

/// Removes a few of the oldest events, and the oldest session's captures. Returns whether there may be more.
/// Memories stay, since their conversations can be resumed.
pub(super) fn prune(connection: &Connection, log: &mut Log, retention: &Retention) -> Result<bool> {
    let Retention { before, max_bytes } = retention;
    let (last, bytes) = end(connection)?;
    let excess = max_bytes.map_or(0, |limit| bytes - limit);
    let sql = "SELECT position, bytes - octet_length(line) < ?1 OR coalesce(line ->> 'time' < ?2, 0) FROM events ORDER BY position LIMIT ?3";
    let mut oldest = connection.prepare_cached(sql)?;
    let (mut through, mut count) = (None, 0);
    for row in oldest.query_map(params![excess, before, STEP_ROWS], |row| <(i64, bool)>::try_from(row))? {
        match row? {
            // The last event stays, or else each pruning would call for another.
            (position, true) if position.cast_unsigned() < last => {
                (through, count) = (Some(position.cast_unsigned()), count + 1)
            }
            _ => break,
        }
    }
    if through.is_some() {
        log.sign(connection, Checkpoint { pruned: through, is_final: false })?;
    }
    let sql = "SELECT principal, session FROM sessions WHERE captured_bytes > 0
        AND (last < ?1 OR (SELECT sum(captured_bytes) FROM sessions) > ?2) ORDER BY last LIMIT 1";
    let stale = connection
        .query_row(sql, params![before, max_bytes], |row| <(String, String)>::try_from(row))
        .optional()?;
    let removed =
        stale.map(|(principal, session)| captures::remove(connection, &principal, &session)).transpose()?;
    Ok(removed.is_some() || count == STEP_ROWS)
}

/// Looks at the memories after this row. Returns how many went, and the row to go on from.
pub(super) fn purge_memories(
    connection: &Connection,
    scope: &PurgeScope,
    after: i64,
) -> Result<(usize, Option<i64>)> {
    let sql = "SELECT max(rowid) FROM (SELECT rowid FROM memories WHERE rowid > ? ORDER BY rowid LIMIT ?)";
    let last: Option<i64> = connection.query_row(sql, [after, STEP_ROWS], |row| row.get(0))?;
    let sql = format!(
        "DELETE FROM memories AS own WHERE rowid > :after AND rowid <= :last AND coalesce(written < :since, 1) AND {IN_SCOPE}"
    );
    let values = named_params! {":after": after, ":last": last, ":principal": scope.principal, ":since": scope.unused_since};
    Ok((connection.execute(&sql, values)?, last))
}

/// Of one session. `None` once there is none left.
pub(super) fn purge_captures(connection: &Connection, scope: &PurgeScope) -> Result<Option<usize>> {
    let sql = format!(
        "SELECT principal, session FROM sessions AS own WHERE captured_bytes > 0 AND {IN_SCOPE} LIMIT 1"
    );
    let values = named_params! {":principal": scope.principal, ":since": scope.unused_since};
    let found = connection.query_row(&sql, values, |row| <(String, String)>::try_from(row)).optional()?;
    Ok(found.map(|(principal, session)| captures::remove(connection, &principal, &session)).transpose()?)
}

pub(super) fn purge_grants(connection: &Connection, scope: &PurgeScope) -> Result<usize> {
    let values = named_params! {":principal": scope.principal, ":since": scope.unused_since};
    Ok(connection.execute(&format!("DELETE FROM grants AS own WHERE {IN_SCOPE}"), values)?)
}
