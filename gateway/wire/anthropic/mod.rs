//! Anthropic Messages.

mod block;
mod mend;
mod reader;
mod safeguards;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

use http::StatusCode;

use super::format::{Format, Sent, Shown};
use super::frames::Frame;
use super::limits::Unreadable;
use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult};
use super::outline::{Chain, InvalidRequest, Outline};
use super::relay::{Relay, relay};
use super::round::{Call, Input, OwnCall, Round, Seed, Written};
use super::{bedrock, usage};
use crate::json::{Fields, Json, JsonBuf, JsonText, ToJson, object};
use block::{Block, read_round};
pub(super) use mend::order_system_messages;
use schema::{MESSAGE, blank_message, kind_of, stop_reason};

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Anthropic {
    Direct,
    /// The path alone names the model and says whether the response is streamed.
    OnBedrock,
}

impl Format for Anthropic {
    fn name(&self) -> &'static str {
        "anthropic"
    }

    fn key_header(&self) -> &'static str {
        if *self == Self::OnBedrock { "authorization" } else { "x-api-key" }
    }

    fn history_field(&self) -> &'static str {
        "messages"
    }

    fn outline<'a>(&self, body: &Fields<'a>) -> Result<Outline<'a>, InvalidRequest> {
        let [messages, system, model, stream, tools, config, format, thread, safeguards] = body.fields([
            "messages",
            "system",
            "model",
            "stream",
            "tools",
            "output_config",
            "output_format",
            "thread",
            "safeguards",
        ]);
        if *self == Self::OnBedrock
            && !(messages.is_array() && body.fields(["anthropic_version"])[0].exists())
        {
            let why = "on `invoke` only Anthropic's Messages can be judged, with `anthropic_version` and a list of `messages`";
            return Err(InvalidRequest(format!("{why}; use Converse for other models")));
        }
        if !messages.is_array() {
            return Err(InvalidRequest::expected("messages", "a list"));
        }
        let previous = thread.get("previous_message_id");
        Ok(Outline {
            history: messages,
            system,
            model: model.text(),
            streamed: stream.is_true() && *self == Self::Direct,
            structured: config.get("format").or(format).exists(),
            tools,
            chain: thread.exists().then(|| {
                if previous.exists() { Chain::After(previous.text().into_owned()) } else { Chain::Start }
            }),
            wants_reviews: safeguards.exists(),
            ..Outline::default()
        })
    }

    fn declared_provider_tools(&self, request: Sent<'_>) -> Vec<String> {
        let blocks = request.messages.iter().flat_map(|message| message.contents());
        let added = blocks
            .filter(|block| block.get("type").text() == "tool_addition")
            .map(|block| block.get("tool").get("definition").or(block.get("tool")));
        provider_tools(request.outline.tools.items().chain(added), request.body)
    }

    fn read_message<'a>(&self, message: Json<'a>) -> Message<'a> {
        let [role, content] = message.fields(["role", "content"]);
        let side = if role.text() == "assistant" { Side::Model } else { Side::Agent };
        let blocks = content.items().map(|block| (kind_of(block), block));
        Message::read(side, message, blocks.chain(content.is_string().then_some((Kind::Text, content))))
    }

    fn mend(&self, sent: &[Message<'_>], messages: &mut [Message<'_>]) {
        order_system_messages(sent, messages);
        mend::close_server_tools(messages);
    }

    fn waiting_provider_tools(&self, entry: Json<'_>) -> Vec<JsonBuf> {
        mend::waiting(&self.read_message(entry)).map(Json::owned).collect()
    }

    fn without_one_time_tokens(&self, body: JsonBuf) -> JsonBuf {
        let [credit, resumption] = body.view().fields(["fallback_credit_token", "resumption"]);
        if !credit.or(resumption.get("token")).exists() {
            return body;
        }
        let edited = body.view().edit().remove("fallback_credit_token");
        if resumption.exists() { edited.set("resumption", resumption.edit().remove("token")) } else { edited }
            .to_json()
    }

    fn write_message(&self, message: &Message<'_>) -> Vec<JsonBuf> {
        let role = if message.side == Side::Model { "assistant" } else { "user" };
        let as_block = |piece: Json<'_>| {
            if piece.is_string() {
                object! {"type": "text", "text": piece}
            } else {
                piece.owned()
            }
        };
        let blocks: Vec<_> = message.contents().map(as_block).collect();
        vec![message.source.edit().or_set("role", role).set("content", blocks).to_json()]
    }

    fn continue_from(&self, body: Json<'_>, response: Option<&str>) -> JsonBuf {
        let thread = body.get("thread");
        let edited = match response {
            Some(id) => thread.edit().set("type", "continue").set("previous_message_id", id),
            None => thread.edit().set("type", "create").remove("previous_message_id"),
        };
        body.splice(thread.exists().then(|| (thread, edited.to_json())))
    }

    fn text(&self, text: &str) -> JsonBuf {
        schema::text(text)
    }

    fn call(&self, piece: Json<'_>) -> Call {
        schema::call(piece)
    }

    fn own_call(&self, OwnCall { id, name, input, .. }: OwnCall<'_>) -> JsonBuf {
        object! {"type": "tool_use", "id": id, "name": name, "input": input}
    }

    fn with_input(&self, call: Json<'_>, input: &Input) -> Option<JsonBuf> {
        Some(call.edit().set("input", input.as_object()?).to_json())
    }

    fn with_call_id(&self, call: Json<'_>, id: &str) -> JsonBuf {
        call.edit().set("id", id).to_json()
    }

    fn result<'a>(&self, piece: Json<'a>) -> ToolResult<'a> {
        let [id, content, is_error] = piece.fields(["tool_use_id", "content", "is_error"]);
        ToolResult { call_id: id.text(), name: "".into(), content, is_error: is_error.is_true() }
    }

    fn error_result(&self, call: Json<'_>, text: &str) -> Option<JsonBuf> {
        let [id, toolset] = call.fields(["id", "toolset_name"]);
        let result = object! {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": true};
        Some(result.view().edit().set_existing("toolset_name", toolset).to_json())
    }

    fn amend(&self, result: Json<'_>, amendment: &Amendment) -> JsonBuf {
        let amended = result.edit().set("content", amendment.apply(result.get("content"), "text"));
        match amendment {
            Amendment::Withhold(_) => amended.remove("status").set("is_error", true).to_json(),
            Amendment::Append(_) | Amendment::Replace(_) => amended.to_json(),
        }
    }

    fn cache_mark(&self) -> Option<&'static str> {
        Some("cache_control")
    }

    fn binds_reasoning(&self) -> bool {
        true
    }

    fn without_reasoning<'a>(&self, piece: &Piece<'a>) -> Option<JsonText<'a>> {
        (piece.kind != Kind::Reasoning).then(|| piece.json.clone())
    }

    fn rejects_reasoning(&self, error: &str) -> bool {
        error.contains("thinking") && (error.contains("signature") || error.contains("cannot be modified"))
    }

    fn error_body(&self, status: StatusCode, message: &str) -> JsonBuf {
        match self {
            Self::Direct => schema::error_body(status, message),
            Self::OnBedrock => bedrock::error_body(message),
        }
    }

    fn error_header(&self, status: StatusCode) -> Option<(&'static str, &'static str)> {
        (*self == Self::OnBedrock).then(|| bedrock::error_header(status))
    }

    fn stream(&self, seed: Seed) -> Box<dyn Relay> {
        relay(reader::StreamReader::new(), writer::StreamWriter::new(seed))
    }

    fn shown_texts<'p>(&self, _: &Frame<'_>, payload: Json<'p>) -> Vec<Shown<'p>> {
        let [message, content, block, delta] =
            payload.fields(["message", "content", "content_block", "delta"]);
        let holders = message.get("content").or(content).items().chain([block, delta]);
        let shown = |holder: Json<'p>| match holder.fields(["text", "thinking"]) {
            [text, _] if text.is_string() => Some(Shown::Added(text)),
            [_, thinking] => thinking.is_string().then_some(Shown::Reasoning(thinking)),
        };
        holders.filter_map(shown).collect()
    }

    fn usage(&self, body: Json<'_>) -> usage::Usage {
        usage::of_message(body)
    }

    fn read_whole(&self, body: Json<'_>) -> Result<Round, Unreadable> {
        MESSAGE.check(body)?;
        let [content, incomplete] = body.fields(["content", "incomplete_content"]);
        let mut blocks: Vec<_> = content.items().map(Block::whole).collect::<Result<_, _>>()?;
        let is_call =
            |block: Json<'_>| matches!(&*block.get("type").text(), "incomplete_tool_use" | "tool_use");
        Ok(Round { has_abandoned_call: incomplete.items().any(is_call), ..read_round(body, &mut blocks) })
    }

    fn write_whole(&self, seed: &Seed, last: Json<'_>, choices: &[Written]) -> JsonBuf {
        let blocks: Vec<_> =
            choices.iter().flat_map(|written| &written.pieces).map(|piece| &piece.json).collect();
        let blank = blank_message(seed);
        let base = if last.get("content").exists() { last } else { blank.view() };
        let calls = |blocks: &mut dyn Iterator<Item = Json<'_>>| -> Vec<Call> {
            blocks.filter(|block| kind_of(*block) == Kind::Call).map(|block| self.call(block)).collect()
        };
        let released = calls(&mut blocks.iter().map(|block| block.view()));
        let unchanged = safeguards::unchanged(&calls(&mut base.get("content").items()), &released);
        let mut message =
            safeguards::keeping(base, &unchanged).set("content", blocks).remove("incomplete_content");
        if seed.wants_reviews && !last.get("content").exists() {
            message = message.set(safeguards::RESULTS, safeguards::without_response(seed, &released));
        }
        if let Some(written) = choices.first().filter(|written| written.taken_over) {
            message = message.set("stop_reason", stop_reason(written.has_calls()));
        }
        message.to_json()
    }
}

/// The kinds of those `tools` that the provider runs, and of the servers that `body` names.
pub(super) fn provider_tools<'a>(tools: impl Iterator<Item = Json<'a>>, body: Json<'_>) -> Vec<String> {
    const CLIENT_KINDS: [&str; 7] =
        ["custom", "bash", "text_editor", "computer", "browser", "memory", "wait"];
    let kinds = tools.map(|tool| tool.get("type").text());
    let kinds = kinds.filter(|kind| {
        !matches!(&**kind, "" | "tool_reference") && !CLIENT_KINDS.iter().any(|own| kind.starts_with(own))
    });
    // A kind ends in its version's date.
    let undated = kinds.map(|kind| {
        kind.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '_')
            .trim_end_matches("_toolset")
            .to_owned()
    });
    undated.chain(body.get("mcp_servers").items().next().map(|_| "mcp".to_owned())).collect()
}
