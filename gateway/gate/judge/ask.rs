//! Turning an `ask` into a yes or a no: by a grant, the mode, a hook or a person.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::{join_all, try_join_all};
use tokio_util::sync::CancellationToken;

use super::call::request_permission;
use super::handover::{self, Awaited};
use super::open_questions::OpenQuestions;
use super::pose::Poser;
use super::rules::Rules;
use super::{grants, question};
use crate::approvals::Answer;
use crate::config::Mode;
use crate::engine::{Decider, Verdict};
use crate::gate::failure::Failure;
use crate::gate::held::Seen;
use crate::gate::hooks::RequestHooks;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::{Outcome, first_few};
use crate::gate::plan::Plan;
use crate::gate::record::{Journal, state};
use crate::gate::reply::ReplyWriter;
use crate::gate::rounds::Rounds;
use crate::gate::sessions::OpenSession;
use crate::hooks::{self, HookEvent};
use crate::policy::Effect;
use crate::store::StoreError;
use crate::telemetry::{Metrics, Tracked, label};
use crate::templates::template;
use crate::wire::reply::Round;

/// An unstreamed reply needs the rest of the client's patience for the round after a denial.
const SHARE_OF_PATIENCE: f64 = 0.8;
/// A request asks again only if another one has used or cancelled the question that they shared.
const MAX_ASKINGS: usize = 3;

pub(super) struct Asker<'a> {
    pub journal: &'a Journal,
    pub hooks: &'a RequestHooks,
    pub metrics: &'a Metrics,
    pub upstream: &'a Arc<UpstreamChoice>,
    pub rules: &'a Rules<'a>,
    pub session: &'a OpenSession<'a>,
}

