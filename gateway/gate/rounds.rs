//! One reply's rounds so far, and the history that the provider gets next. No I/O.

use std::time::Duration;

use bytes::Bytes;

use super::earlier_questions::EarlierQuestions;
use super::outcome::{Halt, HaltCause, Outcome};
use super::plan::Plan;
use super::sandbox_refusal::Refusal;
use super::standing::Standing;
use crate::conversation::{Exchange, HiddenRound, History, MAX_DENIED_ROUNDS, Records, Signer, notice};
use crate::engine::plain_name;
use crate::event::{BudgetWarning, Id};
use crate::json::{Json, JsonBuf};
use crate::policy::loops::Finding;
use crate::templates::template;
use crate::wire::history::Request;
use crate::wire::reply::{Round, Seed};

/// The agent retries its own requests, and never learns of a hidden one.
pub(super) const HIDDEN_RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];

pub(super) struct Rounds<'a> {
    pub plan: &'a Plan,
    /// The agent's request, which `history` borrows from.
    pub body: &'a Bytes,
    pub history: History<'a>,
    pub records: &'a Records,
    pub standing: Standing,
    /// What a sandbox has refused to the last step.
    pub refusals: Vec<Refusal>,
    /// Of the caller's budgets that are nearly spent.
    pub budget_warnings: Vec<BudgetWarning>,
    pub earlier_questions: EarlierQuestions,
    /// The rounds that the gateway has answered itself.
    pub hidden: Vec<HiddenRound>,
    /// The reply can carry notices. Otherwise it is recognised by its fingerprint.
    pub takes_notices: bool,
    /// The id under which the agent will know the reply.
    pub reply_id: String,
    /// The notice that follows what a failed try had written.
    pub retry_notice: Option<Id>,
    /// The reply has begun while a summary was written, so no status can tell the agent to try again.
    pub is_reply_open: bool,
    /// How often the latest hidden request has been sent again.
    retries: usize,
    notices_written: usize,
}

/// Text of the gateway's own in a reply.
#[derive(Debug)]
pub(super) struct Notice {
    pub choice: usize,
    pub id: String,
    pub text: String,
}

impl<'a> Rounds<'a> {
    pub fn new(
        plan: &'a Plan,
        body: &'a Bytes,
        request: Request<'a>,
        records: &'a Records,
        standing: Standing,
        seed: &Seed,
    ) -> Self {
        // Until a response gives it an id, the reply has the one that the gateway would write.
        let own_reply =
            request.outline.chain.as_ref().map(|_| plan.api.write_whole(seed, Json::EMPTY_OBJECT, &[]));
        let signer = Signer::new(&request, &plan.caller, &plan.config.loops);
        Self {
            plan,
            body,
            history: History::restore(request, records, signer, !plan.is_observing()),
            records,
            standing,
            refusals: Vec::new(),
            budget_warnings: Vec::new(),
            earlier_questions: EarlierQuestions::default(),
            hidden: Vec::new(),
            takes_notices: !seed.structured,
            reply_id: own_reply.map(|reply| reply.view().get("id").text().into_owned()).unwrap_or_default(),
            retry_notice: None,
            is_reply_open: false,
            retries: 0,
            notices_written: 0,
        }
    }

    /// For a round that has had so many `replies` with a question. Its notices go on with ids that none of those has had.
    pub fn resume(&mut self, lead: Vec<JsonBuf>, replies: usize) {
        (self.history.lead, self.notices_written) = (lead, 100 * replies);
    }

    pub fn begin(&mut self, round: &Round) {
        self.reply_id.clone_from(&round.reply_id);
        self.standing.note_provider_tools(round);
    }

    /// Adds a round that the gateway has answered to what the provider is sent next.
    pub fn hide(&mut self, round: Round, outcome: Outcome) {
        let (reference, exchange) = (outcome.reference, self.exchange(&outcome));
        // It holds each call, and signing makes more copies.
        drop(outcome);
        if exchange.follow_up.is_some() {
            self.history.steps.clear();
            self.history.sent_back += 1;
        } else {
            self.history.steps.extend(self.history.sign(&exchange));
        }
        (self.retries, self.retry_notice) = (0, None);
        self.hidden.push(HiddenRound { reference, response: round.id, exchange, carried: round.carried });
    }

