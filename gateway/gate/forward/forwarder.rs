//! Getting a response for the history as it stands, from the first upstream that gives one.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::ACCEPT_ENCODING;
use http::{HeaderValue, StatusCode};

use super::attempt::UpstreamAttempt;
use super::redact::redact;
use super::response::UpstreamResponse;
use super::retry::{is_unknown_model, retry_delay};
use super::send::post;
use crate::conversation::summary::Summary;
use crate::event::Fallback;
use crate::gate::failure::Failure;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::inventory::withhold;
use crate::gate::record::{Journal, state};
use crate::gate::rounds::Rounds;
use crate::gate::sessions::OpenSession;
use crate::json::{JsonBuf, ToJson};
use crate::upstream::Client;
use crate::wire::errors;
use crate::wire::history::Request;

pub(in crate::gate) struct Forwarder<'a> {
    journal: &'a Arc<Journal>,
    client: &'a Client,
    session: &'a OpenSession<'a>,
    /// The blocked prompts that the request quotes.
    blocked_quotes: &'a [String],
    upstream: Arc<UpstreamChoice>,
    /// It takes the place of the history's older steps.
    pub summary: Option<Box<Summary>>,
}

enum Attempted {
    Answered(Box<UpstreamResponse>),
    /// The provider rejects the history's reasoning.
    BadReasoning,
    Failed {
        failure: Failure,
        /// Another upstream or model may do better.
        is_movable: bool,
        /// How long the error's body says to wait.
        asked_delay: Option<Duration>,
    },
}

impl<'a> Forwarder<'a> {
    pub fn new(
        journal: &'a Arc<Journal>,
        client: &'a Client,
        session: &'a OpenSession<'a>,
        blocked_quotes: &'a [String],
    ) -> Self {
        let upstream = Arc::clone(&journal.plan().upstream);
        Self { journal, client, session, blocked_quotes, upstream, summary: None }
    }

    /// The one that is being tried, or that has answered.
    pub fn upstream(&self) -> Arc<UpstreamChoice> {
        Arc::clone(&self.upstream)
    }

    /// Returns a response with a status of success.
    pub async fn send(&mut self, rounds: &mut Rounds<'_>) -> Result<UpstreamResponse, Failure> {
        let plan = rounds.plan;
        let _span = plan.span.child("forward");
        // Once a reply has begun, it stays with the upstream and the model that began it.
        let alternatives = if rounds.is_hidden() { &[][..] } else { &plan.alternatives };
        let (mut untried, mut first_failure) = (alternatives.iter(), None);
        loop {
            let (failure, is_movable, asked_delay) = match self
                .attempt(rounds, !alternatives.is_empty())
                .await?
            {
                Attempted::Answered(response) => return Ok(*response),
                Attempted::BadReasoning => {
                    self.journal.record(state::without_reasoning(rounds), ()).await?;
                    rounds.history.drops_reasoning = true;
                    continue;
                }
                Attempted::Failed { failure, is_movable, asked_delay } => (failure, is_movable, asked_delay),
            };
            // A stand-in's own fault, such as a bad key, is no reason to give up on the rest.
            if let Some(next) = untried.next().filter(|_| is_movable || first_failure.is_some()) {
                self.fall_back(next, &failure);
                first_failure.get_or_insert(failure);
                continue;
            }
            let delay =
                rounds.count_retry().and_then(|usual| retry_delay(&failure, asked_delay.unwrap_or(usual)));
            let Some(delay) = delay else { return Err(first_failure.unwrap_or(failure)) };
            self.journal.add_wait(delay);
            tokio::time::sleep(delay).await;
        }
    }

    /// One try of a request that the gateway has made from `request`, which is redacted already.
    pub async fn send_own(&self, request: &Request<'_>, body: &JsonBuf) -> Result<UpstreamResponse, Failure> {
        let body = self.for_upstream(request, Some(body.clone())).unwrap_or_else(|| body.clone());
        let response = self.unless_stopped(self.post(body.into_string().into(), true)).await??;
        match response.status().is_success() {
            true => Ok(response.until(self.session.stopped())),
            false => Err(response.read_error().await?.0),
        }
    }

    async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Result<T, Failure> {
        tokio::select! {
            biased;
            () = self.session.stopped() => {
                Err(Failure::Halted(self.session.stop().map(|halt| halt.reason).unwrap_or_default()))
            }
            done = work => Ok(done),
        }
    }

