//! Erasing a person from all of the store but the log.

use anyhow::Result;

use super::captures;
use super::credentials;
use super::error::StoreError;
use super::executor::Executor;
use super::expiry::{Expiry, STEP_PAUSE};
use super::gaps;
use super::names::{NameState, Names};
use super::people::People;
use super::sql::{Db, Row, values};
use super::upkeep::Upkeep;
use super::writer::Transaction;
use crate::event::{ERASED_NAME, now};
use crate::templates::template;

/// Their rows go in short steps, and not with one statement.
const LARGE_TABLES: [&str; 2] = ["events", "memories"];

/// Its methods are the steps of an erasure, in order. The log's part comes after the first.
#[derive(Clone, Copy)]
pub struct PersonalData<'a> {
    pub(super) executor: &'a Executor,
    pub(super) name: &'a str,
}

impl PersonalData<'_> {
    /// Afterwards every gateway refuses the name, and drops what it was about to store of it.
    pub async fn close_name(self) -> Result<(), StoreError> {
        let name = self.name.to_owned();
        let close = move |Transaction { db, .. }: &mut Transaction<'_>| {
            let names = Names::read(*db)?;
            let is_disabled = names.state_of(&name) >= NameState::Disabled;
            let state = if is_disabled { NameState::DisabledAndErased } else { NameState::Erasing };
            names.set(*db, &name, state, names.last_erasure_of(&name))?;
            // Gateways quote this in their halts, so they have to read it again before the log is searched.
            db.run("UPDATE stops SET stopped_by = ?2 WHERE stopped_by = ?1", values![name, ERASED_NAME])
        };
        self.executor.write(close).await?;
        People(self.executor).wait_for_gateways().await
    }

    /// Removes the person's rows, and their name from the rows of others.
    pub async fn remove(self) -> Result<(), StoreError> {
        self.remove_captures().await?;
        let (records, own) = (Expiry(self.executor), [Some(self.name.to_owned()), None]);
        records.sweep("principal = ?1 AND CAST(?2 AS TEXT) IS NULL", own, |_, _| None).await?;
        let stop = stop_notice(self.name);
        let given = [Some(stop.clone()), None];
        let without_name = move |_: &str, value: &str| Some(without_stop(value, &stop));
        records
            .sweep("replace(value, ?1, '') != value AND CAST(?2 AS TEXT) IS NULL", given, without_name)
            .await?;
        self.write(remove_mentions).await?;
        for table in self.tables().await? {
            let sql = format!("DELETE FROM {table} WHERE principal = ?1");
            self.write(move |db, name| db.run(&sql, values![name])).await?;
        }
        Ok(())
    }

    /// Lets a name that was not disabled be used again. Returns whether it stays refused.
    pub async fn finish(self) -> Result<bool, StoreError> {
        let finish = |db: &mut dyn Db, name: &str| {
            let names = Names::read(db)?;
            let state = Some(names.state_of(name)).filter(|state| *state != NameState::Erasing);
            let state = state.unwrap_or(NameState::Enabled);
            names.set(db, name, state, Some(now())).map(|()| state.is_refused())
        };
        self.write(finish).await
    }

    /// Has the database write its tables anew, without what has been removed.
    pub async fn clear_free_space(self) -> Result<()> {
        let database = self.executor.database.clone();
        tokio::task::spawn_blocking(move || database.connect()?.vacuum()).await??;
        anyhow::ensure!(
            Upkeep(self.executor).scrub_patiently().await?,
            "a reader keeps the write-ahead log from being emptied"
        );
        Ok(())
    }

    /// Pieces are shared only within a session, and have no column that tells whose they are.
    async fn remove_captures(self) -> Result<(), StoreError> {
        let name = self.name.to_owned();
        let sql = "SELECT principal, session FROM sessions WHERE principal = ?1 AND captured_bytes > 0
            UNION SELECT principal, session FROM captures WHERE principal = ?1";
        for owner in self.executor.read(move |db| db.all(sql, values![name], captures::owner)).await? {
            self.write(move |db, _| captures::remove(db, &owner)).await?;
            tokio::time::sleep(STEP_PAUSE).await;
        }
        Ok(())
    }

    /// They come from the schema, so that no new table is forgotten.
    async fn tables(self) -> Result<Vec<String>, StoreError> {
        let mut tables = self.executor.read(|db| db.tables_with("principal")).await?;
        tables.retain(|table| !LARGE_TABLES.contains(&table.as_str()));
        Ok(tables)
    }

    async fn write<T: Send + 'static>(
        self,
        work: impl Fn(&mut dyn Db, &str) -> Result<T> + Send + 'static,
    ) -> Result<T, StoreError> {
        let name = self.name.to_owned();
        self.executor
            .write(move |Transaction { db, log, .. }| {
                log.catch_up(*db)?;
                work(*db, &name)
            })
            .await
    }
}

/// Wherever the name is in another column than `principal`.
fn remove_mentions(db: &mut dyn Db, name: &str) -> Result<()> {
    for credential in credentials::all(db)?.iter().filter(|own| own.principal == name) {
        db.run("DELETE FROM credentials WHERE id = ?1", values![credential.id])?;
    }
    gaps::remove(db, name)?;
    db.run(
        "DELETE FROM exception_uses WHERE id IN (SELECT id FROM exceptions WHERE principal = ?1)",
        values![name],
    )?;
    db.run("UPDATE exceptions SET answered_by = ?2 WHERE answered_by = ?1", values![name, ERASED_NAME])?;
    db.run("UPDATE stops SET stopped_by = ?2 WHERE stopped_by = ?1", values![name, ERASED_NAME])?;
    let sql = "SELECT id, answer FROM questions WHERE replace(answer, ?1, '') != answer";
    let read = |row: &mut Row| Ok((row.take::<String>()?, row.take::<String>()?));
    for (id, answer) in db.all(sql, values![in_json(name)], read)? {
        let mut answer: serde_json::Value = serde_json::from_str(&answer)?;
        if let Some(reason) =
            answer.get_mut("reason").filter(|own| own.as_str().is_some_and(|own| own.contains(name)))
        {
            *reason = ERASED_NAME.into();
            db.run("UPDATE questions SET answer = ?2 WHERE id = ?1", values![id, answer.to_string()])?;
        }
    }
    Ok(())
}

/// The start of what a model is told when this person stops its session, as a state record has it.
fn stop_notice(name: &str) -> String {
    let notice = template!("stopped", by = "", session = "");
    in_json(name) + notice.split(';').next().unwrap_or_default()
}

/// The same words after a longer name are another person's.
fn without_stop(value: &str, notice: &str) -> String {
    let anonymous = stop_notice(ERASED_NAME);
    [" ", "\""].iter().fold(value.to_owned(), |value, before| {
        value.replace(&format!("{before}{notice}"), &format!("{before}{anonymous}"))
    })
}

fn in_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}
