//! Writing a streamed Messages reply. The agent sees one message, with indexes that leave no gap.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::StatusCode;

use super::reader::{BlockEvent, Ending, Label, Stage};
use super::safeguards;
use super::schema::{self, blank_message, kind_of, stop_reason};
use crate::json::{Json, ToJson, object};
use crate::wire::frames::Output;
use crate::wire::limits::Unreadable;
use crate::wire::message::Kind;
use crate::wire::reader::Form;
use crate::wire::round::{HeldCalls, KeepAlive, Seed};
use crate::wire::writer::{Entry, Release, Writer};

pub(super) struct StreamWriter {
    seed: Seed,
    /// The id in the `message_start` that the agent got.
    reply_id: Option<String>,
    next_index: usize,
    /// An empty text block that is open to carry keep-alives.
    filler: Option<usize>,
    /// The blocks of this round that the agent has had events of, by their position in the response.
    sent: BTreeMap<usize, SentBlock>,
}

struct SentBlock {
    index: usize,
    is_open: bool,
}

impl StreamWriter {
    pub fn new(seed: Seed) -> Self {
        Self { seed, reply_id: None, next_index: 0, filler: None, sent: BTreeMap::new() }
    }

    /// Returns the block's index in the agent's copy.
    fn note_event(&mut self, event: BlockEvent) -> usize {
        let block = self.sent.entry(event.position).or_insert_with(|| {
            self.next_index += 1;
            SentBlock { index: self.next_index - 1, is_open: true }
        });
        block.is_open &= event.stage != Stage::Stop;
        // The agent deletes such a block, so the next one takes its index.
        self.next_index -= usize::from(event.abandons);
        block.index
    }

    fn write_held(&mut self, held: Vec<Release<Label>>, out: &mut Output<'_>) {
        // A round that broke off may have left a block open.
        for block in self.sent.values_mut() {
            if std::mem::take(&mut block.is_open) {
                write(out, object! {"type": "content_block_stop", "index": block.index});
            }
        }
        for entry in held.into_iter().flat_map(|release| release.entries) {
            match entry {
                Entry::Content(label, json) => self.content(label, json.view(), out),
                Entry::Call(call) => self.write_block(call.view(), out),
            }
        }
    }

    /// Clients read content from deltas, so even a block that is at hand is sent that way.
    fn write_block(&mut self, block: Json<'_>, out: &mut Output<'_>) {
        self.close_filler(out);
        let [input, text, thinking, signature] = block.fields(["input", "text", "thinking", "signature"]);
        let (start, deltas) = match kind_of(block) {
            Kind::Call => (
                block.edit().set("input", Json::EMPTY_OBJECT),
                vec![object! {"type": "input_json_delta", "partial_json": input.raw()}],
            ),
            Kind::Text => (block.edit().set("text", ""), vec![object! {"type": "text_delta", "text": text}]),
            Kind::Reasoning if thinking.exists() => (
                block.edit().set("thinking", "").set("signature", ""),
                vec![
                    object! {"type": "thinking_delta", "thinking": thinking},
                    object! {"type": "signature_delta", "signature": signature},
                ],
            ),
            _ => (block.edit(), Vec::new()),
        };
        let index = self.take_index();
        write(out, object! {"type": "content_block_start", "index": index, "content_block": start});
        for delta in deltas {
            write(out, object! {"type": "content_block_delta", "index": index, "delta": delta});
        }
        write(out, object! {"type": "content_block_stop", "index": index});
    }

    fn begin(&mut self, out: &mut Output<'_>) {
        if self.reply_id.is_none() {
            let message = blank_message(&self.seed);
            self.reply_id = Some(message.view().get("id").text().into_owned());
            write(out, object! {"type": "message_start", "message": message});
        }
    }

    fn close_filler(&mut self, out: &mut Output<'_>) {
        if let Some(index) = self.filler.take() {
            write(out, object! {"type": "content_block_stop", "index": index});
        }
    }

    fn take_index(&mut self) -> usize {
        let index = self.next_index;
        self.next_index = index.saturating_add(1);
        index
    }
}

impl Writer for StreamWriter {
    type Label = Label;
    type Ending = Ending;

