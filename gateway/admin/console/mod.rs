//! The web console. Pages are rendered here; their script keeps them fresh and sends changes to the API.

mod activity;
mod exceptions;
mod format;
mod frame;
mod overview;
mod policy;
mod questions;
mod sessions;
mod spending;
mod tools;
mod zone;

use std::collections::HashMap;
use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::extract::{Form, Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{Method, StatusCode, Uri};

use super::error::{ApiError, Problem};
use super::provider_sign_in::{self, CALLBACK_PATH, START_PATH};
use super::return_path::ReturnPath;
use super::sign_in::{self, SignedIn};
use super::state::Admin;
use frame::render;

pub use format::Escaper;
pub(super) use zone::loader;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 6] = [
    ("/assets/console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("/assets/console.js", SCRIPT, include_str!("assets/console.js")),
    ("/assets/loader.js", SCRIPT, include_str!("../loader/loader.js")),
    ("/assets/questions.js", SCRIPT, include_str!("assets/questions.js")),
    ("/assets/shared.js", SCRIPT, include_str!("assets/shared.js")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(Template)]
#[template(path = "problem.html")]
struct ProblemPage {
    needs_sign_in: bool,
    takes_keys: bool,
    /// Where signing in at the identity provider begins.
    provider_link: Option<String>,
    next: ReturnPath,
    message: String,
}

pub(super) fn routes() -> Router<Arc<Admin>> {
    let pages = Router::new()
        .route("/", get(questions::all))
        .route("/questions/{id}", get(questions::one))
        .route("/activity", get(activity::list))
        .route("/activity/{id}", get(activity::event))
        .route("/sessions", get(sessions::list))
        .route("/session", get(sessions::one))
        .route("/tools", get(tools::list))
        .route("/tool", get(tools::one))
        .route("/overview", get(overview::page))
        .route("/spending", get(spending::page))
        .route("/exceptions", get(exceptions::page))
        .route("/policy", get(policy::page))
        .route(START_PATH, get(provider_sign_in::start))
        .route(CALLBACK_PATH, get(provider_sign_in::callback))
        .route("/sign-in/{secret}", get(sign_in_by_link))
        .route("/sign-in", post(sign_in_by_key))
        .fallback(async || ApiError::not_found("there is nothing at this address"));
    ASSETS
        .into_iter()
        .fold(pages, |routes, (path, kind, text)| routes.route(path, get(([(CONTENT_TYPE, kind)], text))))
}

pub(super) fn with_error_page(mut response: Response, admin: &Admin, asked: &Uri) -> Response {
    let Some(Problem { error }) = response.extensions_mut().remove() else { return response };
    let (config, next) =
        (admin.live.last(), ReturnPath::new(asked.path_and_query().map_or("", |own| own.as_str())));
    let page = ProblemPage {
        needs_sign_in: response.status() == StatusCode::UNAUTHORIZED,
        takes_keys: config.auth.takes_console_keys(),
        provider_link: provider_sign_in::link(admin, &config, &next),
        next,
        message: error,
    };
    (response.status(), render(&page)).into_response()
}

async fn sign_in_by_link(
    State(admin): State<Arc<Admin>>,
    Path(secret): Path<String>,
    request: Parts,
) -> Result<SignedIn, ApiError> {
    // A preview must not use the link up.
    if request.method != Method::GET || request.headers.contains_key("sec-purpose") {
        return Err(ApiError::forbidden("open this link to sign in"));
    }
    sign_in::by_link(&admin, &secret, &request).await
}

async fn sign_in_by_key(
    State(admin): State<Arc<Admin>>,
    request: Parts,
    Form(fields): Form<HashMap<String, String>>,
) -> Result<SignedIn, ApiError> {
    let field = |name: &str| fields.get(name).map_or("", String::as_str);
    Ok(sign_in::by_key(&admin, field("key"), &request).await?.returning_to(ReturnPath::new(field("next"))))
}
