//! How large a request is for its model, and how much of it a summary may leave. No I/O.

use serde::{Deserialize, Serialize};

use crate::conversation::Key;
use crate::wire::reply::Round;

const BYTES_PER_TOKEN: f64 = 4.0;
/// Few texts are denser. A higher count comes from what the request does not show, such as a cached start.
const FEWEST_BYTES_PER_TOKEN: f64 = 1.5;

/// Of a request as it is sent. It is stored for the next step to go by.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(super) struct Size {
    pub bytes: usize,
    pub tokens: usize,
    /// The length of the request for which no summary could be had, unless one has been made since.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed_at: Option<usize>,
}

impl Size {
    /// `summary` is the key that a summary of the request's history would have.
    pub fn key(summary: Key) -> Key {
        Key::builder("size", "").with(summary).finish()
    }

    /// Of a later request, with an estimate for the difference.
    pub fn grown_to(self, bytes: usize) -> Self {
        let added = (bytes as f64 - self.bytes as f64) / BYTES_PER_TOKEN;
        Self { bytes, tokens: (self.tokens as f64 + added).ceil() as usize, ..self }
    }

    /// With the provider's own count, if it has given one. That of a round with its own tools includes their results.
    pub fn as_reported(self, round: &Round) -> Self {
        let usage = round.usage.iterations.last().map_or(&round.usage, |(_, usage)| usage);
        let reported = usage.input_tokens.filter(|count| *count > 0 && round.provider_tools.is_empty());
        Self { tokens: reported.map_or(self.tokens, |count| count as usize), ..self }
    }

    /// How long a text like this request's is, if it has so many tokens.
    pub fn bytes_of(self, tokens: usize) -> usize {
        let ratio = self.bytes as f64 / self.tokens.max(1) as f64;
        (tokens as f64 * ratio.clamp(FEWEST_BYTES_PER_TOKEN, BYTES_PER_TOKEN)) as usize
    }

    /// A try costs as much as a whole history, so the next one waits until that has grown by a twenty-fifth.
    pub fn has_just_failed(self) -> bool {
        self.failed_at.is_some_and(|bytes| self.bytes < bytes + bytes / 25)
    }
}
