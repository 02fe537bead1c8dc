//! What a provider's error says about trying again, for any API.

use std::sync::LazyLock;
use std::time::Duration;

use http::StatusCode;
use regex::bytes::Regex;

use super::frames::{Framer, Framing};
use crate::json::{Json, JsonBuf};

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

/// Whether an error says that the request has more tokens than the model takes.
pub fn is_too_long(error: &[u8]) -> bool {
    const PHRASES: [&str; 16] = [
        "context_length_exceeded",
        "context length",
        "context window",
        "context limit",
        "context size",
        "prompt is too long",
        "prompt too long",
        "input is too long",
        "input too long",
        "input token count",
        "input tokens exceeds maximum",
        "maximum prompt length",
        "maximum model length",
        "too many tokens",
        "too many input tokens",
        "exceeded model token limit",
    ];
    let error = String::from_utf8_lossy(error).to_lowercase();
    // Bedrock also says "too many tokens" of a rate.
    PHRASES.iter().any(|phrase| error.contains(phrase)) && !error.contains("please wait")
}

/// The field in which Bedrock says what its guardrail has done. The model's own reason for stopping does not show it.
pub(super) const GUARDRAIL_ACTION: &str = "amazon-bedrock-guardrailAction";

pub(super) fn has_intervened(action: Json<'_>) -> bool {
    action.text().ends_with("INTERVENED")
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
