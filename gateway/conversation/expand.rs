//! Putting one stored exchange in the place of the agent's copy of it.

use std::collections::{HashSet, VecDeque};

use super::exchange::{CallOutcome, Exchange};
use super::steps::{Label, Position, calls_in, pair, pieces_of};
use crate::json::{Json, JsonBuf, ToJson};
use crate::templates::template;
use crate::wire::Api;
use crate::wire::history::{Amendment, Kind, Message, Piece, Side};
use crate::wire::reply::Call;
use crate::wire::text_pieces::is_text_call;

/// The little that is kept of the agent's copy.
#[derive(Debug, Default)]
pub struct AgentCopy {
    pub calls: Vec<Call>,
    pub cache_mark: Option<JsonBuf>,
    /// The agent has stripped the reasoning, and later reasoning was made without it.
    pub strips_reasoning: bool,
}

impl AgentCopy {
    pub fn of(api: Api, copy: &[Piece<'_>], exchange: &Exchange) -> Self {
        let has = |kind: Kind| copy.iter().any(|piece| piece.kind == kind);
        let had_reasoning =
            || exchange.message.iter().any(|entry| api.read_message(entry.view()).has(Kind::Reasoning));
        let marks = copy.iter().filter_map(|piece| Some(piece.json.view().get(api.cache_mark()?)));
        Self {
            calls: copy
                .iter()
                .filter(|piece| piece.kind == Kind::Call)
                .map(|piece| api.call(piece.json.view()))
                .collect(),
            cache_mark: marks.rev().find(|mark| mark.exists()).map(Json::owned),
            strips_reasoning: api.binds_reasoning() && !has(Kind::Reasoning) && had_reasoning(),
        }
    }
}

/// The exchange's messages. The results of its released calls stay in `following`, and the
/// refusals join them there.
pub fn expand<'a>(
    api: Api,
    exchange: &'a Exchange,
    mut kept: AgentCopy,
    following: &mut VecDeque<Message<'a>>,
) -> Vec<Message<'a>> {
    let (mut messages, mut own) = (read_own(api, &exchange.lead), read_own(api, &exchange.message));
    kept.calls.retain(|call| !is_text_call(call.json.view()));
    let (mut results, mut home) =
        answer_calls(api, &mut own, &exchange.calls, std::mem::take(&mut kept.calls), following);
    if let Some(last) = own.last_mut().filter(|_| !exchange.text_calls.is_empty()) {
        last.pieces_mut().extend(exchange.text_calls.iter().map(|call| Piece::new(Kind::Call, call.view())));
        let (count, is_answered) = (results.len(), following.front().is_some_and(Message::is_users));
        results.extend(about_text_calls(api, exchange));
        home = home.or((results.len() > count && exchange.releases() && is_answered).then_some(0));
    }
    messages.append(&mut own);
    match home {
        Some(home) => drop(following[home].pieces_mut().splice(..0, results.drain(..))),
        None if results.is_empty() => {}
        None => messages.push(Message::new(Side::Agent, results)),
    }
    let follow_up = exchange.follow_up.iter().map(|text| Piece::new(Kind::Text, api.prompt(text)));
    messages.extend(follow_up.map(|piece| Message::new(Side::Agent, vec![piece])));
    if let Some(text) = &exchange.closing {
        let reasoning =
            exchange.closing_reasoning.iter().map(|json| Piece::new(Kind::Reasoning, json.view()));
        messages.push(Message::new(
            Side::Model,
            reasoning.chain([Piece::new(Kind::Text, api.text(text))]).collect(),
        ));
    }
    if kept.strips_reasoning {
        drop_reasoning(api, &mut messages);
    }
    if let Some((field, mark)) = api.cache_mark().zip(kept.cache_mark) {
        place_cache_mark(api, &mut messages, field, &mark);
    }
    messages
}

/// What the model is told of the calls that it wrote as text. The agent's own results stay where they are.
fn about_text_calls(api: Api, exchange: &Exchange) -> impl Iterator<Item = Piece<'_>> {
    let outcomes = exchange.calls.iter().skip(exchange.calls.len().saturating_sub(exchange.text_calls.len()));
    exchange.text_calls.iter().zip(outcomes).filter_map(move |(call, outcome)| match outcome {
        CallOutcome::Refused { result } => Some(Piece::new(Kind::Result, result.view())),
        CallOutcome::Released { note, .. } => {
            Some(Piece::new(Kind::Text, api.error_result(call.view(), note.as_ref()?)?))
        }
    })
}

/// Entries that the provider wrote, some of which may look like an agent's.
fn read_own(api: Api, entries: &[JsonBuf]) -> Vec<Message<'_>> {
    let mut messages: Vec<_> = entries.iter().map(|entry| api.read_message(entry.view())).collect();
    messages.iter_mut().for_each(Message::give_to_model);
    messages
}

