//! What a provider's error says about trying again, for any API.

use std::sync::LazyLock;
use std::time::Duration;

use http::StatusCode;
use regex::bytes::Regex;

use super::frames::{Framer, Framing};
use crate::json::JsonBuf;

static TRANSIENT: LazyLock<Regex> = LazyLock::new(|| {
    let kinds = "overloaded|api_error|server_error|rate_limit|timeout|slow_down|unavailable|resource_exhausted|internal";
    let exceptions = "throttling|internalServer|serviceUnavailable|modelTimeout|modelStreamError";
    Regex::new(&format!(
        r#"(?i-u)"(?:type|code|status)"\s*:\s*(?:"\w*(?:{kinds})\w*"|"?(?:408|429|5\d\d)\b)|(?:{exceptions})Exception"#
    ))
    .expect("the expression is valid")
});
static RETRY_DELAY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?-u)"retry(?:Delay|_delay)"\s*:\s*"([\d.]+)s""#).expect("the expression is valid")
});

/// For an error inside a stream, which has no HTTP status.
pub fn is_transient(error: &[u8]) -> bool {
    // On Bedrock the model's own error is in base64.
    let mut chunks = Framer::new(Framing::Chunks);
    chunks.push(error);
    let unwrapped = chunks.next_frame().ok().flatten();
    TRANSIENT.is_match(error) || unwrapped.is_some_and(|frame| TRANSIENT.is_match(frame.data.as_bytes()))
}

/// Google gives its delay in the error, and not in a header.
pub fn retry_delay(error: &[u8]) -> Option<Duration> {
    let seconds = RETRY_DELAY.captures(error)?.get(1)?.as_bytes();
    Duration::try_from_secs_f64(str::from_utf8(seconds).ok()?.parse().ok()?).ok()
}

/// For an overload that a provider has reported in some other way, in the shape that `error_body` gives.
pub(super) fn overload(error_body: impl FnOnce(StatusCode, &str) -> JsonBuf) -> JsonBuf {
    error_body(StatusCode::SERVICE_UNAVAILABLE, "the provider is overloaded")
}
