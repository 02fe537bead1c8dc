//! Captured requests. Each session has its own pieces, so that it can be removed whole.

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OptionalExtension, params};

use crate::store::tree::PieceId;
use crate::store::{Capture, Captured, Id, Key, Tree, Uncaptured, now};

/// More than the largest request that can be configured, so that a damaged store cannot fill the memory.
const MAX_PIECES: usize = 1 << 24;

/// Starts the keys of a session's pieces.
struct Scope([u8; 12]);

impl Scope {
    fn of(principal: &str, session: &str) -> Self {
        let digest = Key::builder("pieces", principal).with(session).finish().digest;
        Self(std::array::from_fn(|at| digest[at]))
    }

    fn key(&self, id: PieceId) -> Vec<u8> {
        [&self.0[..], &id].concat()
    }

    /// Returns how many bytes are new. What is below a known branch is known too.
    fn put(&self, connection: &Connection, tree: &Tree) -> rusqlite::Result<usize> {
        let mut insert = connection.prepare_cached("INSERT OR IGNORE INTO pieces VALUES (?, ?)")?;
        let (mut open, mut bytes) = (vec![tree], 0);
        while let Some(tree) = open.pop() {
            if insert.execute(params![self.key(tree.id), &tree.data[..]])? > 0 {
                bytes += tree.data.len();
                open.extend(&tree.children);
            }
        }
        Ok(bytes)
    }

    fn text(&self, connection: &Connection, root: PieceId) -> Result<Vec<u8>> {
        let mut select = connection.prepare_cached("SELECT data FROM pieces WHERE key = ?")?;
        let (mut open, mut text, mut count) = (vec![root], Vec::new(), 0);
        while let Some(id) = open.pop() {
            count += 1;
            ensure!(count <= MAX_PIECES, "a capture is damaged");
            let data: Vec<u8> = select
                .query_row([self.key(id)], |row| row.get(0))
                .context("a piece of a capture is missing")?;
            match Tree::children_of(id, &data) {
                Some(children) => open.extend(children.iter().rev()),
                None => text.extend(data),
            }
        }
        Ok(text)
    }
}

pub(super) fn add(connection: &Connection, capture: &Capture) -> rusqlite::Result<()> {
    let Capture { id, principal, agent, session, sub_agent, about, body } = capture;
    let values = params![id.to_string(), session, principal, sub_agent, about, body.id];
    connection.prepare_cached("INSERT INTO captures VALUES (?, ?, ?, ?, ?, ?, NULL)")?.execute(values)?;
    let sql = "INSERT INTO sessions (session, principal, agent, first, last) VALUES (?1, ?2, ?3, ?4, ?4) ON CONFLICT DO UPDATE SET last = ?4";
    connection.prepare_cached(sql)?.execute(params![session, principal, agent, now()])?;
    put(connection, principal, session, body)
}

pub(super) fn add_reply(connection: &Connection, id: Id, reply: &Tree) -> rusqlite::Result<()> {
    let mut update = connection
        .prepare_cached("UPDATE captures SET reply = ?2 WHERE id = ?1 RETURNING principal, session")?;
    let owner = update
        .query_row(params![id.to_string(), reply.id], |row| <(String, String)>::try_from(row))
        .optional()?;
    owner.map_or(Ok(()), |(principal, session)| put(connection, &principal, &session, reply))
}

fn put(connection: &Connection, principal: &str, session: &str, tree: &Tree) -> rusqlite::Result<()> {
    let bytes = Scope::of(principal, session).put(connection, tree)? + 1;
    let sql = "UPDATE sessions SET captured_bytes = captured_bytes + ? WHERE session = ? AND principal = ?";
    connection.prepare_cached(sql)?.execute(params![bytes as i64, session, principal]).map(drop)
}

pub(super) fn find(
    connection: &Connection,
    session: &str,
    number: u64,
) -> Result<Result<Captured, Uncaptured>> {
    const OWN: &str = "FROM captures WHERE session = ?1 OR sub_agent = ?1";
    let sql =
        format!("SELECT principal, session, about, request, reply {OWN} ORDER BY rowid LIMIT 1 OFFSET ?2");
    let values = params![session, i64::try_from(number.saturating_sub(1)).unwrap_or(i64::MAX)];
    let row = connection
        .query_row(&sql, values, |row| <(String, String, String, PieceId, Option<PieceId>)>::try_from(row));
    let Some((principal, session, about, request, reply)) = row.optional()? else {
        return Ok(Err(Uncaptured(connection.query_row(
            &format!("SELECT count(*) {OWN}"),
            [session],
            |row| row.get(0),
        )?)));
    };
    let scope = Scope::of(&principal, &session);
    let reply = reply.map(|root| scope.text(connection, root)).transpose()?;
    Ok(Ok(Captured { about, body: scope.text(connection, request)?, reply }))
}

/// Returns how many requests went.
pub(super) fn remove(connection: &Connection, principal: &str, session: &str) -> rusqlite::Result<usize> {
    let scope = Scope::of(principal, session);
    connection.execute(
        "DELETE FROM pieces WHERE key BETWEEN ? AND ?",
        [scope.key([0; _]), scope.key([u8::MAX; _])],
    )?;
    connection.execute(
        "UPDATE sessions SET captured_bytes = 0 WHERE principal = ? AND session = ?",
        [principal, session],
    )?;
    connection.execute("DELETE FROM captures WHERE principal = ? AND session = ?", [principal, session])
}
