//! Everything that one request needs from the store, asked for in one read.

use serde::de::DeserializeOwned;

use super::continuation::Continuation;
use super::exchange::Exchange;
use super::index::Index;
use super::key::{Key, StateValues};
use super::prompts::{Prompt, PromptKeys, PromptRecords, PromptReview, all_prompts};
use super::restore::StoredExchanges;
use super::results::{Review, SentResult, context_key};
use super::step_keys::{KeyReader, UnmarkedReply};
use crate::agents::{Caller, SideRequest};
use crate::event::Id;
use crate::wire::history::Request;

/// The keys that a request points to.
pub struct RecordKeys {
    pub results: Vec<SentResult>,
    pub prompts: Vec<Prompt>,
    start: Key,
    /// The prompts that have no answer yet are being submitted, and not just carried along.
    submits: bool,
    /// The context that may wait for each result, if that is among the latest.
    contexts: Vec<Option<Key>>,
    references: Vec<(Id, Key)>,
    replies: Vec<UnmarkedReply>,
    /// Only a request for structured output takes the rounds of another session's reply.
    is_structured: bool,
    continuation: Option<Key>,
    reasoning_marks: Vec<Key>,
    halt_from_below: Option<Key>,
}

pub struct Records {
    pub known: StoredExchanges,
    /// Of the history's replies.
    fingerprints: Vec<Key>,
    pub continuation: Option<Continuation>,
    pub results: Vec<ResultRecords>,
    pub prompts: Vec<PromptRecords>,
    pub start: Start,
    /// The first notice of the conversation, stored or not.
    pub first_reference: Option<Id>,
    /// Where to note that the conversation goes on without its reasoning.
    pub reasoning_marks: Vec<Key>,
    pub drops_reasoning: bool,
    /// Why a sub-agent was halted, if its parent has not been told yet.
    pub halt_from_below: Option<(Key, String)>,
}

/// What is known of one agent's session once hooks have seen a prompt of it.
pub struct Start {
    pub key: Key,
    /// `None` before that.
    pub has_blocked: Option<bool>,
}

pub struct ResultRecords {
    pub sent: SentResult,
    pub review: Option<Review>,
    pub context: Option<(Key, String)>,
}

impl RecordKeys {
    pub fn of(principal: &str, caller: &Caller, request: &Request<'_>) -> Self {
        let steps = Index::of(request).facts(KeyReader::new(principal, caller, request.outline.chain_id()));
        let results: Vec<_> = steps
            .iter()
            .enumerate()
            .flat_map(|(number, step)| step.results.iter(number + 1 == steps.len()))
            .collect();
        let context = |sent: &SentResult| {
            let call = sent.is_latest.then(|| sent.call(request))??;
            Some(context_key(request.api, principal, caller, &call))
        };
        let references: Vec<_> = steps.iter().flat_map(|step| &step.references).copied().collect();
        let by_first_words = steps.iter().find_map(|step| step.reasoning_mark.as_deref().copied());
        Self {
            contexts: results.iter().map(context).collect(),
            replies: steps.iter().filter_map(|step| step.reply).collect(),
            is_structured: request.outline.structured,
            continuation: request
                .outline
                .chain
                .as_ref()
                .and_then(|chain| Continuation::key(principal, chain)),
            reasoning_marks: by_first_words
                .into_iter()
                .chain(references.first().map(|(id, _)| reasoning_mark(principal, *id)))
                .collect(),
            halt_from_below: (caller.has_session && !caller.is_side_request())
                .then(|| halt_key(principal, &caller.session, &caller.agent_id)),
            prompts: all_prompts(steps.iter().map(|step| &step.prompts)),
            start: Key::builder("start", principal).with(&caller.session).with(&caller.agent_id).finish(),
            submits: matches!(caller.side_request, None | Some(SideRequest::Preview)),
            references,
            results,
        }
    }

    pub fn all(&self) -> Vec<Key> {
        let results = self.results.iter().map(|sent| sent.key).chain(self.contexts.iter().flatten().copied());
        let replies = self.replies.iter().flat_map(|UnmarkedReply { keys, .. }| {
            self.is_structured.then_some(keys.shared).into_iter().chain([keys.in_session])
        });
        let exchanges = self.references.iter().map(|(_, key)| *key).chain(replies);
        let prompts = self.prompts.iter().flat_map(|prompt| {
            let PromptKeys { own, shared, blocked, ahead } = prompt.keys;
            [own, shared, blocked].into_iter().chain(prompt.is_latest.then_some(ahead))
        });
        results
            .chain(prompts)
            .chain([self.start])
            .chain(exchanges)
            .chain(self.continuation)
            .chain(self.reasoning_marks.iter().copied())
            .chain(self.halt_from_below)
            .collect()
    }

