//! What one commit can do.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::captures::{self, Capture};
use super::chain::Checkpoint;
use super::credentials::Credential;
use super::decisions::{Grant, Stop};
use super::exceptions::ExceptionChange;
use super::sql::values;
use super::state::{self, StateRecord};
use super::tree::Tree;
use super::uses::LastUse;
use super::writer::{Transaction, Workload};
use crate::conversation::{Key, StateValues};
use crate::event::{Event, Id, Kind, LogEntry, Redaction};
use crate::policy::Effect;
use crate::policy::hashing::sha256;

#[derive(Clone, Debug)]
pub enum Change {
    /// The store seals it into the chain.
    Event(Arc<LogEntry>),
    /// As `Event`, unless the mark is there already.
    EventOnce(StateRecord, Arc<LogEntry>),
    /// The event gets those placeholders whose mark is not there yet. It is left out if all are.
    Redaction(Box<Event>, Vec<(StateRecord, String)>),
    /// Left out if it would say nothing new.
    Checkpoint(Checkpoint),
    Remember(StateRecord),
    /// As `Remember`, but a value that is there already stays.
    RememberFirst(StateRecord),
    /// As `Remember`, but the value goes after one that is there already.
    Append(StateRecord),
    Forget(Key),
    /// This session has used the record, which lasts as long as its latest user.
    Adopt(Key, String),
    Capture(Capture),
    CaptureReply(Id, Tree),
    /// It follows the question's event.
    Ask {
        id: Id,
        expires: String,
        question: String,
        /// It waits in an agent's screen, so it belongs to no gateway.
        is_in_agent: bool,
    },
    /// Under its [`Grant::key`].
    Grant(Key, Grant),
    Revoke(Id),
    Exception(ExceptionChange),
    Stop(Stop),
    Resume(Stop),
    /// With the digest of its secret.
    Issue([u8; 32], Credential),
    Withdraw(Id),
    Use(Box<LastUse>),
}

impl Change {
    pub fn issue(credential: Credential, secret: &str) -> Self {
        Self::Issue(sha256(secret), credential)
    }

    /// Whose name it would store.
    fn principals(&self) -> [Option<&String>; 2] {
        let own = match self {
            Self::Event(event) | Self::EventOnce(_, event) => match event.kind() {
                Kind::Read(read) => return [event.header().principal.as_ref(), read.of_principal.as_ref()],
                _ => event.header().principal.as_ref(),
            },
            Self::Redaction(event, _) => event.header.principal.as_ref(),
            Self::Remember(record) | Self::RememberFirst(record) | Self::Append(record) => {
                Some(&record.principal)
            }
            Self::Capture(capture) => Some(&capture.principal),
            Self::Grant(_, grant) => Some(&grant.principal),
            Self::Exception(ExceptionChange::Add(exception)) => Some(&exception.principal),
            Self::Stop(stop) => return [Some(&stop.principal), Some(&stop.by)],
            Self::Issue(_, credential) => Some(&credential.principal),
            Self::Use(used) => Some(&used.principal),
            Self::Checkpoint(_)
            | Self::Forget(_)
            | Self::Adopt(..)
            | Self::CaptureReply(..)
            | Self::Ask { .. }
            | Self::Revoke(_)
            | Self::Exception(_)
            | Self::Resume(_)
            | Self::Withdraw(_) => None,
        };
        [own, None]
    }

    /// Whether its caller goes on to act as if it had been stored.
    fn is_relied_on(&self) -> bool {
        match self {
            Self::Event(event) => {
                matches!(event.kind(), Kind::Verdict(verdict) if verdict.effect == Effect::Allow)
            }
            _ => matches!(self, Self::Ask { .. } | Self::Issue(..)),
        }
    }

    /// Whether somebody may be waiting for it.
    pub(super) fn is_decision(&self) -> bool {
        matches!(self, Self::Ask { .. } | Self::Stop(_) | Self::Resume(_))
    }
}

impl From<Event> for Change {
    fn from(event: Event) -> Self {
        Self::Event(event.serialize())
    }
}

pub(super) fn workload(changes: &[Change]) -> Workload {
    let events =
        changes.iter().filter(|change| matches!(change, Change::Event(_) | Change::EventOnce(..))).count();
    Workload { events, may_defer_totals: events == changes.len() }
}

