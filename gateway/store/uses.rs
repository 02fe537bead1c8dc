//! When each principal has last used which credential, with which agent.

use anyhow::Result;

use super::sql::{Db, Row, values};

/// For one principal, whose client chooses the version.
const MAX_ROWS: u64 = 200;

#[derive(Clone, Debug)]
pub struct LastUse {
    pub principal: String,
    /// A key's id, or the kind of any other credential.
    pub credential: String,
    /// Empty for a request that is no agent's.
    pub agent: String,
    /// Empty if it is unknown.
    pub version: String,
    pub groups: Vec<String>,
    pub time: String,
}

impl LastUse {
    pub(super) fn write(&self, db: &mut dyn Db) -> Result<()> {
        let Self { principal, credential, agent, version, groups, time } = self;
        let sql = "INSERT INTO uses VALUES (?1, ?2, ?3, ?4, ?5, ?6)
            ON CONFLICT (principal, credential, agent, version) DO UPDATE SET member_of = ?5, last = ?6";
        db.run(sql, values![principal, credential, agent, version, serde_json::to_string(groups)?, time])?;
        let sql = "DELETE FROM uses WHERE principal = ?1
            AND last < (SELECT last FROM uses WHERE principal = ?1 ORDER BY last DESC LIMIT 1 OFFSET ?2)";
        db.run(sql, values![principal, MAX_ROWS])
    }
}

/// Oldest first. The sessions tell of the uses that have no record, such as those without `[auth]`.
pub(super) fn all(db: &mut dyn Db) -> Result<Vec<LastUse>> {
    let sql = "SELECT principal, credential, agent, version, member_of, last FROM uses
        UNION ALL SELECT principal, '', agent, '', '[]', max(last) FROM sessions GROUP BY principal, agent
        ORDER BY 6";
    db.all(sql, &[], |row: &mut Row| {
        Ok(LastUse {
            principal: row.take()?,
            credential: row.take()?,
            agent: row.take()?,
            version: row.take()?,
            groups: serde_json::from_str(&row.take::<String>()?)?,
            time: row.take()?,
        })
    })
}
