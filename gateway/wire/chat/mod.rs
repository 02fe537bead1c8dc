//! OpenAI Chat Completions.
//!
//! A model's message is one object here, so its pieces are its `content`, each of its calls, and,
//! for reasoning, the whole message, of which only the reasoning fields are then used.

mod assemble;
mod reader;
pub(super) mod schema;
#[cfg(test)]
mod tests;
mod writer;

use http::StatusCode;

use super::format::{Format, Sent, Shown};
use super::frames::Frame;
use super::limits::{MAX_CHOICES, Unreadable};
use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult, texts};
use super::outline::{InvalidRequest, Outline};
use super::relay::{Relay, relay};
use super::round::{Call, Input, OwnCall, Round, Seed, Written};
use super::usage;
use crate::json::{Fields, Json, JsonBuf, JsonText, ToJson, object};
use schema::{
    COMPLETION, OVERLOADED, REASONING_FIELDS, SIGNED_FIELDS, as_listed_call, finish_reason, has_calls,
    identified, is_custom, is_filled, is_legacy_call, provider_tools, read_choice,
};

#[derive(Debug)]
pub(super) struct Chat;

impl Format for Chat {
    fn name(&self) -> &'static str {
        "chat"
    }

    fn asking_for_usage(&self, body: Json<'_>) -> Option<JsonBuf> {
        let options =
            Some(body.get("stream_options")).filter(|options| !options.get("include_usage").is_true())?;
        Some(body.edit().set("stream_options", options.edit().set("include_usage", true)).to_json())
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn outline<'a>(&self, body: &Fields<'a>) -> Result<Outline<'a>, InvalidRequest> {
        let [messages, model, stream, tools, functions, format] =
            body.fields(["messages", "model", "stream", "tools", "functions", "response_format"]);
        if !messages.is_array() {
            return Err(InvalidRequest::expected("messages", "a list"));
        }
        Ok(Outline {
            history: messages,
            model: model.text(),
            streamed: stream.is_true(),
            structured: format.get("type").text().starts_with("json"),
            tools: tools.or(functions),
            ..Outline::default()
        })
    }

    fn declared_provider_tools(&self, request: Sent<'_>) -> Vec<String> {
        let kinds = request.outline.tools.items().map(|tool| tool.get("type").text().into_owned());
        let search = request.body.get("web_search_options").exists().then(|| "web_search".to_owned());
        kinds.filter(|kind| !matches!(kind.as_str(), "" | "function" | "custom")).chain(search).collect()
    }

    fn read_message<'a>(&self, message: Json<'a>) -> Message<'a> {
        schema::read_message(message)
    }

    /// DeepSeek and Mistral refuse two of the model's messages in a row.
    fn mend(&self, _sent: &[Message<'_>], messages: &mut [Message<'_>]) {
        for at in 1..messages.len() {
            let [.., before, closing] = &mut messages[..=at] else { continue };
            if closing.is_closing() && before.side == Side::Model && !before.pieces().is_empty() {
                let texts = closing.pieces_mut().drain(..).filter(|piece| piece.kind == Kind::Text);
                before
                    .pieces_mut()
                    .extend([Piece::new(Kind::Text, self.text("\n\n"))].into_iter().chain(texts));
            }
        }
    }

    /// DeepSeek refuses a message of its own without reasoning, and other servers refuse the field.
    fn closing_reasoning(&self, request: Sent<'_>, written: &[&JsonBuf]) -> Option<JsonBuf> {
        let sent = request.messages.iter().map(|message| message.source);
        let mut entries = sent.chain(written.iter().map(|entry| entry.view()));
        let is_needed = request.outline.model.to_lowercase().contains("deepseek")
            || entries.any(|entry| entry.get("reasoning_content").exists());
        is_needed.then(|| object! {"reasoning_content": " "})
    }

    fn write_message(&self, message: &Message<'_>) -> Vec<JsonBuf> {
        match message.side {
            Side::Model => vec![model_message(message.source, message.pieces())],
            Side::Agent => message.contents().map(Json::owned).collect(),
        }
    }

    fn text(&self, text: &str) -> JsonBuf {
        text.to_json()
    }

    fn prompt(&self, text: &str) -> JsonBuf {
        object! {"role": "user", "content": text}
    }

    fn call(&self, piece: Json<'_>) -> Call {
        schema::call(piece)
    }

    fn own_call(&self, OwnCall { id, name, input, .. }: OwnCall<'_>) -> JsonBuf {
        object! {"id": id, "type": "function", "function": object! {"name": name, "arguments": input.raw()}}
    }

    fn with_input(&self, call: Json<'_>, input: &Input) -> Option<JsonBuf> {
        let [function, custom] = call.fields(["function", "custom"]);
        let edited = match (input, is_custom(call)) {
            (Input::Text(text), true) => call.edit().set("custom", custom.edit().set("input", text)),
            (Input::Json(text), false) if function.exists() => {
                let call = if custom.exists() { call.edit().set("type", "function") } else { call.edit() };
                call.remove("custom").set("function", function.edit().set("arguments", text))
            }
            (Input::Json(text), false) => call.edit().set("arguments", text),
            _ => return None,
        };
        Some(edited.to_json())
    }

    fn with_call_id(&self, call: Json<'_>, id: &str) -> JsonBuf {
        call.edit().set("id", id).to_json()
    }

    fn result<'a>(&self, piece: Json<'a>) -> ToolResult<'a> {
        let [id, name, content] = piece.fields(["tool_call_id", "name", "content"]);
        ToolResult { call_id: id.text(), name: name.text(), content, is_error: false }
    }

    fn error_result(&self, call: Json<'_>, text: &str) -> Option<JsonBuf> {
        Some(if is_legacy_call(call) {
            object! {"role": "function", "name": call.get("name"), "content": text}
        } else {
            object! {"role": "tool", "tool_call_id": &*call.get("id").text(), "content": text}
        })
    }

    fn amend(&self, result: Json<'_>, amendment: &Amendment) -> JsonBuf {
        result.edit().set("content", amendment.apply(result.get("content"), "text")).to_json()
    }

    fn without_reasoning<'a>(&self, piece: &Piece<'a>) -> Option<JsonText<'a>> {
        Some(match piece.kind {
            // Plain reasoning text stays: it is unsigned, and DeepSeek requires it.
            Kind::Reasoning => SIGNED_FIELDS
                .iter()
                .fold(piece.json.view().edit(), |message, field| message.remove(field))
                .to_json(),
            _ => piece.json.clone(),
        })
    }

    fn rejects_reasoning(&self, error: &str) -> bool {
        error.contains("signature")
            && ["thinking", "thought", "reasoning"].iter().any(|word| error.contains(word))
    }

    fn error_body(&self, status: StatusCode, message: &str) -> JsonBuf {
        schema::error_body(status, message)
    }

    fn stream(&self, seed: Seed) -> Box<dyn Relay> {
        relay(reader::StreamReader::default(), writer::StreamWriter::new(seed))
    }

    fn shown_texts<'p>(&self, _: &Frame<'_>, payload: Json<'p>) -> Vec<Shown<'p>> {
        let mut shown = Vec::new();
        for choice in payload.get("choices").items() {
            let [delta, message] = choice.fields(["delta", "message"]);
            let reasoning = REASONING_FIELDS.into_iter().map(|field| delta.get(field));
            shown.extend(reasoning.filter(|text| text.is_string()).map(Shown::Reasoning));
            shown.extend(texts(delta.get("content")).into_iter().map(Shown::Added));
            shown.extend(texts(message.get("content")).into_iter().map(Shown::Whole));
        }
        shown
    }

    fn usage(&self, body: Json<'_>) -> usage::Usage {
        usage::of_completion(body)
    }

    fn read_whole(&self, body: Json<'_>) -> Result<Round, Unreadable> {
        COMPLETION.check(body)?;
        let [id, model, choices] = body.fields(["id", "model", "choices"]);
        let mut round = Round {
            id: id.text().into_owned(),
            model: model.text().into_owned(),
            usage: usage::of_completion(body),
            ..Round::default()
        };
        for choice in choices.items() {
            let [message, delta, finish] = choice.fields(["message", "delta", "finish_reason"]);
            if round.choices.len() == MAX_CHOICES {
                return Err(Unreadable::TooMany);
            }
            if has_calls(delta) {
                return Err(Unreadable::Malformed("it has calls outside a message's list of calls"));
            }
            let legacy = message.get("function_call");
            if is_filled(legacy.get("arguments")) && !is_legacy_call(legacy) {
                return Err(Unreadable::Malformed("a call has no name"));
            }
            round.provider_tools.extend(provider_tools(message));
            round.is_overloaded |= finish.text() == OVERLOADED;
            let mut whole = message.edit().set("role", "assistant");
            let calls = message.get("tool_calls");
            if calls.items().any(is_legacy_call) {
                whole = whole.set("tool_calls", calls.items().map(as_listed_call).collect::<Vec<_>>());
            }
            round.choices.push(read_choice(whole.to_json(), &finish.text()));
        }
        Ok(round)
    }

    fn write_whole(&self, seed: &Seed, last: Json<'_>, choices: &[Written]) -> JsonBuf {
        let mut originals = last.get("choices").items();
        let write_choice = |(index, written): (usize, &Written)| {
            let original = originals.next().unwrap_or_default();
            let message = model_message(original.get("message"), &written.pieces);
            let choice = original.edit().or_set("index", index);
            let choice = if written.taken_over {
                // Log probabilities spell out tokens, which may be a denied call's.
                choice.remove("logprobs").set("finish_reason", finish_reason(message.view()))
            } else {
                choice
            };
            choice.set("message", message).to_json()
        };
        let choices: Vec<_> = choices.iter().enumerate().map(write_choice).collect();
        let reply = identified(last.edit(), seed).or_set("object", "chat.completion").set("choices", choices);
        reply
            .or_set("usage", object! {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0})
            .to_json()
    }
}