    pub fn found(self, api_name: &str, mut values: StateValues) -> Records {
        let values = &mut values;
        let by_reference = self
            .references
            .iter()
            .filter_map(|(id, key)| Some((*id, take_record::<Exchange>(values, *key)?)));
        // A conversation that has moved to another API cannot take the old one's messages.
        let by_reference = by_reference
            .filter(|(_, exchange)| {
                exchange.api == api_name || (exchange.message.is_empty() && exchange.lead.is_empty())
            })
            .collect();
        let rounds = |UnmarkedReply { position, keys, .. }: &UnmarkedReply| {
            let shared = self.is_structured.then_some(keys.shared);
            let rounds: Vec<_> =
                take_record(values, keys.in_session).or_else(|| take_record(values, shared?))?;
            (!rounds.is_empty()).then_some((*position, rounds))
        };
        let by_position = self.replies.iter().filter_map(rounds).collect();
        let results = self.results.into_iter().zip(self.contexts).map(|(sent, context)| ResultRecords {
            review: take_record(values, sent.key),
            context: context.and_then(|key| Some((key, take_record(values, key)?))),
            sent,
        });
        Records {
            results: results.collect(),
            prompts: self
                .prompts
                .into_iter()
                .map(|prompt| prompt_records(prompt, self.submits, values))
                .collect(),
            start: Start { key: self.start, has_blocked: take_record(values, self.start) },
            fingerprints: self.replies.iter().map(|reply| reply.fingerprint).collect(),
            known: StoredExchanges { by_reference, by_position, ..StoredExchanges::default() },
            continuation: self.continuation.and_then(|key| take_record(values, key)),
            first_reference: self.references.first().map(|(id, _)| *id),
            drops_reasoning: self.reasoning_marks.iter().any(|key| values.contains_key(key)),
            reasoning_marks: self.reasoning_marks,
            halt_from_below: self.halt_from_below.and_then(|key| Some((key, take_record(values, key)?))),
        }
    }
}

impl Records {
    /// How many of the history's replies have this fingerprint.
    pub fn count_replies(&self, fingerprint: Key) -> usize {
        self.fingerprints.iter().filter(|own| **own == fingerprint).count()
    }

    /// Once the results have been reviewed, only their edits matter. An open stream should not hold the rest.
    pub fn drop_unedited_results(&mut self) {
        self.results
            .retain(|result| result.review.as_ref().is_some_and(|review| !review.amendments.is_empty()));
        self.results.shrink_to_fit();
    }

    /// Whether any record may make the provider's history differ from the agent's.
    pub fn has_edits(&self) -> bool {
        let mut reviews = self.results.iter().filter_map(|result| result.review.as_ref());
        !self.known.by_reference.is_empty()
            || !self.known.by_position.is_empty()
            || self.continuation.is_some()
            || reviews.any(|review| !review.amendments.is_empty())
            || self.prompts.iter().any(PromptRecords::is_edited)
    }
}

fn prompt_records(prompt: Prompt, submits: bool, values: &mut StateValues) -> PromptRecords {
    let PromptKeys { own, shared, blocked, ahead } = prompt.keys;
    let (own, was_blocked_before) = (take_record(values, own), values.contains_key(&blocked));
    let namesake = take_record(values, shared).or_else(|| {
        (was_blocked_before && !prompt.was_sent)
            .then(|| PromptReview { block: Some(String::new()), ..PromptReview::default() })
    });
    let has_namesake = namesake.is_some();
    let borrowed = namesake.filter(|_| own.is_none() && !(submits && prompt.is_latest));
    PromptRecords {
        is_borrowed: borrowed.is_some(),
        review: own.or(borrowed),
        ahead: prompt.is_latest.then(|| take_record(values, ahead)).flatten(),
        has_namesake,
        was_blocked_before,
        prompt,
    }
}

/// For the conversation whose first notice has this reference.
pub fn reasoning_mark(principal: &str, reference: Id) -> Key {
    Key::builder("reasoning", principal).with(reference.to_string()).finish()
}

/// Where a sub-agent's halt waits for the agent that started it.
pub fn halt_key(principal: &str, session: &str, agent_id: &str) -> Key {
    Key::builder("halt", principal).with(if agent_id.is_empty() { session } else { agent_id }).finish()
}

/// A record that cannot be read counts as gone, so that its conversation can go on.
pub fn take_record<T: DeserializeOwned>(values: &mut StateValues, key: Key) -> Option<T> {
    if values.is_empty() {
        return None;
    }
    serde_json::from_str(&values.remove(&key)?)
        .inspect_err(|error| tracing::error!("a stored record is damaged: {error}"))
        .ok()
}
