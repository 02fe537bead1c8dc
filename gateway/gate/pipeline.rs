//! The phases of one request, in order: admit, restore, secrets, provenance, review, resume and check loops, and
//! then for each response of the provider compact, forward, hold, judge, record and release.

use std::sync::Arc;

use bytes::Bytes;
use http::Response;

use super::admit::{self, Admitted, OpenRequestPermit};
use super::compact::Compactor;
use super::earlier_questions::EarlierQuestions;
use super::failure::Failure;
use super::forward::Forwarder;
use super::hooks::RequestHooks;
use super::inbound::Inbound;
use super::judge::Judge;
use super::offload::{LARGE_REQUEST_BYTES, Offload};
use super::outcome::Halt;
use super::provenance::MarkKeys;
use super::record::{self, Journal};
use super::reply::{self, Recovery, ReplyWriter, ResponseSlot};
use super::resume::{self, Resumer};
use super::rounds::Rounds;
use super::sandbox_refusal::Refusal;
use super::sessions::OpenSession;
use super::shared::Gate;
use super::{
    budget_notice, check_loops, history_only, observe, provenance, reload_notice, restore, review, secrets,
};
use crate::conversation::questions::Questions;
use crate::telemetry::Tracked;
use crate::upstream::Body;
use crate::wire::history::Request;

/// The work goes on as the response's body is read. Dropping either cancels all of it.
pub async fn inspect(gate: Arc<Gate>, inbound: Inbound, permit: OpenRequestPermit) -> Response<Body> {
    let offload = Offload::new(inbound.body.len() > LARGE_REQUEST_BYTES);
    reply::respond(&offload, |slot| serve(gate, inbound, permit, slot, offload.clone())).await
}

async fn serve(
    gate: Arc<Gate>,
    mut inbound: Inbound,
    _permit: OpenRequestPermit,
    slot: ResponseSlot,
    offload: Offload,
) {
    let _open = Tracked::new(&gate.telemetry.metrics.open_streams);
    let _wrapped = admit::unwrap_count(&mut inbound);
    let (span, mut body) = (inbound.span.child("admit"), inbound.body.clone());
    let mut request = match admit::parse(&inbound, &body, &gate.info.cache) {
        Ok(request) => request,
        Err(invalid) => {
            let response =
                Box::pin(admit::turn_away(&gate.log, &gate.client, &inbound, invalid.into())).await;
            return slot.answer(inbound.api, response).await;
        }
    };
    let caller = admit::identify(&gate.info, &inbound, &request);
    // A large body holds its share of the memory for requests, so it stays when an edited one takes its place.
    let (mut questions, _sent) = (None, (body.len() > LARGE_REQUEST_BYTES).then(|| body.clone()));
    if let Some((edited, found)) = admit::without_questions(&inbound, &caller, &request) {
        drop(request);
        (inbound.body, body, questions) = (edited.clone(), edited, Some(found));
        request = match admit::parse(&inbound, &body, &gate.info.cache) {
            Ok(request) => request,
            Err(invalid) => return slot.answer(inbound.api, Err(invalid.into())).await,
        };
    }
    let request = request.with_text_calls(caller.text_syntax.clone());
    gate.count_request(&caller.profile.name);
    let mut reply = ReplyWriter::new(slot, offload, &inbound, &caller, &request.outline);
    let admitted = reply.keep_alive(gate.admission().admit(inbound, caller, &request)).await;
    drop(span);
    let served = match admitted {
        Ok(admitted) => run_phases(&gate, admitted, &body, (request, questions), &mut reply).await,
        Err(failure) => Err(failure),
    };
    if let Err(failure) = served {
        reply.fail(failure).await;
    }
}

