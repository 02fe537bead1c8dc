//! What stays of a record once its text is removed. No I/O.
//!
//! The agent still holds whatever a hook has kept from the provider, and sends it again when it resumes.
//! So the record that keeps it back has to stay. Its key is a digest, and its value needs no text.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::continuation::Continuation;
use super::exchange::{CallOutcome, Exchange};
use super::key::Key;
use super::prompts::PromptReview;
use super::provenance::NOTE_KIND;
use super::results::Review;
use crate::json::JsonBuf;
use crate::policy::provenance::Note;
use crate::templates::template;
use crate::wire::history::{Amendment, Kind, Message, Piece, Side, write_messages};
use crate::wire::reply::Input;
use crate::wire::{self, Api};

/// All that has no text stays, so that the conversation goes on and no hook runs a second time.
pub fn after_retention(kind: &str, value: &str) -> Option<String> {
    match kind {
        "review" => changed(value, |review| Some(review_without_text(review))),
        "prompt" => changed(value, |review| Some(prompt_without_text(review))),
        "continuation" => changed(value, continuation_without_text),
        "halt" => changed(value, |_: String| Some(template!("expired"))),
        NOTE_KIND => changed(value, Note::without_text),
        "holder" | "outside" | "author" => Some(value.to_owned()),
        _ if matches!(value, "true" | "false") => Some(value.to_owned()),
        _ => after_purge(kind, value),
    }
}

/// Only what keeps something from the provider stays.
pub fn after_purge(kind: &str, value: &str) -> Option<String> {
    match kind {
        "review" => {
            changed(value, |own| Some(review_without_text(own)).filter(|own| !own.amendments.is_empty()))
        }
        "prompt" => changed(value, |own| Some(prompt_without_text(own)).filter(|own| own.block.is_some())),
        "blocked" | super::secrets::KIND | Key::SLACK_POSTS | Key::BUDGET_NOTICE => Some(value.to_owned()),
        "exchange" => changed(value, answer_to_blocked_prompt),
        "reply" => changed(value, |mut rounds: Vec<Exchange>| {
            Some([answer_to_blocked_prompt(rounds.pop().filter(|_| rounds.is_empty())?)?])
        }),
        _ => None,
    }
}

fn changed<T: DeserializeOwned, U: Serialize>(
    value: &str,
    change: impl FnOnce(T) -> Option<U>,
) -> Option<String> {
    serde_json::to_string(&change(serde_json::from_str(value).ok()?)?).ok()
}

fn review_without_text(Review { amendments, halt, hooks }: Review) -> Review {
    let without_text = |amendment| match amendment {
        Amendment::Append(_) => None,
        Amendment::Replace(_) => Some(Amendment::Replace(template!("expired"))),
        Amendment::Withhold(_) => Some(Amendment::Withhold(template!("expired"))),
    };
    let amendments = amendments.into_iter().filter_map(without_text).collect();
    Review { amendments, halt: halt.map(|_| template!("expired")), hooks }
}

fn prompt_without_text(review: PromptReview) -> PromptReview {
    PromptReview {
        opening: review.opening.map(|_| Vec::new()),
        context: Vec::new(),
        block: review.block.map(|_| template!("hook")),
        ..review
    }
}

/// Such an exchange holds nothing, and only takes out the notice, whose reason may quote the prompt.
fn answer_to_blocked_prompt(exchange: Exchange) -> Option<Exchange> {
    (exchange.message.is_empty() && exchange.closing.is_none() && exchange.follow_up.is_none())
        .then(|| Exchange { api: exchange.api, ..Exchange::default() })
}

/// The provider waits for a result to each call of the response that it holds, so the calls' ids stay.
fn continuation_without_text(earlier: Continuation) -> Option<Continuation> {
    let (api, exchange) = (wire::named(&earlier.exchange.api)?, &earlier.exchange);
    let calls = pieces(api, &exchange.message, Kind::Call);
    let outcome = |(call, outcome): (&JsonBuf, &CallOutcome)| match outcome {
        CallOutcome::Released { .. } => Some(CallOutcome::Released { note: None, sent: None }),
        CallOutcome::Refused { .. } => {
            Some(CallOutcome::Refused { result: api.error_result(call.view(), &template!("expired"))? })
        }
    };
    let without_input = |call: &JsonBuf| {
        [Input::Json("{}".to_owned()), Input::Text(String::new())]
            .iter()
            .find_map(|input| api.with_input(call.view(), input))
    };
    let exchange = Exchange {
        calls: calls.iter().zip(&exchange.calls).map(outcome).collect::<Option<_>>()?,
        message: entries(
            api,
            Side::Model,
            Kind::Call,
            calls.iter().map(without_input).collect::<Option<_>>()?,
        ),
        ..Exchange::empty(api)
    };
    let results = pieces(api, &earlier.unsent, Kind::Result);
    let results = results.iter().map(|own| api.amend(own.view(), &Amendment::Replace(template!("expired"))));
    Some(Continuation {
        unsent: entries(api, Side::Agent, Kind::Result, results.collect()),
        exchange,
        ..earlier
    })
}

fn pieces(api: Api, entries: &[JsonBuf], kind: Kind) -> Vec<JsonBuf> {
    let messages: Vec<_> = entries.iter().map(|entry| api.read_message(entry.view())).collect();
    let all = messages.iter().flat_map(Message::pieces);
    all.filter(|piece| piece.kind == kind).map(|piece| piece.json.view().owned()).collect()
}

fn entries(api: Api, side: Side, kind: Kind, pieces: Vec<JsonBuf>) -> Vec<JsonBuf> {
    let message = Message::new(side, pieces.into_iter().map(|json| Piece::new(kind, json)).collect());
    write_messages(api, &[message]).iter().map(|entry| entry.view().owned()).collect()
}
