//! The restore phase: reading what the store holds for a request's history, such as the exchanges behind its notices.

use super::failure::Failure;
use super::inbound::Purpose;
use super::locks::{KeyGuard, KeyedLocks};
use super::record::Journal;
use crate::conversation::questions::Questions;
use crate::conversation::{Exchange, Key, RecordKeys, Records, StateValues};
use crate::hooks::EventKind;
use crate::store::Change;
use crate::wire::history::Request;

pub(super) struct Restored {
    pub records: Records,
    /// While these are held, a retry waits, and then finds the reviews that this request stores.
    pub result_lock: Option<KeyGuard>,
    pub prompt_lock: Option<KeyGuard>,
}

/// Also returns what the store has under `other_keys`, so that a request needs one read.
pub(super) async fn restore(
    journal: &Journal,
    locks: &KeyedLocks,
    request: &Request<'_>,
    questions: Option<&Questions>,
    other_keys: impl Iterator<Item = Key>,
) -> Result<(Restored, StateValues), Failure> {
    let plan = journal.plan();
    let _span = plan.span.child("restore");
    let (hooks, keys) = (&plan.config.hooks, RecordKeys::of(&plan.who.principal, &plan.caller, request));
    let result_lock = match keys.results.last() {
        Some(result) if hooks.has_any(&EventKind::ON_RESULTS) => Some(locks.lock(result.key).await),
        _ => None,
    };
    let prompt_lock = match keys.prompts.last() {
        Some(prompt)
            if prompt.is_latest
                && !plan.caller.is_side_request()
                && hooks.has_any(&EventKind::ON_PROMPTS) =>
        {
            Some(locks.lock(prompt.keys.own).await)
        }
        _ => None,
    };
    let (mut wanted, other_keys): (_, Vec<_>) = (keys.all(), other_keys.collect());
    wanted.extend(&other_keys);
    let found = journal.store().recall(wanted).await?;
    let (others, found): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|record| other_keys.contains(&record.key));
    // This session takes over the records that another used last, so that purging that one spares them.
    let foreign = found.iter().filter(|record| record.session != plan.who.session);
    journal.add(foreign.map(|record| Change::Adopt(record.key, plan.who.session.clone())));
    let values = found.into_iter().map(|record| (record.key, record.value)).collect();
    let mut records = keys.found(plan.api.name(), values);
    questions.inspect(|questions| records.known.note_questions(plan.api, questions));
    if plan.purpose == Purpose::Search {
        // A search quotes only text, so its notices go, and no hidden calls take their place.
        records.known.by_position.clear();
        records.known.by_reference.values_mut().for_each(|exchange| *exchange = Exchange::empty(plan.api));
    }
    let others = others.into_iter().map(|record| (record.key, record.value)).collect();
    Ok((Restored { records, result_lock, prompt_lock }, others))
}
