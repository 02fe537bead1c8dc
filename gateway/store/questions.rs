//! Questions for a person, and their answers.

use std::collections::HashMap;

use super::changes::{self, Change};
use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Row, values};
use crate::event::Id;

const ANSWER: &str = "SELECT answer FROM questions WHERE id = ?1 AND answer IS NOT NULL";

/// In the place of a question's gateway: its replica has stopped, and no other has taken it over.
const UNATTENDED: &str = "unattended";
/// In the same place: a request has used its answer.
pub(super) const CLAIMED: &str = "claimed";

pub struct Questions<'a>(pub(super) &'a Executor);

impl Questions<'_> {
    /// Answers a question and commits `changes` with the answer. If it has one already, returns that.
    pub async fn settle(
        self,
        question: Id,
        answer: String,
        changes: Vec<Change>,
    ) -> Result<Option<String>, StoreError> {
        // The question holds the call unmasked, and the log has all that is needed of it.
        let sql = "UPDATE questions SET answer = ?1, question = '' WHERE id = ?2 AND answer IS NULL";
        let earlier =
            self.0.write_with(
                changes::workload(&changes).with_totals(),
                move |transaction| match transaction.db.count(sql, values![answer, question])? {
                    0 => transaction.db.one(ANSWER, values![question]),
                    _ => changes::apply(transaction, &changes).map(|_| None),
                },
            );
        earlier.await.inspect(|_| self.0.announce_decision())
    }

    /// Waits until the question has an answer.
    pub async fn answer_to(self, question: Id) -> Result<String, StoreError> {
        loop {
            let decision = self.0.next_decision();
            match self.0.read(move |db| db.one(ANSWER, values![question])).await {
                Ok(Some(answer)) => return Ok(answer),
                // A database may come back before the question's time is up.
                Err(error) if !self.0.database.is_shared() => return Err(error),
                _ => decision.await,
            }
        }
    }

    /// Keeps a question of this gateway open after its stop.
    pub async fn leave(self, question: Id) -> Result<(), StoreError> {
        let (sql, own) = ("UPDATE questions SET gateway = ?1 WHERE id = ?2 AND gateway = ?3", self.0.gateway);
        self.0.write(move |transaction| transaction.db.run(sql, values![UNATTENDED, question, own])).await
    }

    /// Makes another gateway's question this one's, and commits `changes` with that. It does neither, and returns false, if
    /// the question has expired before a time, has the answer `unless`, or is claimed.
    pub async fn take_over(
        self,
        question: Id,
        (before, unless): (String, String),
        changes: Vec<Change>,
    ) -> Result<bool, StoreError> {
        let sql = "UPDATE questions SET gateway = ?1
            WHERE id = ?2 AND gateway NOT IN (?1, ?3) AND expires >= ?4 AND COALESCE(answer, '') != ?5";
        let own = self.0.gateway;
        let taking =
            self.0.write_with(
                changes::workload(&changes).with_totals(),
                move |transaction| match transaction
                    .db
                    .count(sql, values![own, question, CLAIMED, before, unless])?
                {
                    0 => Ok(false),
                    _ => changes::apply(transaction, &changes).map(|_| true),
                },
            );
        taking.await
    }

    /// Returns true to the first caller alone, on any gateway.
    pub async fn claim(self, question: Id) -> Result<bool, StoreError> {
        let sql = "UPDATE questions SET gateway = ?1 WHERE id = ?2 AND gateway != ?1";
        self.0.write(move |transaction| Ok(transaction.db.count(sql, values![CLAIMED, question])? > 0)).await
    }

    /// `None` unless the question is another gateway's, and has an answer that nobody has claimed.
    pub async fn missed_answer(self, question: Id) -> Result<Option<String>, StoreError> {
        let (sql, own) = (format!("{ANSWER} AND gateway NOT IN (?2, ?3)"), self.0.gateway);
        self.0.read(move |db| db.one(&sql, values![question, own, CLAIMED])).await
    }

    /// When each question from a position of the log on expires, or would have, by its id.
    pub async fn expiries(self, from: u64) -> Result<HashMap<String, String>, StoreError> {
        let sql = "SELECT id, expires FROM questions WHERE position >= ?1";
        let rows =
            self.0.read(move |db| db.all(sql, values![from], |row| Ok((row.take()?, row.take()?)))).await?;
        Ok(rows.into_iter().collect())
    }

    /// Those that wait for an answer from outside the agent, oldest first.
    pub async fn open(self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL AND gateway != '' ORDER BY position";
        self.0.read(|db| db.all(sql, &[], Row::take)).await
    }

    /// The open ones that a replica has left at its stop.
    pub async fn unattended(self) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL AND gateway = ?1";
        self.0.read(move |db| db.all(sql, values![UNATTENDED], Row::take)).await
    }

    /// The open ones whose gateway has died, those that are unattended and have expired by `now`, and any that
    /// expired before `overdue`.
    pub async fn orphans(self, now: String, overdue: String) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions WHERE answer IS NULL AND (
            (gateway NOT IN ('', ?1) AND gateway NOT IN (SELECT id FROM gateways))
            OR (gateway = ?1 AND expires < ?2) OR expires < ?3)";
        self.0.read(move |db| db.all(sql, values![UNATTENDED, now, overdue], Row::take)).await
    }
}
