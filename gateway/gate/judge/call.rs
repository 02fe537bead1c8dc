//! Judging one call: its secrets put back, then rules, hooks, and rules again after a rewrite.

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Map, Value};

use super::put_back;
use super::rules::{NoRuling, Rules};
use crate::conversation::questions::is_forged;
use crate::engine::{Decider, Judgement, Rewrite, Verdict};
use crate::gate::held::{HeldCall, HookReplies};
use crate::gate::hooks::{RequestHooks, jobs};
use crate::hooks::{EventKind, HookEvent, MergedReply, ToolUse};
use crate::policy::Effect;
use crate::policy::action::{Part, Scope};
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::exception::AskedAction;
use crate::templates::template;
use crate::wire::reply::{Call, Input};

/// Bounds the hooks' input that exists at one time, by the work of making it.
const MAX_OPEN_HOOK_WORK: usize = 8 << 20;

pub(super) async fn judge(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    held: &mut HeldCall,
) -> Verdict {
    if let Some(refusal) = &held.refusal {
        return refusal.verdict();
    }
    if is_forged(&rules.plan.caller.profile, call) {
        return Verdict::refused(&call.name, template!("forged-question"));
    }
    // Rules can read a list as the input of an unknown tool, but not every API can carry one to the agent.
    let is_list = matches!(&call.input, Input::Json(text) if text.trim_start().starts_with('['));
    if is_list && !call.cut_off && rules.plan.api.with_input(call.json.view(), &call.input).is_none() {
        return Verdict::refused(&call.name, template!("not-an-object"));
    }
    if call.cut_off {
        let actions = rules.verdict(call, &call.input).await.actions;
        return Verdict { actions, ..Verdict::refused(&call.name, template!("cut-off")) };
    }
    let verdict = judge_with_secrets(rules, hooks, call, &mut held.hook_replies).await;
    verdict.unwrap_or_else(|why| Verdict::refused(&call.name, why.to_string()))
}

async fn judge_with_secrets(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    replies: &mut HookReplies,
) -> Result<Verdict, NoRuling> {
    let survey = rules.survey(call).await?;
    if survey.as_ref().is_some_and(|own| own.breaks_out) {
        return Ok(Verdict::refused(&call.name, template!("cannot-put-back")));
    }
    let input = survey.as_ref().and_then(|own| own.input.as_ref()).unwrap_or(&call.input);
    let mut verdict = judge_input(rules, hooks, call, input, replies).await;
    if put_back::may_send_file(rules.plan, &verdict) && Box::pin(rules.survey_files(call)).await?.is_some() {
        let earlier = verdict.hook_events;
        verdict = Box::pin(judge_input(rules, hooks, call, input, replies)).await;
        verdict.hook_events.splice(..0, earlier);
    }
    if let Some(survey) = &survey {
        put_back::finish(rules.plan, call, survey, &mut verdict);
    }
    Ok(verdict)
}

/// `input` is the call's, with the values of its secrets.
async fn judge_input(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    input: &Input,
    replies: &mut HookReplies,
) -> Verdict {
    if !rules.plan.config.hooks.has(EventKind::PreToolUse) {
        return rules.verdict(call, input).await;
    }
    let mut hook_events = Vec::new();
    let verdict = Box::pin(judge_with_hooks(rules, hooks, call, input, replies, &mut hook_events)).await;
    Verdict { hook_events, ..verdict.unwrap_or_else(|why| Verdict::refused(&call.name, why.to_string())) }
}

/// Lets PermissionRequest hooks answer an ask. Whatever they leave open goes to a person.
pub(super) async fn request_permission(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    verdict: &mut Verdict,
) {
    if let Err(why) = Box::pin(ask_hooks(rules, hooks, call, verdict)).await {
        verdict.rule = None;
        verdict.decide(Effect::Deny, Decider::Input, Some(why.to_string()));
    }
    if let Some(survey) = rules.survey_of(call) {
        put_back::finish(rules.plan, call, &survey, verdict);
    }
}

