//! What a round leaves in the store for the later requests of its conversation. No I/O.

use std::collections::BTreeSet;
use std::time::{Duration, SystemTime};

use super::runs::halted_run;
use crate::conversation::{Continuation, Exchange, Key, ReplyKeys, context_key, halt_key, reasoning_mark};
use crate::engine::Verdict;
use crate::event::Kind;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::{self, Halt, HaltCause, Outcome};
use crate::gate::owners;
use crate::gate::plan::Plan;
use crate::gate::rounds::Rounds;
use crate::hooks::EventKind;
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::store::{Change, StateRecord};
use crate::wire::history::Chain;
use crate::wire::reply::Round;
use crate::wire::services::may_open_pages;

/// For how long after its call a search counts as that call's.
const PAGE_RELEASE_LASTS: Duration = Duration::from_mins(10);

/// Everything by which later requests will be restored, if the reply were to end with `outcome`.
pub(in crate::gate) fn of_round(
    rounds: &Rounds<'_>,
    upstream: &UpstreamChoice,
    round: &Round,
    outcome: &Outcome,
    is_streamed: bool,
) -> Vec<Change> {
    let mut records = exchanges(rounds, outcome, is_streamed);
    records.extend(merged_reasoning(rounds, outcome));
    records.extend(continuation(rounds, round, outcome));
    let mut changes: Vec<_> = records.into_iter().map(Change::Remember).collect();
    changes.extend(kept_responses(rounds, upstream, round));
    changes.extend(owners::own_shown(rounds.plan, upstream, round, &outcome.choice));
    changes.extend(released_pages(rounds.plan, outcome));
    changes
}

/// Tells a halt to `toolgate run`, and that of a sub-agent to its parent.
pub(super) fn of_halt(plan: &Plan, halt: &Halt) -> impl Iterator<Item = Change> {
    let caller = &plan.caller;
    let goes_up = caller.has_session
        && !caller.is_side_request()
        && !matches!(halt.cause, HaltCause::Upstream | HaltCause::Stop);
    let key = caller
        .parent
        .as_ref()
        .filter(|_| goes_up)
        .map(|id| halt_key(&plan.who.principal, &caller.session, id));
    halted_run(plan, halt).into_iter().chain(key.map(|key| Change::Remember(plan.state(key, &halt.reason))))
}

/// From now on the conversation goes on without its signed reasoning.
pub(in crate::gate) fn without_reasoning(rounds: &Rounds<'_>) -> Vec<Change> {
    let plan = rounds.plan;
    let by_notice = rounds.first_reference().map(|reference| reasoning_mark(&plan.who.principal, reference));
    let marks = rounds.records.reasoning_marks.iter().copied().chain(by_notice);
    marks
        .map(|key| Change::Remember(plan.state(key, &true)))
        .chain([plan.event(Kind::ReasoningDropped).into()])
        .collect()
}

/// Where it is stored until when a search may open the hosts of a released call.
pub(in crate::gate) fn page_keys(plan: &Plan, verdict: &Verdict) -> Vec<Key> {
    let in_session = Key::builder("page", &plan.who.principal).with(&plan.who.session);
    let fetches = verdict.actions.iter().filter(|action| action.action == "fetch");
    fetches.map(|fetch| in_session.clone().with(&fetch.path).finish()).collect()
}

pub(in crate::gate) fn unix_time() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs())
}

/// What the provider saw, where the agent's copy will differ from that.
fn exchanges(rounds: &Rounds<'_>, outcome: &Outcome, is_streamed: bool) -> Vec<StateRecord> {
    let (plan, principal) = (rounds.plan, &rounds.plan.who.principal);
    if rounds.takes_notices && outcome.changes_reply() {
        return vec![plan.state(Exchange::key(principal, outcome.reference), &rounds.exchange(outcome))];
    }
    if !rounds.takes_notices && (outcome.changes_reply() || rounds.is_hidden()) {
        let (last, places) = (rounds.exchange(outcome), places(rounds, outcome, is_streamed));
        let all: Vec<_> = rounds.hidden.iter().map(|round| &round.exchange).chain([&last]).collect();
        return [places.in_session, places.shared].map(|key| plan.state(key, &all)).into();
    }
    // With nothing to recognise the reply by, a hook's context waits for the call's result.
    let mut records = Vec::new();
    for (call, verdict) in outcome.calls().filter(|(_, verdict)| verdict.effect == Effect::Allow) {
        let key = || context_key(plan.api, principal, &plan.caller, call);
        records.extend(outcome::note(verdict).map(|note| plan.state(key(), &note)));
    }
    if !rounds.takes_notices && !plan.caller.is_side_request() {
        records.push(plan.state(places(rounds, outcome, is_streamed).in_session, &Vec::<Exchange>::new()));
    }
    records
}

