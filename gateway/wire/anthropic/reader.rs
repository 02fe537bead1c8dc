//! Reading a streamed Messages response.

use std::collections::{HashMap, HashSet};

use super::block::{Block, read_round};
use super::safeguards;
use super::schema::{self, BLOCK, MESSAGE, no_usage};
use crate::json::{Json, JsonBuf, ToJson, object};
use crate::wire::errors::{GUARDRAIL_ACTION, has_intervened};
use crate::wire::frames::Frame;
use crate::wire::limits::{Meter, Unreadable};
use crate::wire::message::Kind;
use crate::wire::reader::{Delta, Form, Part, Place, Reader, Reading, Status};
use crate::wire::round::{Progress, Round};
use crate::wire::shape::Shape::{self, Data, Flag, Index, Object, Text};
use crate::wire::usage::{self, Usage};

const MESSAGE_START: Shape = Object(&[("type", Data), ("message", MESSAGE)]);
const BLOCK_START: Shape = Object(&[("type", Data), ("index", Index), ("content_block", BLOCK)]);
const OTHER_EVENT: Shape = Object(&[
    ("type", Data),
    ("index", Index),
    ("incomplete", Flag),
    ("delta", Object(&[("partial_json", Text)])),
]);

pub(super) enum Label {
    /// `message_start`, with this many blocks in it.
    Start {
        blocks: usize,
    },
    Event(BlockEvent),
    /// A block of `message_start`, to be written in one go.
    Block,
    /// Says nothing of a block, as a ping does.
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct BlockEvent {
    pub position: usize,
    pub stage: Stage,
    /// The provider gives the block up with this event.
    pub abandons: bool,
    /// Every SDK would take it for what it is.
    pub is_plain: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Start,
    Delta,
    Stop,
}

pub(super) struct Ending {
    /// The message without its content.
    pub head: JsonBuf,
    /// The last closing event that has a `delta`.
    pub delta: JsonBuf,
    pub stop: JsonBuf,
    pub usage: JsonBuf,
    pub is_complete: bool,
    /// The ids of the released calls whose reviews are still about them.
    pub reviewed: HashSet<String>,
}

pub(super) struct StreamReader {
    /// The latest round's usage.
    usage: JsonBuf,
    response: Response,
}

#[derive(Default)]
struct Response {
    /// The message of `message_start`, with the fields of `message_delta` laid over it.
    head: JsonBuf,
    blocks: Vec<Block>,
    block_at: HashMap<usize, usize>,
    last_delta: JsonBuf,
    stop: JsonBuf,
    has_reviews: bool,
    is_censored: bool,
    usage: Usage,
    /// The bytes of its deltas.
    written: usize,
    /// The block that the last frame added to.
    extended: Option<usize>,
    repeated: Repeated,
}

/// The field of that block which the last delta added to.
#[derive(Default)]
struct Repeated {
    field: &'static str,
    /// The bytes of the delta around its text.
    overhead: usize,
}

impl Stage {
    pub fn event_name(self) -> &'static str {
        match self {
            Self::Start => "content_block_start",
            Self::Delta => "content_block_delta",
            Self::Stop => "content_block_stop",
        }
    }
}

impl StreamReader {
    pub fn new() -> Self {
        Self { usage: no_usage(), response: Response::default() }
    }

    fn read_start(
        &mut self,
        event: Json<'_>,
        form: Form,
        meter: &mut Meter,
    ) -> Result<Reading<Label>, Unreadable> {
        let response = &mut self.response;
        if response.head.view().exists() {
            return Err(Unreadable::Malformed("it starts a second message"));
        }
        let message = event.get("message");
        let [content, usage] = message.fields(["content", "usage"]);
        response.head = message.edit().set("content", Json::EMPTY_ARRAY).to_json();
        self.usage = usage.or(self.usage.view()).owned();
        response.usage = usage::of_message(message);
        let first = response.blocks.len();
        for block in content.items() {
            response.blocks.push(Block::whole(block)?);
            meter.hold(size_of::<Block>())?;
        }
        let blocks = &response.blocks[first..];
        if blocks.iter().all(|block| form == Form::Original && block.kind != Kind::Call) {
            return Ok(Reading::Pass(Label::Start { blocks: blocks.len() }));
        }
        let start =
            Part::Ready(Label::Start { blocks: 0 }, event.edit().set("message", &response.head).to_json());
        let held = blocks.iter().zip((first..).map(Place::at)).map(|(block, place)| match block.kind {
            Kind::Call => Part::Call(place),
            _ => Part::Waiting(place, Label::Block, block.assembled()),
        });
        Ok(Reading::Call([start].into_iter().chain(held).collect()))
    }

