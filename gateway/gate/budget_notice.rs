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
    let told = journal.store().recall(warnings.iter().map(|own| key_of(plan, own)).collect()).await?;
    for warning in warnings {
        let key = key_of(plan, &warning);
        if told.iter().any(|record| record.key == key) {
            continue;
        }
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

/// A budget that has been raised is another one.
fn key_of(plan: &Plan, BudgetWarning { period, unit, limit, pool, resets, .. }: &BudgetWarning) -> Key {
    let builder = Key::builder(Key::BUDGET_NOTICE, &plan.who.principal).with(period).with(resets);
    builder.with([*unit as u8]).with(limit.to_be_bytes()).with(pool.as_deref().unwrap_or_default()).finish()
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