/// Of a reply without notices that ends with `outcome`.
fn places(rounds: &Rounds<'_>, outcome: &Outcome, is_streamed: bool) -> ReplyKeys {
    let Plan { api, who, caller, .. } = rounds.plan;
    let mut fingerprint = rounds.history.fingerprint(&who.principal);
    let hidden = rounds.hidden.iter().filter(|_| is_streamed).flat_map(|round| &round.exchange.message);
    for entry in hidden.chain(&outcome.choice.message) {
        fingerprint.add_texts_of(&api.read_message(entry.view()));
    }
    outcome.halt.iter().for_each(|halt| fingerprint.add_text(&halt.without_notice()));
    let fingerprint = fingerprint.finish(outcome.released(*api).iter().flatten().map(|call| call.view()));
    let order = rounds.records.count_replies(fingerprint);
    ReplyKeys::new(fingerprint, order, &caller.session)
}

/// Reasoning that the agent will merge with an earlier round's is stored with that round.
fn merged_reasoning(rounds: &Rounds<'_>, outcome: &Outcome) -> Option<StateRecord> {
    let earlier = rounds.hidden.last().filter(|_| rounds.takes_notices)?;
    let (plan, reasoning) = (rounds.plan, outcome.choice.merged_reasoning.clone()?);
    let (reference, before) = match rounds.retry_notice {
        Some(reference) => (reference, Exchange::empty(plan.api)),
        None => (earlier.reference, earlier.exchange.clone()),
    };
    let exchange = Exchange { next_reasoning: Some(reasoning), ..before };
    Some(plan.state(Exchange::key(&plan.who.principal, reference), &exchange))
}

/// Where the conversation stands, if the provider holds its history and that does not tell all.
fn continuation(rounds: &Rounds<'_>, round: &Round, outcome: &Outcome) -> Option<StateRecord> {
    let (plan, chain) = (rounds.plan, rounds.history.kept_chain.as_ref()?);
    let is_eventful = outcome.changes_reply() || rounds.is_hidden() || !outcome.verdicts.is_empty();
    let has_more_to_tell = plan.caller.place.cwd.is_some()
        || rounds.reply_id != round.id
        || rounds.records.continuation.is_some()
        || plan.config.hooks.has_any(&EventKind::ON_PROMPTS);
    if !is_eventful && !has_more_to_tell {
        return None;
    }
    let key = match chain {
        Chain::Conversation(_) => Continuation::key(&plan.who.principal, chain)?,
        Chain::Start | Chain::After(_) => {
            Continuation::key(&plan.who.principal, &Chain::After(rounds.reply_id.clone()))?
        }
    };
    let exchange = rounds.exchange(outcome);
    let stands_at = match rounds.hidden.last() {
        _ if !exchange.message.is_empty() || (exchange.closing.is_none() && !round.id.is_empty()) => {
            Continuation::after(plan.api, &round.id, exchange)
        }
        Some(last) => {
            let closed = Exchange { closing: exchange.closing, ..last.exchange.clone() };
            Continuation::after(plan.api, &last.response, closed)
        }
        None => rounds.history.unforwarded(exchange),
    };
    let redacted = |entry: &JsonBuf| {
        entry.view().with_strings(|text| plan.redact(text)).unwrap_or_else(|| entry.clone())
    };
    let continuation = Continuation {
        unsent: stands_at.unsent.iter().map(redacted).collect(),
        reference: Some(outcome.reference),
        steps: rounds.history.steps.clone(),
        sent_back: rounds.history.sent_back,
        session: plan.who.session.clone(),
        root: plan.caller.place.root.clone(),
        cwd: plan.caller.place.cwd.clone(),
        ..stands_at
    };
    Some(plan.state(key, &continuation))
}

/// Whose the responses are that the provider keeps, and which fallback has them.
fn kept_responses(rounds: &Rounds<'_>, upstream: &UpstreamChoice, round: &Round) -> Vec<Change> {
    let plan = rounds.plan;
    if rounds.history.kept_chain.is_none() {
        return Vec::new();
    }
    let mut changes = Vec::new();
    for id in BTreeSet::from([&rounds.reply_id, &round.id]).into_iter().filter(|id| !id.is_empty()) {
        changes.extend(owners::own_response(plan, id));
        if upstream.is_fallback {
            let key = owners::holder_key(&plan.who.principal, id);
            changes.push(Change::Remember(plan.state(key, &upstream.target.name)));
        }
    }
    changes
}

/// A search usually follows a call that has just been judged, and nobody should be asked about it twice.
fn released_pages(plan: &Plan, outcome: &Outcome) -> Vec<Change> {
    let released =
        outcome.calls().filter(|(call, verdict)| outcome.releases(verdict) && may_open_pages(call));
    let keys = released.flat_map(|(_, verdict)| page_keys(plan, verdict));
    keys.map(|key| Change::Remember(plan.state(key, &(unix_time() + PAGE_RELEASE_LASTS.as_secs())))).collect()
}
