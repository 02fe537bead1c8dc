//! Appending to the log.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use aws_lc_rs::signature::Ed25519KeyPair;

use super::chain::{Chain, Checkpoint, Head};
use super::keys::signing_key;
use super::sql::{Db, values};
use super::totals::Totals;
use crate::wire::json::Json;

const EVENTS_PER_CHECKPOINT: u64 = 1000;

pub(super) struct Log {
    pub chain: Chain,
    /// The lines of the open transaction.
    pub written: Vec<String>,
    pub totals: Totals,
    /// The heads that the open transaction has moved, and those of other writers that it has named.
    moved: BTreeMap<String, Head>,
    named: BTreeMap<String, Head>,
    data_dir: PathBuf,
    /// Read when it is first needed, so that only a writer needs it.
    key: Option<Ed25519KeyPair>,
}

impl Log {
    pub fn new(data_dir: PathBuf) -> Self {
        Self {
            chain: Chain::new(),
            written: Vec::new(),
            totals: Totals::default(),
            moved: BTreeMap::new(),
            named: BTreeMap::new(),
            data_dir,
            key: None,
        }
    }

    /// Starts a transaction, and returns the chain to go back to if that fails.
    pub fn begin(&mut self) -> Chain {
        (self.written, self.totals, self.moved, self.named) = Default::default();
        self.chain.clone()
    }

    pub fn append(&mut self, db: &mut dyn Db, event: &str) -> Result<()> {
        let line = self.chain.seal(db.next_position()?, event);
        self.insert(db, line)?;
        if self.chain.unsigned >= EVENTS_PER_CHECKPOINT {
            self.sign(db, Checkpoint::default())?;
        }
        Ok(())
    }

    pub fn sign(&mut self, db: &mut dyn Db, checkpoint: Checkpoint) -> Result<()> {
        if self.chain.unsigned == 0 && checkpoint.pruned.is_none() && !checkpoint.is_final {
            return Ok(());
        }
        let key = match &mut self.key {
            Some(key) => key,
            absent => absent.insert(signing_key(&self.data_dir)?),
        };
        let position = db.next_position()?;
        let sql = "SELECT writer, seq, position, hash FROM heads WHERE writer != ?1 AND position < ?2";
        let heads = db.all(sql, values![self.chain.writer, position], |row| {
            Ok((row.take()?, Head { seq: row.take()?, pos: row.take()?, hash: row.take()? }))
        })?;
        let heads = heads.into_iter().collect();
        let line = self.chain.sign(position, checkpoint, &heads, key);
        self.named.extend(heads);
        tracing::debug!("checkpoint {line}");
        self.insert(db, line)?;
        if checkpoint.is_final {
            self.chain = Chain::new();
        }
        Ok(())
    }

    /// Writes what the transaction's events add up to.
    pub fn close(&mut self, db: &mut dyn Db) -> Result<()> {
        self.totals.write(db, self.chain.writer)?;
        for (writer, Head { seq, pos, hash }) in &self.moved {
            let sql = "INSERT INTO heads VALUES (?1, ?2, ?3, ?4) ON CONFLICT (writer) DO UPDATE SET seq = ?2, position = ?3, hash = ?4";
            db.run(sql, values![writer, seq, pos, hash])?;
        }
        for (writer, head) in &self.named {
            db.run("DELETE FROM heads WHERE writer = ?1 AND seq = ?2", values![writer, head.seq])?;
        }
        Ok(())
    }

    fn insert(&mut self, db: &mut dyn Db, line: String) -> Result<()> {
        let (event, position) = (Json::parse(&line)?, self.chain.head.pos);
        let [id, reference, principal, session, effect, marks @ ..] = event.fields([
            "id",
            "ref",
            "principal",
            "session",
            "effect",
            "rule",
            "rule_copy",
            "observed",
            "question",
            "rule_effect",
        ]);
        let is_notable =
            [effect].iter().chain(&marks).any(|mark| mark.exists() && mark.raw() != r#""allow""#)
                || marks[0].exists();
        let [id, reference, principal, session] =
            [id, reference, principal, session].map(|field| field.exists().then(|| field.text()));
        db.run(
            "INSERT INTO events VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
            values![position, id, reference, principal, session, is_notable, line],
        )?;
        self.totals.add(position, event);
        self.moved.insert(self.chain.writer.to_string(), self.chain.head.clone());
        self.written.push(line);
        Ok(())
    }
}
