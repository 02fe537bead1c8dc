//! Content blocks, put together from their deltas, and the message that they make.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::schema::{self, is_blank, is_server_tool, kind_of};
use crate::json::{Json, JsonBuf, Object, ToJson, object};
use crate::wire::arguments::Arguments;
use crate::wire::limits::Unreadable;
use crate::wire::message::Kind;
use crate::wire::round::{Call, Choice, Input, Round};
use crate::wire::usage;

#[derive(Debug)]
pub(super) struct Block {
    pub kind: Kind,
    /// The one key of the block.
    pub key: String,
    pub stopped: bool,
    /// Its first event has passed, so the rest of it need not wait behind a call.
    pub has_passed: bool,
    /// The block as it started, or as it came whole.
    start: JsonBuf,
    /// Escaped, as is the signature.
    text: String,
    signature: String,
    input: Arguments,
    /// Of redacted reasoning or of an image, decoded, since pieces of base64 do not join.
    bytes: Vec<u8>,
    /// Citations, the content of a result, or the deltas of an unknown kind of block.
    items: Vec<JsonBuf>,
}

/// The key and the value of a start or a delta. With a second key, clients would differ on what it is.
pub(super) fn member(union: Json<'_>) -> Result<(String, Json<'_>), Unreadable> {
    let mut members = union.entries().filter(|(_, value)| value.exists());
    let (key, value) = members.next().unwrap_or_default();
    if members.next().is_some() && union.get("toolUse").exists() {
        return Err(Unreadable::AMBIGUOUS_CALL);
    }
    Ok((key.text().into_owned(), value))
}

impl Block {
    pub fn started(start: Json<'_>) -> Result<Self, Unreadable> {
        let (key, value) = member(start)?;
        let [name, input, id] = value.fields(["name", "input", "toolUseId"]);
        if key != "toolUse" && name.exists() && input.or(id).exists() {
            return Err(Unreadable::Malformed("it has a call of an unknown kind"));
        }
        Ok(Self {
            kind: kind_of(start, true),
            key,
            stopped: false,
            has_passed: false,
            start: start.owned(),
            text: String::new(),
            signature: String::new(),
            input: Arguments::default(),
            bytes: Vec::new(),
            items: Vec::new(),
        })
    }

    /// Text and reasoning have no start, so their first delta stands for one.
    pub fn implied(key: &str) -> Result<Self, Unreadable> {
        match key {
            "toolUse" => Err(Unreadable::Malformed("it adds to a call that never started")),
            "text" => Self::started(schema::text("").view()),
            key => Self::started(Object::default().set(key, Json::EMPTY_OBJECT).to_json().view()),
        }
    }

    pub fn whole(block: Json<'_>) -> Result<Self, Unreadable> {
        Ok(Self { stopped: true, ..Self::started(block)? })
    }

    /// Takes the value of a delta. Returns how many bytes were kept.
    pub fn add(&mut self, key: &str, value: Json<'_>) -> usize {
        match key {
            "toolUse" => return self.input.add(value.get("input").escaped()),
            "text" => self.text.push_str(value.escaped()),
            "reasoningContent" => {
                let [text, signature, redacted] = value.fields(["text", "signature", "redactedContent"]);
                self.text.push_str(text.escaped());
                self.signature.push_str(signature.escaped());
                self.add_bytes(redacted);
            }
            "image" => self.add_bytes(value.get("source").get("bytes")),
            "toolResult" => self.items.extend(value.items().map(Json::owned)),
            _ => self.items.push(value.owned()),
        }
        value.raw().len()
    }

    fn add_bytes(&mut self, encoded: Json<'_>) {
        self.bytes.extend(STANDARD.decode(&*encoded.text()).unwrap_or_default());
    }

    /// Fragments replace the input that the block started with, unless they are all empty.
    fn take_input(&mut self) -> Input {
        let input = std::mem::take(&mut self.input);
        let fragments = JsonBuf::from_escaped(input.escaped()).view().text().into_owned();
        if fragments.trim_ascii().is_empty() {
            Input::from_value(self.start.view().get("toolUse").get("input"))
        } else {
            Input::Json(fragments)
        }
    }

    /// The block as it stands in a history. It gives up its text, which may be too long to keep once more.
    fn take_assembled(&mut self, input: Option<&Input>) -> JsonBuf {
        let (start, text) = (self.start.view(), std::mem::take(&mut self.text));
        let (value, encoded) = (start.get(&self.key), STANDARD.encode(&self.bytes));
        let text = JsonBuf::from_fragments(&[value.escaped(), &text]);
        let value = match &*self.key {
            _ if let Some(input) = input => {
                value.edit().set("input", input.as_object().unwrap_or(Json::EMPTY_OBJECT)).to_json()
            }
            "text" if self.items.is_empty() => text,
            "text" => {
                let cited = object! {"content": [object! {"text": text}], "citations": &self.items};
                return object! {"citationsContent": cited};
            }
            "reasoningContent" if !encoded.is_empty() => object! {"redactedContent": encoded},
            "reasoningContent" if value.entries().next().is_none() => {
                let signature = JsonBuf::from_escaped(&self.signature);
                let signature = if self.signature.is_empty() { Json::ABSENT } else { signature.view() };
                object! {"reasoningText": Object::default().set("text", text).set_existing("signature", signature)}
            }
            "image" if !encoded.is_empty() => {
                value.edit().set("source", object! {"bytes": encoded}).to_json()
            }
            "toolResult" => value.edit().or_set("content", &self.items).to_json(),
            _ if self.items.is_empty() => return start.owned(),
            _ => self.items.iter().fold(value.edit(), |value, delta| value.merge(delta.view())).to_json(),
        };
        start.edit().set(&self.key, value).to_json()
    }
}

/// `metadata` is what holds the usage.
pub(super) fn read_round(stop_reason: Json<'_>, metadata: Json<'_>, blocks: &mut [Block]) -> Round {
    let stop_reason = stop_reason.text();
    let is_finished = matches!(&*stop_reason, "end_turn" | "stop_sequence" | "");
    let is_malformed = stop_reason.starts_with("malformed_");
    let mut round = Round {
        model: metadata.get("trace").get("promptRouter").get("invokedModelId").text().into_owned(),
        usage: usage::of_conversation(metadata),
        ..Round::default()
    };
    let (mut content, mut calls, count) = (Vec::new(), Vec::new(), blocks.len());
    for (position, block) in blocks.iter_mut().enumerate() {
        let input = (block.key == "toolUse").then(|| block.take_input());
        let json = block.take_assembled(input.as_ref());
        match input {
            Some(_) if is_server_tool(json.view()) => {
                round.provider_tools.push(schema::call(json.view()).name)
            }
            Some(input) => {
                let ran_out = !is_finished && stop_reason != "tool_use" && position + 1 == count;
                let cut_off = !block.stopped || ran_out || is_malformed;
                calls.push(Call { input, cut_off, ..schema::call(json.view()) });
            }
            None if block.key.is_empty() || is_blank(json.view()) => continue,
            None => {}
        }
        content.push(json);
    }
    let message = (!content.is_empty()).then(|| object! {"role": "assistant", "content": content});
    round.choices =
        vec![Choice { message: message.into_iter().collect(), calls, merged_reasoning: None, is_finished }];
    round
}