/// `source` with its content, reasoning and calls taken from `pieces`.
fn model_message(source: Json<'_>, pieces: &[Piece<'_>]) -> JsonBuf {
    let of_kind =
        |kind: Kind| pieces.iter().filter(move |piece| piece.kind == kind).map(|piece| piece.json.view());
    let content: Vec<_> = pieces
        .iter()
        .filter(|piece| matches!(piece.kind, Kind::Text | Kind::Other))
        .map(|piece| piece.json.view())
        .collect();
    let as_part = |part: &Json<'_>| {
        if part.is_string() {
            object! {"type": "text", "text": part}
        } else {
            part.owned()
        }
    };
    let content = match content.as_slice() {
        [] if source.get("content").is_string() || of_kind(Kind::Call).next().is_none() => "".to_json(),
        [] => Json::NULL.owned(),
        parts if parts.iter().all(|part| part.is_string()) => joined(parts.iter().copied().flat_map(texts)),
        parts => parts.iter().map(as_part).collect::<Vec<_>>().to_json(),
    };
    let mut message = source.edit().set("role", "assistant").set("content", content);
    for field in REASONING_FIELDS {
        let values: Vec<_> =
            of_kind(Kind::Reasoning).map(|holder| holder.get(field)).filter(|value| value.exists()).collect();
        message = match values.last() {
            None => message.remove(field),
            Some(last) if last.is_array() => {
                message.set(field, values.iter().flat_map(|list| list.items()).collect::<Vec<_>>())
            }
            Some(last) if last.is_string() && !SIGNED_FIELDS.contains(&field) => {
                message.set(field, joined(values.into_iter()))
            }
            Some(last) => message.set(field, last),
        };
    }
    let (legacy, calls): (Vec<_>, Vec<_>) = of_kind(Kind::Call).partition(|call| is_legacy_call(*call));
    message = if calls.is_empty() { message.remove("tool_calls") } else { message.set("tool_calls", calls) };
    message
        .remove("function_call")
        .set_existing("function_call", legacy.first().copied().unwrap_or_default())
        .to_json()
}

fn joined<'a>(strings: impl Iterator<Item = Json<'a>>) -> JsonBuf {
    JsonBuf::from_escaped(&strings.map(Json::escaped).collect::<String>())
}
