//! One reply to an agent, for any API and any framing.

use std::sync::Arc;

use super::api::Api;
use super::frames::{Framer, Framing, Output};
pub use super::limits::{MAX_CALLS, MAX_HELD_BYTES, Unreadable};
use super::relay::{Relay, relay};
pub use super::round::{Call, Choice, HeldCalls, Input, KeepAlive, OwnCall, Progress, Round, Seed};
use super::text_calls::TextRelay;
use super::usage::Usage;
use super::whole::{WholeReader, WholeWriter};
use crate::json::JsonBuf;

/// It is made from one or more upstream rounds.
///
/// Give it a response's body with [`read`](Self::read) and [`read_end`](Self::read_end), and then call
/// [`end_round`](Self::end_round). After that, write any notices, and either [`finish`](Self::finish) or start the
/// [`next_round`](Self::next_round). Bytes for the agent are appended to `out`.
pub struct Reply {
    framing: Framing,
    framer: Framer,
    relay: Box<dyn Relay>,
    has_begun: bool,
    /// The body has ended where its framing allows that.
    is_closed: bool,
    /// It has to parse as one document, and nothing has been sent that would prevent that.
    shows_last_round_only: bool,
}

impl Reply {
    pub fn new(api: Api, framing: Framing, seed: Seed) -> Self {
        let shows_last_round_only = framing == Framing::Whole && seed.structured;
        let of_api = |seed: Seed| match framing {
            Framing::Whole => relay(WholeReader::new(api), WholeWriter::new(api, seed)),
            _ => api.stream(seed),
        };
        Self {
            framing,
            framer: Framer::new(framing),
            has_begun: false,
            is_closed: framing != Framing::Array,
            shows_last_round_only,
            relay: match seed.text_syntax.clone() {
                Some(syntax) => Box::new(TextRelay::new(api, syntax, &seed.id, || of_api(seed.clone()))),
                None => of_api(seed),
            },
        }
    }

    /// Passes on or holds the frames that `bytes` complete. Calls and the closing frames are always held.
    pub fn read(&mut self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Unreadable> {
        self.framer.push(bytes);
        self.relay.read_frames(&mut self.framer, &mut Output::new(self.framing, &mut self.has_begun, out))
    }

    /// The same for what is left once the body has ended.
    pub fn read_end(&mut self, out: &mut Vec<u8>) -> Result<(), Unreadable> {
        self.is_closed = !self.framer.is_unclosed();
        let mut framer = std::mem::replace(&mut self.framer, Framer::new(self.framing));
        let Some(frame) = framer.rest()? else { return Ok(()) };
        self.relay.read_frame(&frame, &mut Output::new(self.framing, &mut self.has_begun, out))
    }

    /// Whether part of a frame is waiting for its end.
    pub fn is_mid_frame(&self) -> bool {
        self.framer.is_mid_frame()
    }

    pub fn progress(&self) -> Progress {
        if self.framing == Framing::Whole { Progress::Holding } else { self.relay.progress() }
    }

    /// For a round that may break off: the usage reported so far, and about how many bytes the model has written.
    pub fn spent(&self) -> (&Usage, usize) {
        self.relay.spent()
    }

    /// About how much of this round is in memory.
    pub fn kept_bytes(&self) -> usize {
        self.framer.buffered_bytes() + self.relay.kept_bytes()
    }

    /// Whether the agent has had, or will have, any of this round's content.
    pub fn shows_content(&self) -> bool {
        self.relay.shows_content()
    }

    pub fn end_round(&mut self) -> Result<Round, Unreadable> {
        if !self.is_closed {
            return Err(Unreadable::Cut);
        }
        self.write(&mut Vec::new(), |relay, out| relay.end_round(out))
    }

    /// Writes the gateway's own text, after whatever held content is not a call.
    pub fn notice(&mut self, choice: usize, id: &str, text: &str, out: &mut Vec<u8>) {
        self.write(out, |relay, out| relay.notice(choice, id, text, out));
    }

    pub fn keep_alive(&mut self, style: KeepAlive, out: &mut Vec<u8>) {
        self.write(out, |relay, out| match out.framing() {
            Framing::Array => out.filler(),
            // Anthropic's SDK for Python takes no chunk before the message's start.
            Framing::Chunks if !out.has_begun() => out.filler(),
            _ => relay.keep_alive(style, out),
        });
    }

    /// Drops the round's calls, and takes what follows as more of the same reply.
    pub fn next_round(&mut self, out: &mut Vec<u8>) {
        if !self.shows_last_round_only {
            self.write(out, |relay, out| relay.flush(out));
        }
        self.relay.next_round();
        (self.framer, self.is_closed) = (Framer::new(self.framing), self.framing != Framing::Array);
    }

    /// The provider's reviews of these calls go out with those that are released unchanged.
    pub fn resume(&mut self, held: Arc<HeldCalls>) {
        self.relay.resume(held);
    }

    /// Makes room in the first choice for calls that are not the response's, after those that are.
    pub fn add_slots(&mut self, count: usize) {
        self.relay.add_slots(count);
    }

    /// Ends the reply. `calls` has an entry for each call of the round, in order: the piece to
    /// write in its place, if any. Missing entries release nothing.
    pub fn finish(&mut self, calls: Vec<Option<JsonBuf>>, out: &mut Vec<u8>) {
        self.write(out, |relay, out| relay.finish(calls, out));
    }

    /// Ends a reply that has begun with an error.
    pub fn fail(&mut self, message: &str, out: &mut Vec<u8>) {
        self.write(out, |relay, out| relay.fail(message, out));
    }

    fn write<T>(&mut self, out: &mut Vec<u8>, write: impl FnOnce(&mut dyn Relay, &mut Output<'_>) -> T) -> T {
        write(&mut *self.relay, &mut Output::new(self.framing, &mut self.has_begun, out))
    }
}
