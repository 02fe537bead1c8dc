//! What a response says that it cost. What the provider does not report is unknown.

use serde::Serialize;

use super::json::Json;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Usage {
    /// With the cached ones.
    pub input_tokens: Option<u32>,
    /// With the reasoning.
    pub output_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write_tokens: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning_tokens: Option<u32>,
}

pub(super) fn count(json: Json<'_>) -> Option<u32> {
    json.raw().parse().ok()
}

/// Unknown only if every part is.
pub(super) fn total<const N: usize>(parts: [Option<u32>; N]) -> Option<u32> {
    parts.into_iter().flatten().reduce(u32::saturating_add)
}
