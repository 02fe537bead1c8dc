//! Answering one request on the agents' port.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::ready;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::{HeaderValue, Request, Response};
use hyper::body::{Body as _, Incoming};
use serde::de::DeserializeOwned;

use super::body_reader::BodyReader;
use super::dispatch::dispatch;
use super::identity::{Identified, admit_name, identify};
use super::locate::{NO_ASK_PREFIX, config_for, locate};
use super::reports;
use super::routed::Routed;
use super::routes::{self, Route};
use super::run_upstreams::{RunUpstreams, take_ticket};
use crate::config::{About, Config, Identity, Live, Reload};
use crate::event::{self, Access, Kind, SandboxNote};
use crate::gate::{APPROVED_PATH, Failure, Gate, RunReport, RunWatch, error_response};
use crate::oidc;
use crate::sandbox::relay::{NOTES_PATH, Note};
use crate::telemetry::{Attempt, Span};
use crate::upstream::{self, Body, Chunks};
use crate::wire::history::InvalidRequest;

const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
const MAX_NOTE_BYTES: usize = 16 << 10;
/// How long a client may pause in the middle of a request.
const BODY_TIMEOUT: Duration = Duration::from_mins(1);
/// How long the rest of a refused request is read, since clients read an answer only after sending.
const DISCARD_TIME: Duration = Duration::from_secs(20);

pub struct Proxy {
    pub live: Arc<Live>,
    pub gate: Arc<Gate>,
    /// The agents' port and the admin port.
    ports: [u16; 2],
    tokens: oidc::Tokens,
    bodies: BodyReader,
    runs: RunUpstreams,
}

