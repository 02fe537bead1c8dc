//! The results in a request, and the keys under which their reviews are stored.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use super::key::{Key, KeyBuilder};
use super::steps::{KeyCounts, Label, Position, StepRange, pair, piece_at, pieces_in, step_ranges};
use crate::agents::{Caller, EarlierCall};
use crate::json::{Json, ToJson, parse_to_compare};
use crate::wire::Api;
use crate::wire::history::{Amendment, Kind, Request, ToolResult};
use crate::wire::reply::Call;

/// What the hooks made of one result. These are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub amendments: Vec<Amendment>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<String>,
    /// A digest of the hooks that made it. Empty if the result passed in observe mode.
    pub hooks: String,
}

/// A result in a request.
#[derive(Clone, Copy, Debug)]
pub struct SentResult {
    pub position: Position,
    /// Absent where the provider holds the call.
    call: Option<Position>,
    pub key: Key,
    /// The model has not answered it yet.
    pub is_latest: bool,
}

/// The results of one step.
pub struct StepResults {
    /// Each with its key as that is before its order is added.
    results: Box<[(SentResult, Key)]>,
    pub call_changes: CallChanges,
}

/// The calls without a result so far, by their ids. A slow call's result may come some steps after it.
#[derive(Default)]
pub struct OpenCalls(HashMap<String, Position>);

/// What one step does to the [`OpenCalls`].
pub struct CallChanges {
    closed: Box<[String]>,
    opened: Box<[(String, Position)]>,
}

impl SentResult {
    pub fn result<'r>(&self, request: &'r Request<'_>) -> ToolResult<'r> {
        result_at(request, self.position)
    }

    pub fn call(&self, request: &Request<'_>) -> Option<Call> {
        Some(call_at(request, self.call?))
    }
}

impl StepResults {
    pub fn iter(&self, is_latest: bool) -> impl Iterator<Item = SentResult> {
        self.results.iter().map(move |(result, _)| SentResult { is_latest, ..*result })
    }

    pub fn unordered_keys(&self) -> impl Iterator<Item = Key> {
        self.results.iter().map(|(_, key)| *key)
    }

    pub fn heap_bytes(&self) -> usize {
        let CallChanges { closed, opened } = &self.call_changes;
        let ids = closed.iter().chain(opened.iter().map(|(id, _)| id)).map(String::capacity);
        size_of_val(&*self.results) + size_of_val(&**closed) + size_of_val(&**opened) + ids.sum::<usize>()
    }
}

impl OpenCalls {
    pub fn apply(&mut self, changes: &CallChanges) {
        for id in &changes.closed {
            self.0.remove(id);
        }
        self.0.extend(changes.opened.iter().cloned());
    }

    /// Each result of a step, with its call.
    fn pair(
        &self,
        request: &Request<'_>,
        step: &StepRange,
    ) -> (Vec<(Position, Option<Position>)>, CallChanges) {
        let (api, messages) = (request.api, &request.messages);
        let (mut calls, call_labels): (Vec<_>, Vec<_>) = pieces_in(Kind::Call, messages, &step.model)
            .map(|(position, piece)| (Some(position), Label::of_call(&api.call(piece.json.view()))))
            .unzip();
        let (results, labels): (Vec<_>, Vec<_>) = pieces_in(Kind::Result, messages, &step.agent)
            .map(|(position, piece)| (position, Label::of_result(api, piece)))
            .unzip();
        let (partners, mut closed) = (pair(&labels, &call_labels), HashSet::new());
        let partners = partners.into_iter().zip(labels).map(|(partner, label)| match partner {
            Some(partner) => calls[partner].take(),
            None => self.0.get(&label.id).copied().filter(|_| closed.insert(label.id)),
        });
        let pairs = results.into_iter().zip(partners).collect();
        let opened = call_labels.into_iter().zip(calls).filter_map(|(label, call)| Some((label.id, call?)));
        (pairs, CallChanges { closed: closed.into_iter().collect(), opened: opened.collect() })
    }
}

