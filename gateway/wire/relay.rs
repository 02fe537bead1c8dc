//! Joining an API's reader to its writer through the hold buffer. Only here is a provider's frame forwarded.

use std::sync::Arc;

use super::delta::DeltaPattern;
use super::frames::{Frame, Framer, Framing, Output};
use super::hold::Hold;
use super::limits::Unreadable;
use super::reader::{Form, Reader, Reading};
use super::round::{HeldCalls, KeepAlive, Progress, Round};
use super::usage::Usage;
use super::writer::Writer;
use crate::json::{Json, JsonBuf};

/// Hides which API's reader and writer a reply has. The methods are those of [`super::reply::Reply`].
pub trait Relay: Send {
    fn read_frames(&mut self, framer: &mut Framer, out: &mut Output<'_>) -> Result<(), Unreadable>;
    fn read_frame(&mut self, frame: &Frame<'_>, out: &mut Output<'_>) -> Result<(), Unreadable>;
    fn progress(&self) -> Progress;
    fn spent(&self) -> (&Usage, usize);
    fn kept_bytes(&self) -> usize;
    fn shows_content(&self) -> bool;
    fn end_round(&mut self, out: &Output<'_>) -> Result<Round, Unreadable>;
    fn notice(&mut self, choice: usize, id: &str, text: &str, out: &mut Output<'_>);
    /// Writes more of the model's text, after all that has gone out.
    fn text(&mut self, id: &str, text: &str, out: &mut Output<'_>);
    fn keep_alive(&mut self, style: KeepAlive, out: &mut Output<'_>);
    fn flush(&mut self, out: &mut Output<'_>);
    fn next_round(&mut self);
    fn resume(&mut self, held: Arc<HeldCalls>);
    fn add_slots(&mut self, count: usize);
    fn finish(&mut self, calls: Vec<Option<JsonBuf>>, out: &mut Output<'_>);
    fn fail(&mut self, message: &str, out: &mut Output<'_>);
}

pub fn relay<R, W>(reader: R, writer: W) -> Box<dyn Relay>
where
    R: Reader + 'static,
    W: Writer<Label = R::Label, Ending = R::Ending> + 'static,
{
    Box::new(Pair { reader, writer, hold: Hold::new(), repeat: None })
}

struct Pair<R: Reader, W> {
    reader: R,
    writer: W,
    hold: Hold<R::Label>,
    /// The last frame, if it was a delta and nothing has been written since.
    repeat: Option<(DeltaPattern, Fate)>,
}

/// What has become of a frame that left nothing to hold or to write afresh.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fate {
    Forwarded,
    Omitted,
}

impl<R: Reader, W: Writer<Label = R::Label, Ending = R::Ending>> Pair<R, W> {
    fn route(
        &mut self,
        frame: &Frame<'_>,
        payload: Json<'_>,
        out: &mut Output<'_>,
    ) -> Result<Option<Fate>, Unreadable> {
        let status = self.hold.status();
        let reading = match out.framing() {
            // The bracket that ends it.
            Framing::Array if !payload.exists() => Reading::Closing { parts: Vec::new(), is_terminal: false },
            _ => self.reader.read(frame, payload, status, &mut self.hold.meter)?,
        };
        let ready = match reading {
            Reading::Pass(label) => return self.pass(label, frame, payload, out),
            Reading::Call(parts) if parts.is_empty() => {
                self.hold.rewrite();
                return Ok(Some(Fate::Omitted));
            }
            Reading::Call(parts) => self.hold.add_call(parts)?,
            Reading::Closing { parts, is_terminal } => {
                let ready = self.hold.add_closing(frame.raw, parts, !R::CLOSES_WITH_CONTENT)?;
                self.hold.advance(if is_terminal { Progress::Ended } else { Progress::Holding });
                ready
            }
            Reading::Error { json, form, is_terminal } => {
                let keeps_bytes = form == Form::Original && out.framing().has_events();
                let frames = if keeps_bytes { frame.raw.to_vec() } else { self.error_frames(&json, out) };
                if is_terminal {
                    return Err(Unreadable::Reported(frames));
                }
                self.hold.add_error(&frames)?;
                Vec::new()
            }
            Reading::Late => Vec::new(),
        };
        ready.into_iter().for_each(|(label, json)| self.writer.content(label, json.view(), out));
        Ok(None)
    }

    fn pass(
        &mut self,
        label: R::Label,
        frame: &Frame<'_>,
        payload: Json<'_>,
        out: &mut Output<'_>,
    ) -> Result<Option<Fate>, Unreadable> {
        if self.writer.pass(&label, payload, self.hold.status().form, out)? == Form::Original {
            out.copy(frame.raw, payload.exists());
            return Ok(Some(Fate::Forwarded));
        }
        self.hold.rewrite();
        self.writer.content(label, payload, out);
        Ok(None)
    }

    /// Reads the frames at the start of `bytes` that repeat the last but for their text. Returns their length.
    fn read_repeats(&mut self, bytes: &[u8], out: &mut Output<'_>) -> Result<usize, Unreadable> {
        let Some((pattern, fate)) = &self.repeat else { return Ok(0) };
        let (mut length, mut sequence, mut read) = (0, None, Ok(()));
        while let Some(found) = pattern.find(&bytes[length..]) {
            read = self.reader.read_delta(found.text, &mut self.hold.meter);
            if read.is_err() {
                break;
            }
            (length, sequence) = (length + found.length, found.sequence);
        }
        if *fate == Fate::Forwarded {
            out.copy(&bytes[..length], true);
            sequence.inspect(|sequence| self.writer.passed_up_to(*sequence));
        }
        read.map(|()| length)
    }

    fn error_frames(&mut self, error: &JsonBuf, out: &Output<'_>) -> Vec<u8> {
        out.draft(|out| {
            self.writer.error(error.view(), out);
            out.end();
        })
    }
}

impl<R: Reader, W: Writer<Label = R::Label, Ending = R::Ending>> Relay for Pair<R, W> {
    fn read_frames(&mut self, framer: &mut Framer, out: &mut Output<'_>) -> Result<(), Unreadable> {
        loop {
            let repeated = self.read_repeats(framer.unscanned(), out)?;
            framer.skip(repeated);
            let Some(frame) = framer.next_frame()? else { return Ok(()) };
            self.read_frame(&frame, out)?;
        }
    }

    fn read_frame(&mut self, frame: &Frame<'_>, out: &mut Output<'_>) -> Result<(), Unreadable> {
        self.repeat = None;
        let payload = frame.json()?.unwrap_or_default();
        if let Some(fate) = self.route(frame, payload, out)?
            && let Some(delta) = self.reader.delta(payload)
        {
            self.repeat = DeltaPattern::of(frame.raw, payload, &delta).map(|pattern| (pattern, fate));
        }
        Ok(())
    }

    fn progress(&self) -> Progress {
        self.hold.status().progress
    }

    fn spent(&self) -> (&Usage, usize) {
        (self.reader.usage(), self.reader.written(&self.hold.meter))
    }

    fn kept_bytes(&self) -> usize {
        self.hold.meter.total()
    }

    fn shows_content(&self) -> bool {
        self.reader.has_content()
    }

    fn end_round(&mut self, out: &Output<'_>) -> Result<Round, Unreadable> {
        let status = self.hold.status();
        let implied = self.reader.implied_error(status).map(|error| self.error_frames(&error, out));
        if let Some(frames) = self.hold.take_errors().or(implied) {
            return Err(Unreadable::Reported(frames));
        }
        let round = self.reader.round(status)?;
        if !self.hold.has_slots_for(&round) {
            return Err(Unreadable::AMBIGUOUS_CALL);
        }
        Ok(Round { reply_id: self.writer.reply_id(&round.id, status.form), ..round })
    }

    fn notice(&mut self, choice: usize, id: &str, text: &str, out: &mut Output<'_>) {
        self.flush(out);
        self.writer.notice(choice, id, text, out);
        self.hold.take_over(choice);
    }

    fn text(&mut self, id: &str, text: &str, out: &mut Output<'_>) {
        self.flush(out);
        self.writer.notice(0, id, text, out);
    }

    fn keep_alive(&mut self, style: KeepAlive, out: &mut Output<'_>) {
        self.repeat = None;
        if self.writer.keep_alive(style, out) == Form::Rewritten {
            self.hold.rewrite();
        }
    }

    fn flush(&mut self, out: &mut Output<'_>) {
        self.repeat = None;
        self.writer.flush(self.hold.take_content(), out);
    }

    fn next_round(&mut self) {
        self.repeat = None;
        self.hold.next_round();
        self.reader.next_round();
        self.writer.next_round();
    }

    fn resume(&mut self, held: Arc<HeldCalls>) {
        self.writer.resume(held);
    }

    fn add_slots(&mut self, count: usize) {
        self.hold.add_slots(count);
    }

    fn finish(&mut self, calls: Vec<Option<JsonBuf>>, out: &mut Output<'_>) {
        if let Some(frames) = self.hold.original_ending() {
            return out.copy(frames, true);
        }
        let ending = self.reader.ending(self.hold.status(), &calls);
        self.writer.finish(self.hold.release(calls), ending, out);
        out.end();
    }

    fn fail(&mut self, message: &str, out: &mut Output<'_>) {
        self.writer.fail(message, out);
        out.end();
    }
}
