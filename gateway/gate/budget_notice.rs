//! Telling a person that a budget of theirs is nearly spent, once for each budget and period.

use super::outcome::Outcome;
use super::plan::Plan;
use super::record::Journal;
use super::reload_notice::room_for_warning;
use super::rounds::Rounds;
use crate::conversation::Key;
use crate::event::{BudgetUnit, BudgetWarning, Id, dollars};
use crate::store::{Change, StateRecord, StoreError};

/// Adds the notices to a round. One that has no room for them leaves them to a later reply.
pub(super) async fn tell(
    journal: &Journal,
    rounds: &mut Rounds<'_>,
    outcomes: &mut [Outcome],
) -> Result<(), StoreError> {
    let Some(outcome) = room_for_warning(rounds, outcomes) else { return Ok(()) };
    let (plan, warnings) = (rounds.plan, std::mem::take(&mut rounds.budget_warnings));
    let keys: Vec<_> = warnings.iter().map(|own| keys_of(plan, own)).collect();
    let told = journal.store().recall(keys.concat()).await?;
    for (warning, keys) in warnings.into_iter().zip(keys) {
        let is_told = told.iter().any(|record| keys.contains(&record.key));
        let Some(key) = keys.last().copied().filter(|_| !is_told) else { continue };
        // Of requests that get here together, on any replica, only one finds its own value in the store afterwards.
        let value = format!("{} {}", warning.resets, Id::random());
        let mark = StateRecord { value: value.clone(), ..plan.state(key, &true) };
        let (line, event) = (line(&warning), plan.event(warning).in_round(outcome.reference));
        let changes = vec![Change::EventOnce(mark.clone(), event.serialize()), Change::RememberFirst(mark)];
        if journal.store().commit(changes).await?.get(&key) == Some(&value) {
            outcome.warnings.push(line);
        }
    }
    Ok(())
}

/// Those of the marks that keep the notice from this reply, with its own last. A budget that was raised is a new one.
fn keys_of(plan: &Plan, BudgetWarning { period, unit, limit, pool, resets, .. }: &BudgetWarning) -> Vec<Key> {
    let budget = Key::builder(Key::BUDGET_NOTICE, &plan.who.principal).with(period).with(resets);
    let budget =
        budget.with([*unit as u8]).with(limit.to_be_bytes()).with(pool.as_deref().unwrap_or_default());
    // Such a run does not print the notice, so it must not use up the one that the person will see.
    let is_headless = plan.caller.profile.prints_only_last_text(&plan.headers);
    let headless = is_headless.then(|| budget.clone().with("headless").finish());
    [budget.finish()].into_iter().chain(headless).collect()
}

fn line(BudgetWarning { period, unit, limit, used, pool, resets }: &BudgetWarning) -> String {
    let whose = match pool {
        Some(group) => format!("The group {group} has used at least 80% of its"),
        None => "You have used at least 80% of your".to_owned(),
    };
    let amounts = match unit {
        BudgetUnit::Tokens => format!("{used} of {limit} tokens"),
        BudgetUnit::Usd => format!("{} of {}", dollars(Some(*used)), dollars(Some(*limit))),
    };
    format!(
        "{whose} {period} budget: {amounts}. Turns are halted once it is spent. It resets on {resets} at 00:00 UTC."
    )
}
