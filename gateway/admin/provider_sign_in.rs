//! Signing in at the team's identity provider, for the console and for `toolgate login`.
//!
//! An agent holds a token of that provider's, so no token is proof enough here. The gateway redeems the provider's
//! one-time code itself, and so knows that a person has just signed in.

use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::rejection::{FormRejection, QueryRejection};
use axum::extract::{Form, Query, State};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use http::header::SET_COOKIE;
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::authenticate::verified;
use super::error::ApiError;
use super::headers::{SIGN_IN, named_cookie};
use super::return_path::ReturnPath;
use super::sign_in::{self, set_cookie};
use super::state::Admin;
use crate::config::{Config, Identity, Oidc, OidcClient};
use crate::oidc::{Authorization, Callback, Grant, Provider, ProviderError};
use crate::store::{Credential, CredentialKind, new_secret};

pub(super) const START_PATH: &str = "/sign-in/oidc";
pub(super) const CALLBACK_PATH: &str = "/sign-in/callback";
const TIME_TO_SIGN_IN: Duration = Duration::from_mins(15);
/// It works only together with a current token, so the provider can end it sooner.
const LOGIN_LIFETIME: Duration = Duration::from_hours(30 * 24);
/// Anybody can have the gateway ask the provider.
static PROVIDER_REQUESTS: Semaphore = Semaphore::const_new(64);

#[derive(Deserialize)]
pub(super) struct Start {
    #[serde(default)]
    next: String,
}

/// All that the callback needs is in a cookie, so it may come to any replica.
pub(super) async fn start(
    State(admin): State<Arc<Admin>>,
    query: Result<Query<Start>, QueryRejection>,
) -> Result<Response, ApiError> {
    let (config, next) = (admin.live.last(), ReturnPath::new(&query?.next));
    let (_, settings) = console_client(&config)?;
    let (_permit, own) = (permit()?, Authorization(new_secret()));
    let provider = Provider::discover(&settings, &admin.gate.client).await?;
    let url = provider.authorization_url(&own, &callback_url(&admin, &config), false);
    let url = url.map_err(ProviderError::from)?;
    let pair = format!("{}={}.{}", cookie_name(&own.state()), own.0, hex::encode(next.as_str()));
    let cookie = set_cookie(&admin, &pair, SIGN_IN, TIME_TO_SIGN_IN);
    Ok(([(SET_COOKIE, cookie)], Redirect::to(url.as_str())).into_response())
}

pub(super) async fn callback(
    State(admin): State<Arc<Admin>>,
    request: Parts,
    query: Result<Query<Callback>, QueryRejection>,
) -> Result<Response, ApiError> {
    let (config, Query(callback)) = (admin.live.last(), query?);
    let (oidc, settings) = console_client(&config)?;
    let name = cookie_name(&callback.state);
    let (own, next) =
        begun(&request.headers, &name).filter(|(own, _)| own.is_answered_by(&callback)).ok_or_else(|| {
            ApiError::unauthorized("this sign-in has taken too long, or it was begun in another browser")
        })?;
    let (redirect_uri, code_verifier) = (callback_url(&admin, &config), own.verifier());
    let (grant, _permit) = (Grant::Code { code: callback.code()?, redirect_uri, code_verifier }, permit()?);
    let tokens = Provider::discover(&settings, &admin.gate.client).await?.redeem(&grant).await?;
    let id_token = tokens.id_token.as_deref().filter(|_| own.has_led_to(&tokens));
    let id_token =
        id_token.ok_or_else(|| ApiError::unauthorized("this sign-in has brought no id token of its own"))?;
    // An access token may name a person otherwise than an id token does, and the name has to be their agents'.
    let (token, audience) = match tokens.for_audience(&oidc.audience) {
        Some(token) => (token, &oidc.audience),
        None => (id_token, &settings.client_id),
    };
    let identity = verified(&admin, &config, token, audience).await?;
    let vouched = credential(CredentialKind::Browser, oidc, identity, None);
    let signed_in = sign_in::by_credential(&admin, &vouched, &request).await?.returning_to(next);
    let spent = set_cookie(&admin, &format!("{name}="), SIGN_IN, Duration::ZERO);
    Ok((AppendHeaders([(SET_COOKIE, spent)]), signed_in).into_response())
}

