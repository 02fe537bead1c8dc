//! The history that the provider gets, for the agent's request and for hidden ones.

use std::collections::VecDeque;

use super::continuation::Continuation;
use super::exchange::Exchange;
use super::expand::{AgentCopy, drop_reasoning, expand};
use super::fingerprint::Fingerprint;
use super::records::{Records, ResultRecords};
use super::signer::Signer;
use super::turns::{Turns, sign_round};
use super::{prompts, restore};
use crate::event::Id;
use crate::json::{JsonBuf, ToJson};
use crate::policy::loops::Step;
use crate::wire::history::{Amendment, Chain, LazyRequest, Message, Request, Side, write_messages};
use crate::wire::text_pieces;

pub struct History<'a> {
    request: LazyRequest<'a>,
    /// The request's, unless the provider is not to keep the response.
    pub kept_chain: Option<Chain>,
    continuation: Option<&'a Continuation>,
    signer: Signer<'a>,
    /// Without what the provider holds. `None` if there was nothing to restore.
    restored: Option<Vec<Message<'a>>>,
    is_edited: bool,
    /// For the first exchange of the reply.
    pub lead: Vec<JsonBuf>,
    /// The turn's latest steps, as far as a loop could show in them.
    pub steps: Vec<Step>,
    pub is_mid_turn: bool,
    /// How often the model has been sent back to work since the last prompt.
    pub sent_back: usize,
    /// A question of this turn has timed out.
    pub unanswered: bool,
    pub drops_reasoning: bool,
}

/// A round of this reply that the gateway answered: every call was denied, or a hook sent the model back.
pub struct HiddenRound {
    pub reference: Id,
    pub response: String,
    pub exchange: Exchange,
    /// Fields that the request which answers it must have.
    pub carried: Vec<(&'static str, JsonBuf)>,
}

impl<'a> History<'a> {
    /// `nudges` says whether a model that repeats itself is told so.
    pub fn restore(request: Request<'a>, records: &'a Records, signer: Signer<'a>, nudges: bool) -> Self {
        let has_lead = request.messages.last().is_some_and(|last| last.side == Side::Model);
        let turns = (!has_lead && !records.has_edits())
            .then(|| Turns::of(&signer, &request.messages, Vec::new(), request.outline.chain.is_some()));
        let Some(turns) = turns.filter(|turns| !nudges || turns.nudges.is_empty()) else {
            return Self::with_edits(request, records, signer, nudges);
        };
        Self {
            kept_chain: kept_chain(&request),
            request: LazyRequest::new(request),
            signer,
            continuation: None,
            restored: None,
            is_edited: false,
            lead: Vec::new(),
            steps: turns.steps,
            is_mid_turn: turns.start.is_some(),
            sent_back: 0,
            unanswered: false,
            drops_reasoning: records.drops_reasoning,
        }
    }

    fn with_edits(request: Request<'a>, records: &'a Records, signer: Signer<'a>, nudges: bool) -> Self {
        let (api, continuation) = (request.api, records.continuation.as_ref());
        let mut messages = request.messages.clone();
        for ResultRecords { sent, review, .. } in &records.results {
            review
                .iter()
                .for_each(|review| messages[sent.position.0].amend(sent.position.1, &review.amendments));
        }
        prompts::edit(api, signer.profile, &mut messages, &records.prompts);
        let restored = restore::restore(api, messages, &records.known);
        let own_count = restored.messages.len();
        let (mut messages, held) = match continuation {
            Some(continuation) => continuation.resume(api, restored.messages),
            None => (restored.messages, 0),
        };
        let before =
            continuation.filter(|_| held > 0).map(|earlier| earlier.steps.clone()).unwrap_or_default();
        let turns = Turns::of(&signer, &messages, before, request.outline.chain.is_some());
        for ((at, within), text) in turns.nudges.into_iter().filter(|_| nudges) {
            messages[at].amend(within, &[Amendment::Append(text)]);
        }
        let turn_start = turns.start.unwrap_or(messages.len());
        let earlier = continuation.filter(|_| turn_start == 0 && held > 0);
        let last_prompt =
            records.prompts.iter().rfind(|own| !own.is_blocked()).map(|own| own.prompt.position.0);
        let is_since_prompt =
            |following: &&usize| last_prompt.is_none_or(|at| at + **following < request.messages.len());
        let sent_back = restored.sent_back.iter().filter(is_since_prompt).count()
            + continuation.filter(|_| last_prompt.is_none()).map_or(0, |earlier| earlier.sent_back);
        let is_in_turn = |position: usize| position + messages.len() >= turn_start + own_count;
        let unanswered = restored.last_unanswered.is_some_and(is_in_turn)
            || earlier.is_some_and(|earlier| earlier.exchange.unanswered);
        let new = &messages[held..];
        let is_edited = new.len() != request.messages.len()
            || !new.iter().zip(&request.messages).all(|(own, sent)| own.is_as_sent(sent));
        if request.has_text_syntax() {
            messages.iter_mut().for_each(text_pieces::conceal);
        }
        if is_edited {
            api.mend(&request.messages, &mut messages);
        }
        messages.drain(..held);
        Self {
            is_edited,
            lead: restored.lead,
            is_mid_turn: turns.start.is_some(),
            sent_back,
            drops_reasoning: records.drops_reasoning,
            kept_chain: kept_chain(&request),
            request: LazyRequest::new(request),
            continuation,
            signer,
            restored: Some(messages),
            steps: turns.steps,
            unanswered,
        }
    }