/// `open` and `earlier` are as the steps before this one have left them.
pub fn read_results(
    request: &Request<'_>,
    step: &StepRange,
    principal: &str,
    chain: &str,
    open: &OpenCalls,
    earlier: &KeyCounts,
) -> StepResults {
    let ((pairs, call_changes), mut counts) = (open.pair(request, step), KeyCounts::default());
    let with_keys = |(position, call): (Position, Option<Position>)| {
        let result = result_at(request, position);
        let key = Key::builder("review", principal).with(&*result.call_id);
        let key =
            if let Some(call) = call { with_call(key, &call_at(request, call)) } else { key.with(chain) };
        let key = with_content(request.api, key, &result);
        let unordered = key.clone().finish();
        let order = earlier.get(unordered) + counts.add(unordered);
        (
            SentResult { position, call, key: key.with(order.to_string()).finish(), is_latest: false },
            unordered,
        )
    };
    StepResults { results: pairs.into_iter().map(with_keys).collect(), call_changes }
}

/// The calls that the agent has run, each with its result.
pub fn earlier_calls(request: &Request<'_>) -> Vec<EarlierCall> {
    let read = |(call, result): (Option<Json<'_>>, ToolResult<'_>)| {
        Some(EarlierCall { call: request.api.call(call?), result: result.text() })
    };
    answered_calls(request).filter_map(read).collect()
}

/// Each result, with its call unless the provider holds that.
pub(super) fn answered_calls<'r>(
    request: &'r Request<'_>,
) -> impl Iterator<Item = (Option<Json<'r>>, ToolResult<'r>)> {
    let (mut open, mut found) = (OpenCalls::default(), Vec::new());
    for step in step_ranges(&request.messages) {
        let (pairs, changes) = open.pair(request, &step);
        open.apply(&changes);
        found.extend(pairs.into_iter().map(|(result, call)| {
            (call.map(|call| piece_at(&request.messages, call).json.view()), result_at(request, result))
        }));
    }
    found.into_iter()
}

fn call_at(request: &Request<'_>, position: Position) -> Call {
    request.api.call(piece_at(&request.messages, position).json.view())
}

fn result_at<'r>(request: &'r Request<'_>, position: Position) -> ToolResult<'r> {
    request.api.result(piece_at(&request.messages, position).json.view())
}

/// Where a PreToolUse hook's context waits for the call's result.
pub fn context_key(api: Api, principal: &str, caller: &Caller, call: &Call) -> Key {
    let id = if api.has_call_ids() { call.id.as_str() } else { "" };
    let key = Key::builder("context", principal).with(if caller.has_session {
        caller.session.as_str()
    } else {
        ""
    });
    // Agents invent an id where there is none, and those that send a session may alter the input.
    if caller.has_session && !id.is_empty() { key.with(id) } else { with_call(key.with(id), call) }.finish()
}

/// Agents reorder and respace the fields of an input.
pub(super) fn with_call(key: KeyBuilder, call: &Call) -> KeyBuilder {
    let key = key.with(&call.name);
    match parse_to_compare(call.input.as_str()) {
        Some(mut input) => {
            input.sort_all_objects();
            key.with(input.to_string())
        }
        None => key.with(call.input.as_str()),
    }
}

/// A string and a list of one text block are the same content, and cache marks move.
fn with_content(api: Api, key: KeyBuilder, result: &ToolResult<'_>) -> KeyBuilder {
    let with_block = |key: KeyBuilder, block: Json<'_>| match (block.get("text"), api.cache_mark()) {
        (text, _) if text.is_string() => key.with(text.raw()),
        (_, Some(mark)) if block.is_object() => key.with(block.edit().remove(mark).to_json().view().raw()),
        _ => key.with(block.raw()),
    };
    if result.content.is_array() {
        result.content.items().fold(key, with_block)
    } else {
        key.with(result.content.raw())
    }
}
