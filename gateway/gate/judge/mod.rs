//! The judge phase: rules, hooks, and rules again after a rewrite. Then, for an ask, a grant, a hook or a person.

mod always;
mod answer;
mod ask;
mod call;
mod grants;
mod handover;
mod ledger;
mod open_questions;
mod pose;
mod put_back;
mod question;
mod rules;
mod search;
mod stop_hooks;
mod trail;
mod worktree_calls;

use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::join_all;

use super::failure::Failure;
use super::held::{HeldCall, HeldRound, Progress};
use super::hooks::RequestHooks;
use super::inbound::UpstreamChoice;
use super::outcome::{Halt, HaltCause, Outcome};
use super::record::Journal;
use super::reply::ReplyWriter;
use super::rounds::Rounds;
use super::sessions::OpenSession;
use super::standing::Standing;
use crate::agents::Returned;
use crate::store::{CredentialKind, StoreError};
use crate::telemetry::Metrics;
use crate::templates::template;
use crate::wire::Api;
use crate::wire::reply::{Choice, Round};
use crate::wire::text_pieces::is_text_call;
use ask::Asker;
use pose::Poser;
use rules::Rules;
use stop_hooks::Turn;

pub(super) struct Judge<'a> {
    journal: &'a Journal,
    hooks: &'a RequestHooks,
    metrics: &'a Metrics,
    upstream: Arc<UpstreamChoice>,
}

impl<'a> Judge<'a> {
    /// For the calls that `upstream` makes.
    pub fn new(
        journal: &'a Journal,
        hooks: &'a RequestHooks,
        metrics: &'a Metrics,
        upstream: Arc<UpstreamChoice>,
    ) -> Self {
        Self { journal, hooks, metrics, upstream }
    }

