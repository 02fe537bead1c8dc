//! Content blocks, put together from their deltas, and the message that they make.

use super::safeguards;
use super::schema::{self, is_server_tool, kind_of};
use crate::json::{Json, JsonBuf, ToJson, object};
use crate::wire::arguments::Arguments;
use crate::wire::limits::Unreadable;
use crate::wire::message::Kind;
use crate::wire::round::{Call, Choice, Input, Round};
use crate::wire::usage;

#[derive(Debug)]
pub(super) struct Block {
    pub kind: Kind,
    pub stopped: bool,
    /// The provider gave it up, and went on with a fallback.
    pub abandoned: bool,
    /// Its start has passed, so the rest of it need not wait behind a call.
    pub has_passed: bool,
    start: JsonBuf,
    /// Escaped text for each field that deltas add to.
    fragments: Vec<(&'static str, String)>,
    partial_json: Arguments,
    citations: Vec<JsonBuf>,
}

const TEXT_FIELDS: [&str; 5] = ["text", "thinking", "signature", "content", "encrypted_content"];

impl Block {
    /// For when the round has its own copy.
    pub fn drop_input(&mut self) {
        self.partial_json = Arguments::default();
    }

    pub fn started(start: Json<'_>) -> Result<Self, Unreadable> {
        let (kind, [name, input, kind_name]) = (kind_of(start), start.fields(["name", "input", "type"]));
        if kind == Kind::Other && name.exists() && input.exists() && !is_server_tool(&kind_name.text()) {
            return Err(Unreadable::Malformed("it has a call of an unknown kind"));
        }
        Ok(Self {
            kind,
            stopped: false,
            abandoned: false,
            has_passed: false,
            start: start.owned(),
            fragments: Vec::new(),
            partial_json: Arguments::default(),
            citations: Vec::new(),
        })
    }

    pub fn whole(block: Json<'_>) -> Result<Self, Unreadable> {
        Ok(Self { stopped: true, ..Self::started(block)? })
    }

    /// Returns how many bytes were kept.
    pub fn add(&mut self, delta: Json<'_>) -> usize {
        let mut kept = 0;
        for (key, value) in delta.entries() {
            let key = key.text();
            if key == "partial_json" {
                kept += self.add_input(value.escaped());
                continue;
            } else if key == "citation" {
                self.citations.push(value.owned());
            } else if let Some(field) =
                TEXT_FIELDS.into_iter().find(|field| *field == key && value.is_string())
            {
                self.add_text(field, value.escaped());
            } else {
                continue;
            }
            kept += value.raw().len().saturating_sub(2);
        }
        kept
    }

    pub fn add_text(&mut self, field: &'static str, escaped: &str) {
        match self.fragments.iter_mut().find(|(own, _)| *own == field) {
            Some((_, text)) => text.push_str(escaped),
            None => self.fragments.push((field, escaped.to_owned())),
        }
    }

    /// Returns how many bytes were kept.
    pub fn add_input(&mut self, escaped: &str) -> usize {
        self.partial_json.add(escaped)
    }

    /// Fragments replace the input that the block started with, unless they are all empty.
    pub fn input(&self) -> Input {
        let fragments = JsonBuf::from_escaped(self.partial_json.escaped()).view().text().into_owned();
        if fragments.trim_ascii().is_empty() {
            Input::from_value(self.start.view().get("input"))
        } else {
            Input::Json(fragments)
        }
    }

    /// The block as it stands in a history.
    pub fn assembled(&self) -> JsonBuf {
        self.assembled_from(self.fragments.iter().map(|(field, text)| (*field, text)))
    }

    /// The same, but the block gives up its text, which may be too long to keep once more.
    fn take_assembled(&mut self) -> JsonBuf {
        let fragments = std::mem::take(&mut self.fragments);
        self.assembled_from(fragments)
    }

    fn assembled_from(
        &self,
        fragments: impl IntoIterator<Item = (&'static str, impl AsRef<str>)>,
    ) -> JsonBuf {
        let start = self.start.view();
        let mut block = start.edit();
        for (field, text) in fragments {
            let first = if field == "signature" { "" } else { start.get(field).escaped() };
            block = block.set(field, JsonBuf::from_fragments(&[first, text.as_ref()]));
        }
        if !self.citations.is_empty() {
            block = block.set("citations", &self.citations);
        }
        if self.kind == Kind::Call || !self.partial_json.escaped().is_empty() {
            block = block.set("input", self.input().as_object().unwrap_or(Json::EMPTY_OBJECT));
        }
        block.to_json()
    }
}

/// `head` is the message without regard to its content.
pub(super) fn read_round(head: Json<'_>, blocks: &mut [Block]) -> Round {
    let [id, model, stop_reason, container, reviews] =
        head.fields(["id", "model", "stop_reason", "container", safeguards::RESULTS]);
    let stop_reason = stop_reason.text();
    let ran_out = matches!(
        &*stop_reason,
        "max_tokens" | "model_context_window_exceeded" | "refusal" | "server_timeout"
    );
    let mut round = Round {
        id: id.text().into_owned(),
        model: model.text().into_owned(),
        usage: usage::of_message(head),
        reviews: reviews.is_array().then(|| reviews.owned()),
        ..Round::default()
    };
    let (mut content, mut calls, count) = (Vec::new(), Vec::new(), blocks.len());
    for (position, block) in blocks.iter_mut().enumerate().filter(|(_, block)| !block.abandoned) {
        let json = block.take_assembled();
        let [kind, name, text] = json.view().fields(["type", "name", "text"]);
        if block.kind == Kind::Call {
            let is_last = position + 1 == count;
            let cut_off =
                !block.stopped || (ran_out && is_last) || stop_reason == "schema_enforcement_failed";
            calls.push(Call { input: block.input(), cut_off, ..schema::call(json.view()) });
        } else if is_server_tool(&kind.text()) {
            round.provider_tools.push(name.text().into_owned());
        }
        // The API refuses blank text in a history, although it sends some.
        if block.kind != Kind::Text || !text.text().trim().is_empty() {
            content.push(json);
        }
    }
    let message = (!content.is_empty()).then(|| object! {"role": "assistant", "content": content});
    let is_finished = matches!(&*stop_reason, "end_turn" | "stop_sequence" | "");
    round.choices =
        vec![Choice { message: message.into_iter().collect(), calls, merged_reasoning: None, is_finished }];
    round.carried.extend(container.exists().then(|| ("container", container.get("id").owned())));
    round
}
