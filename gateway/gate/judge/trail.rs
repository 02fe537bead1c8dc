//! Giving the calls that are stopped their trails, with a passage for each name that the request still shows.

use bytes::Bytes;

use super::ledger::notes_of;
use crate::conversation::RecordKeys;
use crate::conversation::provenance::provider_content;
use crate::engine::Verdict;
use crate::event::Stamp;
use crate::gate::plan::Plan;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::provenance::{Note, TrailEntry};
use crate::policy::written::Change;
use crate::wire::history::Kind;

/// So many passages are looked for in the request, for all the calls of a response.
const MAX_WANTED: usize = 64;
/// For each byte of a text that is masked.
const MASKING_WORK: usize = 16;

/// What a worker thread needs to find passages.
pub(super) struct PassageFinder<'a> {
    pub plan: &'a Plan,
    pub body: &'a Bytes,
    /// What is known of the conversation. It tells which files came from outside.
    pub notes: &'a [Note],
    pub written: &'a [Change],
}

/// Gives the verdicts the trails that the rules have found. Returns the entries that lack their passage.
pub(super) fn begin(verdicts: &mut [Verdict]) -> Vec<TrailEntry> {
    let mut wanted = Vec::new();
    for verdict in verdicts {
        verdict.trail = verdict.found_trail().to_vec();
        for entry in verdict.trail.iter().filter(|entry| entry.is_named && entry.passage.is_none()) {
            if wanted.len() < MAX_WANTED && !wanted.contains(entry) {
                wanted.push(entry.clone());
            }
        }
    }
    wanted
}

/// Adds what has been `found`, and masks the rest by the secrets that are known by now.
pub(super) fn finish(plan: &Plan, verdicts: &mut [Verdict], found: &[TrailEntry]) {
    let mut entries = verdicts.iter_mut().flat_map(|verdict| &mut verdict.trail).peekable();
    let Some(stamp) = entries.peek().map(|_| plan.current_stamp()) else { return };
    for entry in entries {
        if let Some(own) = found.iter().find(|own| own.without_passage() == *entry) {
            entry.clone_from(own);
        }
        for text in [&mut entry.name, &mut entry.source].into_iter().chain(&mut entry.passage) {
            if let Some(masked) = stamp.mask(text) {
                *text = masked;
            }
        }
    }
}

impl PassageFinder<'_> {
    /// A trail is no part of a verdict, so what cannot be found within the budget just stays without a passage.
    pub fn find(&self, mut wanted: Vec<TrailEntry>) -> Vec<TrailEntry> {
        _ = self.search(&mut wanted, &Budget::full());
        wanted
    }

    fn search(&self, wanted: &mut [TrailEntry], budget: &Budget) -> Result<(), OverBudget> {
        let (plan, stamp) = (self.plan, self.plan.current_stamp());
        let Ok(request) = plan.read_again(self.body) else { return Ok(()) };
        let saved: Vec<_> =
            self.notes.iter().filter(|note| matches!(note, Note::Saved { .. })).cloned().collect();
        for sent in RecordKeys::of(&plan.who.principal, &plan.caller, &request).results.iter().rev() {
            // Where the provider holds the call, nothing here tells its source. Its result is the latest that was read.
            let sources = || Some(notes_of(plan, &sent.call(&request)?, self.written, &saved, budget));
            quote(wanted, &sent.result(&request).text(), sources, &stamp, budget)?;
        }
        let pieces = request.messages.iter().flat_map(|message| message.pieces());
        for piece in pieces.filter(|piece| piece.kind == Kind::Other) {
            let sources = || Some(Vec::from_iter(provider_content(piece, 0, &stamp, budget)));
            quote(wanted, piece.json.view().raw(), sources, &stamp, budget)?;
        }
        Ok(())
    }
}

/// Gives a passage of `text` to the entries that it is the source of. Another text may have the same name in other words.
fn quote(
    wanted: &mut [TrailEntry],
    text: &str,
    sources: impl FnOnce() -> Option<Vec<Note>>,
    stamp: &Stamp,
    budget: &Budget,
) -> Result<(), OverBudget> {
    let mut open: Vec<_> = wanted.iter_mut().filter(|entry| entry.passage.is_none()).collect();
    budget.spend(STEP + text.len() * (1 + open.len()))?;
    let lower = text.to_ascii_lowercase();
    open.retain(|entry| entry.spellings().any(|name| lower.contains(&name.to_ascii_lowercase())));
    if !open.is_empty()
        && let Some(notes) = sources()
    {
        let is_source =
            |note: &Note, label: &str| matches!(note, Note::Outside { source, .. } if source.label == label);
        open.retain(|entry| notes.iter().any(|note| is_source(note, &entry.source)));
    }
    if !open.is_empty() {
        budget.spend(text.len() * (MASKING_WORK + 2 * open.len()))?;
        // A passage that was cut first could hold half of a secret, which nothing recognises.
        let masked = stamp.mask(text);
        for entry in open {
            entry.passage = entry.passage_in(masked.as_deref().unwrap_or(text));
        }
    }
    Ok(())
}