/// Hooks run unless `kept` has their replies to the same call, and then it gets them.
async fn judge_with_hooks(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    input: &Input,
    kept: &mut HookReplies,
    log: &mut Vec<crate::event::Event>,
) -> Result<Verdict, NoRuling> {
    let (judgement, _held) = rules.judge(call, input).await?;
    if judgement.parts.iter().any(|verdict| verdict.effect >= Effect::Deny) {
        return Ok(judgement.verdict());
    }
    let all: Vec<_> = (0..judgement.parts.len()).collect();
    let replies = match kept.take().filter(|own| own.len() == all.len()) {
        Some(replies) => replies,
        None => run_hooks(rules, hooks, call, &judgement, all, EventKind::PreToolUse, log).await?.into(),
    };
    *kept = Some(Arc::clone(&replies));
    let (own, own_replies) = (Arc::clone(&judgement), Arc::clone(&replies));
    let heed = move |budget: &Budget| own.resume(budget).and_then(|()| heed_all(&own, &own_replies, budget));
    let mut verdict = rules.queue.within_budget(heed).await??;
    if verdict.effect < Effect::Deny && replies.iter().any(|reply| reply.input.is_some()) {
        let after = rewrite(rules, call, &judgement, &replies, &verdict).await?;
        let later_rule =
            after.ruling.clone().and_then(|(_, found)| found).filter(|_| after.by == Decider::Rule);
        verdict = Verdict { ruling: verdict.ruling, later_rule, ..after };
    }
    verdict.context = replies.iter().flat_map(|reply| &reply.context).cloned().collect();
    verdict.context.dedup();
    Ok(verdict)
}

async fn ask_hooks(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    verdict: &mut Verdict,
) -> Result<(), NoRuling> {
    let input = verdict.rewrite.as_ref().map_or(&call.input, |rewrite| &rewrite.input);
    let (judgement, _held) = rules.judge(call, input).await?;
    // A rewrite may have moved the parts.
    let is_asking = |at: &usize| {
        verdict.rewrite.as_ref().is_some_and(Rewrite::is_by_hook) || verdict.asking_parts.contains(at)
    };
    let asking: Vec<_> = (0..judgement.parts.len()).filter(is_asking).collect();
    let log = &mut verdict.hook_events;
    let replies =
        run_hooks(rules, hooks, call, &judgement, asking.clone(), EventKind::PermissionRequest, log).await?;
    let mut rewrites = vec![None; judgement.parts.len()];
    let mut answers = Vec::new();
    for (at, reply) in asking.into_iter().zip(replies) {
        let may_decide = |effect: &Effect| *effect > Effect::Allow || !verdict.raised.needs_approver();
        let effect = reply.effect_on(&verdict.raised.layers).filter(may_decide).unwrap_or(Effect::Ask);
        answers.push((effect, reply.reason()));
        rewrites[at] = reply.input;
    }
    match answers.into_iter().max_by_key(|(effect, _)| *effect) {
        None | Some((Effect::Ask, _)) => {}
        Some((Effect::Allow, _)) if rewrites.iter().any(Option::is_some) => {
            let Some(rewrite) = write_back(rules, call, &judgement, rewrites).await? else {
                verdict.decide(Effect::Deny, Decider::Hook, Some(template!("bad-rewrite")));
                return Ok(());
            };
            let after =
                rules.judge_rewrite(call, &rewrite.input, &judgement, |own, _| Ok(own.verdict())).await;
            allow_rewritten(
                verdict,
                rewrite,
                after.unwrap_or_else(|why| Verdict::refused(&call.name, why.to_string())),
            );
        }
        Some((Effect::Allow, _)) => verdict.decide(Effect::Allow, Decider::Hook, None),
        Some((effect, reason)) => {
            verdict.decide(effect, Decider::Hook, reason.or_else(|| Some(template!("hook"))))
        }
    }
    Ok(())
}

