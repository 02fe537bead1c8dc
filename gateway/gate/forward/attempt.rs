//! One request to the provider: its event and its span.

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use http::response::Parts;

use super::capture;
use super::cost::{Consumed, with_cost};
use super::provider_name::provider_of;
use crate::event;
use crate::event::Id;
use crate::gate::failure::Failure;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::record::events::{self, millis};
use crate::gate::record::{CostRecord, Journal};
use crate::store::Change;
use crate::telemetry::Span;
use crate::wire::frames::Framing;
use crate::wire::reply::{Round, Unreadable};
use crate::wire::usage::Usage;

/// It is logged once, when it ends or is dropped.
pub(in crate::gate) struct UpstreamAttempt {
    journal: Arc<Journal>,
    upstream: Arc<UpstreamChoice>,
    id: Id,
    span: Span,
    started: Instant,
    is_hidden: bool,
    sent_bytes: usize,
    status: Option<StatusCode>,
    is_event_stream: bool,
    first_chunk: Option<Instant>,
    /// What the response has come to so far, in case it breaks off.
    reported: Usage,
    written_bytes: usize,
    error: Option<String>,
    is_logged: bool,
}

impl UpstreamAttempt {
    /// Just before `body` is sent.
    pub(super) async fn start(
        journal: &Arc<Journal>,
        upstream: &Arc<UpstreamChoice>,
        body: &Bytes,
        is_hidden: bool,
    ) -> Self {
        let (plan, id, uri) = (journal.plan(), Id::for_event(), &upstream.target.uri);
        if plan.config.audit.captures {
            journal.log().note(vec![capture::of_request(plan, upstream, id, body)]).await;
        }
        let masked = plan.stamp.mask(&upstream.model);
        let (operation, model) =
            (plan.purpose.operation(plan.api), masked.as_ref().unwrap_or(&upstream.model));
        let port = uri.port_u16().unwrap_or(if uri.scheme_str() == Some("https") { 443 } else { 80 });
        let span = plan.span.client(format_args!("{operation} {model}"));
        span.set_text("gen_ai.operation.name", operation)
            .set_text("gen_ai.provider.name", provider_of(upstream))
            .set_text("gen_ai.request.model", model)
            .set_text("gen_ai.conversation.id", &plan.who.session)
            .set_text("server.address", uri.host().unwrap_or_default())
            .set("server.port", i64::from(port))
            .set("toolgate.hidden", is_hidden);
        Self {
            journal: Arc::clone(journal),
            upstream: Arc::clone(upstream),
            id,
            span,
            started: Instant::now(),
            is_hidden,
            sent_bytes: body.len(),
            status: None,
            is_event_stream: false,
            first_chunk: None,
            reported: Usage::default(),
            written_bytes: 0,
            error: None,
            is_logged: false,
        }
    }

    pub(super) fn journal(&self) -> &Arc<Journal> {
        &self.journal
    }

    pub(super) fn upstream(&self) -> &Arc<UpstreamChoice> {
        &self.upstream
    }

    pub(super) fn note_head(&mut self, head: &Parts) {
        self.status = Some(head.status);
        self.is_event_stream = head.headers.get(CONTENT_TYPE).is_some_and(|kind| {
            [Framing::Events, Framing::Binary]
                .iter()
                .any(|own| kind.as_bytes().starts_with(own.content_type().as_bytes()))
        });
    }

    pub(super) fn note_chunk(&mut self) {
        if self.is_event_stream {
            self.first_chunk.get_or_insert_with(Instant::now);
        }
    }

    pub(super) fn note_progress(&mut self, (reported, written_bytes): (&Usage, usize)) {
        self.reported.clone_from(reported);
        self.written_bytes = written_bytes;
    }

    pub(super) fn note_error(&mut self, error: &impl ToString) {
        self.error = Some(error.to_string());
    }

    /// `round` is the response, if that came whole.
    pub fn end(mut self, round: Option<&Round>) {
        self.log(round);
    }

    /// A response that the gateway cannot read is logged as refused, too.
    pub fn fail(mut self, failure: &Failure) -> impl Future<Output = ()> + use<> {
        self.note_error(failure);
        self.log(None);
        let is_refused =
            matches!(failure, Failure::Unreadable(why) if !matches!(why, Unreadable::Reported(_)));
        let refusal = is_refused.then(|| events::unjudgeable(self.journal.plan(), failure, true));
        let log = Arc::clone(self.journal.log());
        async move { log.note(refusal.into_iter().collect()).await }
    }

