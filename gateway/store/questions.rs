//! Questions for a person, and their answers.

use std::collections::HashMap;

use super::changes::{self, Change};
use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Row, values};
use crate::event::Id;

const ANSWER: &str = "SELECT answer FROM questions WHERE id = ?1 AND answer IS NOT NULL";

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

    /// The open ones whose gateway is gone, or that expired before a time.
    pub async fn orphans(self, before: String) -> Result<Vec<String>, StoreError> {
        let sql = "SELECT question FROM questions
            WHERE answer IS NULL AND ((gateway != '' AND gateway NOT IN (SELECT id FROM gateways)) OR expires < ?1)";
        self.0.read(move |db| db.all(sql, values![before], Row::take)).await
    }
}
