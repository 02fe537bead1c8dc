//! The phase that ends a turn with nothing forwarded: for a loop, a stop, a spent budget or a sub-agent's halt.

use super::admit::check_budgets;
use super::outcome::{Halt, HaltCause};
use super::record::{Journal, events};
use super::rounds::Rounds;
use super::sessions::OpenSession;
use crate::store::{Change, StoreError};
use crate::templates::template;

/// `by_hook` is what reviewing the prompts and the results came to.
pub(super) async fn check(
    journal: &Journal,
    session: &OpenSession<'_>,
    rounds: &mut Rounds<'_>,
    by_hook: Option<Halt>,
) -> Result<Option<Halt>, StoreError> {
    let plan = journal.plan();
    let _span = plan.span.child("check_loops");
    let spent = check_budgets(plan, journal.log(), &mut rounds.budget_warnings).await?;
    // A stop and a budget are no verdicts of the policy, so they hold in observe mode too.
    if plan.is_observing() || !plan.purpose.generates() {
        journal.add(rounds.find_loop(None).map(|halt| events::halt(plan, &halt).into()));
        return Ok(session.stop().or(spent));
    }
    let of_sub_agent = take_halt_of_sub_agent(journal, rounds).await?;
    Ok(session.stop().or(by_hook).or(spent).or(of_sub_agent).or_else(|| rounds.find_loop(None)))
}

/// A sub-agent's halt holds for the turn that started it, retries included, and is dropped once that is over.
async fn take_halt_of_sub_agent(journal: &Journal, rounds: &Rounds<'_>) -> Result<Option<Halt>, StoreError> {
    let Some((key, reason)) = &rounds.records.halt_from_below else { return Ok(None) };
    if rounds.history.is_mid_turn {
        return Ok(Some(Halt {
            cause: HaltCause::SubAgent,
            reason: template!("sub-agent", reason = reason),
        }));
    }
    journal.store().commit(vec![Change::Forget(*key)]).await?;
    Ok(None)
}
