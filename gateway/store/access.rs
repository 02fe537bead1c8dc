//! Who may come in, as a list that is kept apart from the backups. A store that has been restored is cut down to it.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::credentials::{self, Credential};
use super::error::StoreError;
use super::events::{self, Cursor, Lookup};
use super::executor::Executor;
use super::names::{NameRecord, NameState, Names};
use super::questions::CLAIMED;
use super::sql::{Db, Row, values};
use super::writer::Transaction;
use crate::conversation::Key;
use crate::event::{LOCAL_PRINCIPAL, now};
use crate::json::Json;

/// The fields by which an event names a person.
const NAME_FIELDS: [&str; 5] = ["principal", "actor", "answered_by", "revoked_by", "of_principal"];

/// It has no name and no secret.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AccessList {
    pub time: String,
    /// A cursor for the log's last event at that time.
    pub log_end: String,
    /// The ids of those that held at that time.
    pub keys: BTreeSet<String>,
    pub grants: BTreeSet<String>,
    pub exceptions: BTreeSet<String>,
    pub names: Vec<NameRecord>,
    /// A digest of each session that was stopped.
    pub stops: BTreeSet<String>,
}

/// What a restored store had, and a list has not.
#[derive(Debug, Default)]
pub struct Withdrawn {
    pub keys: Vec<Credential>,
    pub sign_ins: usize,
    pub grants: usize,
    pub exceptions: usize,
    /// How many more are refused now.
    pub names: usize,
}

#[derive(Clone, Copy)]
pub struct AccessLists<'a>(pub(super) &'a Executor);

impl AccessLists<'_> {
    pub async fn current(self, log_end: String) -> Result<AccessList, StoreError> {
        let read = move |db: &mut dyn Db| {
            let time = now();
            let mut names: Vec<_> = Names::read(db)?.records().cloned().collect();
            // Its erasure may not have ended.
            for record in names.iter_mut().filter(|record| record.state.is_erased()) {
                record.erased.get_or_insert_with(|| time.clone());
            }
            names.sort_by(|one, other| one.digest.cmp(&other.digest));
            let keys = credentials::all(db)?.into_iter().filter(|own| own.kind.is_key());
            let keys = keys.map(|key| key.id.to_string()).collect();
            Ok(AccessList {
                time,
                log_end: log_end.clone(),
                stops: sessions_in(db, "stops")?.iter().map(digest_of).collect(),
                keys,
                grants: ids(db, "grants")?,
                exceptions: ids(db, "exceptions")?,
                names,
            })
        };
        self.0.read(read).await
    }

    /// Removes what the list does not have, and refuses the names that it refuses. It lets nobody in.
    /// `known` are the names that the store has.
    pub async fn apply(self, list: AccessList, known: BTreeSet<String>) -> Result<Withdrawn, StoreError> {
        let apply = move |Transaction { db, .. }: &mut Transaction<'_>| {
            let mut withdrawn = Withdrawn::default();
            for own in credentials::all(*db)?.into_iter().filter(|own| !list.keys.contains(own.id.as_str())) {
                db.run("DELETE FROM credentials WHERE id = ?1", values![own.id])?;
                match own.kind.is_key() {
                    true => withdrawn.keys.push(own),
                    false => withdrawn.sign_ins += 1,
                }
            }
            withdrawn.grants = keep_only(*db, "grants", &list.grants)?;
            withdrawn.exceptions = keep_only(*db, "exceptions", &list.exceptions)?;
            withdrawn.names = add_names(*db, &list.names, &known)?;
            for (principal, session) in
                sessions_in(*db, "sessions")?.into_iter().filter(|own| list.stops.contains(&digest_of(own)))
            {
                let sql = "INSERT INTO stops VALUES (?1, ?2, ?3) ON CONFLICT DO NOTHING";
                db.run(sql, values![session, principal, LOCAL_PRINCIPAL])?;
            }
            // An answer may have been used, and a question answered, after the backup.
            db.run("UPDATE questions SET gateway = ?1 WHERE gateway != ?1", values![CLAIMED])?;
            Ok(withdrawn)
        };
        self.0.write(apply).await
    }

    /// Every name that the store has anywhere. It reads the whole log.
    pub async fn known_names(self) -> Result<BTreeSet<String>, StoreError> {
        let mut known = self.0.read(names_in_tables).await?;
        let mut from = Cursor::START;
        loop {
            let page = self.0.read(move |db| events::page(db, from, Lookup::default())).await?;
            let Some((last, _)) = page.last() else { return Ok(known) };
            from = Cursor::After(*last);
            for (_, line) in &page {
                let fields = Json::parse(line).unwrap_or_default().fields(NAME_FIELDS);
                known.extend(
                    fields.into_iter().filter(|own| own.is_string()).map(|own| own.text().into_owned()),
                );
            }
        }
    }
}

fn ids(db: &mut dyn Db, table: &str) -> Result<BTreeSet<String>> {
    Ok(db.all(&format!("SELECT id FROM {table}"), &[], Row::take::<String>)?.into_iter().collect())
}

/// Each with its principal first.
fn sessions_in(db: &mut dyn Db, table: &str) -> Result<Vec<(String, String)>> {
    db.all(&format!("SELECT DISTINCT principal, session FROM {table}"), &[], |row| {
        Ok((row.take()?, row.take()?))
    })
}

fn digest_of((principal, session): &(String, String)) -> String {
    hex::encode(Key::builder("stop", principal).with(session).finish().digest)
}

/// Returns how many went.
fn keep_only(db: &mut dyn Db, table: &str, kept: &BTreeSet<String>) -> Result<usize> {
    let (all, sql) = (ids(db, table)?, format!("DELETE FROM {table} WHERE id = ?1"));
    all.difference(kept).map(|id| db.count(&sql, values![id])).sum()
}

/// Returns how many of them the store did not refuse before.
fn add_names(db: &mut dyn Db, listed: &[NameRecord], known: &BTreeSet<String>) -> Result<usize> {
    let (names, mut count) = (Names::read(db)?, 0);
    for record in listed {
        let own = names.records().find(|own| own.digest == record.digest);
        let before = own.map_or(NameState::Enabled, |own| own.state);
        // An erasure that was under way is done again, and nothing else would end this state.
        let state = if record.state == NameState::Erasing { before } else { record.state.max(before) };
        count += usize::from(state.is_refused() && !before.is_refused());
        let erased = record.erased.clone().max(own.and_then(|own| own.erased.clone()));
        if own.is_none_or(|own| (own.state, &own.erased) != (state, &erased)) {
            let name = known.iter().find(|name| state == NameState::Disabled && record.is_of(name));
            NameRecord { state, erased, ..record.clone() }.write(db, name.map(String::as_str))?;
        }
    }
    Ok(count)
}

fn names_in_tables(db: &mut dyn Db) -> Result<BTreeSet<String>> {
    let mut names: BTreeSet<_> = credentials::all(db)?.into_iter().map(|own| own.principal).collect();
    let tables = db.tables_with("principal")?.into_iter().filter(|table| table != "events");
    let others = [("stops".to_owned(), "stopped_by"), ("exceptions".to_owned(), "answered_by")];
    for (table, column) in tables.map(|table| (table, "principal")).chain(others) {
        let sql = format!("SELECT DISTINCT {column} FROM {table} WHERE {column} != ''");
        names.extend(db.all(&sql, &[], Row::take::<String>)?);
    }
    Ok(names)
}