    fn log(&mut self, round: Option<&Round>) {
        if std::mem::replace(&mut self.is_logged, true) {
            return;
        }
        let (plan, error_type) = (self.journal.plan(), self.error_type(round));
        let was_taken =
            self.status.map_or(self.error.is_none(), |status| status.is_success()) && !plan.purpose.is_free();
        // An error before the first token is not billed. A request that its client has left goes on for a while.
        let has_begun = error_type.as_deref() == Some("cancelled")
            || self.written_bytes > 0
            || self.reported.input_tokens.is_some();
        let consumed = Consumed {
            model: plan.config.model_behind(&self.upstream.target.name, &self.upstream.model),
            answering_model: round.map_or("", |round| &round.model),
            usage: round.map_or(&self.reported, |round| &round.usage),
            sent_bytes: self.sent_bytes,
            written_bytes: written_bytes(round).max(self.written_bytes),
            was_taken,
            broke_off: was_taken && round.is_none() && has_begun,
        };
        self.trace(round, consumed.usage, error_type.as_ref());
        let mut event = plan.event(with_cost(self.logged(&consumed, error_type), plan, &consumed));
        event.header.id = self.id;
        let event = event.serialize();
        if was_taken {
            self.journal.add_cost(CostRecord(Arc::clone(&event)));
        }
        let reply =
            round.filter(|_| plan.config.audit.captures).map(|round| capture::of_reply(self.id, round));
        self.journal.add([Change::Event(event)].into_iter().chain(reply));
        self.journal.add_wait(self.started.elapsed());
    }

    fn error_type(&self, round: Option<&Round>) -> Option<String> {
        match (self.status, &self.error) {
            (Some(status), _) if !status.is_success() => Some(status.as_u16().to_string()),
            (None, Some(_)) => Some("unreachable".to_owned()),
            (Some(_), Some(_)) => Some("broken_response".to_owned()),
            (Some(_), None) if round.is_some() || !self.journal.plan().purpose.generates() => None,
            (_, None) => Some("cancelled".to_owned()),
        }
    }

    fn logged(&self, consumed: &Consumed<'_>, error_type: Option<String>) -> event::Request {
        let (plan, target, usage) = (self.journal.plan(), &self.upstream.target, consumed.usage);
        let place = &plan.caller.place;
        event::Request {
            api: plan.api.name(),
            upstream: target.name.clone(),
            operation: plan.purpose.operation(plan.api),
            provider: provider_of(&self.upstream).to_owned(),
            model: self.upstream.model.clone(),
            pools: plan.pools.clone(),
            groups: (!plan.identity.is_local()).then(|| plan.identity.groups.clone()),
            cwd: place.cwd.clone(),
            project: place.root.as_ref().filter(|_| place.root != place.cwd).cloned(),
            hidden: self.is_hidden,
            side: plan.caller.is_side_request(),
            client: plan.caller.client.clone().filter(|_| plan.purpose.generates() && error_type.is_none()),
            status: self.status.map(|status| status.as_u16()),
            error_type,
            error: self.error.clone(),
            duration_ms: millis(self.started.elapsed()),
            first_chunk_ms: self.first_chunk.map(|at| millis(at - self.started)),
            response_model: Some(consumed.answering_model.to_owned()).filter(|model| !model.is_empty()),
            usage: usage.input_tokens.or(usage.output_tokens).map(|_| usage.clone()),
            ..event::Request::default()
        }
    }

    fn trace(&self, round: Option<&Round>, usage: &Usage, error_type: Option<&String>) {
        let span = &self.span;
        if let Some(kind) = error_type {
            span.fail(kind.clone());
        }
        if let Some(at) = self.first_chunk {
            span.set("gen_ai.response.time_to_first_chunk", (at - self.started).as_secs_f64());
        }
        if let Some(round) = round {
            span.set_text("gen_ai.response.id", &round.id).set_text("gen_ai.response.model", &round.model);
        }
        let counts = [
            ("gen_ai.usage.input_tokens", usage.input_tokens),
            ("gen_ai.usage.output_tokens", usage.output_tokens),
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_tokens),
            ("gen_ai.usage.reasoning.output_tokens", usage.reasoning_tokens),
        ];
        for (name, count) in counts {
            if let Some(count) = count {
                span.set(name, i64::from(count));
            }
        }
    }
}

impl Drop for UpstreamAttempt {
    fn drop(&mut self) {
        self.log(None);
    }
}

fn written_bytes(round: Option<&Round>) -> usize {
    let choices = round.into_iter().flat_map(|round| &round.choices);
    choices.flat_map(|choice| &choice.message).map(|message| message.view().raw().len()).sum()
}
