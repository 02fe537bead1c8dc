//! Observe mode: the response passes untouched, and the log says what would have happened.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use super::failure::Failure;
use super::forward::{Forwarder, ObservedResponse};
use super::hooks::RequestHooks;
use super::inbound::UpstreamChoice;
use super::judge::judge_observed;
use super::offload::{LARGE_RESPONSE_BYTES, Offload};
use super::outcome::{Halt, Outcome};
use super::owners;
use super::record::{self, Journal, RECORDING_PATIENCE, events};
use super::reply::ReplyWriter;
use super::rounds::Rounds;
use super::sessions::OpenSession;
use super::standing::Standing;
use crate::hooks::EventKind;
use crate::wire::frames::Framing;
use crate::wire::reply::{Round, Unreadable};

/// Has its response judged and logged, however the request ends.
struct Observer {
    journal: Arc<Journal>,
    hooks: Arc<RequestHooks>,
    upstream: Arc<UpstreamChoice>,
    /// A call may be read against the earlier ones.
    request: Bytes,
    standing: Standing,
    response: ObservedResponse,
}

/// Returns the halt for a stop that came before the response began.
pub(super) async fn pass(
    journal: &Arc<Journal>,
    hooks: &Arc<RequestHooks>,
    session: &OpenSession<'_>,
    forwarder: &mut Forwarder<'_>,
    rounds: &mut Rounds<'_>,
    reply: &mut ReplyWriter,
) -> Result<Option<Halt>, Failure> {
    let response = match forwarder.send(rounds).await {
        Err(_) if let Some(halt) = session.stop() => return Ok(Some(halt)),
        response => response?,
    };
    let (framing, upstream) = (reply.framing_of(response.headers()), forwarder.upstream());
    let (head, response) = response.observe(framing, reply.seed().clone());
    let mut observer = Observer {
        journal: Arc::clone(journal),
        hooks: Arc::clone(hooks),
        upstream,
        request: rounds.body.clone(),
        standing: rounds.standing.clone(),
        response,
    };
    // Until an unstreamed response has begun, a stop can still take its place.
    let mut first = if framing == Framing::Whole { Some(observer.response.next().await) } else { None };
    if let Some(halt) = session.stop() {
        observer.response.abandon();
        return Ok(Some(halt));
    }
    reply.pass_head(head).await;
    let broken = loop {
        let read = match first.take() {
            Some(read) => read,
            None => observer.response.next().await,
        };
        let Ok(Some(chunk)) = read else { break read.err() };
        // An agent may hang up as soon as it has the terminal event.
        if observer.response.has_ended() {
            observer.record().await;
        }
        reply.pass_chunk(chunk).await;
        reply.offload_response(observer.response.kept_bytes()).await;
    };
    match session.stop().filter(|_| observer.response.is_being_read()) {
        Some(halt) => observer.cut_short(halt, rounds, reply).await,
        None => {
            observer.record().await;
            if let Some(error) = broken {
                reply.break_off(error).await;
            }
        }
    }
    Ok(None)
}

impl Observer {
    /// Ends a response that a person has stopped. Where no notice can be added, it breaks off, so that the agent runs
    /// no half of a call, and meets the stop when it tries again.
    async fn cut_short(&mut self, halt: Halt, rounds: &mut Rounds<'_>, reply: &mut ReplyWriter) {
        let (begun, error) = (self.response.abandon(), io::Error::other(halt.reason.clone()));
        let mut outcomes = [Outcome::halted(halt, rounds.plan.reference)];
        let recorded =
            record::round(&self.journal, &self.upstream, rounds, &Round::default(), &mut outcomes, true)
                .await;
        match (recorded, begun) {
            (Ok(recorded), Some(begun)) => {
                reply.take_over(begun);
                reply.release(recorded).await;
            }
            _ => reply.break_off(error).await,
        }
    }

    /// Hooks and a busy store may be slow, so the response waits only for what the next request depends on.
    async fn record(&mut self) {
        let Some((accounted, judged)) = self.start_recording() else { return };
        _ = accounted.await;
        if !self.journal.plan().config.hooks.has(EventKind::PreToolUse) {
            drop(tokio::time::timeout(RECORDING_PATIENCE, judged).await);
        }
    }

    /// The first ends once the usage and the owners are stored, where that matters, and the second once all is.
    fn start_recording(&mut self) -> Option<(oneshot::Receiver<()>, JoinHandle<()>)> {
        let offload = Offload::new(self.response.kept_bytes() > LARGE_RESPONSE_BYTES);
        let round = self.response.end()?;
        let (journal, hooks, upstream) =
            (Arc::clone(&self.journal), Arc::clone(&self.hooks), Arc::clone(&self.upstream));
        let (request, mut standing) = (std::mem::take(&mut self.request), std::mem::take(&mut self.standing));
        let (done, accounted) = oneshot::channel();
        let judged = self.journal.log().spawn(offload.run(async move {
            let (plan, mut owned) = (journal.plan(), Vec::new());
            if let Ok(round) = &round {
                owned.extend(owners::own_response(plan, &round.id));
                owned.extend(
                    round.choices.iter().flat_map(|choice| owners::own_shown(plan, &upstream, round, choice)),
                );
            }
            if plan.has_budget || !owned.is_empty() {
                journal.note(owned).await;
            }
            _ = done.send(());
            match round {
                Ok(mut round) => {
                    standing.note_provider_tools(&round);
                    let outcomes =
                        judge_observed(&journal, &hooks, &upstream, (&request, &standing), &mut round).await;
                    let mut changes = events::of_round(plan, &upstream, &round, &outcomes);
                    changes.extend(
                        outcomes.iter().flat_map(|own| record::notes::of_round(plan, &standing, &round, own)),
                    );
                    journal.note(changes).await;
                }
                Err(Unreadable::Reported(_)) => journal.note(Vec::new()).await,
                Err(unreadable) => journal.note_unjudgeable(&unreadable.into(), false).await,
            }
        }));
        Some((accounted, judged))
    }
}

impl Drop for Observer {
    fn drop(&mut self) {
        self.start_recording();
    }
}
