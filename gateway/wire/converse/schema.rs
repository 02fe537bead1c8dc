//! The shapes of blocks and messages, which requests, the reader and the writer share.
//!
//! A block is an object with one key, which says what it is.

use crate::json::{Json, JsonBuf, ToJson, object};
use crate::wire::message::Kind;
use crate::wire::round::{Call, Input};
use crate::wire::shape::Shape::{self, Data, List, Object, Text};

pub(super) const CACHE_POINT: &str = "cachePoint";

pub(super) const BLOCK: Shape = Object(&[
    ("toolUse", Object(&[("toolUseId", Text), ("name", Text), ("type", Text), ("input", Data)])),
    ("toolResult", Data),
]);
pub(super) const RESPONSE: Shape =
    Object(&[("output", Object(&[("message", Object(&[("content", List(&BLOCK))]))]))]);

/// On the model's side a result is that of a tool which the service has run.
pub(super) fn kind_of(block: Json<'_>, is_models: bool) -> Kind {
    let [call, result, text, guarded, reasoning] =
        block.fields(["toolUse", "toolResult", "text", "guardContent", "reasoningContent"]);
    match () {
        () if call.exists() && !is_server_tool(block) => Kind::Call,
        () if result.exists() && !is_models => Kind::Result,
        () if text.or(guarded.get("text")).exists() => Kind::Text,
        () if reasoning.exists() => Kind::Reasoning,
        () => Kind::Other,
    }
}

pub(super) fn is_server_tool(block: Json<'_>) -> bool {
    block.get("toolUse").get("type").text() == "server_tool_use"
}

/// The API refuses such a block in a history, although it sends some.
pub(super) fn is_blank(block: Json<'_>) -> bool {
    let text = block.get("text");
    text.is_string() && text.text().trim().is_empty()
}

pub(super) fn text(text: &str) -> JsonBuf {
    object! {"text": text}
}

pub(super) fn call(piece: Json<'_>) -> Call {
    let [id, name, input] = piece.get("toolUse").fields(["toolUseId", "name", "input"]);
    Call {
        id: id.text().into_owned(),
        name: name.text().into_owned(),
        namespace: String::new(),
        input: Input::from_value(input),
        cut_off: false,
        json: piece.owned(),
    }
}

/// The provider's reason, as long as that fits the reply.
pub(super) fn stop_reason(given: Json<'_>, taken_over: bool, has_calls: bool) -> String {
    match &*given.text() {
        given if !taken_over && !given.is_empty() && (given != "tool_use" || has_calls) => given,
        _ if has_calls => "tool_use",
        _ => "end_turn",
    }
    .to_owned()
}

/// With the fields that clients count on, for a reply that no response has given them to.
pub(super) fn with_usage(holder: Json<'_>) -> JsonBuf {
    let usage = object! {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0};
    holder.edit().or_set("usage", usage).or_set("metrics", object! {"latencyMs": 0}).to_json()
}