    /// Whether the next request is one of the gateway's own.
    pub fn is_hidden(&self) -> bool {
        !self.hidden.is_empty()
    }

    /// Counts one more try of a hidden request, and returns the usual wait before it. `None` if none is left.
    pub fn count_retry(&mut self) -> Option<Duration> {
        let delay =
            HIDDEN_RETRY_DELAYS.get(self.retries).filter(|_| self.is_hidden() || self.is_reply_open)?;
        self.retries += 1;
        Some(*delay)
    }

    /// What the user has typed last.
    pub fn last_prompt(&self) -> String {
        let last = self.records.prompts.last();
        last.map(|last| last.prompt.text(&self.plan.caller, self.history.request())).unwrap_or_default()
    }

    /// Of the conversation's first notice.
    pub fn first_reference(&self) -> Option<Id> {
        self.records.first_reference.or_else(|| Some(self.hidden.first()?.reference))
    }

    /// A question of this turn has timed out.
    pub fn is_unanswered(&self) -> bool {
        self.history.unanswered || self.hidden.iter().any(|round| round.exchange.unanswered)
    }

    /// Checks the turn for a loop, with `next` as one more step.
    pub fn find_loop(&self, next: Option<&Exchange>) -> Option<Halt> {
        if self.plan.caller.is_side_request() {
            return None;
        }
        let next = next.and_then(|exchange| self.history.sign(exchange));
        let steps: Vec<_> = self.history.steps.iter().cloned().chain(next).collect();
        let reason = match self.plan.config.loops.find(&steps)? {
            Finding::Repeat { tool, count } => template!("loop", tool = plain_name(tool), count = count),
            Finding::Cycle { steps, rounds } => {
                let tools: Vec<_> = steps.iter().map(|step| plain_name(&step.tool)).collect();
                template!("cycle", tools = tools.join(", "), count = rounds)
            }
            Finding::SameError { .. } => return None,
        };
        Some(Halt { cause: HaltCause::Loop, reason })
    }

    /// Why the model gets no further try after `outcome`, whose calls are all denied.
    pub fn halt_after_denial(&self, outcome: &Outcome, has_other_choices: bool) -> Option<Halt> {
        let count = self.hidden.iter().filter(|round| round.exchange.follow_up.is_none()).count() + 1;
        let reason = match count {
            MAX_DENIED_ROUNDS.. => template!("all-denied", count = count),
            _ if has_other_choices => template!("choice-denied"),
            _ => return self.find_loop(Some(&outcome.exchange(self.plan.api))),
        };
        Some(Halt { cause: HaltCause::Denials, reason })
    }

    pub fn notices(&mut self, choice: usize, outcome: &Outcome, lines: Vec<String>) -> Vec<Notice> {
        let texts = match &outcome.halt {
            _ if self.takes_notices => {
                lines.iter().map(|line| notice::write(outcome.reference, line)).collect()
            }
            Some(halt) if !self.plan.caller.is_side_request() => vec![halt.without_notice()],
            _ => Vec::new(),
        };
        let number = |text| {
            self.notices_written += 1;
            Notice { choice, id: format!("{}_{}", outcome.reference, self.notices_written), text }
        };
        texts.into_iter().map(number).collect()
    }

    /// What the provider has to see of the round that ends in `outcome`.
    pub fn exchange(&self, outcome: &Outcome) -> Exchange {
        let api = self.plan.api;
        let lead = if self.is_hidden() { Vec::new() } else { self.history.lead.clone() };
        let exchange = outcome.exchange(api);
        // It goes out as the model's own words, which are otherwise left alone.
        let redacted = exchange.closing.as_ref().and_then(|text| self.plan.redact(text));
        let closing_reasoning = exchange.closing.as_ref().and_then(|_| {
            let rounds =
                self.hidden.iter().map(|round| &round.exchange.message).chain([&outcome.choice.message]);
            api.closing_reasoning(self.history.request().sent(), &rounds.flatten().collect::<Vec<_>>())
        });
        Exchange { lead, closing: redacted.or(exchange.closing), closing_reasoning, ..exchange }
    }
}
