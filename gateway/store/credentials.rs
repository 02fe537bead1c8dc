//! Secrets that prove who somebody is. The store has only their digests.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::executor::Executor;
use super::sql::{Db, Row, values};
use crate::event::{Id, now, timestamp};
use crate::policy::hashing::sha256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credential {
    pub id: Id,
    pub kind: CredentialKind,
    pub principal: String,
    pub groups: Vec<String>,
    pub created: String,
    pub expires: Option<String>,
    /// The key that it comes from, and ends with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<Id>,
    /// The digest of the second secret that a browser needs for a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
    /// The identity provider that has vouched for its holder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issuer: Option<String>,
    /// Only a list of keys has it.
    #[serde(default)]
    pub last_used: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CredentialKind {
    Agent,
    Console,
    /// It signs one browser in.
    Link,
    Browser,
    /// From `toolgate login`, for the admin commands. It works only together with a token of its holder's.
    Login,
}

pub fn new_secret() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

impl CredentialKind {
    const PREFIXES: [(Self, &str); 3] =
        [(Self::Agent, "tgk_"), (Self::Console, "tgc_"), (Self::Login, "tgl_")];

    /// What kind of key a secret looks like.
    pub fn of_key(secret: &str) -> Option<Self> {
        Self::PREFIXES.into_iter().find(|(_, prefix)| secret.starts_with(prefix)).map(|(kind, _)| kind)
    }

    /// Any other is a sign-in, or leads to one.
    pub fn is_key(self) -> bool {
        matches!(self, Self::Agent | Self::Console)
    }

    pub fn new_secret(self) -> String {
        Self::PREFIXES
            .into_iter()
            .filter(|(kind, _)| *kind == self)
            .map(|(_, prefix)| prefix)
            .collect::<String>()
            + &new_secret()
    }
}

impl Credential {
    pub fn new(kind: CredentialKind, principal: &str, lifetime: Option<Duration>) -> Self {
        let expires = lifetime.map(|lifetime| timestamp(SystemTime::now() + lifetime));
        Self {
            id: Id::random(),
            kind,
            principal: principal.to_owned(),
            groups: Vec::new(),
            created: now(),
            expires,
            parent: None,
            proof: None,
            issuer: None,
            last_used: None,
        }
    }

    /// A sign-in that comes from a key goes by that key.
    pub fn name_in_log(&self) -> String {
        match self.parent {
            Some(key) => key.to_string(),
            None if self.kind.is_key() => self.id.to_string(),
            None => format!("sign-in:{}", self.id),
        }
    }

    pub fn has_expired(&self) -> bool {
        self.expires.as_ref().is_some_and(|time| *time <= now())
    }

    pub(super) fn write(&self, db: &mut dyn Db, digest: &[u8]) -> Result<()> {
        db.run(
            "DELETE FROM credentials WHERE kind IN ('link', 'browser', 'login') AND expires < ?1",
            values![now()],
        )?;
        let about = serde_json::to_value(self)?;
        db.run(
            "INSERT INTO credentials VALUES (?1, ?2, ?3, ?4, ?5)",
            values![digest, self.id, about["kind"].as_str(), self.expires, about.to_string()],
        )
    }
}

pub struct Credentials<'a>(pub(super) &'a Executor);

impl Credentials<'_> {
    /// The one that this secret proves, unless it has expired.
    pub async fn find(self, secret: &str) -> Result<Option<Credential>, StoreError> {
        let digest = sha256(secret);
        self.0
            .read(move |db| {
                let own = db
                    .all("SELECT about FROM credentials WHERE digest = ?1", values![digest[..]], read)?
                    .pop();
                let Some(own) = own.filter(|own| !own.has_expired()) else { return Ok(None) };
                let Some(parent) = own.parent else { return Ok(Some(own)) };
                let parent =
                    db.all("SELECT about FROM credentials WHERE id = ?1", values![parent], read)?.pop();
                Ok(parent.is_some_and(|parent| !parent.has_expired()).then_some(own))
            })
            .await
    }

    /// Oldest first.
    pub async fn keys(self) -> Result<Vec<Credential>, StoreError> {
        let sql = "SELECT about, used FROM credentials
            LEFT JOIN (SELECT credential, max(last) AS used FROM uses GROUP BY credential) AS latest ON credential = id
            WHERE kind IN ('agent', 'console')";
        let with_use = |row: &mut Row| {
            let key = read(row)?;
            Ok(Credential { last_used: row.take()?, ..key })
        };
        let mut keys = self.0.read(move |db| db.all(sql, &[], with_use)).await?;
        keys.sort_by(|one, other| one.created.cmp(&other.created));
        Ok(keys)
    }
}

/// Of every kind, the expired ones too.
pub(super) fn all(db: &mut dyn Db) -> Result<Vec<Credential>> {
    db.all("SELECT about FROM credentials", &[], read)
}

fn read(row: &mut Row) -> Result<Credential> {
    Ok(serde_json::from_str(&row.take::<String>()?)?)
}
