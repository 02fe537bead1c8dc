//! What `run` knows of an agent whose own requests do not tell it. It travels in the base URL.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use http::HeaderMap;
use serde::{Deserialize, Serialize};

/// The prefix is moved into this header. It holds the fields as JSON.
pub const HEADER: &str = "x-toolgate-about";
const PREFIX: &str = "/~about-";

#[derive(Debug, Serialize, Deserialize)]
pub struct StatedRun {
    /// The name of a profile. The other fields hold for that agent alone, and not for a program that inherits its base URL.
    pub agent: String,
    pub session: Option<String>,
    pub cwd: Option<String>,
}

impl StatedRun {
    pub(super) fn of(headers: &HeaderMap) -> Option<Self> {
        serde_json::from_slice(headers.get(HEADER)?.as_bytes()).ok()
    }

    pub fn as_prefix(&self) -> String {
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string()))
    }
}

/// The header's value, and the rest of the path.
pub fn split_path(path: &str) -> Option<(Vec<u8>, &str)> {
    super::stated_roots::split_encoded(path, PREFIX)
}