/// It answers as the provider's token endpoint does, and adds the secret that the admin commands need.
pub(super) async fn login(
    State(admin): State<Arc<Admin>>,
    request: Parts,
    form: Result<Form<Grant>, FormRejection>,
) -> Result<Response, ApiError> {
    let Form(grant) =
        form.map_err(|_| ApiError::bad("only an authorization code or a device code signs in"))?;
    let config = admin.live.last();
    let ((oidc, settings), _permit) = (client_of(&config, Oidc::login_client)?, permit()?);
    let provider = Provider::discover(&settings, &admin.gate.client).await?;
    let mut tokens = match provider.redeem(&grant).await {
        Err(ProviderError::Refused { code, description }) => {
            let refusal = json!({"error": code, "error_description": description});
            return Ok((StatusCode::BAD_REQUEST, Json(refusal)).into_response());
        }
        outcome => outcome?,
    };
    let token = tokens.for_audience(&oidc.audience);
    let token = token.ok_or_else(|| ApiError::unauthorized(settings.lacks_audience()))?;
    let identity = verified(&admin, &config, token, &oidc.audience).await?;
    let login = credential(CredentialKind::Login, oidc, identity, Some(LOGIN_LIFETIME));
    let secret = login.kind.new_secret();
    admin.store.commit(sign_in::issuing(&admin, login, &secret, &request).await?).await?;
    tokens.toolgate_login = Some(secret);
    Ok(Json(tokens).into_response())
}

/// Where a browser begins, if it can sign in at a provider. The cookie has to be set on the host that it returns to.
pub(super) fn link(admin: &Admin, config: &Config, next: &ReturnPath) -> Option<String> {
    config.auth.oidc.as_ref()?.console_client()?;
    let next: String = url::form_urlencoded::byte_serialize(next.as_str().as_bytes()).collect();
    Some(format!("{}{START_PATH}?next={next}", admin.gate.console(config)))
}

fn console_client(config: &Config) -> Result<(&Oidc, OidcClient), ApiError> {
    let (oidc, settings) = client_of(config, Oidc::console_client)?;
    match &oidc.console_secret_env {
        Some(name) if settings.client_secret.is_none() => Err(ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("the gateway lacks the variable {name}, which `console_secret_env` names"),
        )),
        _ => Ok((oidc, settings)),
    }
}

fn client_of(
    config: &Config,
    pick: fn(&Oidc) -> Option<OidcClient>,
) -> Result<(&Oidc, OidcClient), ApiError> {
    let found = config.auth.oidc.as_ref().and_then(|oidc| Some((oidc, pick(oidc)?)));
    found.ok_or_else(|| ApiError::not_found("this gateway has no `client_id` under [auth.oidc]"))
}

fn credential(
    kind: CredentialKind,
    oidc: &Oidc,
    identity: Identity,
    lifetime: Option<Duration>,
) -> Credential {
    let own = Credential::new(kind, &identity.principal, lifetime);
    Credential { groups: identity.groups, issuer: Some(oidc.issuer.clone()), ..own }
}

fn permit() -> Result<SemaphorePermit<'static>, ApiError> {
    let busy = |_| ApiError::new(StatusCode::TOO_MANY_REQUESTS, "too many people are signing in; try again");
    PROVIDER_REQUESTS.try_acquire().map_err(busy)
}

fn callback_url(admin: &Admin, config: &Config) -> String {
    format!("{}{CALLBACK_PATH}", admin.gate.console(config))
}

/// One for each sign-in, since several tabs may begin one.
fn cookie_name(state: &str) -> String {
    format!("toolgate-sign-in-{}", state.get(..12).unwrap_or_default())
}

fn begun(headers: &HeaderMap, cookie: &str) -> Option<(Authorization, ReturnPath)> {
    let (secret, next) = named_cookie(headers, cookie)?.split_once('.')?;
    Some((Authorization(secret.to_owned()), ReturnPath::new(str::from_utf8(&hex::decode(next).ok()?).ok()?)))
}
