//! Taking a person out of the log, a page at a time, so that it needs little memory and holds up no gateway.

pub(super) mod replacement;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::replacement::{Extent, Person, Replacement};
use super::chain::Checkpoint;
use super::error::StoreError;
use super::events::{self, Cursor, Lookup};
use super::executor::Executor;
use super::expiry::STEP_PAUSE;
use super::sql::{Db, values};
use super::writer::Transaction;
use crate::event::Event;
use crate::json::Json;

const MAX_ADDRESSES: usize = 100_000;

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ErasedEvents {
    /// The person's own events, of which only the times are left.
    pub erased: u64,
    /// Other events, which have lost the name.
    pub redacted: u64,
    /// Other events that still have the name in what a model, a hook or a policy has written.
    pub mentions: u64,
    /// Those of the erased and redacted events that were not intact, so that the log still fails to verify.
    pub damaged: u64,
}

/// What one page of the log has of the person.
struct Page {
    last: Option<u64>,
    mentions: u64,
    /// Each with its position and the line as it was read.
    replacements: Vec<(u64, String, Replacement)>,
}

pub struct Erasure<'a>(pub(super) &'a Executor);

impl Erasure<'_> {
    /// Logs `event`, of the kind `Erasure`, and then replaces every line that is about `name`. If it is interrupted
    /// the log still verifies, and another call does the rest.
    pub async fn erase_events(self, name: &str, event: Event) -> Result<ErasedEvents, StoreError> {
        if name.is_empty() {
            return Err(StoreError::new("a principal's name cannot be empty"));
        }
        let event = event.serialize();
        let announce = move |transaction: &mut Transaction<'_>| {
            transaction.append(&event)?;
            let position = transaction.log.position_of_latest_event();
            transaction.log.checkpoint(transaction.db, Checkpoint::default()).map(|()| position)
        };
        let erasure = self.0.write(announce).await?;
        let person = Arc::new(Person::new(name, self.addresses_of(name).await?));
        let (mut total, mut after) = (ErasedEvents::default(), 0);
        loop {
            let person = Arc::clone(&person);
            let Page { last, mentions, replacements } =
                self.0.read(move |db| Page::read(db, &person, after)).await?;
            let Some(last) = last else { return Ok(total) };
            let (wanted, earlier) = (replacements.len() as u64, total);
            if wanted > 0 {
                total = self.0.write(move |own| replace(own, &replacements, erasure, earlier)).await?;
                tokio::time::sleep(STEP_PAUSE).await;
            }
            // Retention or another erasure may have come between, and then the page is read again.
            if total.erased + total.redacted == earlier.erased + earlier.redacted + wanted {
                (after, total.mentions) = (last, total.mentions + mentions);
            }
        }
    }

    /// Those that the person's requests have come from.
    async fn addresses_of(&self, name: &str) -> Result<HashSet<String>, StoreError> {
        let (mut addresses, mut after) = (HashSet::new(), 0);
        while addresses.len() < MAX_ADDRESSES {
            let own = Lookup { principal: Some(name.to_owned()), ..Lookup::default() };
            let page = self.0.read(move |db| events::page(db, Cursor::After(after), own.clone())).await?;
            let Some((last, _)) = page.last() else { break };
            after = *last;
            let events = page.iter().filter_map(|(_, line)| Json::parse(line).ok());
            // Another event of theirs may have the address of an approver or an admin.
            let requests =
                events.filter(|event| matches!(event.get("type").escaped(), "request" | "refusal"));
            addresses.extend(requests.map(|event| event.get("address").text().into_owned()));
        }
        addresses.remove("");
        Ok(addresses)
    }
}

impl Page {
    fn read(db: &mut dyn Db, person: &Person, after: u64) -> Result<Self> {
        let mut page = Self { last: None, mentions: 0, replacements: Vec::new() };
        for (position, line) in events::page(db, Cursor::After(after), Lookup::default())? {
            let finding = person.find_in(&line);
            (page.last, page.mentions) = (Some(position), page.mentions + u64::from(finding.is_mentioned));
            page.replacements.extend(finding.replacement.map(|own| (position, line, own)));
        }
        Ok(page)
    }
}

/// Replaces the lines that are still as they were read, and adds them to `total`.
fn replace(
    Transaction { db, log, .. }: &mut Transaction<'_>,
    replacements: &[(u64, String, Replacement)],
    erasure: u64,
    mut total: ErasedEvents,
) -> Result<ErasedEvents> {
    const UNCHANGED: &str = "WHERE position = ?1 AND line = ?2";
    // The log's size has to have a line's old length before that is taken out of it.
    log.catch_up(*db)?;
    for (position, old, replacement) in replacements {
        let line = replacement.line(erasure, log.key.get()?);
        let (count, changed) = match &replacement.extent {
            Extent::Whole { new_id, question } => {
                if question.is_some() {
                    db.run("DELETE FROM questions WHERE id = ?1 AND answer IS NOT NULL", values![question])?;
                }
                let sql = format!(
                    "UPDATE events SET line = ?3, id = ?4, ref = NULL, principal = NULL, session = NULL, is_notable = 0 {UNCHANGED}"
                );
                (&mut total.erased, db.count(&sql, values![position, old, line, new_id])?)
            }
            Extent::Name { was_theirs } => {
                let principal = if *was_theirs { ", principal = NULL" } else { "" };
                let sql = format!("UPDATE events SET line = ?3{principal} {UNCHANGED}");
                (&mut total.redacted, db.count(&sql, values![position, old, line])?)
            }
        };
        if changed > 0 {
            *count += 1;
            total.damaged += u64::from(replacement.is_of_damaged_line());
            log.shrink(old.len() as i64 - line.len() as i64);
        } else {
            // A line that is no longer text never equals what was read of it, and would be tried for ever.
            let now = db.one::<String>("SELECT line FROM events WHERE position = ?1", values![position])?;
            anyhow::ensure!(
                now.as_ref() != Some(old),
                "the event at position {position} is damaged; `toolgate audit verify` says more"
            );
        }
    }
    Ok(total)
}
