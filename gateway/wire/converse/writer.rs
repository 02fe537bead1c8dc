//! Writing a streamed Converse reply. The agent sees one message, with indexes that go on.

use std::collections::BTreeMap;

use super::reader::{Ending, INDEX, Label, Stage};
use super::schema::{self, stop_reason, with_usage};
use crate::json::{Json, Object, ToJson, object};
use crate::wire::bedrock;
use crate::wire::frames::Output;
use crate::wire::limits::Unreadable;
use crate::wire::reader::Form;
use crate::wire::round::KeepAlive;
use crate::wire::writer::{Entry, Release, Writer};

#[derive(Default)]
pub(super) struct StreamWriter {
    has_started: bool,
    next_index: usize,
    /// The latest notice stays open to carry keep-alives. An empty block of their own would be refused in a history.
    open_notice: Option<usize>,
    /// The blocks of this round that the agent has had events of, by their position in the response.
    sent: BTreeMap<usize, SentBlock>,
}

struct SentBlock {
    index: usize,
    is_open: bool,
}

impl StreamWriter {
    /// Returns the block's index in the agent's copy, which is `index` if the block is new.
    fn note_event(&mut self, position: usize, stage: Stage, index: usize) -> usize {
        let block = self.sent.entry(position).or_insert(SentBlock { index, is_open: true });
        block.is_open &= stage != Stage::Stop;
        self.next_index = self.next_index.max(block.index.saturating_add(1));
        block.index
    }

    fn begin(&mut self, out: &mut Output<'_>) {
        if !std::mem::replace(&mut self.has_started, true) {
            out.event("messageStart", object! {"role": "assistant"}.view());
        }
    }

    /// Clients keep one block at a time, and a round that broke off may have left one open.
    fn close_blocks(&mut self, out: &mut Output<'_>) {
        let open = self
            .sent
            .values_mut()
            .filter_map(|block| std::mem::take(&mut block.is_open).then_some(block.index));
        open.chain(self.open_notice.take())
            .for_each(|index| write(out, Stage::Stop, index, Object::default()));
    }

    fn new_block(&mut self, out: &mut Output<'_>) -> usize {
        self.close_blocks(out);
        let index = self.next_index;
        self.next_index = index.saturating_add(1);
        index
    }

    fn write_call(&mut self, block: Json<'_>, out: &mut Output<'_>) {
        let (index, call) = (self.new_block(out), block.get("toolUse"));
        let start = object! {"toolUse": call.edit().remove("input")};
        write(out, Stage::Start, index, Object::default().set("start", start));
        let delta = object! {"toolUse": object! {"input": call.get("input").or(Json::EMPTY_OBJECT).raw()}};
        write(out, Stage::Delta, index, Object::default().set("delta", delta));
        write(out, Stage::Stop, index, Object::default());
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
            Label::Other => {}
            _ if form == Form::Rewritten => return Ok(Form::Rewritten),
            Label::Start => self.has_started = true,
            Label::Block(position, stage) => {
                self.has_started = true;
                self.note_event(position, stage, event.get(INDEX).number().unwrap_or_default());
            }
        }
        Ok(Form::Original)
    }

    fn content(&mut self, label: Label, json: Json<'_>, out: &mut Output<'_>) {
        self.begin(out);
        let Label::Block(position, stage) = label else { return };
        if let Some(index) = self.open_notice.take() {
            write(out, Stage::Stop, index, Object::default());
        }
        write(out, stage, self.note_event(position, stage, self.next_index), json.edit());
    }

    fn flush(&mut self, held: Vec<Release<Label>>, out: &mut Output<'_>) {
        self.begin(out);
        for entry in held.into_iter().flat_map(|release| release.entries) {
            match entry {
                Entry::Content(label, json) => self.content(label, json.view(), out),
                Entry::Call(call) => self.write_call(call.view(), out),
            }
        }
        if self.sent.values().any(|block| block.is_open) {
            self.close_blocks(out);
        }
    }

    fn notice(&mut self, _choice: usize, _id: &str, text: &str, out: &mut Output<'_>) {
        let index = self.new_block(out);
        write(out, Stage::Delta, index, Object::default().set("delta", schema::text(text)));
        self.open_notice = Some(index);
    }

    fn keep_alive(&mut self, style: KeepAlive, out: &mut Output<'_>) -> Form {
        match self.open_notice.filter(|_| style != KeepAlive::Event) {
            Some(index) => write(out, Stage::Delta, index, Object::default().set("delta", schema::text(""))),
            None => out.filler(),
        }
        Form::Original
    }

    fn next_round(&mut self) {
        self.sent.clear();
    }

    fn finish(&mut self, held: Vec<Release<Label>>, ending: Ending, out: &mut Output<'_>) {
        let has_calls = held.iter().any(|release| release.calls().next().is_some());
        let taken_over = held.iter().any(|release| release.taken_over);
        self.flush(held, out);
        self.close_blocks(out);
        let stop = ending.stop.view();
        let reason = stop_reason(stop.get("stopReason"), taken_over, has_calls);
        out.event("messageStop", stop.edit().set("stopReason", reason).to_json().view());
        out.event("metadata", with_usage(ending.metadata.view()).view());
    }

    fn error(&mut self, error: Json<'_>, out: &mut Output<'_>) {
        out.event("error", error);
    }

    fn fail(&mut self, message: &str, out: &mut Output<'_>) {
        self.error(bedrock::error_body(message).view(), out);
    }
}

fn write(out: &mut Output<'_>, stage: Stage, index: usize, event: Object<'_>) {
    out.event(stage.event_name(), event.set(INDEX, index).into_json().view());
}