    /// An outcome for each choice, which it takes out of `round`. A verdict is left at `ask` only beside a question for the
    /// agent's screen. A round with every call denied is halted unless the model may try again.
    pub async fn round(
        &self,
        round: &mut Round,
        rounds: &mut Rounds<'_>,
        session: &OpenSession<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<Vec<Outcome>, Failure> {
        let plan = self.journal.plan();
        let _span = plan.span.child("judge");
        let choices = std::mem::take(&mut round.choices);
        let rules =
            Rules::new(self.journal, (rounds.body, &rounds.standing), &self.upstream.model, round, &choices);
        let outcomes = reply.keep_alive(judge_choices(&rules, self.hooks, choices)).await;
        self.conclude(&rules, outcomes, round, rounds, session, reply).await
    }

    /// The same for a stored round, with what has come back for its question. There is no outcome if that has been
    /// answered before.
    pub async fn resume(
        &self,
        (HeldRound { progress, open, .. }, returned): (HeldRound, Returned),
        round: &mut Round,
        rounds: &mut Rounds<'_>,
        session: &OpenSession<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<Vec<Outcome>, Failure> {
        let plan = self.journal.plan();
        let _span = plan.span.child("judge");
        let mut choices = std::mem::take(&mut round.choices);
        let rules =
            Rules::new(self.journal, (rounds.body, &rounds.standing), &self.upstream.model, round, &choices);
        let Some(choice) = choices.pop().filter(|own| own.calls.len() == progress.calls.len()) else {
            return Ok(Vec::new());
        };
        let outcome = reply.keep_alive(judge_choice(&rules, self.hooks, choice, progress)).await;
        let mut outcome = Outcome { reference: open.question.reference, is_announced: true, ..outcome };
        answer::apply_earlier(plan, &mut outcome);
        let poser = Poser { rules: &rules, rounds, round, upstream: &self.upstream };
        let is_open = returned == Returned::Closed && !open.question.time_left().is_zero();
        if is_open && answer::is_current(plan, &outcome, &open) && poser.pose_again(&mut outcome, &open) {
            return Ok(vec![outcome]);
        }
        let is_dismissed = returned == Returned::Dismissed;
        if !reply.keep_alive(answer::apply(self.journal, self.metrics, &mut outcome, &open, returned)).await?
        {
            return Ok(Vec::new());
        }
        let mut outcomes = vec![outcome];
        if is_dismissed {
            return Ok(outcomes);
        }
        spread_halt(plan.api, &mut outcomes);
        self.conclude(&rules, outcomes, round, rounds, session, reply).await
    }

    /// From what rules and hooks say to the outcomes that are recorded.
    async fn conclude(
        &self,
        rules: &Rules<'_>,
        mut outcomes: Vec<Outcome>,
        round: &Round,
        rounds: &mut Rounds<'_>,
        session: &OpenSession<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<Vec<Outcome>, Failure> {
        let (plan, has_other_choices) = (self.journal.plan(), outcomes.len() > 1);
        if rounds.earlier_questions.ids().next().is_some()
            && let Some(halt) =
                reply.keep_alive(handover::missed_halt(self.journal, &rounds.earlier_questions)).await?
        {
            outcomes.iter_mut().for_each(|outcome| outcome.halt(halt.clone()));
            return Ok(outcomes);
        }
        for choice in 0..outcomes.len() {
            // The reply after an answer in the agent's screen has no text to put such a call in.
            let has_text_calls = outcomes[choice].calls().any(|(call, _)| is_text_call(call.json.view()));
            outcomes[choice].progress.leaves_screen |= has_other_choices || has_text_calls;
            self.asker(rules, session).settle(rounds, round, choice, &mut outcomes[choice], reply).await?;
            spread_halt(plan.api, &mut outcomes);
        }
        for outcome in outcomes.iter_mut().filter(|outcome| outcome.is_all_denied()) {
            if let Some(halt) = rounds.halt_after_denial(outcome, has_other_choices) {
                outcome.halt(halt);
            }
        }
        let turn = Turn {
            prompt: &|| rounds.last_prompt(),
            sent_back: rounds.history.sent_back,
            // A second document cannot follow one that has been streamed.
            can_go_on: rounds.takes_notices || !reply.is_streamed(),
        };
        reply.keep_alive(stop_hooks::consult(plan, self.hooks, turn, &mut outcomes)).await;
        let has_calls = outcomes.iter().any(|outcome| !outcome.verdicts.is_empty());
        let revoked = if has_calls { reply.keep_alive(self.revocation()).await? } else { None };
        if let Some(halt) = session.stop().or(revoked) {
            outcomes.iter_mut().for_each(|outcome| outcome.halt(halt.clone()));
        }
        Ok(outcomes)
    }

    /// Judges the pages that a search would open. Returns once the verdicts are stored, if it may be forwarded.
    pub async fn search(
        &self,
        rounds: &mut Rounds<'_>,
        session: &OpenSession<'_>,
        reply: &mut ReplyWriter,
    ) -> Result<(), Failure> {
        let rules = Rules::new(
            self.journal,
            (rounds.body, &rounds.standing),
            &self.upstream.model,
            &Round::default(),
            &[],
        );
        search::judge(&self.asker(&rules, session), rounds, reply).await
    }

    fn asker(&'a self, rules: &'a Rules<'a>, session: &'a OpenSession<'a>) -> Asker<'a> {
        let Self { journal, hooks, metrics, upstream } = self;
        Asker { journal, hooks, metrics, upstream, rules, session }
    }

    /// The halt for a key that has ended since the request was admitted, or a name that has been disabled.
    async fn revocation(&self) -> Result<Option<Halt>, StoreError> {
        let plan = self.journal.plan();
        if plan.config.auth.is_on() && self.journal.store().people().is_disabled(&plan.who.principal).await? {
            return Ok(Some(Halt { cause: HaltCause::Stop, reason: template!("disabled") }));
        }
        let key = plan
            .secret
            .as_ref()
            .filter(|key| plan.config.auth.is_on() && CredentialKind::of_key(key).is_some());
        let Some(key) = key else { return Ok(None) };
        let has_ended = self.journal.store().credentials().find(key).await?.is_none();
        Ok(has_ended.then(|| Halt { cause: HaltCause::Stop, reason: template!("revoked") }))
    }
}

/// What would have happened to a round, were the policy enforced. Nobody is asked.
pub(super) async fn judge_observed(
    journal: &Journal,
    hooks: &RequestHooks,
    upstream: &UpstreamChoice,
    request: (&Bytes, &Standing),
    round: &mut Round,
) -> Vec<Outcome> {
    let plan = journal.plan();
    let _span = plan.span.child("judge");
    let choices = std::mem::take(&mut round.choices);
    let rules = Rules::new(journal, request, &upstream.model, round, &choices);
    let mut outcomes = judge_choices(&rules, hooks, choices).await;
    stop_hooks::consult(
        plan,
        hooks,
        Turn { prompt: &String::new, sent_back: 0, can_go_on: false },
        &mut outcomes,
    )
    .await;
    for outcome in &mut outcomes {
        if let Err(error) = grants::answer(plan, journal.store(), outcome).await {
            tracing::error!("cannot look for grants: {error}");
        }
    }
    outcomes
}

async fn judge_choices(rules: &Rules<'_>, hooks: &RequestHooks, choices: Vec<Choice>) -> Vec<Outcome> {
    let judge = |choice: Choice| judge_choice(rules, hooks, choice, Progress::default());
    let mut outcomes = join_all(choices.into_iter().map(judge)).await;
    spread_halt(rules.plan.api, &mut outcomes);
    outcomes
}

async fn judge_choice(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    choice: Choice,
    mut progress: Progress,
) -> Outcome {
    progress.calls.resize_with(choice.calls.len(), HeldCall::default);
    let calls = choice.calls.iter().zip(&mut progress.calls);
    let mut verdicts = join_all(calls.map(|(own, held)| call::judge(rules, hooks, own, held))).await;
    rules.add_trails(&mut verdicts).await;
    Outcome { progress, ..Outcome::new(choice, verdicts) }
}

/// One call's halt stops the calls of every choice.
fn spread_halt(api: Api, outcomes: &mut [Outcome]) {
    if let Some(halt) = outcomes.iter().find_map(|outcome| outcome.called_halt(api)) {
        let with_calls = outcomes.iter_mut().filter(|outcome| !outcome.verdicts.is_empty());
        with_calls.for_each(|outcome| outcome.halt(halt.clone()));
    }
}
