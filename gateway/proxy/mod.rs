//! The agents' port: admitting a request, and handing it to the gate or passing it on.

mod listener;
mod routes;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::ready;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, UPGRADE};
use http::request::Parts;
use http::{HeaderValue, Request, Response, StatusCode};
use hyper::body::{Body as _, Incoming};

use crate::config::{Config, LOCAL_PRINCIPAL, Live, Mode, Reload, Upstream};
use crate::gate::{Failure, Gate, Inbound, Purpose, error_response};
use crate::telemetry::Span;
use crate::upstream::{self, Body, Chunks, Encoding, Target};
use crate::wire::Api;
use crate::wire::history::InvalidRequest;
use routes::Route;

pub use listener::listen;

/// Before the upstream's name, this stands for `x-toolgate-ask: never`, as not every agent takes headers.
pub const NO_ASK_PREFIX: &str = "/~no-ask";
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
/// How long a client may pause in the middle of a request.
const BODY_PATIENCE: Duration = Duration::from_mins(1);
/// How long the rest of a refused request is read, since clients read an answer only after sending.
const DISCARD_TIME: Duration = Duration::from_secs(20);

pub struct Proxy {
    pub live: Arc<Live>,
    pub gate: Arc<Gate>,
}

/// A request that is on its way to a known upstream.
struct Admitted<'c> {
    head: Parts,
    body: Option<Chunks>,
    config: &'c Arc<Config>,
    upstream: &'c Upstream,
    target: Target,
    /// What follows the upstream's name.
    path: String,
    span: Span,
}

impl Proxy {
    pub async fn handle(self: Arc<Self>, request: Request<Incoming>) -> Response<Body> {
        let method =
            Some(request.method().as_str()).filter(|method| METHODS.contains(method)).unwrap_or("HTTP");
        let span = self.gate.telemetry.request_span(method.to_owned(), request.headers());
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
        let admission = config.callers.admit(&request);
        let (mut head, body) = request.into_parts();
        if head.uri.path().starts_with(NO_ASK_PREFIX) {
            head.headers.insert("x-toolgate-ask", HeaderValue::from_static("never"));
        }
        let body = (!body.is_end_stream()).then(|| upstream::chunks(body, BODY_PATIENCE));
        let located = admission
            .map_err(|foreign| (StatusCode::FORBIDDEN, foreign.to_string()))
            .and_then(|()| locate(&config, &head));
        let (upstream, target, path) = match located {
            Ok(located) => located,
            Err((status, message)) => {
                discard(body);
                return error_response(routes::likely_api(head.uri.path(), &head.headers), status, &message);
            }
        };
        let route = routes::classify(&head.method, target.uri.path(), target.uri.query().unwrap_or_default());
        let api = if let Route::Inspect(api, _) = route {
            api
        } else {
            routes::likely_api(head.uri.path(), &head.headers)
        };
        span.set_text("toolgate.upstream", &target.name);
        let mut admitted = Admitted { head, body, config: &config, upstream, target, path, span };
        let response = match route {
            Route::Inspect(api, purpose) => self.inspect(&mut admitted, api, purpose).await,
            Route::Refuse(why) if !upstream.passes(&admitted.path) => {
                let refusal = Failure::Route {
                    why,
                    upstream: admitted.target.name.clone(),
                    pattern: admitted.path.clone(),
                };
                self.refuse(&mut admitted, refusal).await
            }
            Route::Pass | Route::Refuse(_) => self.relay(&mut admitted).await,
        };
        discard(admitted.body);
        response.unwrap_or_else(|failure| failure.into_response(api))
    }

    /// The configuration in force, after a look at its files.
    pub async fn config(&self) -> Arc<Config> {
        if let Some(reload) = self.live.refresh().await {
            match &reload {
                Reload::Applied { needs_restart: false } => {
                    tracing::info!("the changed configuration is in force")
                }
                Reload::Applied { needs_restart: true } => tracing::warn!(
                    "the changed configuration is in force, but addresses, `data_dir`, `extra_ca` and `running_hooks` need a restart"
                ),
                Reload::Failed(error) => tracing::error!("keeping the last good configuration: {error}"),
            }
            if matches!(reload, Reload::Applied { .. }) {
                self.live.last().log_warnings();
            }
            let error = if let Reload::Failed(error) = reload { Some(error.to_string()) } else { None };
            self.gate
                .note(vec![
                    self.live
                        .last()
                        .stamp
                        .event("reload")
                        .with("applied", error.is_none())
                        .with_some("error", error)
                        .into(),
                ])
                .await;
        }
        self.live.last()
    }

