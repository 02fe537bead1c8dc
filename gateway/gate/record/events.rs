//! The audit events of a round. No I/O.

use std::time::Duration;

use crate::event::{self, Event};
use crate::gate::failure::Failure;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::{self, Halt, Outcome};
use crate::gate::plan::Plan;
use crate::gate::titles;
use crate::store::{Change, ExceptionChange, trail_record};
use crate::wire::reply::Round;

/// The verdicts, each after the runs of its hooks.
pub(in crate::gate) fn of_round(
    plan: &Plan,
    upstream: &UpstreamChoice,
    round: &Round,
    outcomes: &[Outcome],
) -> Vec<Change> {
    let (place, mut events, mut passages) = (&plan.caller.place, Vec::new(), Vec::new());
    events.extend(
        round.provider_tools.iter().map(|tool| plan.event(event::ProviderTool { tool: tool.clone() })),
    );
    for outcome in outcomes {
        events.extend(outcome.events.iter().map(|event| event.clone().in_round(outcome.reference)));
        for ((call, verdict), number) in outcome.calls().zip(1_usize..) {
            let with_number = |mut event: Event| {
                event.header.call_number = Some(number);
                event.in_round(outcome.reference)
            };
            events.extend(verdict.hook_events.iter().cloned().map(with_number));
            if !outcome.logs(number - 1) {
                continue;
            }
            let told = outcome::refusal(verdict).or_else(|| outcome::note(verdict));
            let mut event = plan.event(event::Verdict {
                told: told.filter(|_| !plan.is_observing()),
                client: plan.caller.client.clone(),
                cwd: place.cwd.clone(),
                project: place.root.clone().filter(|_| place.root != place.cwd),
                model: Some(upstream.model.clone()),
                groups: plan.identity.groups.clone(),
                api: Some(plan.api.name()),
                upstream: Some(upstream.target.name.clone()),
                ..verdict.logged(call)
            });
            event.header.question = verdict.question;
            passages.extend(trail_record(&plan.who, event.header.id, &verdict.trail));
            events.push(with_number(event));
        }
    }
    let allowed = outcomes.iter().flat_map(|own| own.verdicts.iter().filter(|verdict| own.releases(verdict)));
    let uses = allowed
        .flat_map(|own| &own.exceptions)
        .map(|own| Change::Exception(ExceptionChange::Use(own.id.clone())));
    let title = outcomes.first().and_then(|outcome| titles::of_answer(plan, outcome));
    events.into_iter().map(Change::from).chain(passages).chain(uses).chain(title).collect()
}

pub(in crate::gate) fn halt(plan: &Plan, halt: &Halt) -> Event {
    plan.event(event::Halt { model: plan.model.clone(), cause: halt.cause, reason: halt.reason.clone() })
}

/// For something that cannot be judged, and so is refused or, in observe mode, passes.
pub(in crate::gate) fn unjudgeable(plan: &Plan, failure: &Failure, is_refused: bool) -> Change {
    failure.event(&plan.stamp, &plan.who.principal, &plan.target, is_refused).about(&plan.who).into()
}

/// To the microsecond.
pub(in crate::gate) fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
