//! Gemini's `generateContent`. Fields are read in both camel case and snake case.

mod assemble;
mod reader;
mod schema;
#[cfg(test)]
mod tests;
mod writer;

use http::StatusCode;

use super::format::{Format, Sent, Shown};
use super::frames::Frame;
use super::limits::{MAX_CHOICES, Meter, Unreadable};
use super::message::{Amendment, Kind, Message, Piece, Side, ToolResult};
use super::outline::{InvalidRequest, Outline};
use super::relay::{Relay, relay};
use super::round::{Call, Input, OwnCall, Round, Seed, Written};
use super::usage;
use crate::json::{Fields, Json, JsonBuf, JsonText, Object, ToJson, object};
use assemble::Assembly;
use schema::{
    CALL, RESULT, SIGNATURE, check, closed_candidate, edit_inner, either, identified, kind_of, parts_of,
    read_head,
};

/// What the API accepts in place of a signature on a call that it did not make.
const NO_SIGNATURE: &str = "skip_thought_signature_validator";

#[derive(Debug)]
pub(super) struct Gemini;

impl Format for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn operation(&self) -> &'static str {
        "generate_content"
    }

    fn key_header(&self) -> &'static str {
        "x-goog-api-key"
    }

    fn history_field(&self) -> &'static str {
        "contents"
    }

    fn outline<'a>(&self, body: &Fields<'a>) -> Result<Outline<'a>, InvalidRequest> {
        // A token count may wrap a whole request.
        let [camel, snake] = body.fields(["generateContentRequest", "generate_content_request"]);
        let wrapped = camel.or(snake);
        let keys = [
            "contents",
            "tools",
            "systemInstruction",
            "system_instruction",
            "generationConfig",
            "generation_config",
        ];
        let [contents, tools, system, system_snake, config, config_snake] =
            if wrapped.exists() { wrapped.fields(keys) } else { body.fields(keys) };
        if !contents.is_array() && !contents.is_object() {
            return Err(InvalidRequest::expected("contents", "a list"));
        }
        Ok(Outline {
            history: contents,
            system: system.or(system_snake),
            structured: matches!(
                &*either(config.or(config_snake), ["responseMimeType", "response_mime_type"]).text(),
                "application/json" | "text/x.enum"
            ),
            tools,
            ..Outline::default()
        })
    }

    fn declared_provider_tools(&self, request: Sent<'_>) -> Vec<String> {
        let kinds =
            listed(request.outline.tools).flat_map(Json::entries).filter(|(_, settings)| settings.exists());
        let snake_case = |name: &str| {
            name.chars()
                .flat_map(|letter| {
                    letter
                        .is_ascii_uppercase()
                        .then_some('_')
                        .into_iter()
                        .chain([letter.to_ascii_lowercase()])
                })
                .collect::<String>()
        };
        kinds
            .map(|(name, _)| snake_case(&name.text()))
            .filter(|kind| !matches!(kind.as_str(), "function_declarations" | "computer_use"))
            .collect()
    }

    fn read_message<'a>(&self, message: Json<'a>) -> Message<'a> {
        let [role, parts] = message.fields(["role", "parts"]);
        let side = if role.text() == "model" { Side::Model } else { Side::Agent };
        Message::read(side, message, listed(parts).map(|part| (kind_of(part), part)))
    }

    fn without_one_time_tokens(&self, body: JsonBuf) -> JsonBuf {
        const TOKEN: [&str; 2] = ["continuationToken", "continuation_token"];
        if !either(body.view(), TOKEN).exists() {
            return body;
        }
        body.view().edit().remove(TOKEN[0]).remove(TOKEN[1]).to_json()
    }

    fn write_message(&self, message: &Message<'_>) -> Vec<JsonBuf> {
        let role = if message.side == Side::Model { "model" } else { "user" };
        vec![
            message
                .source
                .edit()
                .or_set("role", role)
                .set("parts", message.contents().collect::<Vec<_>>())
                .to_json(),
        ]
    }

    fn text(&self, text: &str) -> JsonBuf {
        schema::text(text)
    }

    fn call(&self, piece: Json<'_>) -> Call {
        schema::call(piece)
    }

    fn own_call(&self, OwnCall { name, input, .. }: OwnCall<'_>) -> JsonBuf {
        object! {"functionCall": object! {"name": name, "args": input}, "thoughtSignature": NO_SIGNATURE}
    }

    fn with_input(&self, call: Json<'_>, input: &Input) -> Option<JsonBuf> {
        let args = input.as_object()?;
        Some(edit_inner(call, CALL, |inner| inner.set("args", args)))
    }

    fn has_call_ids(&self) -> bool {
        false
    }

    fn with_call_id(&self, call: Json<'_>, id: &str) -> JsonBuf {
        edit_inner(call, CALL, |inner| inner.set("id", id))
    }

    fn result<'a>(&self, piece: Json<'a>) -> ToolResult<'a> {
        let [id, name, response] = either(piece, RESULT).fields(["id", "name", "response"]);
        let content = lone_text(response).map_or(response, |(_, text)| text);
        ToolResult {
            call_id: id.text(),
            name: name.text(),
            content,
            is_error: response.get("error").exists(),
        }
    }

    fn error_result(&self, call: Json<'_>, text: &str) -> Option<JsonBuf> {
        let [id, name] = either(call, CALL).fields(["id", "name"]);
        let result = Object::default()
            .set_existing("id", id)
            .set("name", name)
            .set("response", object! {"error": text});
        Some(object! {"functionResponse": result})
    }

    fn amend(&self, result: Json<'_>, amendment: &Amendment) -> JsonBuf {
        let response = either(result, RESULT).get("response");
        edit_inner(result, RESULT, |inner| match amendment {
            Amendment::Replace(text) => inner.remove("parts").set("response", object! {"output": text}),
            Amendment::Withhold(text) => inner.remove("parts").set("response", object! {"error": text}),
            Amendment::Append(_) => {
                let (field, text) = lone_text(response).unwrap_or(("note".to_owned(), response.get("note")));
                inner.set("response", response.edit().set(&field, amendment.apply(text, "text")))
            }
        })
    }

    fn without_reasoning<'a>(&self, piece: &Piece<'a>) -> Option<JsonText<'a>> {
        let unsigned = piece.json.view().edit().remove(SIGNATURE[0]).remove(SIGNATURE[1]);
        match piece.kind {
            Kind::Reasoning => None,
            Kind::Call => Some(unsigned.set(SIGNATURE[0], NO_SIGNATURE).to_json()),
            _ => Some(unsigned.to_json()),
        }
    }

    fn rejects_reasoning(&self, error: &str) -> bool {
        error.to_lowercase().replace(['_', ' '], "").contains("thoughtsignature")
    }

    fn error_body(&self, status: StatusCode, message: &str) -> JsonBuf {
        schema::error_body(status, message)
    }

    fn stream(&self, seed: Seed) -> Box<dyn Relay> {
        relay(reader::StreamReader::default(), writer::StreamWriter::new(seed))
    }

    fn shown_texts<'p>(&self, _: &Frame<'_>, payload: Json<'p>) -> Vec<Shown<'p>> {
        let parts = payload.get("candidates").items().flat_map(schema::parts_of);
        let shown = |part: Json<'p>| match part.fields(["text", "thought"]) {
            [text, _] if !text.is_string() => None,
            [text, thought] => {
                Some(if thought.is_true() { Shown::Reasoning(text) } else { Shown::Added(text) })
            }
        };
        parts.filter_map(shown).collect()
    }

    fn usage(&self, body: Json<'_>) -> usage::Usage {
        usage::of_content(body)
    }

    fn read_whole(&self, body: Json<'_>) -> Result<Round, Unreadable> {
        check(body)?;
        let mut round = read_head(body);
        let mut meter = Meter::default();
        for candidate in body.get("candidates").items() {
            if round.choices.len() == MAX_CHOICES {
                return Err(Unreadable::TooMany);
            }
            let mut assembly = Assembly::default();
            parts_of(candidate).try_for_each(|part| assembly.add(part, &mut meter).map(drop))?;
            assembly.note_grounding(candidate);
            round.provider_tools.extend(assembly.provider_tools());
            round.choices.push(assembly.choice(candidate));
        }
        Ok(round)
    }

    fn write_whole(&self, seed: &Seed, last: Json<'_>, choices: &[Written]) -> JsonBuf {
        let mut originals = last.get("candidates").items();
        let write = |(index, written): (usize, &Written)| {
            let parts = written.pieces.iter().map(|piece| piece.json.clone()).collect();
            closed_candidate(originals.next().unwrap_or_default(), index, parts, written.taken_over)
        };
        identified(last.edit(), seed)
            .set("candidates", choices.iter().enumerate().map(write).collect::<Vec<_>>())
            .to_json()
    }
}

/// In a request, the API takes a lone object for a list of one.
fn listed(json: Json<'_>) -> impl Iterator<Item = Json<'_>> {
    json.items().chain(json.is_object().then_some(json))
}

/// The field of a response that is nothing but one string.
fn lone_text(response: Json<'_>) -> Option<(String, Json<'_>)> {
    let mut entries = response.entries();
    let (key, value) = entries.next()?;
    (value.is_string() && entries.next().is_none()).then(|| (key.text().into_owned(), value))
}