impl Proxy {
    pub fn new(live: Arc<Live>, gate: Arc<Gate>, ports: [u16; 2]) -> Self {
        let bodies = BodyReader::new(live.last().fixed.large_requests_bytes);
        Self { live, gate, ports, tokens: oidc::Tokens::default(), runs: RunUpstreams::default(), bodies }
    }

    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let method =
            Some(request.method().as_str()).filter(|method| METHODS.contains(method)).unwrap_or("HTTP");
        let span = self.gate.telemetry.request_span(method, request.headers());
        span.set_text("http.request.method", method);
        let response = self.route(request, span.clone()).await;
        span.set("http.response.status_code", i64::from(response.status().as_u16()));
        if response.status().is_server_error() {
            span.fail(response.status().as_u16().to_string());
        }
        response
    }

    async fn route(&self, request: Request<Incoming>, span: Span) -> Response<Body> {
        let config = self.config().await;
        // A key shows that a request is no web page's. A proxy's header does not, as it may follow from a cookie.
        let admission = match &*config.auth {
            auth if !auth.is_on() => config.callers.admit(&request),
            auth if auth.proxy.is_some() => config.callers.admit_origin(&request),
            _ => Ok(()),
        };
        let (mut head, body) = request.into_parts();
        let ticket = take_ticket(&mut head);
        reports::take_prefixes(&mut head);
        if head.uri.path().starts_with(NO_ASK_PREFIX) {
            head.headers.insert("x-toolgate-ask", HeaderValue::from_static("never"));
        }
        let mut body = (!body.is_end_stream()).then(|| upstream::chunks(upstream::boxed(body), BODY_TIMEOUT));
        let mut api = routes::likely_api(head.uri.path(), &head.headers);
        let access = config.auth.access_of(&head).map(Arc::new);
        let mut attempt = Attempt { uri: head.uri.clone(), trace: span.ids(), principal: None, access };
        let mut refusal = None;
        let response = async {
            admission.map_err(|foreign| Failure::Forbidden(foreign.to_string()))?;
            if let Some(run) = head.uri.path().strip_prefix(RunReport::PATH) {
                return reports::run(&self.gate.store, run).await;
            }
            let is_about = head.uri.path() == About::PATH;
            let is_anonymous = !head.headers.contains_key(http::header::AUTHORIZATION);
            let Identified { identity, secret, credential } =
                match identify(&self.gate, &self.tokens, &config, &mut head).await {
                    Err(Failure::Unauthenticated(_)) if is_about && is_anonymous => {
                        return Ok(self.about(&config, None).await);
                    }
                    caller => caller?,
                };
            if let Some(access) = &mut attempt.access {
                Arc::make_mut(access).credential = credential;
            }
            admit_name(&self.gate, &config, &identity, &mut attempt).await?;
            if is_about {
                return Ok(self.about(&config, Some(&identity)).await);
            }
            let access = attempt.access.clone();
            if head.uri.path() == NOTES_PATH && head.method == http::Method::POST {
                return self.note_sandbox(&config, &identity, access, &mut body).await;
            }
            if let Some(agent) = head.uri.path().strip_prefix(APPROVED_PATH) {
                let event = self.read_json(&mut body, reports::MAX_HOOK_EVENT_BYTES).await?;
                return reports::approval(&self.gate.store, &config, &identity, agent, &event).await;
            }
            if head.uri.path() == crate::audit::Gaps::PATH {
                return Box::pin(reports::gaps(&self.gate.store, &config, &identity.principal, &head.uri))
                    .await;
            }
            if head.uri.path().starts_with(RunWatch::PATH) {
                let asker = (identity.principal.as_str(), self.gate.console(&config));
                return Box::pin(reports::watch(&self.gate.store, &head.uri, asker, self.gate.stopping()))
                    .await;
            }
            let (config, secret) = match ticket {
                Some(ticket) => {
                    let key = ticket.key.clone();
                    (Box::pin(self.runs.add_to(config, ticket, &head)).await?, key.or(secret))
                }
                None => (config, secret),
            };
            let config = &config_for(config, &identity, &head)?;
            let (upstream, target, path) = match locate(config, &head) {
                Ok(located) => located,
                Err((status, message)) => {
                    let response = error_response(api, status, &message);
                    refusal = Some((status, message));
                    return Ok(response);
                }
            };
            let route =
                routes::classify(&head.method, target.uri.path(), target.uri.query().unwrap_or_default());
            if let Route::Inspect(own, _) = route {
                api = own;
            }
            span.set_text("toolgate.upstream", &target.name);
            let (gate, bodies, body) = (&self.gate, &self.bodies, &mut body);
            let mut request = Routed {
                gate,
                bodies,
                head,
                body,
                config,
                identity,
                secret,
                access,
                upstream,
                target,
                api,
                path,
                span,
            };
            dispatch(&mut request, route).await
        };
        let response = response.await;
        discard(body);
        let response = response.unwrap_or_else(|failure| {
            refusal = failure.is_refusal().then(|| (failure.status(), failure.to_string()));
            failure.into_response(api)
        });
        if let Some((status, reason)) = refusal {
            self.gate.telemetry.note_refusal(&self.gate.store, attempt, status, &reason).await;
        }
        response
    }

    async fn about(&self, config: &Config, identity: Option<&Identity>) -> Response<Body> {
        let about = About {
            groups: identity.map(|identity| identity.groups.clone()).unwrap_or_default(),
            file_denies: identity.map(|identity| config.file_denies(identity)),
            ..About::new(config, self.ports, identity.map(|identity| identity.principal.clone()))
        };
        reports::about(about, config, &self.live, &self.gate.store).await
    }

    async fn note_sandbox(
        &self,
        config: &Config,
        identity: &Identity,
        access: Option<Arc<Access>>,
        body: &mut Option<Chunks>,
    ) -> Result<Response<Body>, Failure> {
        let note: Note = self.read_json(body, MAX_NOTE_BYTES).await?;
        let Note { sandbox, program, cwd, host, allowed } = note;
        let kind = if host.is_some() { Kind::Connect } else { Kind::Sandbox };
        let mut event = config.stamp.event(kind(SandboxNote { program, cwd, host, allowed }));
        event.header.access = access;
        event.header.sandbox = Some(sandbox.to_string());
        self.gate.store.commit(vec![event.of_principal(&identity.principal).into()]).await?;
        Ok(Response::default())
    }

    async fn read_json<T: DeserializeOwned>(
        &self,
        body: &mut Option<Chunks>,
        max_bytes: usize,
    ) -> Result<T, Failure> {
        let text =
            self.bodies.read(body.get_or_insert_with(|| stream::empty().boxed()), None, max_bytes).await?;
        Ok(serde_json::from_slice(&text).map_err(|error| InvalidRequest(error.to_string()))?)
    }

    /// The configuration in force, after a look at its files.
    pub async fn config(&self) -> Arc<Config> {
        if let Some(reload) = self.live.refresh().await {
            match &reload {
                Reload::Applied { needs_restart: false } => {
                    tracing::info!("the changed configuration is in force")
                }
                Reload::Applied { needs_restart: true } => tracing::warn!(
                    "the changed configuration is in force, but addresses, TLS, the store, `data_dir`, `extra_ca`, `running_hooks` and `large_requests_mib` need a restart"
                ),
                Reload::Failed(error) => tracing::error!("keeping the last good configuration: {error}"),
            }
            if matches!(reload, Reload::Applied { .. }) {
                self.live.last().log_warnings();
            }
            let error = if let Reload::Failed(error) = reload { Some(error) } else { None };
            self.gate.failed_reload.set(error.as_ref());
            let error = error.map(|error| error.to_string());
            self.gate
                .note(vec![
                    self.live.last().stamp.event(event::Reload { applied: error.is_none(), error }).into(),
                ])
                .await;
        }
        self.live.last()
    }
}

fn discard(body: Option<Chunks>) {
    if let Some(body) = body {
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, body.try_for_each(|_| ready(Ok(())))));
    }
}