pub fn drop_reasoning(api: Api, messages: &mut [Message<'_>]) {
    for message in messages.iter_mut().filter(|message| message.side == Side::Model) {
        let left: Vec<_> = message
            .pieces()
            .iter()
            .filter_map(|piece| Some(Piece::new(piece.kind, api.without_reasoning(piece)?)))
            .collect();
        if left.iter().map(|piece| &piece.json).ne(message.pieces().iter().map(|piece| &piece.json)) {
            *message.pieces_mut() = left;
        }
    }
}

/// Returns a result for each call, in call order, and the message of `following` where the
/// agent's own results were.
fn answer_calls<'a>(
    api: Api,
    own: &mut [Message<'a>],
    outcomes: &'a [CallOutcome],
    mut copies: Vec<Call>,
    following: &mut VecDeque<Message<'a>>,
) -> (Vec<Piece<'a>>, Option<usize>) {
    let positions: Vec<Position> = pieces_of(Kind::Call, &*own).map(|(position, _)| position).collect();
    let calls = calls_in(api, own);
    let released =
        calls.iter().zip(outcomes).filter(|(_, outcome)| matches!(outcome, CallOutcome::Released { .. }));
    let released: Vec<_> = released.map(|(call, _)| Label::of_call(call)).collect();
    gather_interleaved(api, &released, &mut copies, following);
    let labels: Vec<_> = copies.iter().map(Label::of_call).collect();
    let (mut taken, home) = take_results(api, &labels, following);
    let (mut partners, mut is_claimed) = (pair(&released, &labels).into_iter(), vec![false; copies.len()]);
    let (mut results, mut unanswerable) = (Vec::new(), Vec::new());
    for ((call, outcome), (at, within)) in calls.iter().zip(outcomes).zip(positions) {
        let note = match outcome {
            CallOutcome::Released { note, .. } => note,
            CallOutcome::Refused { result } => {
                results.push(Piece::new(Kind::Result, result.view()));
                continue;
            }
        };
        let partner = partners.next().flatten().inspect(|copy| is_claimed[*copy] = true);
        if let Some(id) = partner.map(|copy| &labels[copy].id).filter(|id| **id != call.id && !id.is_empty())
        {
            own[at].pieces_mut()[within].json = api.with_call_id(call.json.view(), id);
        }
        let cancelled = || {
            Some(Piece::new(
                Kind::Result,
                api.error_result(own[at].pieces()[within].json.view(), &template!("cancelled"))?,
            ))
        };
        let real = partner.and_then(|copy| taken[copy].take()).map(|mut result| {
            result.amendments.extend(note.clone().map(Amendment::Append));
            result
        });
        match real.or_else(cancelled) {
            Some(result) => results.push(result),
            None => unanswerable.push((at, within)),
        }
    }
    for (at, within) in unanswerable.into_iter().rev() {
        own[at].pieces_mut().remove(within);
    }
    // Calls that the agent added by itself keep their results.
    for (copy, result) in copies
        .into_iter()
        .zip(taken)
        .zip(is_claimed)
        .filter(|(_, is_claimed)| !is_claimed)
        .map(|(added, _)| added)
    {
        if let Some(last) = own.last_mut() {
            last.pieces_mut().push(Piece::new(Kind::Call, copy.json));
            results.extend(result);
        }
    }
    (results, home)
}

/// Some agents keep a step as call, result, call, result.
fn gather_interleaved(
    api: Api,
    released: &[Label],
    copies: &mut Vec<Call>,
    following: &mut VecDeque<Message<'_>>,
) {
    let mut missing: HashSet<&str> = released.iter().map(|label| label.id.as_str()).collect();
    missing.retain(|id| !id.is_empty() && copies.iter().all(|copy| copy.id != *id));
    let mut at = 0;
    while let Some([piece]) = following.get(at).filter(|_| !missing.is_empty()).map(Message::pieces) {
        match piece.kind {
            Kind::Result => at += 1,
            Kind::Call if missing.remove(api.call(piece.json.view()).id.as_str()) => {
                copies.push(api.call(piece.json.view()));
                following.remove(at);
            }
            _ => break,
        }
    }
}

fn take_results<'a>(
    api: Api,
    calls: &[Label],
    following: &mut VecDeque<Message<'a>>,
) -> (Vec<Option<Piece<'a>>>, Option<usize>) {
    let answers = following.iter().take_while(|message| message.side == Side::Agent && !calls.is_empty());
    let (positions, labels): (Vec<Position>, Vec<_>) = pieces_of(Kind::Result, answers)
        .map(|(position, piece)| (position, Label::of_result(api, piece)))
        .unzip();
    let mut found: Vec<_> = pair(calls, &labels)
        .into_iter()
        .enumerate()
        .filter_map(|(call, result)| Some((positions[result?], call)))
        .collect();
    found.sort_unstable();
    let mut taken = vec![None; calls.len()];
    for ((at, within), call) in found.iter().rev() {
        taken[*call] = Some(following[*at].pieces_mut().remove(*within));
    }
    (taken, found.first().map(|((at, _), _)| *at))
}

pub(super) fn place_cache_mark(api: Api, messages: &mut [Message<'_>], field: &str, mark: &JsonBuf) {
    let is_markable = |piece: &Piece<'_>| piece.kind != Kind::Reasoning && !is_text_call(piece.json.view());
    let last_markable = |message: &Message<'_>| message.pieces().iter().rposition(is_markable);
    if let Some((within, message)) =
        messages.iter_mut().rev().find_map(|message| Some((last_markable(message)?, message)))
    {
        let piece = &mut message.pieces_mut()[within];
        let block = if piece.json.view().is_string() {
            api.text(&piece.json.view().text())
        } else {
            piece.json.view().owned()
        };
        piece.json = block.view().edit().set(field, mark).to_json();
    }
}
