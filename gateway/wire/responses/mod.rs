//! OpenAI Responses. The history is flat, so every item is a message of one piece.

mod item;
mod reader;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

use std::collections::HashSet;

use http::StatusCode;

use super::format::{Format, Sent, Shown};
use super::frames::Frame;
use super::limits::Unreadable;
use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult, texts};
use super::outline::{Chain, InvalidRequest, Outline};
use super::relay::{Relay, relay};
use super::round::{Call, Input, OwnCall, Round, Seed, Written};
use super::usage;
use crate::json::{Fields, Json, JsonBuf, JsonText, ToJson, object};
use schema::{NOTICE_ID_PREFIX, RESPONSE, blank_response, completed, read_round};

const MAX_TOOL_NESTING: usize = 8;

#[derive(Debug)]
pub(super) struct Responses;

impl Format for Responses {
    fn name(&self) -> &'static str {
        "responses"
    }

    fn history_field(&self) -> &'static str {
        "input"
    }

    fn outline<'a>(&self, body: &Fields<'a>) -> Result<Outline<'a>, InvalidRequest> {
        let [
            input,
            instructions,
            model,
            stream,
            tools,
            text,
            previous,
            conversation,
            store,
            prompt,
            background,
        ] = body.fields([
            "input",
            "instructions",
            "model",
            "stream",
            "tools",
            "text",
            "previous_response_id",
            "conversation",
            "store",
            "prompt",
            "background",
        ]);
        let may_be_absent = !input.exists() && previous.or(conversation).or(prompt).exists();
        if !input.is_array() && !input.is_string() && !may_be_absent {
            return Err(InvalidRequest::expected("input", "a string or a list"));
        }
        let chain = if conversation.exists() {
            Some(Chain::Conversation(conversation.get("id").or(conversation).text().into_owned()))
        } else if previous.exists() {
            Some(Chain::After(previous.text().into_owned()))
        } else {
            (!store.is_false()).then_some(Chain::Start)
        };
        Ok(Outline {
            history: input,
            system: instructions,
            model: model.text(),
            streamed: stream.is_true(),
            structured: text.get("format").get("type").text().starts_with("json"),
            tools,
            chain,
            forgets_response: store.is_false(),
            background: background.is_true(),
            wants_reviews: false,
        })
    }

    /// Codex's code mode declares them in the first item instead.
    fn declares_tools(&self, outline: &Outline<'_>) -> bool {
        let in_first_item = || outline.history.items().next().unwrap_or_default().get("tools");
        if outline.tools.exists() { outline.tools } else { in_first_item() }.has_items()
    }

    fn declared_provider_tools(&self, request: Sent<'_>) -> Vec<String> {
        let entries = request.messages.iter().map(|message| message.source);
        let holders =
            entries.filter(|entry| entry.get("type").text() != "mcp_list_tools").chain([request.body]);
        let mut lists: Vec<_> = holders.map(|holder| (holder.get("tools"), 0)).collect();
        let mut kinds = Vec::new();
        while let Some((list, depth)) = lists.pop() {
            if depth > MAX_TOOL_NESTING {
                kinds.push("namespace".to_owned());
                continue;
            }
            // A configuration update has lists under `add`, `replace` and `remove`.
            let changes =
                list.entries().filter(|(change, _)| change.text() != "remove").map(|(_, list)| list);
            let namespaces = list.items().map(|tool| tool.get("tools"));
            lists.extend(
                changes.chain(namespaces).filter(|inner| inner.exists()).map(|inner| (inner, depth + 1)),
            );
            kinds.extend(list.items().filter_map(item::declared_provider_tool));
        }
        kinds
    }

    /// Only its call tells the output of a hosted shell from that of the agent's own.
    fn settle_sides(&self, messages: &mut [Message<'_>]) {
        let mut hosted = HashSet::new();
        for message in messages {
            if message.side == Side::Model && message.has(Kind::Other) {
                let call_id = message.source.get("call_id");
                hosted.extend(
                    item::provider_tool(message.source).filter(|_| call_id.exists()).map(|_| call_id.text()),
                );
            } else if !hosted.is_empty() && (message.has(Kind::Call) || message.has(Kind::Result)) {
                // Some servers use an id again, so a client's call takes it over.
                if hosted.remove(&message.source.get("call_id").text()) {
                    message.give_to_model();
                }
            }
        }
    }

    fn entry_marks<'a>(&self, entry: Json<'a>) -> Vec<Json<'a>> {
        entry
            .fields(["id", "encrypted_content"])
            .into_iter()
            .filter(|mark| !mark.escaped().is_empty())
            .collect()
    }

    fn read_message<'a>(&self, message: Json<'a>) -> Message<'a> {
        if message.is_string() {
            return Message::new(
                Side::Agent,
                vec![Piece::new(Kind::Text, object! {"role": "user", "content": message})],
            );
        }
        let (side, kind) = item::classify(message);
        Message::read(side, message, [(kind, message)])
    }

    fn write_message(&self, message: &Message<'_>) -> Vec<JsonBuf> {
        message.contents().map(Json::owned).collect()
    }

    fn continue_from(&self, body: Json<'_>, response: Option<&str>) -> JsonBuf {
        let previous = body.get("previous_response_id");
        match response {
            Some(id) if previous.exists() => body.splice([(previous, id.to_json())]),
            Some(id) => body.edit().set("previous_response_id", id).to_json(),
            None => body.edit().remove("previous_response_id").to_json(),
        }
    }

    fn text(&self, text: &str) -> JsonBuf {
        schema::text(text)
    }

    fn prompt(&self, text: &str) -> JsonBuf {
        object! {"type": "message", "role": "user", "content": [object! {"type": "input_text", "text": text}]}
    }

    fn notice(&self, id: &str, text: &str) -> JsonBuf {
        schema::notice(id, text)
    }

    fn notice_id(&self, piece: Json<'_>) -> Option<String> {
        piece.get("id").text().strip_prefix(NOTICE_ID_PREFIX).map(str::to_owned)
    }

    fn call(&self, piece: Json<'_>) -> Call {
        item::call(piece)
    }

    fn own_call(&self, OwnCall { id, namespace, name, input }: OwnCall<'_>) -> JsonBuf {
        let item = object! {
            "type": "function_call", "id": format!("fc_{id}"), "status": "completed", "call_id": id, "name": name,
            "arguments": input.raw(),
        };
        if namespace.is_empty() { item } else { item.view().edit().set("namespace", namespace).to_json() }
    }

    fn with_input(&self, call: Json<'_>, input: &Input) -> Option<JsonBuf> {
        item::with_input(call, input)
    }

    fn with_call_id(&self, call: Json<'_>, id: &str) -> JsonBuf {
        call.edit().set("call_id", id).to_json()
    }

    fn result<'a>(&self, piece: Json<'a>) -> ToolResult<'a> {
        let [call_id, id, output, tools, status] =
            piece.fields(["call_id", "id", "output", "tools", "status"]);
        let has_failed = |command: Json<'_>| {
            command.get("outcome").exists() && command.get("outcome").get("exit_code").raw() != "0"
        };
        let is_error = status.text() == "failed" || output.items().any(has_failed);
        ToolResult { call_id: call_id.or(id).text(), name: "".into(), content: output.or(tools), is_error }
    }

    fn error_result(&self, call: Json<'_>, text: &str) -> Option<JsonBuf> {
        item::error_result(call, text)
    }

    fn amend(&self, result: Json<'_>, amendment: &Amendment) -> JsonBuf {
        item::amend(result, amendment)
    }

    fn without_reasoning<'a>(&self, piece: &Piece<'a>) -> Option<JsonText<'a>> {
        let is_reference = piece.json.view().get("type").text() == "item_reference";
        match piece.kind {
            Kind::Reasoning => None,
            // A notice whose exchange is gone is an item that the provider never had.
            _ if is_reference && self.notice_id(piece.json.view()).is_some() => None,
            // An item's id ties it to the reasoning that came before it.
            Kind::Text | Kind::Call if !is_reference => Some(piece.json.view().edit().remove("id").to_json()),
            _ => Some(piece.json.clone()),
        }
    }

    fn rejects_reasoning(&self, error: &str) -> bool {
        let complaints = [
            "without its required",
            "encrypted content",
            "encrypted_content",
            "Items are not persisted",
            NOTICE_ID_PREFIX,
        ];
        complaints.iter().any(|complaint| error.contains(complaint))
    }

    fn error_body(&self, status: StatusCode, message: &str) -> JsonBuf {
        super::chat::schema::error_body(status, message)
    }

    fn stream(&self, seed: Seed) -> Box<dyn Relay> {
        relay(reader::StreamReader::default(), writer::StreamWriter::new(seed))
    }

    fn shown_texts<'p>(&self, frame: &Frame<'_>, payload: Json<'p>) -> Vec<Shown<'p>> {
        let [kind, delta, text, part, item, response, output] =
            payload.fields(["type", "delta", "text", "part", "item", "response", "output"]);
        match frame.kind(&kind.text()).unwrap_or_default() {
            "response.output_text.delta" => vec![Shown::Added(delta)],
            "response.output_text.done" => vec![Shown::Whole(text)],
            "response.reasoning_text.delta" | "response.reasoning_summary_text.delta" => {
                vec![Shown::Reasoning(delta)]
            }
            _ => {
                let items = response.get("output").or(output).items().chain([item]);
                let messages = items.filter(|item| item::classify(*item).1 == Kind::Text);
                let of_part = (part.get("type").text() == "output_text").then_some(part);
                messages.chain(of_part).flat_map(texts).map(Shown::Whole).collect()
            }
        }
    }

    fn usage(&self, body: Json<'_>) -> usage::Usage {
        usage::of_response(body)
    }

    fn read_whole(&self, body: Json<'_>) -> Result<Round, Unreadable> {
        RESPONSE.check(body)?;
        let round = read_round(body, body.get("output").items().map(|item| (item.owned(), true)));
        if body.get("status").text() == "failed"
            && round.choices.iter().any(|choice| !choice.calls.is_empty())
        {
            return Err(Unreadable::Malformed("it failed after making a call"));
        }
        Ok(round)
    }

    fn with_compacted(&self, body: Json<'_>, entries: &[JsonBuf]) -> Option<JsonBuf> {
        Some(body.edit().set("output", entries).to_json())
    }

    fn write_whole(&self, seed: &Seed, last: Json<'_>, choices: &[Written]) -> JsonBuf {
        let output: Vec<_> =
            choices.iter().flat_map(|written| &written.pieces).map(|piece| &piece.json).collect();
        let blank = blank_response(seed);
        let response = if last.get("output").exists() { last } else { blank.view() };
        let response = response.edit().set("output", output).remove("output_text");
        if choices.iter().any(|written| written.taken_over) { completed(response) } else { response }
            .to_json()
    }
}
