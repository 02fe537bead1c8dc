//! Secrets that prove who somebody is. The store has only their digests.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::sql::{Db, values};
use super::{Change, Id, Store, StoreError, now, timestamp};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Credential {
    pub id: Id,
    pub kind: CredentialKind,
    pub principal: String,
    pub created: String,
    pub expires: Option<String>,
    /// The digest of the second secret that a browser needs for a change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub proof: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CredentialKind {
    /// It signs one browser in.
    Link,
    Browser,
}

pub fn new_secret() -> String {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

impl Credential {
    pub fn new(kind: CredentialKind, principal: &str, lifetime: Option<Duration>) -> Self {
        let expires = lifetime.map(|lifetime| timestamp(SystemTime::now() + lifetime));
        Self { id: Id::random(), kind, principal: principal.to_owned(), created: now(), expires, proof: None }
    }

    pub fn issue(self, secret: &str) -> Change {
        Change::Issue(Sha256::digest(secret).into(), self)
    }

    pub fn has_expired(&self) -> bool {
        self.expires.as_ref().is_some_and(|time| *time <= now())
    }

    pub(super) fn write(&self, db: &mut dyn Db, digest: &[u8]) -> Result<()> {
        db.run("DELETE FROM credentials WHERE kind IN ('link', 'browser') AND expires < ?1", values![now()])?;
        let about = serde_json::to_value(self)?;
        db.run(
            "INSERT INTO credentials VALUES (?1, ?2, ?3, ?4, ?5)",
            values![digest, self.id, about["kind"].as_str(), self.expires, about.to_string()],
        )
    }
}

impl Store {
    /// The one that this secret proves, unless it has expired.
    pub async fn credential(&self, secret: &str) -> Result<Option<Credential>, StoreError> {
        let digest = Sha256::digest(secret);
        let about: Option<String> = self
            .read(move |db| db.one("SELECT about FROM credentials WHERE digest = ?1", values![digest[..]]))
            .await?;
        let found = about.map(|about| serde_json::from_str::<Credential>(&about)).transpose();
        Ok(found.map_err(StoreError::new)?.filter(|credential| !credential.has_expired()))
    }

    /// Withdraws a credential, and commits `changes` with that. Only the first to do so gets true.
    pub async fn redeem(&self, id: Id, changes: Vec<Change>) -> Result<bool, StoreError> {
        self.write(1, move |db, log| {
            match db.count("DELETE FROM credentials WHERE id = ?1", values![id])? {
                0 => Ok(false),
                _ => super::changes::apply(db, log, &changes).map(|_| true),
            }
        })
        .await
    }
}