/// A PermissionRequest hook has said yes to another input, and `after` is what the rules say to that.
fn allow_rewritten(verdict: &mut Verdict, rewrite: Rewrite, after: Verdict) {
    let asks_others = after.raised.needs_approver() || !after.raised.layers.is_subset(&verdict.raised.layers);
    match after.effect {
        Effect::Ask if asks_others => {
            (verdict.asked, verdict.rule, verdict.reason) = (after.asked, after.rule, after.reason);
            verdict.asked_by_rule.push(None);
            verdict.raised.add(&after.raised);
            verdict.ask_reasons.extend(after.ask_reasons);
        }
        Effect::Allow | Effect::Ask => verdict.decide(Effect::Allow, Decider::Hook, None),
        effect => {
            (verdict.rule, verdict.later_rule) = (after.rule, after.ruling.and_then(|(_, found)| found));
            verdict.decide(effect, after.by, after.reason);
        }
    }
    (verdict.actions, verdict.rewrite) = (after.actions, Some(rewrite));
}

/// What the hooks say to each of `parts`. Their runs are added to `log`.
async fn run_hooks(
    rules: &Rules<'_>,
    hooks: &RequestHooks,
    call: &Call,
    judgement: &Arc<Judgement>,
    parts: Vec<usize>,
    kind: EventKind,
    log: &mut Vec<crate::event::Event>,
) -> Result<Vec<MergedReply>, NoRuling> {
    let dearest = parts.iter().map(|at| judgement.hook_work(*at)).max().unwrap_or_default();
    let names = Arc::new((call.id.clone(), call.name.clone()));
    let of_part = |at: usize| {
        let (plan, own, names) = (Arc::clone(rules.plan), Arc::clone(judgement), Arc::clone(&names));
        let make_jobs = move || {
            let (native_input, parts) = (&own.reading.input, &own.reading.parts[at..=at]);
            let used = ToolUse { id: &names.0, native_name: &names.1, native_input, parts };
            jobs(
                &plan,
                if kind == EventKind::PreToolUse { HookEvent::Call(used) } else { HookEvent::Ask(used) },
            )
        };
        async move {
            let runs = hooks.run_jobs(rules.queue.costing(judgement.hook_work(at), make_jobs).await?).await;
            let reply = MergedReply::new(&runs, &judgement.reading.parts[at].input);
            Ok::<_, NoRuling>((reply, hooks.audit_events(&runs).collect::<Vec<_>>()))
        }
    };
    let at_once = (MAX_OPEN_HOOK_WORK / dearest.max(1)).max(1);
    let done: Vec<_> = stream::iter(parts).map(of_part).buffered(at_once).try_collect().await?;
    let (replies, events): (_, Vec<_>) = done.into_iter().unzip();
    log.extend(events.into_iter().flatten());
    Ok(replies)
}

/// The call with each part's new input. `None` if it cannot hold them.
async fn write_back(
    rules: &Rules<'_>,
    call: &Call,
    judgement: &Arc<Judgement>,
    inputs: Vec<Option<Map<String, Value>>>,
) -> Result<Option<Rewrite>, NoRuling> {
    let work = (0..inputs.len()).map(|at| judgement.hook_work(at)).sum();
    let own = Arc::clone(judgement);
    let input = rules.queue.costing(work, move || own.reading.write_back(inputs)).await?;
    Ok(input.and_then(|input| {
        Some(Rewrite { call: rules.plan.api.with_input(call.json.view(), &input)?, input, concealed: None })
    }))
}

/// The verdict of the rules and the hooks together. `replies` has what the hooks said to each part.
fn heed_all(judgement: &Judgement, replies: &[MergedReply], budget: &Budget) -> Result<Verdict, OverBudget> {
    let mut verdicts = judgement.parts.clone();
    // By a rewrite, one part may have become several. A program keeps the parts that it had.
    let replies = replies.iter().cycle().take(if replies.len() == 1 { usize::MAX } else { replies.len() });
    for ((verdict, part), reply) in verdicts.iter_mut().zip(&judgement.reading.parts).zip(replies) {
        heed(verdict, part, reply, budget)?;
    }
    Ok(judgement.combine(&verdicts))
}

