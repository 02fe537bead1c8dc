//! Who is at the admin port, and signing a browser in.
//!
//! A browser sends its cookies to every port of a host, so a server that an agent starts on localhost could
//! get this one. A change therefore needs a second secret, which only the console's own origin can read.

use std::time::Duration;

use http::header::{AUTHORIZATION, COOKIE, HOST, ORIGIN};
use http::request::Parts;
use http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::Admin;
use super::refusal::Refusal;
use crate::config::LOCAL_PRINCIPAL;
use crate::policy::action::digest;
use crate::store::{Credential, CredentialKind, Id, new_secret};

pub(super) const LINK_LIFETIME: Duration = Duration::from_mins(2);
const BROWSER_LIFETIME: Duration = Duration::from_hours(7 * 24);
const PROOF_HEADER: &str = "x-toolgate-proof";

pub(super) struct Viewer {
    pub principal: String,
    /// What they have proved that with, for the log.
    pub via: &'static str,
    pub browser: Option<Id>,
}

/// What a browser keeps.
pub(super) struct SignedIn {
    pub set_cookie: String,
    pub proof: String,
}

impl Admin {
    pub(super) async fn viewer(&self, request: &Parts) -> Result<Viewer, Refusal> {
        let headers = &request.headers;
        let token = text(headers, AUTHORIZATION.as_str()).strip_prefix("Bearer ").unwrap_or_default();
        if token.as_bytes().ct_eq(self.token.as_bytes()).into() {
            return Ok(Viewer { principal: LOCAL_PRINCIPAL.to_owned(), via: "admin token", browser: None });
        }
        let found = match cookie(headers) {
            Some(secret) => self.store.credential(secret).await?,
            None => None,
        };
        let browser = found.filter(|found| found.kind == CredentialKind::Browser).ok_or_else(|| {
            let remedy = "sign in with `toolgate console`, or send the file admin-token from `data_dir` as a bearer token";
            Refusal::new(StatusCode::UNAUTHORIZED, remedy)
        })?;
        if !request.method.is_safe() {
            ensure_own_page(headers)?;
            if browser.proof != Some(digest(text(headers, PROOF_HEADER))) {
                return Err(Refusal::forbidden(
                    "this browser cannot make changes; sign in again with `toolgate console`",
                ));
            }
        }
        Ok(Viewer { principal: browser.principal, via: "console", browser: Some(browser.id) })
    }

    pub(super) async fn sign_in(&self, link_secret: &str, headers: &HeaderMap) -> Result<SignedIn, Refusal> {
        let spent = || Refusal::new(StatusCode::UNAUTHORIZED, "this link has been used, or it has expired");
        let link = self.store.credential(link_secret).await?;
        let link = link.filter(|link| link.kind == CredentialKind::Link).ok_or_else(spent)?;
        let (secret, proof) = (new_secret(), new_secret());
        let browser = Credential::new(CredentialKind::Browser, &link.principal, Some(BROWSER_LIFETIME));
        let event = self.live.last().stamp.event("sign_in").with("principal", &link.principal);
        let changes =
            vec![Credential { proof: Some(digest(&proof)), ..browser }.issue(&secret), event.into()];
        if !self.store.redeem(link.id, changes).await? {
            return Err(spent());
        }
        let (name, seconds) = (cookie_name(headers), BROWSER_LIFETIME.as_secs());
        Ok(SignedIn {
            set_cookie: format!("{name}={secret}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax"),
            proof,
        })
    }
}

/// To a browser, another port of this host is the same site, so SameSite is not enough.
fn ensure_own_page(headers: &HeaderMap) -> Result<(), Refusal> {
    let is_own = match text(headers, "sec-fetch-site") {
        "" => text(headers, ORIGIN.as_str())
            .split_once("://")
            .is_none_or(|(_, host)| host == text(headers, HOST.as_str())),
        site => site == "same-origin",
    };
    if is_own {
        Ok(())
    } else {
        Err(Refusal::forbidden("the request comes from a page that is not the console's"))
    }
}

/// With the port, so that two gateways on one host do not sign each other out.
fn cookie_name(headers: &HeaderMap) -> String {
    let port = text(headers, HOST.as_str()).rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
    format!("toolgate-{}", port.unwrap_or_default())
}

fn cookie(headers: &HeaderMap) -> Option<&str> {
    let name = cookie_name(headers);
    let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&name)?.strip_prefix('=')).next()
}

fn text<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
