//! Reviewing results: PostToolUse hooks on those that are new.

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::agents::read_call;
use crate::conversation::{Key, Records, Review, SentResult, take_record};
use crate::engine::{WorkQueue, WorkerError};
use crate::event::{Edit, Kind, ToolResult};
use crate::gate::hooks::{RequestHooks, jobs};
use crate::gate::locks::KeyGuard;
use crate::gate::outcome::{Halt, HaltCause};
use crate::gate::plan::Plan;
use crate::gate::record::Journal;
use crate::hooks::{EventKind, HookEvent, MergedReply, Run, ToolUse};
use crate::json::JsonBuf;
use crate::policy::Effect;
use crate::policy::action::Part;
use crate::policy::budget::Budget;
use crate::policy::hashing::digest;
use crate::store::{Change, StoreError};
use crate::templates::template;
use crate::wire::history::{Amendment, Request};
use crate::wire::reply::{Call, Input};

/// A result without a review.
struct Unseen {
    /// Its place among the results.
    index: usize,
    key: Key,
    call: Call,
    text: String,
    has_failed: bool,
}

/// Gives the new results their reviews, and returns the halt that one of them calls for.
pub(super) async fn review(
    journal: &Journal,
    hooks: &RequestHooks,
    request: &Request<'_>,
    records: &mut Records,
) -> Result<Option<Halt>, StoreError> {
    let plan = journal.plan();
    let in_force = plan.config.hooks.digest(&EventKind::ON_RESULTS);
    let mut changes = Vec::new();
    // Without call ids, an equal result of another conversation has the same key. That it passed
    // other hooks unedited, or halted a turn under them, says nothing of this one.
    for result in records.results.iter_mut().filter(|result| result.sent.is_latest) {
        let is_stale = |review: &mut Review| {
            review.hooks != in_force && (review.amendments.is_empty() || review.halt.is_some())
        };
        if plan.config.hooks.has_any(&EventKind::ON_RESULTS) && result.review.take_if(is_stale).is_some() {
            changes.push(Change::Forget(result.sent.key));
        }
    }
    let unseen = unseen(plan, request, records);
    let reviewed = review_all(plan, hooks, &unseen).await;
    let mut fresh = vec![None; records.results.len()];
    for (result, (review, events)) in unseen.iter().zip(reviewed) {
        fresh[result.index] = Some(Review { hooks: in_force.clone(), ..review });
        changes.extend(events);
    }
    for (result, fresh) in records.results.iter().zip(&mut fresh) {
        if let Some((key, note)) = result.context.as_ref().filter(|_| result.review.is_none()) {
            fresh.get_or_insert_default().amendments.push(Amendment::Append(note.clone()));
            changes.push(Change::Forget(*key));
        }
        changes
            .extend(fresh.as_ref().map(|review| Change::RememberFirst(plan.state(result.sent.key, review))));
    }
    let mut earlier =
        if changes.is_empty() { Default::default() } else { journal.store().commit(changes).await? };
    let mut halt = None;
    for (result, fresh) in records.results.iter_mut().zip(fresh) {
        let is_due = result.sent.is_latest || fresh.is_some();
        result.review = take_record(&mut earlier, result.sent.key).or(fresh).or(result.review.take());
        halt = halt.or_else(|| {
            result.review.as_ref().filter(|review| is_due && review.hooks == in_force)?.halt.clone()
        });
    }
    Ok(halt
        .filter(|_| !plan.caller.is_side_request())
        .map(|reason| Halt { cause: HaltCause::Result, reason }))
}

/// Runs the hooks in the background. Each result is stored as seen and unedited, which is how the provider gets it.
pub(super) fn observe(
    journal: &Journal,
    hooks: &Arc<RequestHooks>,
    request: &Request<'_>,
    records: &Records,
    lock: Option<KeyGuard>,
) {
    let mut unseen = unseen(journal.plan(), request, records);
    if unseen.is_empty() {
        return;
    }
    let (plan, log, hooks) = (Arc::clone(journal.plan()), Arc::clone(journal.log()), Arc::clone(hooks));
    journal.log().spawn(async move {
        let marks =
            unseen.iter().map(|result| Change::RememberFirst(plan.state(result.key, &Review::default())));
        // Nothing was held for the request before, which may have marked some of them since.
        let earlier = log.store().commit(marks.collect()).await.unwrap_or_default();
        unseen.retain(|result| !earlier.contains_key(&result.key));
        drop(lock);
        let reviewed = review_all(&plan, &hooks, &unseen).await;
        log.note(reviewed.into_iter().flat_map(|(_, events)| events).collect()).await;
    });
}

/// An event for each result that the model has not answered yet. The store leaves out those that it has.
pub(super) fn audit_events(plan: &Plan, request: &Request<'_>, records: &Records) -> Vec<Change> {
    let held_by_provider =
        records.continuation.as_ref().map(|earlier| earlier.released(plan.api)).unwrap_or_default();
    let event = |sent: &SentResult| {
        let (result, call) = (sent.result(request), sent.call(request));
        let call = call.as_ref().or_else(|| held_by_provider.iter().find(|call| call.id == result.call_id));
        let (text, failed) = (result.text(), plan.caller.profile.has_failed(&result));
        let event = plan.event(Kind::Result(ToolResult {
            tool: call.map_or(&*result.name, |call| &call.name).to_owned(),
            call_id: result.call_id.to_string(),
            bytes: text.len(),
            digest: digest(&text),
            looks_failed: !failed && crate::conversation::looks_failed(&text),
            failed,
        }));
        let mark =
            Key::builder("logged", &plan.who.principal).with(&plan.who.session).with(sent.key).finish();
        Change::EventOnce(plan.state(mark, &true), event.serialize())
    };
    records.results.iter().map(|result| &result.sent).filter(|sent| sent.is_latest).map(event).collect()
}

