//! Everything that outlives a request, behind one interface that shows no SQL.

mod id;
mod sqlite;

use std::collections::HashMap;

use async_trait::async_trait;
use serde::Serialize;

pub use id::{Id, Key, KeyBuilder};
pub use sqlite::Sqlite;

#[async_trait]
pub trait Store: Send + Sync {
    /// The values of those keys that have one.
    async fn recall(&self, keys: Vec<Key>) -> Result<Memories, StoreError>;

    /// Makes all the changes durable, or none. Returns the values that were there already for
    /// [`Change::RememberFirst`].
    async fn commit(&self, changes: Vec<Change>) -> Result<Memories, StoreError>;

    /// Answers a question and commits `changes` with the answer, unless it has one already.
    async fn settle(&self, question: Id, answer: String, changes: Vec<Change>)
    -> Result<Settled, StoreError>;

    /// Waits until the question has an answer.
    async fn answer_to(&self, question: Id) -> Result<String, StoreError>;

    /// The questions without an answer, oldest first.
    async fn open_questions(&self) -> Result<Vec<String>, StoreError>;

    /// The grants of one `(principal, session)`, or all.
    async fn grants(&self, of: Option<(String, String)>) -> Result<Vec<Grant>, StoreError>;

    /// The next few events of the log, each with the position to go on from. The log starts at 0.
    async fn events(&self, after: u64) -> Result<Vec<(u64, String)>, StoreError>;
}

impl dyn Store + '_ {
    /// Commits `changes`, and hands `value` back as proof of that.
    pub async fn record<T>(&self, changes: Vec<Change>, value: T) -> Result<Stored<T>, StoreError> {
        if !changes.is_empty() {
            self.commit(changes).await?;
        }
        Ok(Stored(value))
    }
}

/// A value whose record is durable. Only the store makes one.
#[derive(Debug)]
pub struct Stored<T>(T);

impl<T> Stored<T> {
    pub fn into_inner(self) -> T {
        self.0
    }
}

pub type Memories = HashMap<Key, String>;

#[derive(Clone, Debug)]
pub enum Change {
    /// A JSON object on one line. The store puts `writer` and `seq` at its start.
    Event(String),
    Remember(Memory),
    /// As `Remember`, but a value that is there already stays.
    RememberFirst(Memory),
    Forget(Key),
    Ask {
        id: Id,
        question: String,
    },
    Grant(Grant),
    Revoke(Id),
}

/// Something that later requests of a conversation depend on, such as an exchange.
#[derive(Clone, Debug)]
pub struct Memory {
    pub key: Key,
    pub principal: String,
    pub value: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Grant {
    pub id: Id,
    pub time: String,
    pub principal: String,
    pub session: String,
    pub tool: String,
    pub action: String,
    pub path: String,
}

#[derive(Debug)]
pub enum Settled {
    Now,
    /// With this answer.
    Earlier(String),
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("the store failed: {0}")]
pub struct StoreError(String);

impl StoreError {
    pub fn new(cause: impl ToString) -> Self {
        Self(cause.to_string())
    }
}
