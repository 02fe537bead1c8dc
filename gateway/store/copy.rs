//! Moving a store from SQLite to PostgreSQL.

use anyhow::{Result, ensure};

use super::sql::values;
use super::{PublicKey, Store};

impl Store {
    /// Copies all of it, or nothing, into an empty store, with the `keys` that have signed its log.
    /// Returns how many events there are.
    pub async fn copy_to(&self, target: &Self, keys: Vec<PublicKey>) -> Result<u64> {
        let (source, target) = (self.database.clone(), target.database.clone());
        tokio::task::spawn_blocking(move || {
            let (mut from, mut to) = (source.connect()?, target.connect()?);
            from.run("BEGIN", &[])?;
            to.begin(0)?;
            to.run("SET LOCAL idle_in_transaction_session_timeout = 0", &[])?;
            to.run("LOCK TABLE events IN EXCLUSIVE MODE", &[])?;
            ensure!(
                to.one::<i64>("SELECT position FROM events LIMIT 1", &[])?.is_none(),
                "that database has events already; copy into an empty one, before a gateway uses it"
            );
            for table in from
                .all("SELECT name FROM sqlite_schema WHERE type = 'table'", &[], |row| row.take::<String>())?
            {
                from.each(&format!("SELECT * FROM {table}"), &[], &mut |row| {
                    let places: Vec<_> = (1..=row.0.len()).map(|number| format!("?{number}")).collect();
                    to.run(&format!("INSERT INTO {table} VALUES ({})", places.join(", ")), row.0.as_slice())
                        .map(|()| true)
                })?;
            }
            keys.iter().try_for_each(|key| to.run(super::keys::REGISTER, values![key[..]]))?;
            to.run("SELECT setval('positions', max(position)) FROM events", &[])?;
            to.commit()?;
            Ok(from.one("SELECT count(*) FROM events", &[])?.unwrap_or_default())
        })
        .await?
    }
}
