//! Appending to the log, and keeping each session's totals.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use aws_lc_rs::signature::Ed25519KeyPair;
use rusqlite::{Connection, OptionalExtension, params};

use crate::store::chain::{Chain, Checkpoint};
use crate::store::keys::signing_key;
use crate::wire::json::Json;

const EVENTS_PER_CHECKPOINT: u64 = 1000;

pub(super) struct Log {
    pub chain: Chain,
    /// The lines of the open transaction.
    pub written: Vec<String>,
    data_dir: PathBuf,
    /// Read when it is first needed, so that only a writer needs it.
    key: Option<Ed25519KeyPair>,
}

impl Log {
    pub fn new(data_dir: PathBuf) -> Self {
        Self { chain: Chain::new(), written: Vec::new(), data_dir, key: None }
    }

    pub fn append(&mut self, connection: &Connection, event: &str) -> Result<()> {
        let (position, bytes) = end(connection)?;
        let line = self.chain.seal(position + 1, event);
        self.insert(connection, bytes, line)?;
        tally(connection, position + 1, Json::parse(event)?)?;
        if self.chain.unsigned >= EVENTS_PER_CHECKPOINT {
            self.sign(connection, Checkpoint::default())?;
        }
        Ok(())
    }

    pub fn sign(&mut self, connection: &Connection, checkpoint: Checkpoint) -> Result<()> {
        if self.chain.unsigned == 0 && checkpoint.pruned.is_none() && !checkpoint.is_final {
            return Ok(());
        }
        let key = match &mut self.key {
            Some(key) => key,
            absent => absent.insert(signing_key(&self.data_dir)?),
        };
        let mut others =
            connection.prepare_cached("DELETE FROM heads WHERE writer != ? RETURNING writer, head")?;
        let others = others.query_and_then([self.chain.writer.to_string()], |row| {
            Ok((row.get::<_, String>(0)?, serde_json::from_str(&row.get::<_, String>(1)?)?))
        })?;
        let (heads, (position, bytes)) = (others.collect::<Result<BTreeMap<_, _>>>()?, end(connection)?);
        let line = self.chain.sign(position + 1, checkpoint, &heads, key);
        tracing::debug!("checkpoint {line}");
        self.insert(connection, bytes, line)?;
        if let Some(through) = checkpoint.pruned {
            connection.execute("DELETE FROM events WHERE position <= ?", [through.cast_signed()])?;
        }
        if checkpoint.is_final {
            self.chain = Chain::new();
        }
        Ok(())
    }

    fn insert(&mut self, connection: &Connection, bytes_before: i64, line: String) -> Result<()> {
        let Chain { writer, head, .. } = &self.chain;
        let values = params![head.pos.cast_signed(), bytes_before + line.len() as i64, line];
        connection.prepare_cached("INSERT INTO events VALUES (?, ?, ?)")?.execute(values)?;
        let values = [writer.to_string(), serde_json::to_string(head)?];
        connection.prepare_cached("INSERT OR REPLACE INTO heads VALUES (?, ?)")?.execute(values)?;
        self.written.push(line);
        Ok(())
    }
}

/// The last position, and the bytes up to it. Another process may have written since this one did.
pub(super) fn end(connection: &Connection) -> rusqlite::Result<(u64, i64)> {
    let mut last =
        connection.prepare_cached("SELECT position, bytes FROM events ORDER BY position DESC LIMIT 1")?;
    Ok(last
        .query_row([], |row| Ok((row.get::<_, i64>(0)?.cast_unsigned(), row.get(1)?)))
        .optional()?
        .unwrap_or_default())
}

fn tally(connection: &Connection, position: u64, event: Json<'_>) -> rusqlite::Result<()> {
    let [session, principal, agent, cwd, time, kind, effect, usage] =
        event.fields(["session", "principal", "agent", "cwd", "time", "type", "effect", "usage"]);
    // What is done to a session from outside is no use of it.
    if !session.exists() || !agent.exists() {
        return Ok(());
    }
    let sql = "INSERT INTO sessions VALUES (?1, ?2, ?3, ?4, ?5, ?5, ?6, ?7, ?8, ?9, ?10, ?11, 0)
        ON CONFLICT DO UPDATE SET cwd = coalesce(cwd, ?4), last = max(last, ?5), position = ?6, requests = requests + ?7,
            calls = calls + ?8, stopped = stopped + ?9, input_tokens = input_tokens + ?10, output_tokens = output_tokens + ?11";
    let tokens = usage
        .fields(["input_tokens", "output_tokens"])
        .map(|count| count.raw().parse::<u32>().unwrap_or_default());
    let (is_request, is_verdict) = (kind.text() == "request", kind.text() == "verdict");
    let is_stopped = is_verdict && matches!(&*effect.text(), "deny" | "halt");
    let cwd = cwd.exists().then(|| cwd.text());
    let (session, principal, agent, time) = (session.text(), principal.text(), agent.text(), time.text());
    let values = params![
        session,
        principal,
        agent,
        cwd,
        time,
        position.cast_signed(),
        is_request,
        is_verdict,
        is_stopped,
        tokens[0],
        tokens[1]
    ];
    connection.prepare_cached(sql)?.execute(values).map(drop)
}
