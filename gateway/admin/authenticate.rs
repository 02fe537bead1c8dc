//! Who is at the admin port.
//!
//! A browser sends its cookies to every port of a host, so a server that an agent starts on localhost could
//! get this one. Every request therefore needs a second secret, which only the console's own origin can read.

use http::StatusCode;
use http::header::AUTHORIZATION;
use http::request::Parts;
use subtle::ConstantTimeEq;

use super::error::ApiError;
use super::headers::{PROOF_HEADER, cookie, ensure_own_page, text};
use super::state::Admin;
use super::viewer::Viewer;
use crate::config::{Config, Identity};
use crate::oidc::{TokenRefusal, is_from};
use crate::policy::hashing::digest;
use crate::store::{Credential, CredentialKind};

pub(super) async fn authenticate(admin: &Admin, request: &Parts) -> Result<Viewer, ApiError> {
    let (headers, auth) = (&request.headers, &admin.live.last().auth);
    let viewer = |identity: Identity, via, credential| Viewer {
        role: auth.role_of(&identity),
        identity,
        via,
        credential,
        slack_user: None,
    };
    let holder = |own: &Credential| Identity { principal: own.principal.clone(), groups: own.groups.clone() };
    let token = text(headers, AUTHORIZATION.as_str()).strip_prefix("Bearer ").unwrap_or_default();
    if token.as_bytes().ct_eq(admin.token.as_bytes()).into() {
        return Ok(viewer(Identity::local(), "admin token", None));
    }
    if CredentialKind::of_key(token) == Some(CredentialKind::Login) {
        let (identity, login) = login(admin, token).await?;
        return Ok(viewer(identity, "login", Some(login)));
    }
    if let Some(key) =
        [token, text(headers, "x-toolgate-key")].into_iter().find(|key| CredentialKind::of_key(key).is_some())
    {
        let key = console_key(admin, key).await?;
        return Ok(viewer(holder(&key), "console key", Some(key)));
    }
    let found = match cookie(headers) {
        Some(secret) => issued(admin, secret, CredentialKind::Browser).await?,
        None => None,
    };
    let is_change = !request.method.is_safe();
    let is_proved = |browser: &Credential| browser.proof == Some(digest(text(headers, PROOF_HEADER)));
    let peer = request.extensions.get::<std::net::SocketAddr>();
    let viewer = match (found, peer.and_then(|peer| auth.vouched_for(peer.ip(), headers))) {
        (Some(browser), _) if is_proved(&browser) => viewer(holder(&browser), "console", Some(browser)),
        // A browser that is signed in gets to show its proof first.
        (found, Some(identity)) if found.is_none() || headers.contains_key(PROOF_HEADER) => {
            viewer(identity, "proxy", None)
        }
        (Some(_), _) if is_change => {
            return Err(ApiError::forbidden(
                "this browser cannot make changes; sign in again with `toolgate console`",
            ));
        }
        _ if auth.oidc.as_ref().is_some_and(|oidc| is_from(oidc, token)) => {
            return Err(ApiError::unauthorized(
                "this token is an agent's, which a model can read; use `toolgate login`",
            ));
        }
        _ => {
            let remedy = "sign in with `toolgate console`, or send a console key or the file admin-token from `data_dir` as a bearer token";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, remedy));
        }
    };
    if is_change {
        ensure_own_page(headers)?;
    }
    Ok(viewer)
}

/// A link or a sign-in. It is good only while the gateway takes what it comes from.
pub(super) async fn issued(
    admin: &Admin,
    secret: &str,
    kind: CredentialKind,
) -> Result<Option<Credential>, ApiError> {
    let found = admin.store.credentials().find(secret).await?.filter(|found| found.kind == kind);
    let auth = &admin.live.last().auth;
    Ok(found.filter(|found| match &found.issuer {
        Some(issuer) => {
            auth.oidc.as_ref().is_some_and(|oidc| oidc.issuer == *issuer && oidc.console_client().is_some())
        }
        None => found.parent.is_none() || auth.takes_console_keys(),
    }))
}

/// Whom a token of the identity provider's names.
pub(super) async fn verified(
    admin: &Admin,
    config: &Config,
    token: &str,
    audience: &str,
) -> Result<Identity, ApiError> {
    let oidc =
        config.auth.oidc.as_ref().ok_or_else(|| ApiError::unauthorized("this gateway takes no tokens"))?;
    let checked =
        admin.tokens.check_for(audience, oidc, token, config.depends_on_groups(), &admin.gate.client).await;
    checked.map_err(|refusal| match refusal {
        TokenRefusal::Invalid(why) => ApiError::unauthorized(format!("this sign-in's token {why}")),
        TokenRefusal::NoKeys => ApiError::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the identity provider's keys cannot be fetched; try again",
        ),
    })
}

/// A secret that no agent has, a dot, and a current token. So the groups, and the end of access, are the provider's.
async fn login(admin: &Admin, given: &str) -> Result<(Identity, Credential), ApiError> {
    let (config, (secret, token)) = (admin.live.last(), given.split_once('.').unwrap_or((given, "")));
    let ended = || ApiError::unauthorized("this sign-in has ended; run `toolgate login`");
    let login = issued(admin, secret, CredentialKind::Login).await?.ok_or_else(ended)?;
    let audience = &config.auth.oidc.as_ref().ok_or_else(ended)?.audience;
    let identity = verified(admin, &config, token, audience).await?;
    (identity.principal == login.principal).then_some((identity, login)).ok_or_else(ended)
}

pub(super) async fn console_key(admin: &Admin, secret: &str) -> Result<Credential, ApiError> {
    let refused = |why| ApiError::new(StatusCode::UNAUTHORIZED, why);
    if !admin.live.last().auth.takes_console_keys() {
        return Err(refused("this gateway takes no keys; `keys = true` under [auth] turns them on"));
    }
    match admin.store.credentials().find(secret.trim()).await? {
        Some(key) if key.kind == CredentialKind::Console => Ok(key),
        Some(_) => Err(refused(
            "this key is an agent's, which a model can read; use one from `toolgate keys create NAME --console`",
        )),
        None => Err(refused("this key is wrong, or it has expired or been revoked")),
    }
}