/// The phases other than hold are boxed, so that an open stream takes little memory.
async fn run_phases(
    gate: &Gate,
    Admitted { plan, turn: _turn }: Admitted,
    body: &Bytes,
    (request, questions): (Request<'_>, Option<Box<Questions>>),
    reply: &mut ReplyWriter,
) -> Result<(), Failure> {
    let journal = &Arc::new(Journal::new(&plan, &gate.log, &gate.telemetry));
    let hooks = &Arc::new(RequestHooks::new(&plan, &gate.hooks, &gate.log));
    let session = &gate.sessions.open(&plan);
    journal.add(gate.uses.of_step(&plan));

    let (keys, question_key) = (MarkKeys::of(&plan, &request), resume::key(&plan, &request));
    let earlier_key = gate.store.is_shared().then(|| EarlierQuestions::key(&plan));
    let other_keys = keys.all().chain(secrets::key(&plan)).chain(question_key).chain(earlier_key);
    let (restored, mut marks) = reply
        .keep_alive(restore::restore(journal, &gate.locks, &request, questions.as_deref(), other_keys))
        .await?;
    let due = resume::due(&plan, questions.and_then(|own| own.latest), question_key, &mut marks);
    let earlier_questions = EarlierQuestions::take(&mut marks, earlier_key);
    let lessons = reply.keep_alive(secrets::find(&plan, &request, &restored.records, &mut marks)).await?;
    let standing = reply
        .keep_alive(provenance::follow(journal, body, &request, &restored.records, (keys, marks)))
        .await?;
    let mut reviewed =
        reply.keep_alive(review::review(journal, hooks, &gate.recent_prompts, &request, restored)).await?;
    if let Some(mut due) = due {
        if reviewed.halt.is_some() {
            due.dismiss();
        }
        let metrics = &gate.telemetry.metrics;
        let resumer =
            Resumer { journal, hooks, metrics, session, body, request: &request, standing: &standing };
        if Box::pin(resumer.resume(due, &mut reviewed.records, reply)).await? {
            return Ok(());
        }
    }
    let mut rounds = Rounds::new(&plan, body, request, &reviewed.records, standing, reply.seed());
    rounds.earlier_questions = earlier_questions;
    reply.keep_alive(secrets::keep(journal, lessons, &rounds)).await?;
    let halt = reply.keep_alive(check_loops::check(journal, session, &mut rounds, reviewed.halt)).await?;
    rounds.refusals = Refusal::all_in(&plan, rounds.history.request());
    gate.run_records.note(journal, &rounds.refusals);
    let mut forwarder = Forwarder::new(journal, &gate.client, session, &reviewed.blocked_quotes);

    if halt.is_none() && (!plan.purpose.generates() || plan.is_observing()) {
        Compactor::new(journal, hooks, &gate.locks).prepare(&mut forwarder, &mut rounds, reply).await?;
    }
    if !plan.purpose.generates() {
        let judge = Judge::new(journal, hooks, &gate.telemetry.metrics, forwarder.upstream());
        return Box::pin(history_only::answer(halt, &judge, session, &mut forwarder, &mut rounds, reply))
            .await;
    }
    let halt = match halt {
        Some(halt) => Some(halt),
        None if plan.is_observing() => {
            Box::pin(observe::pass(journal, hooks, session, &mut forwarder, &mut rounds, reply)).await?
        }
        None => run_rounds(gate, journal, hooks, session, &mut forwarder, &mut rounds, reply).await?,
    };
    let Some(halt) = halt else { return Ok(()) };
    Box::pin(reply::end_with_halt(halt, journal, hooks, &forwarder.upstream(), &mut rounds, reply)).await
}

/// Goes on until a round ends the reply. Returns a halt if there is no response to end it with.
async fn run_rounds(
    gate: &Gate,
    journal: &Arc<Journal>,
    hooks: &Arc<RequestHooks>,
    session: &OpenSession<'_>,
    forwarder: &mut Forwarder<'_>,
    rounds: &mut Rounds<'_>,
    reply: &mut ReplyWriter,
) -> Result<Option<Halt>, Failure> {
    let mut compactor = Compactor::new(journal, hooks, &gate.locks);
    loop {
        compactor.prepare(forwarder, rounds, reply).await?;
        let held = match reply.wait_for_head(forwarder.send(rounds)).await {
            Ok(response) => reply::hold_calls(response, session, reply).await,
            Err(failure) => Err(failure),
        };
        let held = match held {
            Ok(round) => Ok(round),
            Err(failure) => match Box::pin(compactor.recover(failure, forwarder, rounds, reply)).await? {
                Some(failure) => Err(failure),
                None => continue,
            },
        };
        let mut round = match held {
            Ok(round) => round,
            Err(failure) => match Box::pin(reply::recover(failure, journal, session, rounds, reply)).await? {
                Recovery::Retry => continue,
                Recovery::Halt(halt) => return Ok(Some(halt)),
            },
        };
        rounds.begin(&round);
        compactor.note_usage(&round);
        let upstream = forwarder.upstream();
        let judge = Judge::new(journal, hooks, &gate.telemetry.metrics, Arc::clone(&upstream));
        let mut outcomes = Box::pin(judge.round(&mut round, rounds, session, reply)).await?;
        gate.failed_reload.tell(rounds, &mut outcomes);
        gate.told_refusals.tell(rounds, &mut outcomes);
        reload_notice::tell_of_lapsed_trust(rounds, &mut outcomes);
        if !rounds.budget_warnings.is_empty() {
            reply.keep_alive(Box::pin(budget_notice::tell(journal, rounds, &mut outcomes))).await?;
        }
        let recording = record::round(journal, &upstream, rounds, &round, &mut outcomes, reply.is_streamed());
        let recorded = reply.keep_alive(recording).await?;
        hooks.notify_of(&outcomes);
        match outcomes.as_slice() {
            // The gateway answers the model itself, and the next response is spliced into the same reply.
            [outcome] if outcome.is_all_denied() || outcome.sent_back.is_some() => {
                reply.splice(recorded.notices).await;
                rounds.hide(round, outcomes.swap_remove(0));
            }
            _ => {
                // They hold each call three times, and a slow agent may take long over the reply.
                drop(outcomes);
                reply.release(recorded).await;
                return Ok(None);
            }
        }
    }
}
