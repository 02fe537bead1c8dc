//! The admin port: health probes, and the API that the commands use.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http::StatusCode;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tower_service::Service;

use crate::approvals::{self, Answer, AnswerError, Answerer, Question};
use crate::config::{LOCAL_PRINCIPAL, Live, Mode};
use crate::gate::{Counts, Gate};
use crate::store::{Id, Store, StoreError};
use crate::upstream::Body;

pub struct Admin {
    pub live: Arc<Live>,
    pub gate: Arc<Gate>,
    pub store: Arc<dyn Store>,
    pub token: String,
    /// The agents' port.
    pub listen: SocketAddr,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub listen: SocketAddr,
    pub config: PathBuf,
    /// Why the files as they are now are not in force.
    pub config_error: Option<String>,
    pub mode: Mode,
    #[serde(flatten)]
    pub counts: Counts,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Problem {
    pub error: String,
}

struct Refusal(StatusCode, String);

impl Admin {
    pub fn into_router(self) -> Router {
        let admin = Arc::new(self);
        Router::new()
            .route("/api/status", get(status))
            .route("/api/questions", get(questions))
            .route("/api/questions/{id}/answer", post(answer))
            .route("/metrics", get(metrics))
            .layer(from_fn_with_state(Arc::clone(&admin), authorise))
            .route("/healthz", get("ok\n"))
            .route("/readyz", get(ready))
            .with_state(admin)
    }
}

pub async fn handle(mut router: Router, request: http::Request<Incoming>) -> http::Response<Body> {
    let Ok(response) = router.call(request).await;
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}

async fn authorise(
    State(admin): State<Arc<Admin>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (config, is_scrape) = (admin.live.last(), request.uri().path() == "/metrics");
    let is_open = is_scrape && config.fixed.admin_listen.ip().is_loopback();
    // Prometheus on another machine goes by whatever address it finds, and has the token.
    if is_open || !is_scrape {
        config
            .callers
            .admit(&request)
            .map_err(|foreign| Refusal(StatusCode::FORBIDDEN, foreign.to_string()))?;
    }
    let given = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.as_bytes().strip_prefix(b"Bearer "))
        .unwrap_or_default();
    if !is_open && !bool::from(given.ct_eq(admin.token.as_bytes())) {
        return Err(Refusal(
            StatusCode::UNAUTHORIZED,
            "send the file admin-token from `data_dir` as a bearer token".to_owned(),
        ));
    }
    Ok(next.run(request).await)
}

async fn ready(State(admin): State<Arc<Admin>>) -> Result<&'static str, Refusal> {
    admin.store.open_questions().await?;
    Ok("ok\n")
}

async fn metrics(State(admin): State<Arc<Admin>>) -> Result<impl IntoResponse, Refusal> {
    let text = admin
        .gate
        .telemetry
        .scrape()
        .map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn status(State(admin): State<Arc<Admin>>) -> Json<Status> {
    let config = admin.live.last();
    Json(Status {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        listen: admin.listen,
        config: config.location.path.clone(),
        config_error: admin.live.problem().map(|problem| problem.to_string()),
        mode: config.mode,
        counts: admin.gate.counts(),
    })
}

async fn questions(State(admin): State<Arc<Admin>>) -> Result<Json<Vec<Question>>, Refusal> {
    Ok(Json(approvals::waiting(&*admin.store).await?))
}

async fn answer(
    State(admin): State<Arc<Admin>>,
    Path(id): Path<Id>,
    body: Result<Json<Answer>, JsonRejection>,
) -> Result<Json<Question>, Refusal> {
    let Ok(Json(answer @ (Answer::Allow { .. } | Answer::Deny { .. }))) = body else {
        return Err(Refusal(
            StatusCode::BAD_REQUEST,
            r#"send {"answer":"allow"} or {"answer":"deny"} as application/json"#.to_owned(),
        ));
    };
    let by = Answerer { answered_by: LOCAL_PRINCIPAL.to_owned(), via: "admin token" };
    match approvals::answer(&*admin.store, &admin.live.last().stamp, id, &answer, &by).await {
        Ok(question) => Ok(Json(question)),
        Err(AnswerError::Store(error)) => Err(error.into()),
        Err(error @ AnswerError::NotWaiting(_)) => Err(Refusal(StatusCode::NOT_FOUND, error.to_string())),
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        Self(StatusCode::SERVICE_UNAVAILABLE, error.to_string())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, Json(Problem { error: self.1 })).into_response()
    }
}