/// A hook can make a verdict stricter. The one thing that it can lift is the default of asking.
fn heed(verdict: &mut Verdict, part: &Part, merged: &MergedReply, budget: &Budget) -> Result<(), OverBudget> {
    let Some(effect) = merged.effect_on(&verdict.raised.layers) else { return Ok(()) };
    let replaces_default = verdict.by == Decider::Default && verdict.effect <= Effect::Ask;
    if effect > verdict.effect || replaces_default {
        let reason = merged.reason().or_else(|| (effect > Effect::Allow).then(|| template!("hook")));
        verdict.rule = None;
        verdict.ask_reasons.clear();
        verdict.decide(effect, Decider::Hook, reason);
    }
    if effect == Effect::Ask {
        verdict.add_ask_reason(&merged.reason().unwrap_or_else(|| template!("hook")));
        verdict.asked.extend(scopes(part, budget)?);
        // An exception lifts a rule, and never a hook's question.
        verdict.asked_by_rule.push(None);
        verdict.raised.layers.extend(&merged.layers);
    }
    Ok(())
}

/// `before` is the verdict on the `original`.
async fn rewrite(
    rules: &Rules<'_>,
    call: &Call,
    original: &Arc<Judgement>,
    replies: &Arc<[MergedReply]>,
    before: &Verdict,
) -> Result<Verdict, NoRuling> {
    let inputs = replies.iter().map(|reply| reply.input.clone()).collect();
    let Some(rewrite) = write_back(rules, call, original, inputs).await? else {
        let reason = Some(template!("bad-rewrite"));
        return Ok(Verdict { effect: Effect::Deny, by: Decider::Hook, rule: None, reason, ..before.clone() });
    };
    let (replies, had_asked) = (Arc::clone(replies), before.effect == Effect::Ask);
    let heed = move |judgement: Judgement, budget: &Budget| {
        let mut verdict = heed_all(&judgement, &replies, budget)?;
        // A grant is for what runs, whichever input raised the question.
        for part in judgement.reading.parts.iter().filter(|_| had_asked) {
            verdict.asked.extend(scopes(part, budget)?);
        }
        Ok(verdict)
    };
    let mut after = match rules.judge_rewrite(call, &rewrite.input, original, heed).await {
        Ok(after) => after,
        Err(why) => {
            return Ok(Verdict { rewrite: Some(rewrite), ..Verdict::refused(&call.name, why.to_string()) });
        }
    };
    if had_asked {
        after.raised.add(&before.raised);
        // An exception is for what runs, so it can answer only the rules that ask about that too.
        let asks_again =
            |own: &AskedAction| after.asked_by_rule.iter().flatten().any(|new| new.rule == own.rule);
        if !before.asked_by_rule.iter().all(|own| own.as_ref().is_some_and(asks_again)) {
            after.asked_by_rule.push(None);
        }
        after.ask_reasons.extend_from_slice(&before.ask_reasons);
    }
    let strictest = if before.rank() > after.rank() { before.clone() } else { after.clone() };
    Ok(Verdict {
        actions: after.actions,
        asked: after.asked,
        asked_by_rule: after.asked_by_rule,
        exceptions: before
            .exceptions
            .iter()
            .cloned()
            .chain(after.exceptions)
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect(),
        raised: after.raised,
        ask_reasons: after.ask_reasons,
        rewrite: Some(rewrite),
        ..strictest
    })
}

fn scopes(part: &Part, budget: &Budget) -> Result<Vec<Option<Scope>>, OverBudget> {
    part.scopes(part.actions.iter().filter(|action| !action.inferred), budget)
}