    async fn attempt(&self, rounds: &mut Rounds<'_>, has_alternatives: bool) -> Result<Attempted, Failure> {
        let (plan, edited) = (rounds.plan, self.edited_body(rounds).await?);
        rounds.history.shrink();
        let is_changed = edited.is_some() || rounds.first_reference().is_some() || self.upstream.is_fallback;
        let may_drop_reasoning = is_changed && !rounds.history.drops_reasoning;
        let body =
            plan.purpose.wrap(edited.map_or_else(|| rounds.body.clone(), |body| body.into_string().into()));
        let response = match self.unless_stopped(self.post(body, rounds.is_hidden())).await? {
            Ok(response) => response,
            Err(failure) => return Ok(Attempted::Failed { failure, is_movable: true, asked_delay: None }),
        };
        let status = response.status();
        if status.is_success() {
            return Ok(Attempted::Answered(Box::new(response.until(self.session.stopped()))));
        }
        if status.is_redirection() {
            return Err(Failure::Redirect(self.upstream.target.name.clone()));
        }
        let is_busy = status == StatusCode::TOO_MANY_REQUESTS || status.is_server_error();
        let needs_body = match status {
            StatusCode::BAD_REQUEST => may_drop_reasoning || has_alternatives,
            StatusCode::NOT_FOUND => has_alternatives,
            _ => rounds.is_hidden(),
        };
        if !needs_body {
            return Ok(Attempted::Failed {
                failure: response.into_error(),
                is_movable: is_busy,
                asked_delay: None,
            });
        }
        let (failure, body) = response.read_error().await?;
        let text = String::from_utf8_lossy(&body);
        if status == StatusCode::BAD_REQUEST && may_drop_reasoning && plan.api.rejects_reasoning(&text) {
            return Ok(Attempted::BadReasoning);
        }
        let is_movable = is_busy || is_unknown_model(status, &text.to_lowercase());
        Ok(Attempted::Failed { failure, is_movable, asked_delay: errors::retry_delay(&body) })
    }

    /// `None` if the agent's own bytes will do.
    async fn edited_body(&self, rounds: &Rounds<'_>) -> Result<Option<JsonBuf>, Failure> {
        let (request, mut body) = (rounds.history.request(), self.whole_body(rounds).await?);
        if let Some(summary) = &self.summary {
            let whole = request.edited(body.as_ref().map_or(request.body, JsonBuf::view));
            body = summary.apply(&whole).or(body);
        }
        Ok(self.for_upstream(request, body))
    }

    /// Restored and redacted, with all of its steps.
    pub async fn whole_body(&self, rounds: &Rounds<'_>) -> Result<Option<JsonBuf>, Failure> {
        let (plan, request) = (rounds.plan, rounds.history.request());
        let restored = withhold(plan, request, rounds.history.body(&rounds.hidden))?;
        let body = redact(
            self.journal,
            request,
            restored,
            self.blocked_quotes,
            rounds.records.first_reference.is_some(),
        )
        .await;
        Ok(body)
    }

    /// With a stand-in's name, and asking for the usage that a budget needs.
    fn for_upstream(&self, request: &Request<'_>, mut body: Option<JsonBuf>) -> Option<JsonBuf> {
        let (plan, model) = (self.journal.plan(), &self.upstream.model);
        if *model != plan.model && !request.outline.model.is_empty() {
            body =
                Some(body.as_ref().map_or(request.body, JsonBuf::view).edit().set("model", model).to_json());
        }
        if request.outline.streamed && plan.has_budget {
            body = plan.api.asking_for_usage(body.as_ref().map_or(request.body, JsonBuf::view)).or(body);
        }
        body
    }

    async fn post(&self, body: Bytes, is_hidden: bool) -> Result<UpstreamResponse, Failure> {
        let (plan, upstream) = (self.journal.plan(), &self.upstream);
        let mut headers = plan.headers.clone();
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        // With the same key the provider would repeat an answer: the denied round's, or another principal's.
        if is_hidden
            || self.summary.is_some()
            || upstream.model != plan.model
            || upstream.shares_key(&plan.config)
        {
            headers.remove("idempotency-key");
        }
        let mut attempt = UpstreamAttempt::start(self.journal, upstream, &body, is_hidden).await;
        match post(self.client, upstream, plan.api, headers, body).await {
            Ok(response) => Ok(UpstreamResponse::new(response, attempt)),
            Err(failure) => {
                attempt.note_error(&failure);
                Err(failure)
            }
        }
    }

    fn fall_back(&mut self, next: &Arc<UpstreamChoice>, failure: &Failure) {
        let (from, to) = (&self.upstream.target.name, &next.target.name);
        tracing::warn!("falling back from the upstream `{from}` to `{to}`: {failure}");
        let event = self.journal.plan().event(Fallback {
            upstream: from.clone(),
            model: self.upstream.model.clone(),
            reason: failure.to_string(),
            to_upstream: to.clone(),
            to_model: next.model.clone(),
        });
        self.journal.add([event.into()]);
        self.upstream = Arc::clone(next);
    }
}
