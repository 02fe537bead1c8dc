//! Reading a streamed Converse response. An event's name is in its frame alone.

use std::collections::HashMap;

use super::block::{Block, member, read_round};
use super::schema::BLOCK;
use crate::json::{Json, JsonBuf};
use crate::wire::frames::Frame;
use crate::wire::limits::{Meter, Unreadable};
use crate::wire::message::Kind;
use crate::wire::reader::{Form, Part, Place, Reader, Reading, Status};
use crate::wire::round::Round;
use crate::wire::shape::Shape::{self, Data, Index, Object, Text};
use crate::wire::usage::{self, Usage};

pub(super) const INDEX: &str = "contentBlockIndex";

const BLOCK_START: Shape = Object(&[(INDEX, Index), ("start", BLOCK)]);
const BLOCK_DELTA: Shape = Object(&[
    (INDEX, Index),
    ("delta", Object(&[("toolUse", Object(&[("input", Text)])), ("toolResult", Data)])),
]);
const OTHER_EVENT: Shape = Object(&[(INDEX, Index)]);

pub(super) enum Label {
    Start,
    /// An event of the block at this position in the response.
    Block(usize, Stage),
    /// It says nothing of a block.
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Start,
    Delta,
    Stop,
}

pub(super) struct Ending {
    pub stop: JsonBuf,
    pub metadata: JsonBuf,
}

#[derive(Default)]
pub(super) struct StreamReader {
    /// Of the latest round that had any.
    metadata: JsonBuf,
    response: Response,
}

#[derive(Default)]
struct Response {
    has_started: bool,
    has_call: bool,
    blocks: Vec<Block>,
    block_at: HashMap<usize, usize>,
    stop: JsonBuf,
    has_metadata: bool,
    usage: Usage,
    /// The bytes of its deltas.
    written: usize,
}

impl Stage {
    pub fn event_name(self) -> &'static str {
        match self {
            Self::Start => "contentBlockStart",
            Self::Delta => "contentBlockDelta",
            Self::Stop => "contentBlockStop",
        }
    }
}

impl Response {
    fn read_block_event(
        &mut self,
        stage: Stage,
        event: Json<'_>,
        meter: &mut Meter,
    ) -> Result<Reading<Label>, Unreadable> {
        let [index, start, delta] = event.fields([INDEX, "start", "delta"]);
        let index = index.number().ok_or(Unreadable::Malformed("a block has no index"))?;
        let (key, value) = member(delta)?;
        let own_key = if key == "citation" { "text" } else { &key };
        let current = self.block_at.get(&index).map(|position| &self.blocks[*position]);
        let new = match (stage, current) {
            (Stage::Start, _) => Some(Block::started(start)?),
            // Some models go from reasoning to text at one index.
            (Stage::Delta, Some(block)) if key.is_empty() || block.key == own_key => None,
            (Stage::Delta, _) | (Stage::Stop, None) => Some(Block::implied(own_key)?),
            (Stage::Stop, Some(_)) => None,
        };
        if new.is_some() && current.is_some_and(|block| block.kind == Kind::Call && !block.stopped) {
            return Err(Unreadable::Malformed("a block starts at the index of an open call"));
        }
        let mut kept = 0;
        if let Some(block) = new {
            kept += start.raw().len() + key.len() + size_of::<Block>();
            self.block_at.insert(index, self.blocks.len());
            self.blocks.push(block);
        }
        let (position, is_holding) = (self.block_at[&index], self.has_call);
        let (block, place) = (&mut self.blocks[position], Place::at(position));
        if stage == Stage::Delta && !key.is_empty() {
            let added = block.add(&key, value);
            (self.written, kept) = (self.written + added, kept + added);
        }
        block.stopped |= stage == Stage::Stop;
        if block.kind == Kind::Call {
            self.has_call = true;
            meter.hold_fragment(delta.raw().len(), kept)?;
            return Ok(Reading::Call(Vec::from_iter((stage == Stage::Start).then_some(Part::Call(place)))));
        }
        meter.copy(kept.max(value.raw().len()))?;
        block.has_passed |= !is_holding;
        let label = Label::Block(position, stage);
        Ok(match block.has_passed {
            true => Reading::Pass(label),
            false => Reading::Call(vec![Part::Waiting(place, label, event.owned())]),
        })
    }
}

impl Reader for StreamReader {
    type Label = Label;
    type Ending = Ending;

    fn read(
        &mut self,
        frame: &Frame<'_>,
        event: Json<'_>,
        status: Status,
        meter: &mut Meter,
    ) -> Result<Reading<Label>, Unreadable> {
        let response = &mut self.response;
        let (has_stopped, name) = (response.stop.view().exists(), frame.event);
        let stage =
            [Stage::Start, Stage::Delta, Stage::Stop].into_iter().find(|own| own.event_name() == name);
        // A client would still run a call that follows the end of the message.
        if has_stopped && (response.has_metadata || !matches!(name, "metadata" | "error")) {
            return Ok(Reading::Late);
        }
        match stage {
            Some(Stage::Start) => BLOCK_START,
            Some(Stage::Delta) => BLOCK_DELTA,
            Some(Stage::Stop) | None => OTHER_EVENT,
        }
        .check(event)?;
        if let Some(stage) = stage {
            return response.read_block_event(stage, event, meter);
        }
        match name {
            "error" => {
                return Ok(Reading::Error { json: event.owned(), form: Form::Original, is_terminal: true });
            }
            "messageStart" if std::mem::replace(&mut response.has_started, true) => {
                return Err(Unreadable::Malformed("it starts a second message"));
            }
            "messageStart" => return Ok(Reading::Pass(Label::Start)),
            "messageStop" => response.stop = event.or(Json::EMPTY_OBJECT).owned(),
            "metadata" => {
                (response.has_metadata, response.usage) = (true, usage::of_conversation(event));
                self.metadata = event.owned();
            }
            _ if status.is_closing => {}
            _ => return Ok(Reading::Pass(Label::Other)),
        }
        // The usage follows the end of the message, and is waited for.
        let is_terminal = response.has_metadata && response.stop.view().exists();
        Ok(Reading::Closing { parts: Vec::new(), is_terminal })
    }

    fn usage(&self) -> &Usage {
        &self.response.usage
    }

    fn written(&self, _: &Meter) -> usize {
        self.response.written
    }

    fn has_content(&self) -> bool {
        self.response.blocks.iter().any(|block| block.kind != Kind::Call)
    }

    fn round(&mut self, _: Status) -> Result<Round, Unreadable> {
        let Response { stop, has_metadata, blocks, .. } = &mut self.response;
        if !stop.view().exists() {
            return Err(Unreadable::Cut);
        }
        let metadata = if *has_metadata { self.metadata.view() } else { Json::ABSENT };
        Ok(read_round(stop.view().get("stopReason"), metadata, blocks))
    }

    fn ending(&mut self, _: Status, _released: &[Option<JsonBuf>]) -> Ending {
        Ending { stop: std::mem::take(&mut self.response.stop), metadata: std::mem::take(&mut self.metadata) }
    }

    fn next_round(&mut self) {
        self.response = Response::default();
    }
}
