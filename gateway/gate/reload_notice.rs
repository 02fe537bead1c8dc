//! Telling people, in their next reply, that a change of the configuration is not in force, or that trust has lapsed.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};

use arc_swap::ArcSwapOption;

use super::outcome::Outcome;
use super::plan::Plan;
use super::rounds::Rounds;
use crate::config::Invalid;
use crate::conversation::notice;

const MAX_CAUSE_CHARS: usize = 400;
/// Principals past this many are not told. `run` and the console still say it.
const MAX_TOLD: usize = 10_000;

/// The latest reload, if it has failed.
#[derive(Default)]
pub struct FailedReload(ArcSwapOption<Failure>);

struct Failure {
    error: Invalid,
    told: Mutex<HashSet<String>>,
}

impl FailedReload {
    /// After each reload. Saving the same fault again is no news.
    pub fn set(&self, error: Option<&Invalid>) {
        if self.0.load().as_ref().map(|last| &last.error) != error {
            self.0
                .store(error.map(|error| Arc::new(Failure { error: error.clone(), told: Mutex::default() })));
        }
    }

    /// Adds the notice to a round, once for each principal.
    pub(super) fn tell(&self, rounds: &Rounds<'_>, outcomes: &mut [Outcome]) {
        let (failure, plan) = (self.0.load(), rounds.plan);
        let Some(failure) = failure.as_ref() else { return };
        let Some(outcome) = room_for_warning(rounds, outcomes) else { return };
        let mut told = failure.told.lock().unwrap_or_else(PoisonError::into_inner);
        if told.len() < MAX_TOLD && told.insert(plan.who.principal.clone()) {
            outcome.warnings.push(line(plan, &failure.error));
        }
    }
}

/// Adds the notice to a round, once for each session.
pub(super) fn tell_of_lapsed_trust(rounds: &Rounds<'_>, outcomes: &mut [Outcome]) {
    let plan = rounds.plan;
    if plan.config.repositories.is_some()
        && let Some(outcome) = room_for_warning(rounds, outcomes)
    {
        outcome
            .warnings
            .extend(plan.config.repositories().iter().filter_map(|own| own.untold_lapse(&plan.who.session)));
    }
}

/// The round's outcome, if a person reads the reply, and a notice after the model's text takes nothing from it.
pub(super) fn room_for_warning<'o>(
    rounds: &Rounds<'_>,
    outcomes: &'o mut [Outcome],
) -> Option<&'o mut Outcome> {
    let (plan, [outcome]) = (rounds.plan, outcomes) else { return None };
    // A notice would hide why the model stopped short, and the agent would not have it go on.
    let may_end_in_notice =
        outcome.choice.is_finished && !plan.caller.profile.prints_only_last_text(&plan.headers);
    let has_room = rounds.takes_notices && (!outcome.verdicts.is_empty() || may_end_in_notice);
    (has_room && plan.caller.parent.is_none()).then_some(outcome)
}

fn line(plan: &Plan, error: &Invalid) -> String {
    let start = "The changed configuration is not in force, and the last good one still holds";
    // The cause names the gateway's files, and quotes them.
    if !plan.identity.is_local() {
        return format!("{start}. An admin can see why on the console's Policy page.");
    }
    let cause = error.headline();
    let cause = plan.current_stamp().masked(cause).replace('`', "'");
    notice::with_quote(&format!("{start}: "), &cause, MAX_CAUSE_CHARS)
}
