//! Signing a browser in, by a one-time link, a console key or the identity provider's word.

use std::time::Duration;

use axum::response::{IntoResponse, Redirect, Response};
use http::StatusCode;
use http::header::SET_COOKIE;
use http::request::Parts;

use super::authenticate::{console_key, issued};
use super::error::ApiError;
use super::headers::{cookie_name, ensure_own_page};
use super::return_path::ReturnPath;
use super::state::Admin;
use crate::event::Kind;
use crate::policy::hashing::digest;
use crate::store::{Change, Credential, CredentialKind, new_secret};

const BROWSER_LIFETIME: Duration = Duration::from_hours(7 * 24);
/// A browser keeps the groups that it signed in with, so the provider is asked again each working day.
const VOUCHED_LIFETIME: Duration = Duration::from_hours(12);

/// What a browser keeps.
pub(super) struct SignedIn {
    pub set_cookie: String,
    pub proof: String,
    next: ReturnPath,
}

impl SignedIn {
    pub fn returning_to(self, next: ReturnPath) -> Self {
        Self { next, ..self }
    }
}

pub(super) async fn by_key(admin: &Admin, secret: &str, request: &Parts) -> Result<SignedIn, ApiError> {
    ensure_own_page(&request.headers)?;
    let key = console_key(admin, secret).await?;
    by_credential(admin, &Credential { parent: Some(key.id), ..key }, request).await
}

/// For the holder of a credential that has been checked.
pub(super) async fn by_credential(
    admin: &Admin,
    by: &Credential,
    request: &Parts,
) -> Result<SignedIn, ApiError> {
    let (signed_in, changes) = admit_browser(admin, by, request).await?;
    admin.store.commit(changes).await?;
    Ok(signed_in)
}

pub(super) async fn by_link(admin: &Admin, secret: &str, request: &Parts) -> Result<SignedIn, ApiError> {
    let spent = || ApiError::new(StatusCode::UNAUTHORIZED, "this link has been used, or it has expired");
    let link = issued(admin, secret, CredentialKind::Link).await?.ok_or_else(spent)?;
    let (signed_in, changes) = admit_browser(admin, &link, request).await?;
    admin.store.redeem(link.id, changes).await?.then_some(signed_in).ok_or_else(spent)
}

/// The changes that store a new sign-in and log it, unless its name is disabled.
pub(super) async fn issuing(
    admin: &Admin,
    new: Credential,
    secret: &str,
    request: &Parts,
) -> Result<Vec<Change>, ApiError> {
    admin.refuse_disabled(&new.principal).await?;
    let config = admin.live.last();
    let mut event = config.stamp.event(Kind::SignIn).of_principal(&new.principal);
    event.header.access = config.auth.access_of(request).map(|access| access.proved_by(new.name_in_log()));
    Ok(vec![Change::issue(new, secret), event.into()])
}

async fn admit_browser(
    admin: &Admin,
    by: &Credential,
    request: &Parts,
) -> Result<(SignedIn, Vec<Change>), ApiError> {
    let (secret, proof) = (new_secret(), new_secret());
    let lifetime = if by.issuer.is_some() { VOUCHED_LIFETIME } else { BROWSER_LIFETIME };
    let browser = Credential::new(CredentialKind::Browser, &by.principal, Some(lifetime));
    let browser = Credential {
        groups: by.groups.clone(),
        parent: by.parent,
        issuer: by.issuer.clone(),
        proof: Some(digest(&proof)),
        ..browser
    };
    let changes = issuing(admin, browser, &secret, request).await?;
    let set_cookie = set_cookie(admin, &format!("{}={secret}", cookie_name(&request.headers)), "/", lifetime);
    Ok((SignedIn { set_cookie, proof, next: ReturnPath::new("/") }, changes))
}

pub(super) fn set_cookie(admin: &Admin, pair: &str, path: &str, lifetime: Duration) -> String {
    let secure = if admin.gate.console(&admin.live.last()).starts_with("https:") { "; Secure" } else { "" };
    format!("{pair}; Path={path}; Max-Age={}; HttpOnly; SameSite=Lax{secure}", lifetime.as_secs())
}

impl IntoResponse for SignedIn {
    fn into_response(self) -> Response {
        (
            [(SET_COOKIE, self.set_cookie)],
            Redirect::to(&format!("{}#proof={}", self.next.as_str(), self.proof)),
        )
            .into_response()
    }
}
