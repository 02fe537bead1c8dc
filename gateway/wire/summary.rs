//! What summarising a history needs to know of any API: how large a request is, what ties its entries together, and how
//! to ask for plain text.

use std::borrow::Cow;

use super::history::{Kind, Piece, Request};
use crate::json::{Json, JsonBuf, ToJson};

/// The fields that hold base64, which the model does not read as text.
const ENCODED: [&str; 9] = [
    "data",
    "bytes",
    "url",
    "image_url",
    "file_data",
    "signature",
    "thoughtSignature",
    "encrypted_content",
    "redactedContent",
];
/// An image takes about as many tokens as a text of this length.
const ENCODED_BYTES: usize = 6000;

/// The objects in which some APIs keep their settings.
const SETTINGS: [&str; 6] = [
    "generationConfig",
    "generation_config",
    "inferenceConfig",
    "additionalModelRequestFields",
    "output_config",
    "text",
];
const OUTPUT_LIMITS: [&str; 5] =
    ["max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens"];
/// They offer tools, shape the answer, or tie it to an earlier one. All other fields stay, since they may say where the
/// text may go and whether it may be kept.
const NOT_PLAIN: [&str; 41] = [
    "tools",
    "tool_choice",
    "toolConfig",
    "tool_config",
    "functions",
    "function_call",
    "parallel_tool_calls",
    "max_tool_calls",
    "mcp_servers",
    "web_search_options",
    "container",
    "safeguards",
    "format",
    "output_format",
    "outputConfig",
    "response_format",
    "responseMimeType",
    "response_mime_type",
    "responseSchema",
    "response_schema",
    "responseJsonSchema",
    "response_json_schema",
    "structured_outputs",
    "guided_json",
    "guided_regex",
    "guided_choice",
    "guided_grammar",
    "grammar",
    "prediction",
    "stop",
    "stop_sequences",
    "stopSequences",
    "n",
    "candidateCount",
    "candidate_count",
    "thread",
    "diagnostics",
    "context_management",
    "cache_control",
    "cachedContent",
    "cached_content",
];

/// The length of some JSON, with each image or signature as a text of about as many tokens.
pub fn text_bytes(json: Json<'_>) -> usize {
    let encoded = json.nested_fields().filter(|(key, _)| ENCODED.contains(&key.escaped()));
    let values = encoded.map(|(_, value)| Json::leading_string(value).raw());
    let surplus = values.filter(|value| value.len() > ENCODED_BYTES && !value.contains(' '));
    json.raw().len() - surplus.map(|value| value.len() - ENCODED_BYTES).sum::<usize>()
}

/// The most tokens that a request lets the model write, if it says.
pub fn output_limit(request: &Request<'_>) -> Option<usize> {
    let inner = SETTINGS.iter().flat_map(|key| request.field(key).fields(OUTPUT_LIMITS));
    OUTPUT_LIMITS.iter().map(|key| request.field(key)).chain(inner).find_map(Json::number)
}

/// The request without all that could keep the model from writing one plain text of `tokens`.
pub fn asking_for_plain_text(body: Json<'_>, tokens: usize) -> JsonBuf {
    let plain = |settings: Json<'_>| {
        let left = NOT_PLAIN.iter().fold(settings.edit(), |object, key| object.remove(key));
        let is_low = |key: &&&str| settings.get(key).number().is_some_and(|limit| limit < tokens);
        OUTPUT_LIMITS.iter().filter(is_low).fold(left, |object, key| object.set(key, tokens)).to_json()
    };
    let outer = plain(body);
    let inner = SETTINGS.iter().filter(|key| body.get(key).is_object());
    inner.fold(outer.view().edit(), |object, key| object.set(key, plain(body.get(key)))).to_json()
}

/// Whether the provider holds some of the history, which the request only names.
pub fn is_held_in_part(request: &Request<'_>) -> bool {
    let mut entries = request.messages.iter().map(|message| message.source);
    !request.outline.chain_id().is_empty()
        || entries.any(|entry| entry.get("type").escaped() == "item_reference")
}

/// A piece of an unknown kind without its cache mark. `None` if it is nothing but a mark.
pub fn without_cache_mark(piece: Json<'_>) -> Option<JsonBuf> {
    match piece.is_object() {
        true if piece.get("cachePoint").exists() => None,
        true => Some(piece.edit().remove("cache_control").to_json()),
        false => Some(piece.owned()),
    }
}

/// For a tool that the provider runs: the id by which later pieces name this one, and the one that this piece names.
pub fn provider_tool_ids<'p>(piece: &'p Piece<'_>) -> Option<[Cow<'p, str>; 2]> {
    (piece.kind == Kind::Other).then(|| {
        let [id, used, approved] = piece.json.view().fields(["id", "tool_use_id", "approval_request_id"]);
        [id.text(), used.or(approved).text()]
    })
}
