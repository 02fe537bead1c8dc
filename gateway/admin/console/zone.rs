//! The time zone of the person who is looking at a page.

use axum::extract::FromRequestParts;
use axum::response::{Html, IntoResponse, Response};
use http::request::Parts;

use crate::admin::headers::{ZONE_HEADER, text};
use crate::audit::Zone;

/// As the console's scripts state it with each request.
pub(super) struct BrowserZone(String);

impl BrowserZone {
    /// The first call reads the list of zones, so only a page that needs one makes it. UTC for a client that is no browser.
    pub fn load(&self) -> Zone {
        Zone::of_browser(&self.0).unwrap_or(Zone::UTC)
    }
}

impl<S: Sync> FromRequestParts<S> for BrowserZone {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, Response> {
        // Behind a proxy that signs people in, a browser gets this far without any script.
        if text(&request.headers, "sec-fetch-mode") == "navigate" {
            return Err(loader());
        }
        Ok(Self(text(&request.headers, ZONE_HEADER).to_owned()))
    }
}

/// It holds nothing but the script that fetches the page with the browser's proof and its time zone.
pub fn loader() -> Response {
    Html(include_str!("../loader/loader.html")).into_response()
}