    fn read_message_end(&mut self, event: Json<'_>) {
        let ([delta, usage], head) = (event.fields(["delta", "usage"]), self.response.head.view());
        self.response.head =
            head.edit().merge(delta).set("usage", head.get("usage").edit().merge(usage)).to_json();
        self.usage = self.usage.view().edit().merge(usage).to_json();
        self.response.usage = usage::of_message(self.response.head.view());
        if !self.response.usage.is_complete() {
            self.response.usage.complete_with(event.get("amazon-bedrock-invocationMetrics"));
        }
    }
}

impl Response {
    fn read_block_event(
        &mut self,
        frame: &Frame<'_>,
        stage: Stage,
        event: Json<'_>,
        is_holding: bool,
        meter: &mut Meter,
    ) -> Result<Reading<Label>, Unreadable> {
        let [kind, index, start, delta, incomplete] =
            event.fields(["type", "index", "content_block", "delta", "incomplete"]);
        let index = index.number().ok_or(Unreadable::Malformed("a block has no index"))?;
        let mut parts = Vec::new();
        if stage == Stage::Start {
            parts.extend(self.stop_open_block(index)?);
            self.block_at.insert(index, self.blocks.len());
            self.blocks.push(Block::started(start)?);
        }
        let position = self.block_at.get(&index).copied();
        let position = position.ok_or(Unreadable::Malformed("it adds to a block that never started"))?;
        let (block, place) = (&mut self.blocks[position], Place::at(position));
        if block.abandoned {
            return Ok(Reading::Call(parts));
        }
        let kept = match stage {
            Stage::Start => frame.raw.len() + size_of::<Block>(),
            Stage::Delta => block.add(delta),
            Stage::Stop => {
                (block.stopped, block.abandoned) = (true, incomplete.is_true());
                0
            }
        };
        if stage == Stage::Delta {
            (self.written, self.extended) = (self.written + kept, Some(position));
        }
        if block.kind == Kind::Call {
            meter.hold_fragment(delta.raw().len(), kept)?;
            parts.extend((stage == Stage::Start).then_some(Part::Call(place)));
            parts.extend(block.abandoned.then_some(Part::Withdrawn(place)));
            return Ok(Reading::Call(parts));
        }
        meter.copy(kept.max(delta.get("partial_json").escaped().len()))?;
        let is_plain = frame.event == stage.event_name() && kind.text() == stage.event_name();
        let label = Label::Event(BlockEvent { position, stage, abandons: block.abandoned, is_plain });
        block.has_passed |= !is_holding;
        parts.push(match block.has_passed {
            true if parts.is_empty() => return Ok(Reading::Pass(label)),
            true => Part::Ready(label, event.owned()),
            false if block.abandoned => Part::Withdrawn(place),
            false => Part::Waiting(place, label, event.owned()),
        });
        Ok(Reading::Call(parts))
    }

    /// Some servers start the next block at the same index without stopping the last.
    fn stop_open_block(&mut self, index: usize) -> Result<Option<Part<Label>>, Unreadable> {
        let open = self.block_at.get(&index).copied().filter(|position| !self.blocks[*position].stopped);
        let Some(position) = open else { return Ok(None) };
        let block = &mut self.blocks[position];
        if block.kind == Kind::Call {
            return Err(Unreadable::Malformed("a block starts at the index of an open call"));
        }
        block.stopped = true;
        let label =
            Label::Event(BlockEvent { position, stage: Stage::Stop, abandons: false, is_plain: true });
        let stop = object! {"index": index};
        Ok(Some(if block.has_passed {
            Part::Ready(label, stop)
        } else {
            Part::Waiting(Place::at(position), label, stop)
        }))
    }

    fn read_closing(&mut self, event: Json<'_>, is_terminal: bool) -> Reading<Label> {
        let [kind, delta, reviews] = event.fields(["type", "delta", safeguards::RESULTS]);
        if delta.exists() {
            self.last_delta = event.owned();
        }
        if kind.text() == "message_stop" {
            self.stop = event.owned();
        }
        self.has_reviews |= reviews.exists();
        Reading::Closing { parts: Vec::new(), is_terminal }
    }

