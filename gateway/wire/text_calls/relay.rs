//! A relay that also holds text. It has two of the API's own: one reads the response as it came, and its output is
//! thrown away. The other writes the reply, and gets each frame only with the text that may go on.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::reply_text::ReplyText;
use crate::json::{Json, JsonBuf, ToJson};
use crate::wire::api::Api;
use crate::wire::format::Shown;
use crate::wire::frames::{Frame, Framer, Framing, Output};
use crate::wire::limits::Unreadable;
use crate::wire::message::joined_text;
use crate::wire::relay::Relay;
use crate::wire::round::{Call, HeldCalls, KeepAlive, Progress, Round};
use crate::wire::text_pieces;
use crate::wire::text_syntax::{TextCall, TextSyntax};
use crate::wire::usage::Usage;

/// Past this, the oldest frames go on without their text, which follows later.
const MAX_WAITING_BYTES: usize = 2 << 20;

pub(in crate::wire) struct TextRelay {
    api: Api,
    reading: Box<dyn Relay>,
    writing: Box<dyn Relay>,
    text: ReplyText,
    /// They keep their bytes if all their text goes on in the end.
    waiting: VecDeque<WaitingFrame>,
    waiting_bytes: usize,
    /// For the items that hold text of a frame which has gone on without it.
    item_id: String,
}

struct WaitingFrame {
    raw: Vec<u8>,
    event: String,
    data: String,
    /// One for each of the strings that the frame shows.
    strings: Vec<Place>,
}

/// Where a string is in the reply's text.
enum Place {
    New(Range<usize>),
    Repeated(Range<usize>),
    Reasoning { passes: bool },
}

impl WaitingFrame {
    fn ranges(&self) -> impl Iterator<Item = &Range<usize>> {
        self.strings.iter().filter_map(|place| match place {
            Place::New(range) | Place::Repeated(range) => Some(range).filter(|range| !range.is_empty()),
            Place::Reasoning { .. } => None,
        })
    }
}

impl TextRelay {
    pub fn new(
        api: Api,
        syntax: Arc<dyn TextSyntax>,
        reply_id: &str,
        relay: impl Fn() -> Box<dyn Relay>,
    ) -> Self {
        Self {
            api,
            reading: relay(),
            writing: relay(),
            text: ReplyText::new(syntax),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            item_id: format!("text{reply_id}"),
        }
    }

    fn place(&mut self, shown: Shown<'_>, framing: Framing) -> Result<Place, Unreadable> {
        let is_streamed = framing != Framing::Whole;
        Ok(match shown {
            Shown::Reasoning(text) => {
                Place::Reasoning { passes: !is_streamed || self.text.lets_reasoning_pass(&text.text()) }
            }
            Shown::Whole(text) if is_streamed && let Some(range) = self.text.find(&text.text()) => {
                Place::Repeated(range)
            }
            Shown::Whole(text) | Shown::Added(text) => Place::New(self.text.add(&text.text())?),
        })
    }

    /// Passes on the frames whose text is free. With `splits`, also the one that has some free text.
    fn pass_free(&mut self, splits: bool, out: &mut Output<'_>) -> Result<(), Unreadable> {
        let free = self.text.free();
        while let Some(next) = self.waiting.front() {
            let is_ready = next.ranges().all(|range| range.end <= free)
                || (splits && next.ranges().any(|range| range.start < free))
                || (self.waiting_bytes > MAX_WAITING_BYTES && out.framing() != Framing::Whole);
            if !is_ready {
                break;
            }
            self.pass_next(out)?;
        }
        Ok(())
    }

    fn pass_next(&mut self, out: &mut Output<'_>) -> Result<(), Unreadable> {
        let Some(WaitingFrame { raw, event, data, strings }) = self.waiting.pop_front() else {
            return Ok(());
        };
        self.waiting_bytes -= raw.len();
        let frame = Frame { raw: &raw, event: &event, data: data.into() };
        let payload = frame.json()?.unwrap_or_default();
        let mut edits = Vec::new();
        for (shown, place) in self.api.shown_texts(&frame, payload).into_iter().zip(strings) {
            let (Shown::Added(old) | Shown::Whole(old) | Shown::Reasoning(old)) = shown;
            let new = match place {
                Place::New(range) => self.text.send(range.end),
                Place::Repeated(range) => self.text.sent(&range),
                Place::Reasoning { passes: true } => continue,
                Place::Reasoning { passes: false } => "",
            };
            edits.extend((old.text() != new).then(|| (old, new.to_json())));
        }
        if edits.is_empty() {
            return self.writing.read_frame(&frame, out);
        }
        edits.sort_by_key(|(old, _)| payload.offset_of(*old));
        let edited = without_tokens(payload.splice(edits));
        let raw = out.draft(|out| out.event(&event, edited.view()));
        self.writing.read_frame(&Frame { raw: &raw, event: &event, data: edited.view().raw().into() }, out)
    }

    /// Passes on every frame, and all the text that is free.
    fn pass_all(&mut self, out: &mut Output<'_>) {
        while !self.waiting.is_empty() {
            // The other relay has read the same frames, and whatever this one makes of them holds no more text.
            _ = self.pass_next(out);
        }
        let rest = self.text.send(usize::MAX).to_owned();
        self.write(&rest, out);
    }