/// Empty while there is no hook to see them.
fn unseen(plan: &Plan, request: &Request<'_>, records: &Records) -> Vec<Arc<Unseen>> {
    if !plan.config.hooks.has_any(&EventKind::ON_RESULTS) {
        return Vec::new();
    }
    let held_by_provider =
        records.continuation.as_ref().map(|continuation| continuation.released(plan.api)).unwrap_or_default();
    let new = records.results.iter().enumerate().filter(|(_, result)| result.review.is_none());
    let read = |(index, sent): (usize, &SentResult)| {
        let (result, call) = (sent.result(request), sent.call(request));
        let known = call.as_ref().or_else(|| held_by_provider.iter().find(|call| call.id == result.call_id));
        let nameless = || Call {
            id: result.call_id.to_string(),
            name: result.name.to_string(),
            namespace: String::new(),
            input: Input::Json("{}".to_owned()),
            cut_off: false,
            json: JsonBuf::default(),
        };
        Unseen {
            index,
            key: sent.key,
            call: known.cloned().unwrap_or_else(nameless),
            text: result.text(),
            has_failed: plan.caller.profile.has_failed(&result),
        }
    };
    new.map(|(index, result)| Arc::new(read((index, &result.sent)))).collect()
}

async fn review_all(
    plan: &Arc<Plan>,
    hooks: &RequestHooks,
    unseen: &[Arc<Unseen>],
) -> Vec<(Review, Vec<Change>)> {
    let queue = plan.work_queue();
    join_all(unseen.iter().map(|result| review_one(plan, hooks, &queue, result))).await
}

/// A call that cannot be read is shown to the hooks by its name alone.
async fn run_hooks(
    plan: &Arc<Plan>,
    hooks: &RequestHooks,
    queue: &WorkQueue<'_>,
    result: &Arc<Unseen>,
) -> Result<Vec<Run>, WorkerError> {
    let (own_plan, own) = (Arc::clone(plan), Arc::clone(result));
    let read = move |budget: &Budget| {
        let before = budget.work_left();
        let reading = read_call(&own_plan.caller.profile, (&own.call).into(), &own_plan.caller.place, budget);
        (reading, before - budget.work_left())
    };
    let ((reading, work), _held) = queue.hold(read).await?;
    // Each hook gets all that has been read.
    let work = (work + result.call.input.as_str().len() + result.text.len()) * plan.config.hooks.iter().len();
    let (plan, result) = (Arc::clone(plan), Arc::clone(result));
    let make_jobs = move || {
        let Unseen { call, text, has_failed, .. } = &*result;
        let (parts, input) = match reading {
            Ok(reading) => (reading.parts, reading.input),
            Err(_) => (vec![Part::new(&call.name, json!({}), Vec::new())], Value::from(call.input.as_str())),
        };
        let used = ToolUse { id: &call.id, native_name: &call.name, native_input: &input, parts: &parts };
        jobs(&plan, HookEvent::Result { call: used, text, has_failed: *has_failed })
    };
    Ok(hooks.run_jobs(queue.costing(work, make_jobs).await?).await)
}

async fn review_one(
    plan: &Arc<Plan>,
    hooks: &RequestHooks,
    queue: &WorkQueue<'_>,
    result: &Arc<Unseen>,
) -> (Review, Vec<Change>) {
    let call = &result.call;
    let (reply, runs) = match run_hooks(plan, hooks, queue, result).await {
        Ok(runs) => (MergedReply::new(&runs, &Value::Null), runs),
        Err(error) => (
            MergedReply {
                effect: Some(Effect::Deny),
                reasons: vec![error.to_string()],
                ..MergedReply::default()
            },
            Vec::new(),
        ),
    };
    let review = read_replies(reply);
    let edit = review.amendments.first().map(|first| {
        let kind = match first {
            Amendment::Append(_) => "append",
            Amendment::Replace(_) => "replace",
            Amendment::Withhold(_) => "withhold",
        };
        plan.event(Edit { edit: kind, tool: call.name.clone(), call_id: call.id.clone() })
            .in_round(plan.reference)
    });
    (review, hooks.audit_events(&runs).chain(edit).map(Change::from).collect())
}

fn read_replies(merged: MergedReply) -> Review {
    let reason = merged.reason().unwrap_or_else(|| template!("hook"));
    // Nobody can be asked about a result, so an ask withholds it too.
    let replacement = match merged.effect {
        Some(Effect::Ask | Effect::Deny | Effect::Halt) => {
            Some(Amendment::Withhold(template!("withheld", reason = reason)))
        }
        Some(Effect::Allow) | None => merged.output.map(Amendment::Replace),
    };
    let amendments =
        replacement.into_iter().chain(merged.context.into_iter().map(Amendment::Append)).collect();
    Review { amendments, halt: (merged.effect == Some(Effect::Halt)).then_some(reason), hooks: String::new() }
}
