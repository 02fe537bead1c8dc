//! "Always allow": offering it with a question, and answering later asks with what it has stored.

use std::collections::BTreeSet;

use crate::approvals::exceptions::State;
use crate::approvals::{self, AlwaysOffer, Owner};
use crate::engine::{Decider, Verdict};
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::policy::Effect;
use crate::policy::exception::{AskedAction, ExceptionUse};
use crate::store::{Granted, Store, StoreError};

/// One reply's calls are not looked up beyond this.
const MAX_KEYS: usize = 1000;

/// The error says why it is not offered.
pub(super) fn offer(plan: &Plan, verdict: &Verdict) -> Result<AlwaysOffer, String> {
    let owner = owner(plan).ok_or("the agent has not told its project")?;
    AlwaysOffer::new(owner, &asked(verdict)?, &plan.config.scoping.always_allow, &plan.stamp)
}

/// What the session has been `granted` may cover the rest of a call.
pub(super) async fn answer(
    plan: &Plan,
    store: &Store,
    granted: Option<&Granted>,
    outcome: &mut Outcome,
) -> Result<(), StoreError> {
    let Some(owner) = owner(plan) else { return Ok(()) };
    let all = outcome.asks().flat_map(|(_, verdict)| asked(verdict).unwrap_or_default());
    let keys: Vec<_> = all.take(MAX_KEYS).map(|asked| owner.key(asked)).collect();
    if keys.is_empty() {
        return Ok(());
    }
    let session = plan.caller.has_session.then(|| plan.who.session.clone());
    let mut stored = store.exceptions().with_keys(keys, session).await?;
    stored.retain(|own| State::of(own, &plan.config.scoping.always_allow).holds());
    for (_, verdict) in outcome.asks() {
        let mut used = Vec::new();
        let is_covered = |asked: &AskedAction| {
            let key = owner.key(asked);
            let found = stored.iter().find(|own| own.key == key);
            used.extend(found.map(|own| ExceptionUse {
                id: own.id.to_string(),
                rule: own.rule.clone(),
                source: None,
                reason: None,
            }));
            found.is_some() || granted.is_some_and(|granted| granted.contains(&asked.scope, &verdict.raised))
        };
        if asked(verdict).is_ok_and(|all| all.into_iter().all(is_covered)) && !used.is_empty() {
            verdict.exceptions.extend(used);
            verdict.decide(Effect::Allow, Decider::Exception, None);
        }
    }
    Ok(())
}

fn owner(plan: &Plan) -> Option<Owner<'_>> {
    Some(Owner { principal: &plan.who.principal, project: plan.caller.place.root.as_deref()? })
}

/// It is not empty. The error says why no exception may answer the ask.
fn asked(verdict: &Verdict) -> Result<BTreeSet<&AskedAction>, &'static str> {
    if !verdict.raised.is_left_to_asker() {
        return Err("its rule needs an answer each time");
    }
    let each = verdict
        .asked_by_rule
        .iter()
        .map(|own| own.as_ref().filter(|own| !approvals::KEY.is_match(&own.scope.path)));
    each.collect::<Option<BTreeSet<_>>>().filter(|all| !all.is_empty()).ok_or(
        "a hook asks, or the call is computed, cannot be read, is too long, or depends on what its script has done before",
    )
}