    pub fn request(&self) -> &Request<'a> {
        self.request.get()
    }

    /// Frees what only sending the history needs, as most responses lead to no further request.
    pub fn shrink(&mut self) {
        self.request.unload();
    }

    /// The body that follows these rounds, or `None` if the agent's own bytes will do.
    pub fn body(&self, hidden: &[HiddenRound]) -> Option<JsonBuf> {
        let (api, outline) = (self.request().api, &self.request().outline);
        let provider_keeps_rounds = match outline.chain {
            Some(Chain::After(_)) => !outline.forgets_response,
            Some(Chain::Conversation(_)) => true,
            Some(Chain::Start) | None => false,
        };
        let answered = hidden.last().filter(|_| provider_keeps_rounds);
        let follows = match &outline.chain {
            Some(Chain::After(known)) => answered
                .map(|round| Some(round.response.as_str()))
                .or_else(|| Some(self.continuation?.response.as_deref()))
                .filter(|real| *real != Some(known)),
            _ => None,
        };
        let mut body = (self.is_edited || self.drops_reasoning || !hidden.is_empty()).then(|| {
            let mut messages = match answered {
                Some(round) => {
                    self.messages_of(&round.exchange).filter(|message| message.side == Side::Agent).collect()
                }
                None => self
                    .messages()
                    .iter()
                    .cloned()
                    .chain(hidden.iter().flat_map(|round| self.messages_of(&round.exchange)))
                    .collect::<Vec<_>>(),
            };
            if self.drops_reasoning {
                drop_reasoning(api, &mut messages);
            }
            self.request().with_messages(&messages)
        });
        if let Some(response) = follows {
            body =
                Some(api.continue_from(body.as_ref().map_or(self.request().body, JsonBuf::view), response));
        }
        for (field, value) in hidden.iter().flat_map(|round| &round.carried) {
            body = body.map(|body| body.view().edit().set(field, value).to_json());
        }
        if hidden.is_empty() { body } else { body.map(|body| api.without_one_time_tokens(body)) }
    }

    /// Where a chain stands after a request that has no response to go on from.
    pub fn unforwarded(&self, exchange: Exchange) -> Continuation {
        let response = match (&self.request().outline.chain, self.continuation) {
            (Some(Chain::After(_)), Some(continuation)) => continuation.response.clone(),
            (Some(Chain::After(known)), None) => Some(known.clone()),
            _ => None,
        };
        // The next request brings cache marks of its own, and their number is limited.
        let (api, mut messages) = (self.request().api, self.messages().to_vec());
        if let Some(field) = api.cache_mark() {
            let pieces = messages.iter_mut().flat_map(|message| message.pieces_mut());
            for piece in pieces.filter(|piece| piece.json.view().get(field).exists()) {
                piece.json = piece.json.view().edit().remove(field).to_json();
            }
        }
        let unsent = write_messages(api, &messages).iter().map(|entry| entry.view().owned()).collect();
        Continuation {
            response,
            unsent,
            exchange: Exchange { lead: Vec::new(), ..exchange },
            ..Continuation::default()
        }
    }

    /// The step that a round with every call denied makes.
    pub fn sign(&self, exchange: &Exchange) -> Option<Step> {
        sign_round(&self.signer, &self.messages_of(exchange).collect::<Vec<_>>())
    }

    /// The fingerprint of this request's reply, so far.
    pub fn fingerprint(&self, principal: &str) -> Fingerprint {
        let messages = &self.request().messages;
        let (before, lead) = messages.split_at(
            messages.iter().rposition(|message| message.side == Side::Agent).map_or(0, |last| last + 1),
        );
        let mut fingerprint = Fingerprint::after(self.request().api, principal, before);
        lead.iter().for_each(|message| fingerprint.add_texts_of(message));
        fingerprint
    }

    fn messages(&self) -> &[Message<'a>] {
        self.restored.as_ref().unwrap_or(&self.request().messages)
    }

    /// Without its lead, which the history ends with already.
    fn messages_of<'e>(&self, exchange: &'e Exchange) -> impl Iterator<Item = Message<'e>> + use<'e> {
        expand(self.request().api, exchange, AgentCopy::default(), &mut VecDeque::new())
            .into_iter()
            .skip(exchange.lead.len())
    }
}

fn kept_chain(request: &Request<'_>) -> Option<Chain> {
    request.outline.chain.clone().filter(|_| !request.outline.forgets_response)
}
