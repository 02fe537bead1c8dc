//! What a request's headers say of its credentials, and of the page that sent it.

use http::header::{ACCEPT, AUTHORIZATION, COOKIE, HOST, ORIGIN};
use http::{HeaderMap, Method, Request};

use super::error::ApiError;

pub(super) const SIGN_IN: &str = "/sign-in";
pub(super) const ZONE_HEADER: &str = "x-toolgate-zone";
pub(super) const PROOF_HEADER: &str = "x-toolgate-proof";

/// Whether a request offers something as proof. A page that has been signed out sends an empty proof.
pub(super) fn has_credential<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    request.uri().path().starts_with(SIGN_IN)
        || [AUTHORIZATION.as_str(), "x-toolgate-key", PROOF_HEADER]
            .iter()
            .any(|name| !text(headers, name).is_empty())
        || (cookie(headers).is_some() && !headers.contains_key(PROOF_HEADER))
}

/// Whether a browser with the cookie is opening a page, which it cannot send the proof with.
pub(super) fn may_load_page<B>(request: &Request<B>) -> bool {
    let headers = request.headers();
    request.method() == Method::GET
        && !request.uri().path().starts_with(SIGN_IN)
        && text(headers, ACCEPT.as_str()).contains("text/html")
        && cookie(headers).is_some()
        && !headers.contains_key(PROOF_HEADER)
}

/// To a browser, another port of this host is the same site, so SameSite is not enough.
pub(super) fn ensure_own_page(headers: &HeaderMap) -> Result<(), ApiError> {
    let is_own = match text(headers, "sec-fetch-site") {
        "" => text(headers, ORIGIN.as_str())
            .split_once("://")
            .is_none_or(|(_, host)| host == text(headers, HOST.as_str())),
        site => site == "same-origin",
    };
    if is_own {
        Ok(())
    } else {
        Err(ApiError::forbidden("the request comes from a page that is not the console's"))
    }
}

/// With the port, so that two gateways on one host do not sign each other out.
pub(super) fn cookie_name(headers: &HeaderMap) -> String {
    let port = text(headers, HOST.as_str()).rsplit(':').next().and_then(|port| port.parse::<u16>().ok());
    format!("toolgate-{}", port.unwrap_or_default())
}

pub(super) fn cookie(headers: &HeaderMap) -> Option<&str> {
    named_cookie(headers, &cookie_name(headers))
}

pub(super) fn named_cookie<'h>(headers: &'h HeaderMap, name: &str) -> Option<&'h str> {
    let pairs = headers.get_all(COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(name)?.strip_prefix('=')).next()
}

pub(super) fn text<'h>(headers: &'h HeaderMap, name: &str) -> &'h str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
