//! Storing a round's verdicts. This is the only place that makes a [`Permit`].

use super::journal::Journal;
use super::{approved, events, notes, state};
use crate::gate::failure::Failure;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::Outcome;
use crate::gate::rounds::{Notice, Rounds};
use crate::json::JsonBuf;
use crate::store::Stored;
use crate::wire::reply::Round;

/// A call whose allow is on disk, written afresh from the input that was judged, or a question that is on disk. A reply takes
/// no other call.
pub(in crate::gate) struct Permit(JsonBuf);

/// What a round adds to the reply.
pub(in crate::gate) struct Recorded {
    pub notices: Stored<Vec<Notice>>,
    /// One for each call of the round, and `None` for a call that is not released.
    pub permits: Vec<Option<Permit>>,
    /// The gateway's own calls, which put a question in the agent's screen.
    pub own_calls: Vec<Permit>,
}

impl Permit {
    pub fn into_call(self) -> JsonBuf {
        self.0
    }
}

/// One commit holds the verdicts and all by which later requests are restored.
pub(in crate::gate) async fn round(
    journal: &Journal,
    upstream: &UpstreamChoice,
    rounds: &mut Rounds<'_>,
    round: &Round,
    outcomes: &mut [Outcome],
    is_streamed: bool,
) -> Result<Recorded, Failure> {
    let plan = journal.plan();
    let span = plan.span.child("record");
    outcomes.iter().flat_map(Outcome::calls).for_each(|(call, verdict)| verdict.add_to(&span, call));
    let mut changes = events::of_round(plan, upstream, round, outcomes);
    if let Some((halt, reference)) = outcomes.iter().find_map(|own| Some((own.halt.as_ref()?, own.reference)))
    {
        changes.push(events::halt(plan, halt).in_round(reference).into());
        changes.extend(state::of_halt(plan, halt));
        // The agent would keep a notice as its title or its summary.
        if plan.caller.is_side_request() {
            journal.record(changes, ()).await?;
            return Err(Failure::Halted(halt.reason.clone()));
        }
    }
    let mut notices = Vec::new();
    for (choice, outcome) in outcomes.iter().enumerate() {
        changes.extend(state::of_round(rounds, upstream, round, outcome, is_streamed));
        changes.extend(notes::of_round(plan, &rounds.standing, round, outcome));
        changes.extend(approved::of_round(plan, outcome));
        changes.extend(outcome.posed.iter().flat_map(|posed| posed.changes.iter().cloned()));
        notices.extend(rounds.notices(choice, outcome, outcome.lines(plan)));
    }
    outcomes.iter_mut().for_each(|outcome| outcome.drop_refused_inputs(plan.api));
    if changes.is_empty() {
        journal.flush().await;
    }
    let notices = journal.record(changes, notices).await?;
    let calls = outcomes.iter().flat_map(|outcome| outcome.released(plan.api));
    let own_calls = outcomes.iter().flat_map(|outcome| &outcome.posed).flat_map(|posed| posed.calls.clone());
    Ok(Recorded {
        notices,
        permits: calls.map(|call| call.map(Permit)).collect(),
        own_calls: own_calls.map(Permit).collect(),
    })
}
