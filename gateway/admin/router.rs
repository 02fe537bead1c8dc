//! The admin port's routes, and what every request and response passes through.

use std::io;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use axum::routing::get;
use http::{HeaderValue, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tower_service::Service;

use super::error::{ApiError, Problem};
use super::headers::{has_credential, may_load_page};
use super::monitoring::{metrics, ready};
use super::state::Admin;
use super::{api, console};
use crate::config::About;
use crate::upstream::Body;

const SAFETY_HEADERS: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub fn router(admin: Arc<Admin>) -> Router {
    Router::new()
        .nest("/api", api::routes())
        .merge(console::routes())
        .route(About::PATH, get(about))
        .layer(from_fn_with_state(Arc::clone(&admin), guard))
        .route("/metrics", get(metrics))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .with_state(admin)
}

pub async fn handle(mut router: Router, request: http::Request<Incoming>) -> http::Response<Body> {
    let Ok(mut response) = router.call(request).await;
    for (name, value) in SAFETY_HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response.map(|body| body.map_err(io::Error::other).boxed_unsync())
}

/// A link from anywhere may lead to a page, which the site that has the link cannot read.
async fn guard(State(admin): State<Arc<Admin>>, request: Request, next: Next) -> Result<Response, ApiError> {
    let (config, is_api) = (
        admin.live.last(),
        ["/api/", About::PATH].iter().any(|start| request.uri().path().starts_with(start)),
    );
    if is_api {
        config.callers.admit(&request)?
    } else {
        config.callers.admit_host(&request)?
    }
    let (has_credential, may_load) = (has_credential(&request), may_load_page(&request));
    let (head, body) = request.into_parts();
    let (uri, access) = (head.uri.clone(), config.auth.access_of(&head));
    let response = next.run(Request::from_parts(head, body)).await;
    if response.status() == StatusCode::UNAUTHORIZED && may_load && !is_api {
        return Ok(console::loader());
    }
    let problem = response.extensions().get::<Problem>().cloned();
    if let Some(Problem { error }) =
        problem.filter(|_| response.status() == StatusCode::UNAUTHORIZED && has_credential)
    {
        admin.note_refusal(uri.clone(), access, &error).await;
    }
    Ok(if is_api { response } else { console::with_error_page(response, &admin, &uri) })
}

async fn about(State(admin): State<Arc<Admin>>) -> axum::Json<About> {
    axum::Json(About {
        is_admin_port: true,
        ..About::new(&admin.live.last(), [admin.listen.port(), admin.admin_port], None)
    })
}
