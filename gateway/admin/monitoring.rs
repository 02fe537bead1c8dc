//! The routes for a load balancer and for Prometheus.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;

use super::authenticate::authenticate;
use super::error::ApiError;
use super::headers::has_credential;
use super::state::Admin;
use crate::config::{Auth, Role};

const READY_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(2);
const PROXY_HEADERS: [&str; 3] = ["forwarded", "x-forwarded-for", Auth::REPLACED_HEADER];

pub(super) async fn ready(State(admin): State<Arc<Admin>>) -> Result<&'static str, ApiError> {
    let silent = |_| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "the store does not answer");
    tokio::time::timeout(READY_TIMEOUT, admin.store.ready()).await.map_err(silent)??;
    Ok("ok\n")
}

pub(super) async fn metrics(
    State(admin): State<Arc<Admin>>,
    request: Request,
) -> Result<impl IntoResponse, ApiError> {
    let config = admin.live.last();
    let host = request
        .headers()
        .get(http::header::HOST)
        .and_then(|host| host.to_str().ok()?.parse::<http::uri::Authority>().ok());
    // A team's port may be on loopback only because a proxy is in front of it.
    let is_proxied = PROXY_HEADERS.iter().any(|name| request.headers().contains_key(*name));
    let is_direct = !config.auth.is_on()
        || (!is_proxied && host.is_some_and(|host| crate::config::is_loopback(host.host())));
    let scraper = request.extensions().get::<SocketAddr>().map(SocketAddr::ip);
    let scraper = scraper.filter(|_| request.headers().contains_key("x-prometheus-scrape-timeout-seconds"));
    if config.fixed.admin_listen.ip().is_loopback() && is_direct {
        config.callers.admit(&request)?;
    } else {
        // Prometheus on another machine goes by whatever address it finds, and has the token.
        let (has_credential, (head, _)) = (has_credential(&request), request.into_parts());
        let viewer = authenticate(&admin, &head).await;
        if let Err(ApiError { status: StatusCode::UNAUTHORIZED, message }) = &viewer
            && has_credential
        {
            admin.note_refusal(head.uri.clone(), admin.live.last().auth.access_of(&head), message).await;
        }
        let viewer = viewer?;
        admin.refuse_disabled(&viewer.identity.principal).await?;
        viewer.require(Role::Auditor)?;
    }
    let text = admin
        .gate
        .telemetry
        .scrape(scraper)
        .map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