    async fn inspect(
        &self,
        admitted: &mut Admitted<'_>,
        api: Api,
        purpose: Purpose,
    ) -> Result<Response<Body>, Failure> {
        let (limit, admission) = (admitted.config.max_request_bytes, admitted.span.child("admit"));
        if admitted
            .head
            .headers
            .get(CONTENT_LENGTH)
            .and_then(|length| length.to_str().ok()?.parse::<usize>().ok())
            .is_some_and(|length| length > limit)
        {
            return Err(Failure::TooLarge(limit >> 20));
        }
        let encoding = match Encoding::take(&mut admitted.head.headers) {
            Ok(encoding) => encoding,
            Err(unknown) => return self.refuse(admitted, Failure::RequestEncoding(unknown)).await,
        };
        let sent = read_body(admitted.body.get_or_insert_with(|| stream::empty().boxed()), limit).await?;
        admitted.body = None;
        let body = if encoding.is_identity() {
            sent
        } else {
            read_body(&mut encoding.decode(stream::once(ready(Ok(sent))).boxed()), limit).await?
        };
        let inbound = Inbound {
            config: Arc::clone(admitted.config),
            principal: LOCAL_PRINCIPAL.to_owned(),
            may_fetch_later: admitted.upstream.passes(&format!("{}/resp_1", admitted.path)),
            target: admitted.target.clone(),
            headers: std::mem::take(&mut admitted.head.headers),
            span: admitted.span.clone(),
            api,
            purpose,
            body,
        };
        Ok(Arc::clone(&self.gate).inspect(inbound, admission).await)
    }

    async fn refuse(&self, admitted: &mut Admitted<'_>, failure: Failure) -> Result<Response<Body>, Failure> {
        let is_observing = admitted.config.mode == Mode::Observe;
        self.gate
            .note(vec![
                failure
                    .event(
                        &admitted.config.stamp.in_trace(admitted.span.ids()),
                        LOCAL_PRINCIPAL,
                        &admitted.target,
                        !is_observing,
                    )
                    .into(),
            ])
            .await;
        if is_observing { self.relay(admitted).await } else { Err(failure) }
    }

    async fn relay(&self, admitted: &mut Admitted<'_>) -> Result<Response<Body>, Failure> {
        let body = admitted.body.take().map_or_else(|| upstream::whole(Bytes::new()), upstream::streamed);
        self.gate
            .relay(
                &admitted.target,
                admitted.head.method.clone(),
                std::mem::take(&mut admitted.head.headers),
                body,
            )
            .await
    }
}

fn locate<'c>(
    config: &'c Config,
    head: &Parts,
) -> Result<(&'c Upstream, Target, String), (StatusCode, String)> {
    if head
        .headers
        .get(UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
    {
        return Err((
            StatusCode::UPGRADE_REQUIRED,
            "calls on a WebSocket cannot be judged, and no setting lets one pass; use HTTP".to_owned(),
        ));
    }
    let whole = head.uri.path().trim_start_matches(NO_ASK_PREFIX).trim_start_matches('/');
    let (name, path) = whole.split_at(whole.find('/').unwrap_or(whole.len()));
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy().to_lowercase();
    let Some(upstream) = config.upstreams.get(&name) else {
        let known = config.upstreams.keys().map(|name| format!("/{name}")).collect::<Vec<_>>().join(", ");
        return Err((
            StatusCode::NOT_FOUND,
            format!(
                "a path has to start with an upstream's name ({known}); mend the agent's base URL, or add one under [upstreams]"
            ),
        ));
    };
    let query = head.uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    let uri = format!("{}{path}{query}", upstream.url)
        .parse()
        .map_err(|error| (StatusCode::BAD_REQUEST, format!("the URL is not valid: {error}")))?;
    Ok((
        upstream,
        Target { name, uri, timeout: upstream.timeout },
        routes::normalise(path).unwrap_or_default(),
    ))
}

async fn read_body(body: &mut Chunks, limit: usize) -> Result<Bytes, Failure> {
    let read = upstream::read_to_end(body, limit)
        .await
        .map_err(|error| InvalidRequest(format!("its body cannot be read: {error}")))?;
    read.ok_or(Failure::TooLarge(limit >> 20))
}

fn discard(body: Option<Chunks>) {
    if let Some(body) = body {
        tokio::spawn(tokio::time::timeout(DISCARD_TIME, body.try_for_each(|_| ready(Ok(())))));
    }
}
