//! What a person is asked, and the notice that says so.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::always;
use super::grants::grantable;
use super::rules::Rules;
use crate::approvals::Question;
use crate::audit::Origin;
use crate::engine::{Rewrite, Verdict, logged};
use crate::event::{Id, now, shortened, timestamp};
use crate::gate::call_summary::with_summary;
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::gate::run_watch::RunWatch;
use crate::policy::shell::join_quoted;
use crate::wire::reply::Call;

const MAX_SAID_BYTES: usize = 600;

/// The first question goes by the round's reference, so that a notice shows one id.
pub(super) async fn questions(rules: &Rules<'_>, outcome: &mut Outcome, limit: Duration) -> Vec<Question> {
    let (plan, mut previews) = (rules.plan, Vec::new());
    let asks: Vec<_> = outcome.asks().collect();
    for (call, verdict) in asks {
        previews.push(
            rules.previews(call, verdict.rewrite.as_ref().map_or(&call.input, Rewrite::shown_input)).await,
        );
    }
    let first = (outcome.progress.replies == 0 && !outcome.progress.has_asked).then_some(outcome.reference);
    let ids = first.into_iter().chain(std::iter::repeat_with(Id::random));
    let (reference, said) = (outcome.reference, outcome.said(plan.api));
    let said = match said.ceil_char_boundary(said.len().saturating_sub(MAX_SAID_BYTES)) {
        0 => said.trim().to_owned(),
        cut => format!("…{}", said[cut..].trim()),
    };
    let ask = |(((call, verdict), id), exhibits): (((&Call, &mut Verdict), Id), _)| {
        verdict.question = Some(id);
        let scopes = grantable(verdict).collect::<Option<BTreeSet<_>>>().filter(|scopes| !scopes.is_empty());
        let not_remembered = match &scopes {
            _ if !plan.caller.has_session => Some(
                "the agent sends no session id; `toolgate run` or the header x-toolgate-session gives it one",
            ),
            None => Some("part of the call is computed, cannot be read, or is a toolgate key"),
            Some(_) => None,
        };
        let input = verdict.rewrite.as_ref().map_or(&call.input, Rewrite::shown_input);
        let offer = always::offer(plan, verdict);
        Question {
            id,
            time: now(),
            expires: timestamp(SystemTime::now() + limit),
            principal: plan.who.principal.clone(),
            agent: plan.who.agent.clone(),
            session: plan.who.session.clone(),
            sub_agent: plan.who.sub_agent.clone(),
            parent: plan.who.parent.clone(),
            reference,
            is_in_agent: false,
            trace: plan.span.ids(),
            cwd: plan.caller.place.cwd.clone(),
            run: RunWatch::of(plan).map(|run| run.0),
            tool: call.name.clone(),
            input: logged(input),
            exhibits,
            is_rewritten: verdict.rewrite.as_ref().is_some_and(Rewrite::is_by_hook),
            said: said.clone(),
            actions: verdict.actions.clone(),
            approvers: verdict.raised.approvers.iter().cloned().collect(),
            excludes_asker: verdict.raised.excludes_asker,
            rule: verdict.rule.clone(),
            reason: verdict.explanation(),
            trail: verdict.trail.iter().cloned().map(Origin::from).collect(),
            remembers: scopes.filter(|_| not_remembered.is_none()).into_iter().flatten().collect(),
            not_remembered: not_remembered.map(str::to_owned),
            not_always: offer.as_ref().err().cloned(),
            always: offer.ok(),
        }
    };
    outcome.asks().zip(ids).zip(previews).map(ask).collect()
}

/// The notice that says where to answer.
pub(super) fn line(plan: &Plan, call: &Call, verdict: &Verdict, id: Id) -> String {
    let console = plan.gateway.console(&plan.config);
    let location = &plan.config.location;
    let config = match location.is_named {
        _ if !plan.identity.is_local() => {
            format!(" --gateway {console}")
        }
        true => format!(" --config {}", join_quoted(&[&location.path.to_string_lossy()])),
        false => String::new(),
    };
    let from = match (verdict.raised.approvers.first(), verdict.raised.excludes_asker) {
        (Some(groups), true) => format!(" from another person in {}", groups.join(" or ")),
        (Some(groups), false) => format!(" from {}", groups.join(" or ")),
        (None, true) => " from an admin other than you".to_owned(),
        (None, false) => String::new(),
    };
    // A notice is cut at its end, where the command stands.
    let why = shortened(&verdict.explanation(), 300);
    let waits =
        with_summary(format!("{} waits for approval{from}: {why}", verdict.tool), plan, call, verdict);
    format!(
        "{waits}. Answer at {console}/questions/{id} or run `toolgate approvals allow {id}{config}`, or the same with `deny`."
    )
}
