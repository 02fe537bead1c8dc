//! The resume phase: going on with a round whose question the agent's screen has answered. The stored round takes the place
//! of a response, so the provider is not asked for it again.

use std::sync::Arc;

use bytes::Bytes;

use super::failure::Failure;
use super::held::{HeldRound, open_question_key};
use super::hooks::RequestHooks;
use super::judge::Judge;
use super::outcome::Outcome;
use super::plan::Plan;
use super::record::{self, Journal};
use super::reply::ReplyWriter;
use super::rounds::Rounds;
use super::sessions::OpenSession;
use super::standing::Standing;
use crate::agents::Returned;
use crate::conversation::questions::SentAnswer;
use crate::conversation::{Exchange, Key, Records, StateValues, take_record};
use crate::event::Id;
use crate::hooks::EventKind;
use crate::store::{Change, StoreError};
use crate::telemetry::Metrics;
use crate::wire::history::{Kind, Request};
use crate::wire::reply::{Choice, HeldCalls, Round};

/// A question whose end this request tells.
pub(super) enum Due {
    Answered(SentAnswer),
    /// The agent has dropped it from its history, and gone on to a new prompt. The key has its reference.
    Forgotten(Key, Id),
}

pub(super) struct Resumer<'a> {
    pub journal: &'a Journal,
    pub hooks: &'a RequestHooks,
    pub metrics: &'a Metrics,
    pub session: &'a OpenSession<'a>,
    pub body: &'a Bytes,
    pub request: &'a Request<'a>,
    pub standing: &'a Standing,
}

/// What the restore phase looks up for this one.
pub(super) fn key(plan: &Plan, request: &Request<'_>) -> Option<Key> {
    let forgets = plan.caller.profile.questions.iter().any(|tool| tool.forgets_dismissed);
    let has_prompt = || request.messages.last().is_some_and(|last| last.is_users() && last.has(Kind::Text));
    (forgets && has_prompt()).then(|| open_question_key(plan, request.outline.system))
}

/// A side request leaves the question to the turn's own, and in observe mode the calls stay cancelled.
pub(super) fn due(
    plan: &Plan,
    sent: Option<SentAnswer>,
    key: Option<Key>,
    found: &mut StateValues,
) -> Option<Box<Due>> {
    let forgotten = || Some(Due::Forgotten(key?, take_record(found, key?)?));
    let due = sent.map(Due::Answered).or_else(forgotten);
    due.filter(|_| !plan.caller.is_side_request() && !plan.is_observing()).map(Box::new)
}

impl Due {
    /// For a request in which a hook has blocked a prompt. That ends the turn, and no yes outlasts it.
    pub fn dismiss(&mut self) {
        if let Self::Answered(sent) = self {
            sent.returned = Returned::Dismissed;
        }
    }
}

impl Resumer<'_> {
    /// Returns whether it has ended the reply. Otherwise `records` have what the model is told, and the request goes on.
    pub async fn resume(
        &self,
        due: Box<Due>,
        records: &mut Records,
        reply: &mut ReplyWriter,
    ) -> Result<bool, Failure> {
        let Self { journal, hooks, metrics, session, body, request, standing } = *self;
        let plan = journal.plan();
        let _span = plan.span.child("resume");
        let Some((exchange, mut held, returned)) = reply.keep_alive(self.find(*due, records)).await? else {
            return Ok(false);
        };
        let (reference, calls) = (held.open.question.reference, exchange.own_calls(plan.api));
        if held.hooks != plan.config.hooks.digest(&[EventKind::PreToolUse]) {
            held.progress.calls.iter_mut().for_each(|call| call.hook_replies = None);
        }
        let mut choices = [&plan.upstream].into_iter().chain(&plan.alternatives);
        let upstream = choices.find(|own| own.target.name == held.upstream && own.model == held.model);
        let upstream = upstream.unwrap_or(&plan.upstream);
        reply.resume(HeldCalls { calls: calls.clone(), reviews: held.reviews.clone() });
        let mut rounds =
            Rounds::new(plan, body, request.edited(request.body), records, standing.clone(), reply.seed());
        rounds.resume(exchange.lead, held.progress.replies);
        let choice = Choice { message: exchange.message, calls, ..Choice::default() };
        let mut round = Round { choices: vec![choice], reviews: held.reviews.take(), ..Round::default() };
        let is_dismissed = returned == Returned::Dismissed;
        let judge = Judge::new(journal, hooks, metrics, Arc::clone(upstream));
        let mut outcomes =
            Box::pin(judge.resume((held, returned), &mut round, &mut rounds, session, reply)).await?;
        if outcomes.is_empty() {
            return Ok(false);
        }
        let recording =
            record::round(journal, upstream, &mut rounds, &round, &mut outcomes, reply.is_streamed());
        let recorded = reply.keep_alive(recording).await?;
        hooks.notify_of(&outcomes);
        let Some(denied) = outcomes.iter().find(|own| Outcome::is_all_denied(own)) else {
            reply.release_held(recorded).await;
            return Ok(true);
        };
        if !is_dismissed {
            reply.splice(recorded.notices).await;
        }
        let exchange = rounds.exchange(denied);
        drop(rounds);
        records.known.by_reference.insert(reference, exchange);
        Ok(false)
    }

    /// `None` if no such question waits for this agent.
    async fn find(
        &self,
        due: Due,
        records: &Records,
    ) -> Result<Option<(Exchange, HeldRound, Returned)>, StoreError> {
        let plan = self.journal.plan();
        let (exchange, sent) = match due {
            Due::Answered(sent) => (records.known.by_reference.get(&sent.reference).cloned(), Some(sent)),
            Due::Forgotten(key, reference) => {
                self.journal.add([Change::Forget(key)]);
                let found =
                    self.journal.store().recall(vec![Exchange::key(&plan.who.principal, reference)]).await?;
                (found.first().and_then(|record| serde_json::from_str::<Exchange>(&record.value).ok()), None)
            }
        };
        Ok(exchange.and_then(|exchange| {
            let held: HeldRound = serde_json::from_str(exchange.held.as_ref()?.view().raw()).ok()?;
            let returned = match sent {
                _ if !held.open.question.is_of(&plan.who) => return None,
                Some(sent) if sent.digest == held.open.digest => sent.returned,
                Some(_) => Returned::Unknown,
                None => Returned::Dismissed,
            };
            Some((exchange, held, returned))
        }))
    }
}