/// Returns the values that were there already for [`Change::RememberFirst`].
pub(super) fn apply(transaction: &mut Transaction<'_>, changes: &[Change]) -> Result<StateValues> {
    let (mut kept, erased) = (StateValues::new(), erased_among(transaction, changes)?);
    ensure!(
        erased.is_empty() || !changes.iter().any(Change::is_relied_on),
        "that name has been erased, and takes nothing new until `toolgate principals enable`"
    );
    let is_wanted =
        |change: &&Change| !change.principals().iter().flatten().any(|name| erased.contains(name));
    changes.iter().filter(is_wanted).try_for_each(|change| apply_one(transaction, change, &mut kept))?;
    Ok(kept)
}

fn erased_among<'a>(transaction: &mut Transaction<'_>, changes: &'a [Change]) -> Result<Vec<&'a String>> {
    let (mut erased, mut last) = (Vec::new(), None);
    for name in changes.iter().flat_map(Change::principals).flatten() {
        if last.replace(name) != Some(name) && transaction.is_erased(name)? {
            erased.push(name);
        }
    }
    Ok(erased)
}

fn apply_one(transaction: &mut Transaction<'_>, change: &Change, kept: &mut StateValues) -> Result<()> {
    match change {
        Change::Event(event) => transaction.append(event),
        Change::EventOnce(mark, event) if mark.insert(transaction)? => transaction.append(event),
        Change::EventOnce(..) => Ok(()),
        Change::Redaction(event, marked) => log_new_placeholders(transaction, event, marked),
        Change::Checkpoint(checkpoint) => transaction.log.checkpoint(transaction.db, *checkpoint),
        Change::Remember(record) => record.replace(transaction),
        Change::RememberFirst(record) if record.insert(transaction)? => Ok(()),
        Change::RememberFirst(record) => {
            let earlier = state::read(transaction.db, &[record.key])?;
            kept.extend(earlier.into_iter().map(|earlier| (earlier.key, earlier.value)));
            Ok(())
        }
        Change::Append(record) => record.append(transaction),
        Change::Forget(key) => {
            transaction.db.run("DELETE FROM memories WHERE key = ?1", values![key.digest[..]])
        }
        Change::Adopt(key, session) => transaction
            .db
            .run("UPDATE memories SET session = ?1 WHERE key = ?2", values![session, key.digest[..]]),
        Change::Capture(capture) => captures::add(transaction.db, capture),
        Change::CaptureReply(id, reply) => captures::add_reply(transaction.db, *id, reply),
        Change::Ask { id, expires, question, is_in_agent } => {
            let gateway = if *is_in_agent { String::new() } else { transaction.log.gateway.to_string() };
            transaction.db.run(
                "INSERT INTO questions VALUES (?1, ?2, ?3, ?4, NULL, ?5)",
                values![id, transaction.log.chain.head.pos, gateway, expires, question],
            )
        }
        Change::Grant(key, grant) => grant.write(transaction.db, *key),
        Change::Revoke(id) => transaction.db.run("DELETE FROM grants WHERE id = ?1", values![id]),
        Change::Exception(change) => change.apply(transaction.db, transaction.log.gateway),
        Change::Stop(stop) => stop.write(transaction.db),
        Change::Resume(stop) => stop.remove(transaction.db),
        Change::Issue(digest, credential) => credential.write(transaction.db, digest),
        Change::Use(used) => used.write(transaction.db),
        Change::Withdraw(id) => transaction.db.run("DELETE FROM credentials WHERE id = ?1", values![id]),
    }
}

fn log_new_placeholders(
    transaction: &mut Transaction<'_>,
    event: &Event,
    marked: &[(StateRecord, String)],
) -> Result<()> {
    let mut placeholders = Vec::new();
    for (mark, placeholder) in marked {
        placeholders.extend(mark.insert(transaction)?.then(|| placeholder.clone()));
    }
    if placeholders.is_empty() {
        return Ok(());
    }
    let mut event = event.clone();
    event.kind = Kind::Redaction(Redaction { placeholders });
    transaction.append(&event.serialize())
}