    fn pass(
        &mut self,
        label: &Label,
        event: Json<'_>,
        form: Form,
        _: &Output<'_>,
    ) -> Result<Form, Unreadable> {
        match *label {
            Label::Other => return Ok(Form::Original),
            Label::Start { blocks } if form == Form::Original => {
                self.next_index += blocks;
                self.reply_id = Some(event.get("message").get("id").text().into_owned());
                return Ok(Form::Original);
            }
            Label::Start { .. } | Label::Block => {}
            Label::Event(block) => {
                let is_last =
                    || self.sent.get(&block.position).is_some_and(|sent| sent.index + 1 == self.next_index);
                if block.abandons && !is_last() {
                    return Err(Unreadable::Malformed("it gives up a block that is not the last"));
                }
                // The SDKs append each block, and then find it by its index. One that skipped the event which gives
                // a block up would count them differently.
                let is_counted_alike = match block.stage {
                    Stage::Start => event.get("index").number() == Some(self.next_index),
                    Stage::Delta | Stage::Stop => !block.abandons || block.is_plain,
                };
                if form == Form::Original && is_counted_alike {
                    self.note_event(block);
                    return Ok(Form::Original);
                }
            }
        }
        Ok(Form::Rewritten)
    }

    fn content(&mut self, label: Label, json: Json<'_>, out: &mut Output<'_>) {
        match label {
            Label::Start { .. } if self.reply_id.is_some() => {}
            Label::Start { .. } => {
                let message = json.get("message");
                self.reply_id = Some(message.get("id").text().into_owned());
                let emptied = message.edit().set("content", Json::EMPTY_ARRAY).set("stop_reason", Json::NULL);
                write(out, json.edit().set("type", "message_start").set("message", emptied));
            }
            Label::Event(event) => {
                self.close_filler(out);
                write(
                    out,
                    json.edit().set("type", event.stage.event_name()).set("index", self.note_event(event)),
                );
            }
            Label::Block => self.write_block(json, out),
            Label::Other => out.typed_event(json),
        }
    }

    fn flush(&mut self, held: Vec<Release<Label>>, out: &mut Output<'_>) {
        self.begin(out);
        self.write_held(held, out);
    }

    fn notice(&mut self, _choice: usize, _id: &str, text: &str, out: &mut Output<'_>) {
        self.write_block(schema::text(text).view(), out);
    }

    fn keep_alive(&mut self, style: KeepAlive, out: &mut Output<'_>) -> Form {
        if style != KeepAlive::EmptyText
            || self.reply_id.is_none()
            || self.sent.values().any(|block| block.is_open)
        {
            write(out, object! {"type": "ping"});
            return Form::Original;
        }
        let index = self.filler.unwrap_or_else(|| self.take_index());
        if self.filler.replace(index).is_none() {
            write(
                out,
                object! {"type": "content_block_start", "index": index, "content_block": schema::text("")},
            );
        }
        let delta = object! {"type": "text_delta", "text": ""};
        write(out, object! {"type": "content_block_delta", "index": index, "delta": delta});
        Form::Rewritten
    }

    fn next_round(&mut self) {
        self.sent.clear();
    }

    fn resume(&mut self, held: Arc<HeldCalls>) {
        self.seed.held = Some(held);
    }

    fn finish(&mut self, held: Vec<Release<Label>>, ending: Ending, out: &mut Output<'_>) {
        let has_calls = held.iter().any(|release| release.calls().next().is_some());
        let taken_over = held.iter().any(|release| release.taken_over);
        let own_reviews = (self.seed.wants_reviews && !ending.is_complete).then(|| {
            let released: Vec<_> = held.iter().flat_map(Release::calls).map(schema::call).collect();
            safeguards::without_response(&self.seed, &released)
        });
        self.write_held(held, out);
        self.close_filler(out);
        let [reason, sequence, container, results] =
            ending.head.view().fields(["stop_reason", "stop_sequence", "container", safeguards::RESULTS]);
        let event = ending.delta.view();
        let delta = event.get("delta").edit().set_existing(safeguards::RESULTS, results).to_json();
        let mut delta = safeguards::keeping(delta.view(), &ending.reviewed)
            .set("stop_reason", reason)
            .set("stop_sequence", sequence)
            .set_existing("container", container);
        if let Some(reviews) = own_reviews {
            delta = delta.set(safeguards::RESULTS, reviews);
        }
        if taken_over || (reason.text() == "tool_use" && !has_calls) {
            delta = delta.set("stop_reason", stop_reason(has_calls));
        }
        let event = safeguards::keeping(event, &ending.reviewed).set("type", "message_delta");
        write(out, event.set("delta", delta).set("usage", ending.usage));
        write(out, ending.stop.view().edit().set("type", "message_stop"));
    }

    fn error(&mut self, error: Json<'_>, out: &mut Output<'_>) {
        out.typed_event(error);
    }

    fn fail(&mut self, message: &str, out: &mut Output<'_>) {
        self.error(schema::error_body(StatusCode::BAD_GATEWAY, message).view(), out);
    }

    fn reply_id(&self, _response_id: &str, _: Form) -> String {
        self.reply_id.clone().unwrap_or_default()
    }
}

fn write(out: &mut Output<'_>, event: impl ToJson) {
    out.typed_event(event.into_json().view());
}
