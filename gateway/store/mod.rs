//! Everything that outlives a request, behind one interface that shows no SQL.

pub mod chain;
mod clock;
mod id;
mod keys;
mod sqlite;
mod tree;

use std::collections::HashMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;

use chain::Checkpoint;
pub use clock::{now, timestamp};
pub use id::{Id, Key, KeyBuilder};
pub use keys::{PUBLIC_KEYS, PublicKey, parse_keys};
pub use sqlite::Sqlite;
pub use tree::Tree;

#[async_trait]
pub trait Store: Send + Sync {
    /// The memories of those keys that have one.
    async fn recall(&self, keys: Vec<Key>) -> Result<Vec<Memory>, StoreError>;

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

    /// The next few events of the log, or of one session, each with its position.
    async fn events(&self, from: Cursor, session: Option<String>) -> Result<Vec<(u64, String)>, StoreError>;

    /// The events that have this id or this reference.
    async fn events_of(&self, id: Id) -> Result<Vec<(u64, String)>, StoreError>;

    /// The sessions that have events, latest first.
    async fn sessions(&self, query: SessionQuery) -> Result<Vec<Session>, StoreError>;

    /// The captured request with this number, from 1, among those of a session or a sub-agent.
    async fn captured(
        &self,
        session: String,
        number: u64,
    ) -> Result<Result<Captured, Uncaptured>, StoreError>;

    /// Removes the events and the captures that are past the limits. Returns whether there are more.
    async fn prune(&self, retention: Retention) -> Result<bool, StoreError>;

    /// Removes the memories, captures and grants of some sessions.
    async fn purge(&self, scope: PurgeScope) -> Result<Purged, StoreError>;
}

/// Is told of what a store does. It must not block.
pub trait Watcher: Send + Sync {
    /// An event's line, once it is durable and before its writer learns of that.
    fn stored(&self, line: &str);

    fn operated(&self, operation: &'static str, time: Duration, has_failed: bool);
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
    /// A JSON object on one line. The store seals it into the chain.
    Event(String),
    /// As `Event`, unless the memory is there already.
    EventOnce(Memory, String),
    /// Left out if it would say nothing new.
    Checkpoint(Checkpoint),
    Remember(Memory),
    /// As `Remember`, but a value that is there already stays.
    RememberFirst(Memory),
    Forget(Key),
    /// This session has used the memory, which lasts as long as its latest user.
    Adopt(Key, String),
    Capture(Capture),
    CaptureReply(Id, Tree),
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
    pub session: String,
    pub value: String,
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

#[derive(Clone, Debug, Default)]
pub struct SessionQuery {
    pub session: Option<String>,
    pub principal: Option<String>,
    pub agent: Option<String>,
    pub limit: u32,
}

/// The counts include the events that have been pruned.
#[derive(Clone, Debug, Serialize)]
pub struct Session {
    pub session: String,
    pub principal: String,
    pub agent: String,
    pub cwd: Option<String>,
    pub first: String,
    pub last: String,
    pub requests: i64,
    pub calls: i64,
    /// The calls that were denied or halted.
    pub stopped: i64,
    pub input_tokens: i64,
    pub output_tokens: i64,
}

/// A request as it was sent upstream.
#[derive(Clone, Debug)]
pub struct Capture {
    pub id: Id,
    pub principal: String,
    pub agent: String,
    pub session: String,
    pub sub_agent: Option<String>,
    pub about: String,
    pub body: Tree,
}

#[derive(Debug)]
pub struct Captured {
    pub about: String,
    pub body: Vec<u8>,
    pub reply: Option<Vec<u8>>,
}

/// The session has only this many.
#[derive(Debug)]
pub struct Uncaptured(pub i64);

#[derive(Clone, Debug)]
pub struct Retention {
    /// A time. What is older goes.
    pub before: Option<String>,
    /// For the events, and again for the captures.
    pub max_bytes: Option<i64>,
}

/// What is given has to hold.
#[derive(Clone, Debug)]
pub struct PurgeScope {
    pub principal: Option<String>,
    /// A time.
    pub unused_since: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Purged {
    pub memories: usize,
    pub captures: usize,
    pub grants: usize,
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
