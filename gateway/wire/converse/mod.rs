//! Bedrock's Converse.

mod arrange;
mod block;
mod reader;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

use http::StatusCode;

use super::anthropic::{Anthropic, order_system_messages, provider_tools};
use super::format::{Format, Sent, Shown};
use super::frames::{Frame, Framing};
use super::limits::Unreadable;
use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult};
use super::outline::{InvalidRequest, Outline};
use super::relay::{Relay, relay};
use super::round::{Call, Input, OwnCall, Round, Seed, Written};
use super::{bedrock, usage};
use crate::json::{Fields, Json, JsonBuf, JsonText, ToJson, object};
use block::{Block, read_round};
use schema::{CACHE_POINT, RESPONSE, kind_of, stop_reason, with_usage};

/// The API as it is for the model that a request's path names.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Converse {
    Usual,
    /// Only Anthropic's and Amazon's models take a `status` in a result.
    WithoutStatus,
    /// The service holds the start of the history, and the tools.
    StoredPrompt,
}

impl Converse {
    fn failed(&self, result: Json<'_>, text: &str) -> JsonBuf {
        let result = result.edit().set("content", [schema::text(text)]);
        if *self == Self::WithoutStatus { result } else { result.set("status", "error") }.to_json()
    }
}

impl Format for Converse {
    fn name(&self) -> &'static str {
        "converse"
    }

    fn binary_framing(&self) -> Framing {
        Framing::Binary
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn outline<'a>(&self, body: &Fields<'a>) -> Result<Outline<'a>, InvalidRequest> {
        let [messages, system, tools, output, more] =
            body.fields(["messages", "system", "toolConfig", "outputConfig", "additionalModelRequestFields"]);
        // A stored prompt, or a count of the system prompt, has none.
        if messages.exists() && !messages.is_array() {
            return Err(InvalidRequest::expected("messages", "a list"));
        }
        Ok(Outline {
            history: messages,
            system,
            structured: output.get("textFormat").or(more.get("output_config").get("format")).exists(),
            tools: tools.get("tools"),
            ..Outline::default()
        })
    }

    fn declares_tools(&self, outline: &Outline<'_>) -> bool {
        *self == Self::StoredPrompt || outline.tools.has_items()
    }

    fn declared_provider_tools(&self, request: Sent<'_>) -> Vec<String> {
        let own = request.outline.tools.items().flat_map(Json::entries);
        let own =
            own.filter(|(key, value)| value.exists() && !matches!(&*key.text(), "toolSpec" | CACHE_POINT));
        let more = request.body.get("additionalModelRequestFields");
        own.map(|(key, tool)| tool.get("name").or(key).text().into_owned())
            .chain(provider_tools(more.get("tools").items(), more))
            .collect()
    }

    fn read_message<'a>(&self, message: Json<'a>) -> Message<'a> {
        let [role, content] = message.fields(["role", "content"]);
        let side = if role.text() == "assistant" { Side::Model } else { Side::Agent };
        Message::read(
            side,
            message,
            content.items().map(|block| (kind_of(block, side == Side::Model), block)),
        )
    }

    fn mend(&self, sent: &[Message<'_>], messages: &mut [Message<'_>]) {
        order_system_messages(sent, messages);
    }

    fn arranged<'m>(&self, request: Sent<'_>, messages: &[Message<'m>]) -> Option<Vec<Message<'m>>> {
        let mut messages = arrange::alternate(request.messages, messages);
        arrange::tell_calls_as_text(self, request, &mut messages);
        Some(messages)
    }

    /// The gateway marks a piece for the cache with a field. Here that becomes a block of its own.
    fn write_message(&self, message: &Message<'_>) -> Vec<JsonBuf> {
        let role = if message.side == Side::Model { "assistant" } else { "user" };
        let mut blocks: Vec<JsonText<'_>> = Vec::new();
        for block in message.contents() {
            let point = block.get(CACHE_POINT);
            let content =
                if point.exists() { block.edit().remove(CACHE_POINT).to_json() } else { block.into() };
            blocks.extend(Some(content).filter(|content| content.view() != Json::EMPTY_OBJECT));
            if point.exists() && !blocks.last().is_some_and(|last| last.view().get(CACHE_POINT).exists()) {
                blocks.push(object! {"cachePoint": point});
            }
        }
        vec![message.source.edit().or_set("role", role).set("content", blocks).to_json()]
    }

    fn text(&self, text: &str) -> JsonBuf {
        schema::text(text)
    }

    fn call(&self, piece: Json<'_>) -> Call {
        schema::call(piece)
    }

    fn own_call(&self, OwnCall { id, name, input, .. }: OwnCall<'_>) -> JsonBuf {
        object! {"toolUse": object! {"toolUseId": id, "name": name, "input": input}}
    }

    fn with_input(&self, call: Json<'_>, input: &Input) -> Option<JsonBuf> {
        Some(
            call.edit().set("toolUse", call.get("toolUse").edit().set("input", input.as_object()?)).to_json(),
        )
    }

    fn with_call_id(&self, call: Json<'_>, id: &str) -> JsonBuf {
        call.edit().set("toolUse", call.get("toolUse").edit().set("toolUseId", id)).to_json()
    }

    fn result<'a>(&self, piece: Json<'a>) -> ToolResult<'a> {
        let [id, content, status] = piece.get("toolResult").fields(["toolUseId", "content", "status"]);
        ToolResult { call_id: id.text(), name: "".into(), content, is_error: status.text() == "error" }
    }

    fn error_result(&self, call: Json<'_>, text: &str) -> Option<JsonBuf> {
        let result = object! {"toolUseId": call.get("toolUse").get("toolUseId")};
        Some(object! {"toolResult": self.failed(result.view(), text)})
    }

    fn amend(&self, piece: Json<'_>, amendment: &Amendment) -> JsonBuf {
        let result = piece.get("toolResult");
        let amended = match amendment {
            Amendment::Append(text) => {
                let blocks = result.get("content").items().map(JsonText::from).chain([schema::text(text)]);
                result.edit().set("content", blocks.collect::<Vec<_>>()).to_json()
            }
            Amendment::Replace(text) => result.edit().set("content", [schema::text(text)]).to_json(),
            Amendment::Withhold(text) => self.failed(result, text),
        };
        piece.edit().set("toolResult", amended).to_json()
    }

    fn cache_mark(&self) -> Option<&'static str> {
        Some(CACHE_POINT)
    }

    fn binds_reasoning(&self) -> bool {
        true
    }

    fn without_reasoning<'a>(&self, piece: &Piece<'a>) -> Option<JsonText<'a>> {
        (piece.kind != Kind::Reasoning).then(|| piece.json.clone())
    }

    /// The service passes on what the model's own API says.
    fn rejects_reasoning(&self, error: &str) -> bool {
        Anthropic::Direct.rejects_reasoning(&error.replace("reasoning", "thinking"))
    }

    fn error_body(&self, _: StatusCode, message: &str) -> JsonBuf {
        bedrock::error_body(message)
    }

    fn error_header(&self, status: StatusCode) -> Option<(&'static str, &'static str)> {
        Some(bedrock::error_header(status))
    }

    fn stream(&self, _: Seed) -> Box<dyn Relay> {
        relay(reader::StreamReader::default(), writer::StreamWriter::default())
    }

    fn shown_texts<'p>(&self, _: &Frame<'_>, payload: Json<'p>) -> Vec<Shown<'p>> {
        let [output, delta] = payload.fields(["output", "delta"]);
        let shown = |holder: Json<'p>| match [holder.get("text"), holder.get("reasoningContent").get("text")]
        {
            [text, _] if text.is_string() => Some(Shown::Added(text)),
            [_, reasoning] => reasoning.is_string().then_some(Shown::Reasoning(reasoning)),
        };
        let with_cited =
            |block: Json<'p>| block.get("citationsContent").get("content").items().chain([block]);
        output
            .get("message")
            .get("content")
            .items()
            .flat_map(with_cited)
            .chain([delta])
            .filter_map(shown)
            .collect()
    }

    fn usage(&self, body: Json<'_>) -> usage::Usage {
        usage::of_conversation(body)
    }

    fn read_whole(&self, body: Json<'_>) -> Result<Round, Unreadable> {
        RESPONSE.check(body)?;
        let content = body.get("output").get("message").get("content");
        let mut blocks: Vec<_> = content.items().map(Block::whole).collect::<Result<_, _>>()?;
        Ok(read_round(body.get("stopReason"), body, &mut blocks))
    }

    fn write_whole(&self, _: &Seed, last: Json<'_>, choices: &[Written]) -> JsonBuf {
        let blocks: Vec<_> =
            choices.iter().flat_map(|written| &written.pieces).map(|piece| &piece.json).collect();
        let (output, taken_over) = (last.get("output"), choices.iter().any(|written| written.taken_over));
        let message = output.get("message").edit().set("role", "assistant").set("content", blocks);
        let reason = stop_reason(last.get("stopReason"), taken_over, choices.iter().any(Written::has_calls));
        with_usage(
            last.edit()
                .set("output", output.edit().set("message", message))
                .set("stopReason", reason)
                .to_json()
                .view(),
        )
    }
}
