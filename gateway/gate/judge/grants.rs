//! Answering an ask with a yes that a person has had remembered, for the session or for good.

use super::always;
use crate::approvals;
use crate::engine::{Decider, Verdict};
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::policy::Effect;
use crate::policy::action::Scope;
use crate::store::{Store, StoreError};

pub(super) async fn answer(plan: &Plan, store: &Store, outcome: &mut Outcome) -> Result<(), StoreError> {
    if !outcome.has_asks() {
        return Ok(());
    }
    if !plan.caller.has_session {
        return Box::pin(always::answer(plan, store, None, outcome)).await;
    }
    let granted = approvals::granted(store, &plan.who).await?;
    for (_, verdict) in outcome.asks() {
        let is_granted =
            |scope: Option<Scope>| scope.is_some_and(|scope| granted.contains(&scope, &verdict.raised));
        if !verdict.asked.is_empty() && grantable(verdict).all(is_granted) {
            verdict.decide(Effect::Allow, Decider::Grant, None);
        }
    }
    Box::pin(always::answer(plan, store, Some(&granted), outcome)).await
}

/// What grants would have to cover. One that approvers gave is not the same as one that the asker gave.
pub(super) fn grantable(verdict: &Verdict) -> impl Iterator<Item = Option<Scope>> {
    let by: String = verdict
        .raised
        .approvers
        .iter()
        .map(|groups| format!(", approved by {}", groups.join(" or ")))
        .chain(verdict.raised.excludes_asker.then(|| ", approved by another person".to_owned()))
        .collect();
    let scopes =
        verdict.asked.iter().map(|scope| scope.clone().filter(|scope| !approvals::KEY.is_match(&scope.path)));
    scopes.map(move |scope| scope.map(|scope| Scope { tool: scope.tool + &by, ..scope }))
}
