//! The exceptions that people have stored with "Always allow", and when any exception was last used.

use std::collections::HashMap;

use anyhow::Result;

use super::error::StoreError;
use super::executor::Executor;
use super::expiry::{IN_SCOPE, PurgeScope};
use super::sql::{Db, Row, equals, values};
use super::writer::Transaction;
use crate::event::{Id, now};
use crate::policy::action::Scope;

#[derive(Clone, Debug)]
pub struct StoredException {
    /// A digest of all that it covers, before any masking. Calls are matched by this alone.
    pub key: String,
    /// The one session in which it holds, until a person confirms it.
    pub session: Option<String>,
    pub id: Id,
    pub time: String,
    pub expires: Option<String>,
    pub answered_by: String,
    pub principal: String,
    pub project: String,
    pub rule: String,
    /// With its secrets masked.
    pub scope: Scope,
}

#[derive(Clone, Debug)]
pub enum ExceptionChange {
    /// It takes the place of one that covers the same.
    Add(Box<StoredException>),
    Confirm(Id),
    Remove(Id),
    /// With the id of a stored one, or of one in a file.
    Use(String),
}

pub struct Exceptions<'a>(pub(super) &'a Executor);

impl Exceptions<'_> {
    /// Oldest first.
    pub async fn all(self, principal: Option<String>) -> Result<Vec<StoredException>, StoreError> {
        let sql = format!(
            "SELECT * FROM exceptions WHERE {} ORDER BY time, id",
            equals("principal", 1, &principal)
        );
        self.0.read(move |db| db.all(&sql, values![principal], StoredException::read)).await
    }

    /// The confirmed ones with these keys, and then those of the session.
    pub async fn with_keys(
        self,
        keys: Vec<String>,
        session: Option<String>,
    ) -> Result<Vec<StoredException>, StoreError> {
        let sql = "SELECT * FROM exceptions WHERE key = ?1 AND session IN ('', ?2) ORDER BY session";
        let session = session.unwrap_or_default();
        self.0
            .read(move |db| {
                let each = keys.iter().map(|key| db.all(sql, values![key, session], StoredException::read));
                Ok(each.collect::<Result<Vec<_>>>()?.concat())
            })
            .await
    }

    /// A time for each id.
    pub async fn last_uses(self) -> Result<HashMap<String, String>, StoreError> {
        let sql = "SELECT id, max(last) FROM exception_uses GROUP BY id";
        let read = |row: &mut Row| Ok((row.take()?, row.take()?));
        self.0.read(move |db| Ok(db.all(sql, &[], read)?.into_iter().collect())).await
    }

    /// Removes those that have been neither stored nor used since the scope's time. Returns how many went.
    pub(super) async fn purge(self, scope: &PurgeScope) -> Result<usize, StoreError> {
        let sql = "DELETE FROM exceptions AS own WHERE principal = coalesce(?1, principal) AND coalesce(time < ?2, TRUE)
            AND NOT EXISTS (SELECT 1 FROM exception_uses WHERE id = own.id AND last >= ?2)";
        let PurgeScope { principal, unused_since } = scope.clone();
        self.0.write(move |Transaction { db, .. }| db.count(sql, values![principal, unused_since])).await
    }

    /// Removes what can no longer hold: the expired, and the unconfirmed of sessions that have been idle since a time.
    /// Returns how many went.
    pub async fn sweep(self, idle_since: Option<String>) -> Result<usize, StoreError> {
        let sql = format!(
            "DELETE FROM exceptions AS own WHERE expires < ?3 OR (session != '' AND time < ?2 AND {IN_SCOPE})"
        );
        let any = "SELECT id FROM exceptions UNION ALL SELECT id FROM exception_uses LIMIT 1";
        if self.0.read(|db| db.one::<String>(any, &[])).await?.is_none() {
            return Ok(0);
        }
        let superseded =
            "DELETE FROM exception_uses AS own WHERE gateway NOT IN (SELECT id FROM gateways) AND (
            EXISTS (SELECT 1 FROM exception_uses WHERE id = own.id AND last > own.last)
            OR (id NOT LIKE 'file-%' AND id NOT IN (SELECT id FROM exceptions)))";
        self.0
            .write(move |Transaction { db, log, .. }| {
                log.catch_up(*db)?;
                db.run(superseded, &[])?;
                db.count(&sql, values![None::<String>, idle_since, now()])
            })
            .await
    }
}

impl StoredException {
    fn read(row: &mut Row) -> Result<Self> {
        Ok(Self {
            key: row.take()?,
            session: Some(row.take::<String>()?).filter(|session| !session.is_empty()),
            id: row.take()?,
            time: row.take()?,
            expires: row.take()?,
            answered_by: row.take()?,
            principal: row.take()?,
            project: row.take()?,
            rule: row.take()?,
            scope: Scope { tool: row.take()?, action: row.take()?, path: row.take()? },
        })
    }

    fn write(&self, db: &mut dyn Db) -> Result<()> {
        let Self { key, id, time, expires, answered_by, principal, project, rule, scope, .. } = self;
        let (session, Scope { tool, action, path }) = (self.session.as_deref().unwrap_or_default(), scope);
        db.run(
            "INSERT INTO exceptions VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
            ON CONFLICT (key, session) DO UPDATE SET id = ?3, time = ?4, expires = ?5, answered_by = ?6",
            values![
                key,
                session,
                id,
                time,
                expires,
                answered_by,
                principal,
                project,
                rule,
                tool,
                action,
                path
            ],
        )
    }
}

impl ExceptionChange {
    pub(super) fn apply(&self, db: &mut dyn Db, gateway: Id) -> Result<()> {
        match self {
            Self::Add(exception) => exception.write(db),
            Self::Confirm(id) => {
                let same = "DELETE FROM exceptions WHERE id != ?1 AND key IN (SELECT key FROM exceptions WHERE id = ?1)";
                db.run(same, values![id])?;
                db.run("UPDATE exceptions SET session = '' WHERE id = ?1", values![id])
            }
            Self::Remove(id) => db.run("DELETE FROM exceptions WHERE id = ?1", values![id]),
            Self::Use(id) => db.run(
                "INSERT INTO exception_uses VALUES (?1, ?2, ?3) ON CONFLICT (id, gateway) DO UPDATE SET last = ?3",
                values![id, gateway, now()],
            ),
        }
    }
}
