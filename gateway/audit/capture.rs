//! What is kept of a request that was sent upstream, beside its body.

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::json::{Fields, Json};
use crate::store::Tree;
use crate::wire::Api;

/// Those that change what a provider does, and hold no credential.
pub const KEPT_HEADERS: [&str; 5] = [
    "anthropic-version",
    "anthropic-beta",
    "openai-beta",
    "x-amzn-bedrock-guardrailidentifier",
    "x-amzn-bedrock-guardrailversion",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct About {
    pub api: String,
    pub upstream: String,
    /// What follows the upstream's address, without a key in its query.
    pub path: String,
    pub headers: Vec<(String, String)>,
    /// The one that held the agent's credential.
    pub key_header: Option<String>,
    pub agent: String,
    pub principal: String,
    pub model: String,
    pub cwd: Option<String>,
    pub project: Option<String>,
}

/// Cuts a body around each top-level value and each message, which is where requests have parts in common.
pub fn tree_of(api: Api, body: &Bytes) -> Tree {
    let json = str::from_utf8(body).ok().and_then(|text| Json::parse(text).ok()).unwrap_or_default();
    let list = api
        .outline(&Fields::of(json, usize::MAX).unwrap_or_default())
        .map(|outline| outline.history)
        .unwrap_or_default();
    let is_large = |value: &Json<'_>| value.raw().len() > 256;
    let values = json.entries().map(|(_, value)| value).filter(is_large).chain(list.items());
    let start_of = |value: Json<'_>| value.raw().as_ptr().addr() - body.as_ptr().addr();
    let starts =
        json.entries().map(|(_, value)| value).filter(is_large).chain(list.items().take(1)).map(start_of);
    let mut cuts: Vec<_> = values
        .map(|value| start_of(value) + value.raw().len())
        .chain(starts)
        .chain([0, body.len()])
        .collect();
    cuts.sort_unstable();
    cuts.dedup();
    Tree::new(cuts.windows(2).map(|pair| body.slice(pair[0]..pair[1])))
}
