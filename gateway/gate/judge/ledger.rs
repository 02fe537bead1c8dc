//! Putting the ledger together for a response that has a call which needs it, and reading the calls in order.

use std::sync::Arc;

use bytes::Bytes;

use crate::agents::read_call_after;
use crate::conversation::provenance::{provider_content, setup_text};
use crate::gate::plan::Plan;
use crate::gate::provenance::{disk_notes, notes_of_history};
use crate::gate::standing::Standing;
use crate::inventory::declarations_of;
use crate::json::JsonBuf;
use crate::policy::budget::{Budget, MAX_MEMORY, QUICK_WORK};
use crate::policy::provenance::{Ledger, Note, Source, Traces};
use crate::policy::traffic::RemoteChange;
use crate::policy::written::Change;
use crate::store::StoredNotes;
use crate::wire::history::{Kind, Side};
use crate::wire::reply::Call;

/// For telling whether a call reads outside content, beside some work for each of its bytes.
const GLANCE_WORK: usize = QUICK_WORK / 5;
const BYTE_WORK: usize = 64;

/// The ledger, and what each of the response's calls adds to it.
pub(super) struct ResponseLedger {
    pub ledger: Ledger,
    pub notes_of_calls: Vec<Note>,
    /// For each call, how many of those come before it.
    pub ends: Vec<usize>,
}

/// What a worker thread needs for it.
pub(super) struct Materials<'a> {
    pub plan: &'a Arc<Plan>,
    pub body: &'a Bytes,
    pub standing: &'a Standing,
    /// The parts of the response that the provider's own tools have made.
    pub provider_pieces: &'a [JsonBuf],
    pub tool_names: &'a [String],
    /// If there are several.
    pub calls: &'a [Call],
}

impl Materials<'_> {
    /// `written` gives the changes to files that come before a call.
    pub fn ledger<'w>(&self, stored: StoredNotes, written: impl Fn(usize) -> &'w [Change]) -> ResponseLedger {
        let Self { plan, body, standing, .. } = *self;
        let parse = |value: &String| {
            serde_json::from_str(value)
                .inspect_err(|error| tracing::error!("a stored note is damaged: {error}"))
                .ok()
        };
        let mut ledger = Ledger { is_cut: stored.is_cut, ..Ledger::default() };
        ledger.notes.extend(stored.values.iter().filter_map(parse));
        if let Ok(request) = plan.read_again(body) {
            if standing.has_stored_notes {
                ledger.notes.extend(standing.unstored.iter().flat_map(|notes| notes.iter().cloned()));
            } else {
                ledger.notes.extend(notes_of_history(plan, &request, standing));
            }
            if !standing.has_stored_setup || !standing.has_stored_notes {
                ledger.notes.push(Note::setup(&setup_text(&request, &plan.caller.profile), true));
                ledger.notes.extend(disk_notes(plan, &ledger.notes));
            }
            let own = request
                .messages
                .iter()
                .filter(|message| message.side == Side::Agent && message.source.exists());
            ledger.shown = own.map(|message| body.slice_ref(message.source.raw().as_bytes())).collect();
            ledger.declarations = declarations_of(&request, self.tool_names);
        }
        let (budget, stamp) = (Budget::full(), plan.current_stamp());
        for entry in self.provider_pieces {
            let message = plan.api.read_message(entry.view());
            let pieces = message.pieces().iter().filter(|piece| piece.kind == Kind::Other);
            ledger.notes.extend(pieces.filter_map(|piece| provider_content(piece, 0, &stamp, &budget)));
        }
        ledger.join_files_read();
        let (mut notes_of_calls, mut ends, shared) = (Vec::new(), Vec::new(), Budget::full());
        let mut saved: Vec<_> =
            ledger.notes.iter().filter(|note| matches!(note, Note::Saved { .. })).cloned().collect();
        for (at, call) in self.calls.iter().enumerate() {
            ends.push(notes_of_calls.len());
            if at + 1 < self.calls.len() {
                let notes = notes_of(plan, call, written(at), &saved, &shared);
                saved.extend(notes.iter().filter(|note| matches!(note, Note::Saved { .. })).cloned());
                notes_of_calls.extend(notes);
            }
        }
        ResponseLedger { ledger, notes_of_calls, ends }
    }
}

/// The most that [`first_outside`] takes.
pub(super) fn glance_work(calls: &[Call]) -> usize {
    calls.iter().rev().skip(1).map(work_for).sum()
}

/// The place of the first call that reads outside content, if another follows it.
pub(super) fn first_outside(plan: &Plan, calls: &[Call]) -> Option<usize> {
    calls[..calls.len().saturating_sub(1)].iter().position(|call| {
        let notes = notes_of(plan, call, &[], &[], &Budget::new(work_for(call), MAX_MEMORY));
        notes.iter().any(|note| matches!(note, Note::Outside { .. }))
    })
}

fn work_for(call: &Call) -> usize {
    GLANCE_WORK + BYTE_WORK * call.input.as_str().len()
}

/// A call that cannot be read within `budget` may have changed any remote, and has read outside content if it has an address.
pub(super) fn notes_of(
    plan: &Plan,
    call: &Call,
    written: &[Change],
    saved: &[Note],
    budget: &Budget,
) -> Vec<Note> {
    let (profile, place) = (&plan.caller.profile, &plan.caller.place);
    let outside = |source: Source| Note::outside(source.masked(|text| plan.stamp.mask(text)), 0, "");
    let read = || {
        let parts = read_call_after(&|_| Ok(&[]), written, profile, call.into(), place, budget).ok()?.parts;
        let source = plan.config.sources.of_call(&parts, place, saved, budget).ok()?;
        Some(
            Traces::of(&parts, saved, budget)
                .ok()?
                .into_notes()
                .into_iter()
                .chain(source.map(outside))
                .collect(),
        )
    };
    budget.temporarily(read).unwrap_or_else(|| {
        let unread = call.input.as_str().contains("://").then(|| outside(Source::unread()));
        let change =
            budget.check().is_err().then_some(Note::RemoteChange(RemoteChange { name: None, to: None }));
        unread.into_iter().chain(change).collect()
    })
}
