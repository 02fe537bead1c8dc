//! The events of one request that no release depends on. They share the next commit, or follow the request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::context::Context;
use super::flight::Flight;
use super::history::Recalled;
use crate::config::Mode;
use crate::policy::hashing::digest;
use crate::store::{Change, Key, Memories, Memory};
use crate::telemetry::label;
use crate::wire::history::Request;

/// How long a reply waits for a record that it does not depend on.
pub(super) const RECORDING_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Journal(Mutex<Entries>);

#[derive(Default)]
pub(super) struct Entries {
    pub waiting: Vec<Change>,
    pub flight: Option<Flight>,
    /// Spent on the provider, or on a person.
    pub others_time: Duration,
}

impl Context {
    /// Takes over the memories that another session used last, so that purging that one spares them.
    pub fn adopt(&self, memories: Vec<Memory>) -> Memories {
        let foreign = memories.iter().filter(|memory| memory.session != self.who.session);
        self.entries()
            .waiting
            .extend(foreign.map(|memory| Change::Adopt(memory.key, self.who.session.clone())));
        memories.into_iter().map(|memory| (memory.key, memory.value)).collect()
    }

    pub fn note_results(&self, request: &Request<'_>, recalled: &Recalled) {
        let held_by_provider =
            recalled.continuation.as_ref().map(|earlier| earlier.released(self.api)).unwrap_or_default();
        for arrival in
            recalled.results.iter().map(|result| &result.arrival).filter(|arrival| arrival.is_latest)
        {
            let result = self
                .api
                .result(request.messages[arrival.position.0].pieces()[arrival.position.1].json.view());
            let call = arrival
                .call
                .as_ref()
                .or_else(|| held_by_provider.iter().find(|call| call.id == result.call_id));
            let text = result.text();
            let event = self
                .event("result")
                .with("tool", call.map_or(&*result.name, |call| &call.name))
                .with("call_id", &*result.call_id);
            let event = event
                .with("bytes", text.len())
                .with("digest", digest(&text))
                .with("failed", self.caller.profile.has_failed(&result));
            let mark = Key::builder("logged", &self.who.principal)
                .with(&self.who.session)
                .with(arrival.key)
                .finish();
            self.entries().waiting.push(Change::EventOnce(self.memory(mark, &true), event.into_line()));
        }
    }

    /// `changes`, after all that waits.
    pub fn with_waiting(&self, changes: Vec<Change>) -> Vec<Change> {
        let mut all = std::mem::take(&mut self.entries().waiting);
        all.extend(changes);
        all
    }

    /// Writes what waits. A store that is slow or broken does not hold the reply up.
    pub async fn flush(&self) {
        if let Some(writing) = self.start_writing() {
            drop(tokio::time::timeout(RECORDING_PATIENCE, writing).await);
        }
    }

    fn start_writing(&self) -> Option<tokio::task::JoinHandle<()>> {
        let (gate, changes) = (Arc::clone(&self.gate), self.with_waiting(Vec::new()));
        (!changes.is_empty()).then(|| self.gate.background.spawn(async move { gate.note(changes).await }))
    }

    pub fn entries(&self) -> MutexGuard<'_, Entries> {
        self.journal.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.note_open(false);
        self.land(None);
        self.start_writing();
        // In observe mode it lives on for its hooks, and a title waits on purpose.
        if self.config().mode != Mode::Observe && !self.caller.is_side_request() {
            let added = self.started.elapsed().saturating_sub(self.entries().others_time);
            self.gate
                .telemetry
                .metrics
                .added_duration
                .record(added.as_secs_f64(), &[label("agent", &self.who.agent)]);
        }
    }
}
