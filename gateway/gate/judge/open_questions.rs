//! What becomes of a request's questions if it ends before their answers.

use std::sync::Arc;
use std::time::Instant;

use tokio::task::spawn_blocking;

use crate::approvals::{Answer, Question};
use crate::engine::Decider;
use crate::event::Stamp;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::Outcome;
use crate::gate::record::{Journal, events};
use crate::policy::Effect;
use crate::store::{Store, StoreError};
use crate::wire::reply::{Choice, Round};

/// Dropped with the request, it records that nothing was released. The questions are cancelled, unless the cause is that a
/// replica stops.
pub(super) struct OpenQuestions<'a> {
    journal: &'a Journal,
    upstream: &'a Arc<UpstreamChoice>,
    round: &'a Round,
    since: Instant,
    /// With the round as it is logged without their answers. `None` once they have come.
    waiting: Option<(Vec<Question>, Outcome)>,
}

impl<'a> OpenQuestions<'a> {
    pub fn new(
        journal: &'a Journal,
        upstream: &'a Arc<UpstreamChoice>,
        (round, outcome): (&'a Round, &Outcome),
        questions: Vec<Question>,
    ) -> Self {
        let choice = Choice { calls: outcome.choice.calls.clone(), ..Choice::default() };
        let outcome = Outcome {
            reference: outcome.reference,
            progress: outcome.progress.clone(),
            ..Outcome::new(choice, outcome.verdicts.clone())
        };
        Self { journal, upstream, round, since: Instant::now(), waiting: Some((questions, outcome)) }
    }

    pub fn answered(mut self) {
        self.waiting = None;
    }
}

impl Drop for OpenQuestions<'_> {
    fn drop(&mut self) {
        self.journal.add_wait(self.since.elapsed());
        let Some((questions, mut outcome)) = self.waiting.take() else { return };
        let (plan, log) = (self.journal.plan(), Arc::clone(self.journal.log()));
        let are_kept = plan.gateway.stopping.is_cancelled() && log.store().is_shared();
        let reason = match are_kept {
            true => "the replica stopped before the answer, and the question waits for the agent's retry",
            false => "the request ended before the answer",
        };
        for verdict in outcome.verdicts.iter_mut().filter(|verdict| verdict.effect < Effect::Deny) {
            verdict.decide(Effect::Deny, Decider::HangUp, Some(reason.to_owned()));
            // The retry's verdict is the one that follows from the answer.
            verdict.question.take_if(|_| are_kept);
        }
        let (stamp, plan, upstream) = (plan.stamp.clone(), Arc::clone(plan), Arc::clone(self.upstream));
        let round = Round { provider_tools: self.round.provider_tools.clone(), ..Round::default() };
        // The calls may be megabytes long, and are masked on their way into the log.
        let events = spawn_blocking(move || events::of_round(&plan, &upstream, &round, &[outcome]));
        self.journal.log().spawn(async move {
            log.note(events.await.unwrap_or_default()).await;
            for question in questions {
                let (left, state) = match are_kept {
                    true => (log.store().questions().leave(question.id).await, "left for another replica"),
                    false => (cancel(&question, log.store(), &stamp).await, "cancelled"),
                };
                match left {
                    Ok(()) => tracing::info!("question {} is {state}", question.id),
                    Err(error) => tracing::error!("question {} cannot be {state}: {error}", question.id),
                }
            }
        });
    }
}

/// A yes that it has had already is used up, so that no later request finds it.
async fn cancel(question: &Question, store: &Store, stamp: &Stamp) -> Result<(), StoreError> {
    if store.is_shared() {
        store.questions().claim(question.id).await?;
    }
    question.settle(store, stamp, &Answer::Cancelled, None).await.map(drop)
}