impl Asker<'_> {
    /// Leaves no verdict of `outcome` at `ask`, unless an answer halts the turn, or a question goes to the agent's screen.
    pub async fn settle(
        &self,
        rounds: &mut Rounds<'_>,
        round: &Round,
        choice: usize,
        outcome: &mut Outcome,
        reply: &mut ReplyWriter,
    ) -> Result<(), Failure> {
        if outcome.has_asks() {
            reply.keep_alive(self.answer_without_person(outcome, rounds.is_unanswered())).await?;
        }
        if outcome.has_asks() {
            let poser = Poser { rules: self.rules, rounds, round, upstream: self.upstream };
            reply.keep_alive(poser.pose(outcome)).await;
        }
        for _ in 0..MAX_ASKINGS {
            if !outcome.has_asks()
                || outcome.posed.is_some()
                || outcome.called_halt(rounds.plan.api).is_some()
            {
                return Ok(());
            }
            Box::pin(self.ask_person(rounds, round, choice, outcome, reply)).await?;
        }
        for (_, verdict) in outcome.asks() {
            refuse(verdict, Effect::Deny, Decider::NoAnswer, &template!("unanswered"));
        }
        Ok(())
    }

    /// `is_unanswered` says that a question of this turn has timed out.
    async fn answer_without_person(
        &self,
        outcome: &mut Outcome,
        is_unanswered: bool,
    ) -> Result<(), StoreError> {
        let plan = self.journal.plan();
        grants::answer(plan, self.journal.store(), outcome).await?;
        for (_, verdict) in outcome.asks() {
            // A rule's approvers have the say, and the asker's mode does not speak for them.
            if plan.config.mode == Mode::Yolo && !verdict.raised.needs_approver() {
                verdict.decide(Effect::Allow, Decider::Yolo, None);
            }
        }
        if plan.config.hooks.has(hooks::EventKind::PermissionRequest) {
            let mut asking = Vec::new();
            for (call, verdict) in outcome.asks() {
                asking.push(request_permission(self.rules, self.hooks, call, verdict));
            }
            join_all(asking).await;
            if let Some(halt) = outcome.called_halt(plan.api) {
                outcome.halt(halt);
            }
        }
        for (_, verdict) in outcome.asks() {
            if !plan.caller.may_ask {
                refuse(verdict, Effect::Deny, Decider::NoAsk, &template!("never-asked"));
            } else if is_unanswered {
                refuse(verdict, Effect::Deny, Decider::NoAnswer, &template!("unanswered"));
            }
        }
        Ok(())
    }

    async fn ask_person(
        &self,
        rounds: &mut Rounds<'_>,
        round: &Round,
        choice: usize,
        outcome: &mut Outcome,
        reply: &mut ReplyWriter,
    ) -> Result<(), Failure> {
        let plan = self.journal.plan();
        let limit = time_limit(plan, reply.is_streamed());
        let new = reply.keep_alive(question::questions(self.rules, outcome, limit)).await;
        outcome.progress.has_asked = true;
        let awaited = reply
            .keep_alive(handover::take_over(self.journal, &mut rounds.earlier_questions, outcome, new))
            .await?;
        let new = || awaited.iter().enumerate().filter(|(_, own)| !own.is_taken_over);
        let lines: Vec<_> = outcome
            .asks()
            .zip(&awaited)
            .map(|((call, verdict), own)| question::line(plan, call, verdict, own.question.id))
            .collect();
        let questions = awaited.iter().map(|own| own.question.clone()).collect();
        let open = OpenQuestions::new(self.journal, self.upstream, (round, outcome), questions);
        let mut changes: Vec<_> = new().flat_map(|(_, own)| own.question.open(&plan.stamp)).collect();
        let mut notices = Vec::new();
        if rounds.takes_notices && reply.is_streamed() {
            outcome.is_announced = true;
            changes.extend(state::of_round(rounds, self.upstream, round, outcome, true));
            notices = rounds.notices(choice, outcome, first_few(lines.clone()));
        }
        let notices = reply.keep_alive(self.journal.record(changes, notices)).await?;
        reply.announce(notices).await;
        for (at, own) in new() {
            self.hooks.notify(HookEvent::Question { message: &lines[at], id: &own.question.id.to_string() });
        }
        let halted = CancellationToken::new();
        let answers = try_join_all(awaited.iter().map(|own| self.wait(own, limit, &halted)));
        let answers = reply.wait_for_person(answers).await?;
        // Only now, so that a stop in the meantime leaves every answer to the retry.
        let claiming = handover::claim(self.journal, &mut rounds.earlier_questions, &awaited, answers);
        let answers = reply.keep_alive(claiming).await?;
        open.answered();
        outcome.progress.seen.extend(awaited.iter().map(|own| Seen::of(&own.question)));
        let masked = |reason: String| plan.current_stamp().masked(reason);
        for ((_, verdict), answer) in outcome.asks().zip(answers) {
            let Some(answer) = answer else { continue };
            match answer {
                Answer::Allow { .. } => verdict.decide(Effect::Allow, Decider::Person, None),
                Answer::Deny { reason } => {
                    by_person(verdict, Effect::Deny, template!("person-denied"), reason.map(masked))
                }
                Answer::Halt { reason } => {
                    by_person(verdict, Effect::Halt, template!("person-halted"), reason.map(masked))
                }
                Answer::Cancelled if halted.is_cancelled() => {}
                Answer::TimedOut | Answer::Cancelled => {
                    refuse(verdict, Effect::Deny, Decider::NoAnswer, &template!("unanswered"))
                }
            }
        }
        Ok(())
    }

    /// One answer that halts ends the wait for the others.
    async fn wait(
        &self,
        Awaited { question, is_taken_over }: &Awaited,
        limit: Duration,
        halted: &CancellationToken,
    ) -> Result<Answer, StoreError> {
        let plan = self.journal.plan();
        let limit = if *is_taken_over { limit.min(question.time_left()) } else { limit };
        let (span, since) = (plan.span.child("ask"), Instant::now());
        let _waiting = Tracked::new(&self.metrics.waiting_questions);
        tracing::info!("question {} waits for an answer: toolgate approvals list", question.id);
        span.set("toolgate.question", question.id.to_string())
            .set_text("toolgate.rule", question.rule.as_deref().unwrap_or_default());
        let otherwise = async {
            tokio::select! {
                () = tokio::time::sleep(limit) => Answer::TimedOut,
                () = halted.cancelled() => Answer::Cancelled,
                () = self.session.stopped() => Answer::Halt { reason: self.session.stop().map(|halt| halt.reason) },
            }
        };
        let answer = question.wait(self.journal.store(), &plan.stamp, otherwise).await?;
        if let Answer::Halt { .. } = answer {
            halted.cancel();
        }
        let kind = answer.name();
        span.set_text("toolgate.answer", kind);
        let labels = [label("agent", &plan.who.agent), label("answer", kind)];
        self.metrics.answer_duration.record(since.elapsed().as_secs_f64(), &labels);
        Ok(answer)
    }
}

pub(super) fn by_person(verdict: &mut Verdict, effect: Effect, what: String, reason: Option<String>) {
    match reason {
        Some(reason) => verdict.decide(effect, Decider::Person, Some(format!("{what}: {reason}"))),
        None => refuse(verdict, effect, Decider::Person, &what),
    }
}

/// Keeps the reason for asking, which tells the model what to avoid.
pub(super) fn refuse(verdict: &mut Verdict, effect: Effect, by: Decider, why: &str) {
    let reason =
        verdict.reason.as_ref().map_or_else(|| why.to_owned(), |asked_for| format!("{why}; {asked_for}"));
    verdict.decide(effect, by, Some(reason));
}

fn time_limit(plan: &Plan, is_streamed: bool) -> Duration {
    let patience = plan.caller.patience.mul_f64(SHARE_OF_PATIENCE).saturating_sub(plan.started.elapsed());
    if is_streamed { plan.config.approval_timeout } else { plan.config.approval_timeout.min(patience) }
}
