//! The events of one request that no release depends on. They share the next commit, or follow the request.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::StatusCode;

use super::context::{CREDENTIAL_HEADERS, Context};
use super::history::Recalled;
use crate::audit::capture::{About, KEPT_HEADERS, tree_of};
use crate::audit::to_value;
use crate::policy::action::digest;
use crate::store::{Capture, Change, Id, Key, Memories, Memory, Tree};
use crate::wire::history::Request;
use crate::wire::json::ToJson;
use crate::wire::reply::Round;

/// How long a reply waits for a record that it does not depend on.
pub(super) const RECORDING_PATIENCE: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(super) struct Journal(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    waiting: Vec<Change>,
    flight: Option<Flight>,
}

/// A request to the provider that has not been logged yet.
struct Flight {
    id: Id,
    started: Instant,
    is_hidden: bool,
    status: Option<StatusCode>,
    error: Option<String>,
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

    /// Just before `body` is sent.
    pub async fn take_off(&self, body: &Bytes, is_hidden: bool) {
        self.land(None);
        let id = Id::random();
        if self.config().audit.captures {
            self.gate.note(vec![Change::Capture(self.capture(id, body))]).await;
        }
        self.entries().flight =
            Some(Flight { id, started: Instant::now(), is_hidden, status: None, error: None });
    }

    pub fn note_status(&self, status: StatusCode) {
        self.entries().flight.iter_mut().for_each(|flight| flight.status = Some(status));
    }

    pub fn note_error(&self, error: &impl ToString) {
        self.entries().flight.iter_mut().for_each(|flight| flight.error = Some(error.to_string()));
    }

    /// Logs the request to the provider, with its response if that came whole.
    pub fn land(&self, round: Option<&Round>) {
        let Some(Flight { id, started, is_hidden, status, error }) = self.entries().flight.take() else {
            return;
        };
        let event = self
            .event("request")
            .with("id", id.to_string())
            .with("api", self.api.name())
            .with("upstream", &self.inbound.target.name);
        let is_cut = round.is_none()
            && status.is_none_or(|status| status.is_success() && !self.inbound.purpose.is_history());
        let event = event
            .with("model", &self.model)
            .with_some("cwd", self.caller.place.cwd.as_ref())
            .with("hidden", is_hidden)
            .with("side", self.caller.is_side_request())
            .with_some("status", status.map(|status| usize::from(status.as_u16())))
            .with_some(
                "error",
                error.or_else(|| is_cut.then(|| "the request ended before its response did".to_owned())),
            )
            .with("duration_ms", usize::try_from(started.elapsed().as_millis()).unwrap_or(usize::MAX))
            .with_some("response_model", round.map(|round| &round.model).filter(|model| !model.is_empty()))
            .with_some(
                "usage",
                round.filter(|round| round.usage != Default::default()).map(|round| to_value(&round.usage)),
            );
        let reply = round.filter(|_| self.config().audit.captures).map(|round| {
            let messages: Vec<_> = round.choices.iter().flat_map(|choice| &choice.message).collect();
            Change::CaptureReply(id, Tree::new([messages.to_json().into_string().into()]))
        });
        self.entries().waiting.extend([event.into()].into_iter().chain(reply));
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

    fn capture(&self, id: Id, body: &Bytes) -> Capture {
        let (target, headers, place) = (&self.inbound.target, &self.inbound.headers, &self.caller.place);
        let base = self.config().upstreams.get(&target.name).map_or(0, |upstream| upstream.url.len());
        let address = target.uri.to_string();
        let path = address.get(base..).unwrap_or_default().split('?').next().unwrap_or_default();
        let is_kept = |pair: &&str| {
            ["alt=", "$alt=", "beta=", "api-version="].iter().any(|name| pair.starts_with(name))
        };
        let query: Vec<_> = target.uri.query().unwrap_or_default().split('&').filter(is_kept).collect();
        let about = About {
            api: self.api.name().to_owned(),
            upstream: target.name.clone(),
            path: if query.is_empty() { path.to_owned() } else { format!("{path}?{}", query.join("&")) },
            headers: KEPT_HEADERS
                .iter()
                .filter_map(|name| Some((name.to_string(), headers.get(*name)?.to_str().ok()?.to_owned())))
                .collect(),
            key_header: CREDENTIAL_HEADERS
                .iter()
                .find(|name| headers.contains_key(**name) && !name.starts_with("x-toolgate-"))
                .map(ToString::to_string),
            agent: self.who.agent.clone(),
            principal: self.who.principal.clone(),
            model: self.model.clone(),
            cwd: place.cwd.clone(),
            project: place.root.clone(),
        };
        Capture {
            id,
            principal: self.who.principal.clone(),
            agent: self.who.agent.clone(),
            session: self.who.session.clone(),
            sub_agent: Some(self.who.sub_agent.clone()).filter(|id| !id.is_empty()),
            about: to_value(&about).to_string(),
            body: tree_of(self.api, body),
        }
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.journal.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        self.land(None);
        self.start_writing();
    }
}