    /// Before the gateway writes into the reply. Text with a call stays held.
    fn interrupt(&mut self, out: &mut Output<'_>) {
        let instead = self.text.free_prose();
        self.pass_all(out);
        if let Some(text) = instead.and_then(|text| self.text.insert(&text)) {
            self.write(&text, out);
        }
    }

    fn write(&mut self, text: &str, out: &mut Output<'_>) {
        if !text.is_empty() {
            self.item_id.push('x');
            self.writing.text(&self.item_id, text, out);
        }
    }
}

impl Relay for TextRelay {
    fn read_frames(&mut self, framer: &mut Framer, out: &mut Output<'_>) -> Result<(), Unreadable> {
        while let Some(frame) = framer.next_frame()? {
            self.read_frame(&frame, out)?;
        }
        Ok(())
    }

    fn read_frame(&mut self, frame: &Frame<'_>, out: &mut Output<'_>) -> Result<(), Unreadable> {
        let mut read = Ok(());
        out.draft(|nowhere| read = self.reading.read_frame(frame, nowhere));
        read?;
        let shown = self.api.shown_texts(frame, frame.json()?.unwrap_or_default());
        let strings =
            shown.into_iter().map(|own| self.place(own, out.framing())).collect::<Result<_, _>>()?;
        self.waiting_bytes += frame.raw.len();
        self.waiting.push_back(WaitingFrame {
            raw: frame.raw.to_vec(),
            event: frame.event.to_owned(),
            data: frame.data.to_string(),
            strings,
        });
        self.pass_free(self.text.is_marked() && self.reading.progress() == Progress::Passing, out)
    }

    fn progress(&self) -> Progress {
        let own = if self.text.free() < self.text.len() { Progress::Holding } else { Progress::Passing };
        self.reading.progress().max(own)
    }

    fn spent(&self) -> (&Usage, usize) {
        self.reading.spent()
    }

    fn kept_bytes(&self) -> usize {
        self.reading.kept_bytes() + self.text.len() + self.waiting_bytes
    }

    fn shows_content(&self) -> bool {
        self.reading.shows_content()
    }

    fn end_round(&mut self, out: &Output<'_>) -> Result<Round, Unreadable> {
        let (api, mut round) = (self.api, self.reading.end_round(out)?);
        let choice = match round.choices.as_mut_slice() {
            [] => return self.text.end("", true).map(|_| round),
            [only] => only,
            _ => {
                return Err(Unreadable::Malformed(
                    "it has several choices, and the agent runs what it finds in text",
                ));
            }
        };
        let written: String =
            choice.message.iter().map(|entry| joined_text(api.read_message(entry.view()).pieces())).collect();
        let as_call = |(call, cut_off)| Call { cut_off, ..api.call(text_pieces::piece(call).view()) };
        choice.calls.extend(self.text.end(&written, choice.is_finished)?.into_iter().map(as_call));
        Ok(round)
    }

    fn notice(&mut self, choice: usize, id: &str, text: &str, out: &mut Output<'_>) {
        self.interrupt(out);
        if let Some(text) = self.text.insert(text) {
            self.writing.notice(choice, id, &text, out);
        }
    }

    fn text(&mut self, id: &str, text: &str, out: &mut Output<'_>) {
        self.notice(0, id, text, out);
    }

    fn keep_alive(&mut self, style: KeepAlive, out: &mut Output<'_>) {
        if self.reading.progress() == Progress::Passing {
            _ = self.pass_free(true, out);
        }
        self.writing.keep_alive(style, out);
    }

    fn flush(&mut self, out: &mut Output<'_>) {
        self.interrupt(out);
        self.writing.flush(out);
    }

    fn next_round(&mut self) {
        (self.waiting, self.waiting_bytes) = Default::default();
        self.text.next_round();
        self.reading.next_round();
        self.writing.next_round();
    }

    fn resume(&mut self, held: Arc<HeldCalls>) {
        self.writing.resume(held);
    }

    fn add_slots(&mut self, count: usize) {
        self.writing.add_slots(count);
    }

    fn finish(&mut self, mut calls: Vec<Option<JsonBuf>>, out: &mut Output<'_>) {
        let found = self.text.calls();
        let pieces = calls.split_off(calls.len().saturating_sub(found.len()));
        let as_released = |(call, piece): (&TextCall, Option<JsonBuf>)| {
            Some(TextCall {
                input: self.api.call(piece?.view()).input,
                name: call.name.clone(),
                form: call.form,
            })
        };
        let released: Vec<_> = found.iter().zip(pieces).filter_map(as_released).collect();
        let instead = self.text.release(&released);
        self.pass_all(out);
        self.write(&instead.unwrap_or_default(), out);
        self.writing.finish(calls, out);
    }

    fn fail(&mut self, message: &str, out: &mut Output<'_>) {
        self.writing.fail(message, out);
    }
}

/// Log probabilities spell out the text that has been taken from a payload.
fn without_tokens(payload: JsonBuf) -> JsonBuf {
    let holders = std::iter::once(payload.view()).chain(payload.view().get("choices").items());
    let lists = holders.map(|holder| holder.get("logprobs")).filter(|tokens| tokens.exists());
    let mut edits: Vec<_> = lists.map(|tokens| (tokens, Json::NULL.owned())).collect();
    edits.sort_by_key(|(old, _)| payload.view().offset_of(*old));
    payload.view().splice(edits)
}
