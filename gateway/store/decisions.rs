//! What people decide for a whole session: grants and stops.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Db, Row, equals, values};
use crate::conversation::Key;
use crate::event::Id;
use crate::policy::AskOrigin;
use crate::policy::action::Scope;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub id: Id,
    pub time: String,
    pub principal: String,
    pub session: String,
    pub tool: String,
    pub action: String,
    /// With its secrets masked.
    pub path: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stop {
    pub session: String,
    pub principal: String,
    pub by: String,
}

/// What people have allowed for the rest of one session.
pub struct Granted {
    principal: String,
    session: String,
    keys: Vec<Vec<u8>>,
}

impl Granted {
    /// `raised` is the ask that the grant would answer.
    pub fn contains(&self, scope: &Scope, raised: &AskOrigin) -> bool {
        let key = Grant::key(&self.principal, &self.session, scope);
        let has = |key: Key| self.keys.iter().any(|own| *own == key.digest);
        has(key) || (!raised.needs_outside_answer && has(Grant::given_in_agent(key)))
    }
}

pub struct Decisions<'a>(pub(super) &'a Executor);

impl Decisions<'_> {
    pub async fn grants(
        self,
        principal: Option<String>,
        session: Option<String>,
    ) -> Result<Vec<Grant>, StoreError> {
        let sql = format!(
            "SELECT id, time, principal, session, tool, action, path FROM grants WHERE {} AND {} ORDER BY time, path",
            equals("principal", 1, &principal),
            equals("session", 2, &session)
        );
        let read = |row: &mut Row| {
            Ok(Grant {
                id: row.take()?,
                time: row.take()?,
                principal: row.take()?,
                session: row.take()?,
                tool: row.take()?,
                action: row.take()?,
                path: row.take()?,
            })
        };
        self.0.read(move |db| db.all(&sql, values![principal, session], read)).await
    }

    pub async fn granted(self, principal: String, session: String) -> Result<Granted, StoreError> {
        let sql = "SELECT key FROM grants WHERE session = ?1 AND principal = ?2";
        self.0
            .read(move |db| {
                let keys = db.all(sql, values![session, principal], Row::take)?;
                Ok(Granted { principal, session, keys })
            })
            .await
    }

    pub async fn stops(self) -> Result<Vec<Stop>, StoreError> {
        let read = |row: &mut Row| Ok(Stop { session: row.take()?, principal: row.take()?, by: row.take()? });
        self.0.read(move |db| db.all("SELECT * FROM stops ORDER BY session, principal", &[], read)).await
    }
}

impl Grant {
    /// The key of the same grant, if the yes came from the agent's screen.
    pub fn given_in_agent(key: Key) -> Key {
        Key::builder("grant in agent", "").with(key).finish()
    }

    /// A digest of all that a grant covers, before any masking. Calls are matched by this alone.
    pub fn key(principal: &str, session: &str, Scope { tool, action, path }: &Scope) -> Key {
        Key::builder("grant", principal).with(session).with(tool).with(action).with(path).finish()
    }

    pub(super) fn write(&self, db: &mut dyn Db, key: Key) -> Result<()> {
        let Self { id, time, principal, session, tool, action, path } = self;
        db.run(
            "INSERT INTO grants VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8) ON CONFLICT (key) DO UPDATE SET id = ?2, time = ?3",
            values![key.digest[..], id, time, principal, session, tool, action, path],
        )
    }
}

impl Stop {
    pub(super) fn write(&self, db: &mut dyn Db) -> Result<()> {
        let sql = "INSERT INTO stops VALUES (?1, ?2, ?3) ON CONFLICT (session, principal) DO UPDATE SET stopped_by = ?3";
        db.run(sql, values![self.session, self.principal, self.by])
    }

    pub(super) fn remove(&self, db: &mut dyn Db) -> Result<()> {
        db.run(
            "DELETE FROM stops WHERE session = ?1 AND principal = ?2",
            values![self.session, self.principal],
        )
    }
}