    fn reviews_that_hold(&self, released: &[Option<JsonBuf>]) -> HashSet<String> {
        if !self.is_reviewed() {
            return HashSet::new();
        }
        let written = self.blocks.iter().filter(|block| block.kind == Kind::Call && !block.abandoned);
        safeguards::unchanged(
            &written.map(|block| schema::call(block.assembled().view())).collect::<Vec<_>>(),
            &released.iter().flatten().map(|call| schema::call(call.view())).collect::<Vec<_>>(),
        )
    }

    fn is_reviewed(&self) -> bool {
        self.has_reviews || self.head.view().get(safeguards::RESULTS).exists()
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
        self.response.extended = None;
        let [kind, action] = event.fields(["type", GUARDRAIL_ACTION]);
        self.response.is_censored |= has_intervened(action);
        let kind = kind.text();
        // Claude Code would run a call that follows the end of the message.
        if status.progress == Progress::Ended && event.exists() && (kind != "ping" || event.depth() > 1) {
            return Ok(Reading::Late);
        }
        let kind = if event.exists() { frame.kind(&kind)? } else { "" };
        match kind {
            "message_start" => MESSAGE_START,
            "content_block_start" => BLOCK_START,
            _ => OTHER_EVENT,
        }
        .check(event)?;
        let stage =
            [Stage::Start, Stage::Delta, Stage::Stop].into_iter().find(|stage| stage.event_name() == kind);
        if let Some(stage) = stage {
            return self.response.read_block_event(
                frame,
                stage,
                event,
                status.progress == Progress::Holding,
                meter,
            );
        }
        match kind {
            "error" => Ok(Reading::Error { json: event.owned(), form: Form::Original, is_terminal: true }),
            "message_start" => {
                meter.copy(frame.raw.len())?;
                self.read_start(event, status.form, meter)
            }
            "message_delta" | "message_stop" => {
                self.read_message_end(event);
                Ok(self.response.read_closing(event, kind == "message_stop"))
            }
            _ if event.get("content").items().any(|block| block.get("input").exists()) => {
                Err(Unreadable::Malformed("it has a call outside the message's blocks"))
            }
            _ if status.is_closing => Ok(self.response.read_closing(event, false)),
            _ => Ok(Reading::Pass(Label::Other)),
        }
    }

    fn delta<'p>(&mut self, event: Json<'p>) -> Option<Delta<'p>> {
        let fields: &[&'static str] = match self.response.blocks[self.response.extended?].kind {
            Kind::Call => &["partial_json"],
            _ => &["text", "thinking"],
        };
        let delta = event.get("delta");
        let mut added = delta.entries().filter(|(key, _)| key.escaped() != "type");
        let (key, text) = added.next().filter(|_| added.next().is_none())?;
        let field = *fields.iter().find(|field| **field == key.escaped())?;
        self.response.repeated = Repeated { field, overhead: delta.raw().len() - text.escaped().len() };
        Some(Delta { text, ..Delta::default() })
    }

    fn read_delta(&mut self, text: &str, meter: &mut Meter) -> Result<(), Unreadable> {
        let Response { blocks, extended, repeated, written, .. } = &mut self.response;
        let block = &mut blocks[extended.ok_or(Unreadable::STRAY_DELTA)?];
        if block.kind == Kind::Call {
            let kept = block.add_input(text);
            *written += kept;
            return meter.hold_fragment(repeated.overhead + text.len(), kept);
        }
        block.add_text(repeated.field, text);
        *written += text.len();
        meter.copy(text.len())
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

    fn round(&mut self, status: Status) -> Result<Round, Unreadable> {
        if status.progress != Progress::Ended {
            return Err(Unreadable::Cut);
        }
        let round = read_round(self.response.head.view(), &mut self.response.blocks);
        let round =
            Round { usage: self.response.usage.clone(), is_censored: self.response.is_censored, ..round };
        if !self.response.is_reviewed() {
            self.response.blocks.iter_mut().for_each(Block::drop_input);
        }
        Ok(round)
    }

    fn ending(&mut self, status: Status, released: &[Option<JsonBuf>]) -> Ending {
        let reviewed = self.response.reviews_that_hold(released);
        Ending {
            head: std::mem::take(&mut self.response.head),
            delta: std::mem::take(&mut self.response.last_delta),
            stop: std::mem::take(&mut self.response.stop),
            usage: std::mem::take(&mut self.usage),
            is_complete: status.progress == Progress::Ended,
            reviewed,
        }
    }

    fn next_round(&mut self) {
        self.response = Response::default();
    }
}
