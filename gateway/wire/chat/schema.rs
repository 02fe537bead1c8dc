//! The shapes of messages and calls, which requests, the reader and the writer share.

use http::StatusCode;

use crate::json::{Json, JsonBuf, Object, ToJson, object};
use crate::wire::message::{Kind, Message, Side};
use crate::wire::round::{Call, Choice, Input, Seed};
use crate::wire::shape::Shape::{self, Data, Index, List, Text};

pub(super) const REASONING_FIELDS: [&str; 6] = [
    "reasoning_content",
    "reasoning",
    "reasoning_text",
    "reasoning_details",
    "reasoning_opaque",
    "thinking_blocks",
];
pub(super) const SIGNED_FIELDS: [&str; 3] = ["reasoning_details", "reasoning_opaque", "thinking_blocks"];

pub(super) const NOT_CONTENT: [&str; 3] = ["tool_calls", "function_call", "role"];

/// DeepSeek's reason for finishing when it is overloaded.
pub(super) const OVERLOADED: &str = "insufficient_system_resource";

const PAYLOAD: Shape = Shape::Object(&[("name", Text), ("arguments", Data), ("input", Data)]);
const CALL: Shape =
    Shape::Object(&[("function", PAYLOAD), ("custom", PAYLOAD), ("name", Text), ("arguments", Data)]);
const MESSAGE: Shape = Shape::Object(&[("tool_calls", List(&CALL)), ("function_call", PAYLOAD)]);
const CHOICE: Shape = Shape::Object(&[("index", Index), ("delta", MESSAGE), ("message", MESSAGE)]);
pub(super) const COMPLETION: Shape = Shape::Object(&[("choices", List(&CHOICE))]);

pub(super) fn read_message(message: Json<'_>) -> Message<'_> {
    let [role, content, calls, legacy_call] =
        message.fields(["role", "content", "tool_calls", "function_call"]);
    match &*role.text() {
        "assistant" => {}
        "tool" | "function" => return Message::read(Side::Agent, message, [(Kind::Result, message)]),
        _ => return Message::read(Side::Agent, message, [(Kind::Text, message)]),
    }
    let reasoning =
        message.fields(REASONING_FIELDS).into_iter().any(Json::exists).then_some((Kind::Reasoning, message));
    let text = (!content.escaped().is_empty()).then_some((Kind::Text, content));
    let parts =
        content.items().map(|part| (if part.get("text").exists() { Kind::Text } else { Kind::Other }, part));
    let calls = calls
        .items()
        .chain(is_legacy_call(legacy_call).then_some(legacy_call))
        .map(|call| (Kind::Call, call));
    Message::read(Side::Model, message, reasoning.into_iter().chain(text).chain(parts).chain(calls))
}

pub(super) fn call(piece: Json<'_>) -> Call {
    let [id, function, custom] = piece.fields(["id", "function", "custom"]);
    let [name, arguments, text] = function.or(custom).or(piece).fields(["name", "arguments", "input"]);
    let input = if is_custom(piece) {
        Input::Text(text.text().into_owned())
    } else {
        Input::from_arguments(arguments)
    };
    Call {
        id: id.text().into_owned(),
        name: name.text().into_owned(),
        namespace: String::new(),
        input,
        cut_off: false,
        json: piece.owned(),
    }
}

pub fn error_body(status: StatusCode, message: &str) -> JsonBuf {
    let kind = if status.is_client_error() { "invalid_request_error" } else { "server_error" };
    object! {"error": object! {"message": message, "type": kind, "param": Json::NULL, "code": Json::NULL}}
}

pub(super) fn identified<'a>(reply: Object<'a>, seed: &Seed) -> Object<'a> {
    reply
        .or_set("id", format!("chatcmpl-{}", seed.id))
        .or_set("created", seed.unix_time)
        .or_set("model", &seed.model)
}

/// Some servers send a `function_call` with no name where there is no call.
pub(super) fn is_legacy_call(call: Json<'_>) -> bool {
    let [name, function, custom] = call.fields(["name", "function", "custom"]);
    !name.escaped().is_empty() && !function.exists() && !custom.exists()
}

/// A message has room for only one legacy call, so one that stands in the list takes the list's form.
pub(super) fn as_listed_call(call: Json<'_>) -> JsonBuf {
    if !is_legacy_call(call) {
        return call.owned();
    }
    let [name, arguments] = call.fields(["name", "arguments"]);
    let function = Object::default().set("name", name).set_existing("arguments", arguments);
    call.edit().remove("name").remove("arguments").set("type", "function").set("function", function).to_json()
}

pub(super) fn is_custom(call: Json<'_>) -> bool {
    let [function, custom] = call.fields(["function", "custom"]);
    custom.exists() && !function.exists()
}

/// Whether a message or a delta holds any part of a call.
pub(super) fn has_calls(message: Json<'_>) -> bool {
    let [calls, legacy] = message.fields(["tool_calls", "function_call"]);
    calls.has_items() || is_legacy_fragment(legacy)
}

pub(super) fn is_legacy_fragment(call: Json<'_>) -> bool {
    call.fields(["name", "arguments"]).into_iter().any(is_filled)
}

/// Whether a delta shows anything besides calls and the role.
pub(super) fn has_content(delta: Json<'_>) -> bool {
    delta.entries().any(|(key, value)| is_filled(value) && !NOT_CONTENT.contains(&&*key.text()))
}

pub(super) fn is_filled(field: Json<'_>) -> bool {
    field.exists() && field.raw() != "\"\""
}

pub(super) fn provider_tools(message: Json<'_>) -> impl Iterator<Item = String> {
    let [executed, annotations] = message.fields(["executed_tools", "annotations"]);
    let has_searched = annotations.items().any(|own| own.get("type").text() == "url_citation");
    let named = executed.items().map(|tool| tool.get("name").or(tool.get("type")).text().into_owned());
    named.chain(has_searched.then(|| "web_search".to_owned()))
}

pub(super) fn finish_reason(message: Json<'_>) -> &'static str {
    match message.fields(["tool_calls", "function_call"]).map(Json::exists) {
        [true, _] => "tool_calls",
        [_, true] => "function_call",
        _ => "stop",
    }
}

pub(super) fn read_choice(message: JsonBuf, finish: &str) -> Choice {
    let read = read_message(message.view());
    let mut calls: Vec<_> = read
        .pieces()
        .iter()
        .filter(|piece| piece.kind == Kind::Call)
        .map(|piece| call(piece.json.view()))
        .collect();
    let is_finished = !matches!(finish, "length" | "content_filter" | OVERLOADED);
    if let Some(last) = calls.last_mut() {
        last.cut_off = !is_finished;
    }
    let reasoning = REASONING_FIELDS.into_iter().zip(message.view().fields(REASONING_FIELDS));
    let reasoning =
        reasoning.fold(Object::default(), |fields, (name, value)| fields.set_existing(name, value));
    let merged_reasoning = read.has(Kind::Reasoning).then(|| reasoning.to_json());
    Choice { message: vec![message], calls, merged_reasoning, is_finished }
}
