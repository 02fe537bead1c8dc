//! A web search that the agent has the provider run: each page that it opens is judged as a fetch.

use futures_util::future::join_all;

use super::ask::Asker;
use super::call;
use super::rules::Rules;
use crate::engine::{Decider, Verdict};
use crate::gate::failure::Failure;
use crate::gate::held::HeldCall;
use crate::gate::outcome::Outcome;
use crate::gate::record::{events, state};
use crate::gate::reply::ReplyWriter;
use crate::gate::rounds::Rounds;
use crate::policy::Effect;
use crate::store::{Store, StoreError};
use crate::templates::template;
use crate::wire::reply::{Call, Choice, Round};
use crate::wire::services::{SEARCH_TOOL, search_fetches};

pub(super) async fn judge(
    asker: &Asker<'_>,
    rounds: &mut Rounds<'_>,
    reply: &mut ReplyWriter,
) -> Result<(), Failure> {
    let Asker { journal, hooks, rules, upstream, .. } = asker;
    let (plan, mut calls) = (rounds.plan, Vec::new());
    let _span = plan.span.child("judge");
    for fetch in search_fetches(rounds.history.request())? {
        if !was_released(rules, journal.store(), &fetch).await? {
            calls.push(fetch);
        }
    }
    let judge = |fetch| async move { call::judge(rules, hooks, fetch, &mut HeldCall::default()).await };
    let mut verdicts = join_all(calls.iter().map(judge)).await;
    rules.add_trails(&mut verdicts).await;
    let mut outcome = Outcome::new(Choice { calls, ..Choice::default() }, verdicts);
    let (mut round, is_observing) = (Round::default(), plan.is_observing());
    let has_refusal = outcome.verdicts.iter().any(|verdict| verdict.effect >= Effect::Deny);
    if !is_observing && !has_refusal {
        asker.settle(rounds, &round, 0, &mut outcome, reply).await?;
    }
    // The search leaves as it came, or not at all.
    for verdict in &mut outcome.verdicts {
        if verdict.effect < Effect::Deny && verdict.rewrite.is_some() {
            verdict.decide(Effect::Deny, Decider::Hook, Some(template!("bad-rewrite")));
        }
    }
    let refusal = outcome.verdicts.iter().find(|verdict| verdict.effect >= Effect::Deny);
    let refusal = refusal.filter(|_| !is_observing).map(Verdict::explanation);
    match &refusal {
        Some(reason) => {
            for verdict in outcome.verdicts.iter_mut().filter(|verdict| verdict.effect < Effect::Deny) {
                verdict.rule = None;
                verdict.decide(Effect::Deny, Decider::Halt, Some(reason.clone()));
            }
        }
        None => round.provider_tools.push(SEARCH_TOOL.to_owned()),
    }
    let events = events::of_round(plan, upstream, &round, &[outcome]);
    if is_observing {
        journal.note(events).await;
    } else {
        journal.record(events, ()).await?;
    }
    refusal.map_or(Ok(()), |reason| Err(Failure::Forbidden(template!("search-denied", reason = reason))))
}

/// Whether a call to this host has been released lately, and the rules do not deny this page.
async fn was_released(rules: &Rules<'_>, store: &Store, fetch: &Call) -> Result<bool, StoreError> {
    let verdict = rules.verdict(fetch, &fetch.input).await;
    if verdict.effect >= Effect::Deny {
        return Ok(false);
    }
    let releases = store.recall(state::page_keys(rules.plan, &verdict)).await?;
    Ok(releases
        .iter()
        .any(|release| release.value.parse().is_ok_and(|until: u64| until > state::unix_time())))
}
