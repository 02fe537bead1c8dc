//! Framing: cutting a response body into frames, each with its exact bytes, and writing frames. It knows no API.

mod array;
mod binary;
mod frame;
mod output;
mod sse;

use std::borrow::Cow;

use super::limits::{MAX_HELD_BYTES, Unreadable};
use crate::json::room::append_bytes;
use array::ElementScanner;
pub use frame::{Frame, Framing};
pub(super) use output::Output;
use sse::EventScanner;

/// A stream that waits for its provider keeps no more room than this.
const IDLE_CAPACITY: usize = 2048;

/// Feed it with [`Framer::push`], then call [`Framer::next_frame`] until that returns `None`.
/// At the end of the body, [`Framer::rest`] gives what is left.
#[derive(Debug)]
pub struct Framer {
    scanner: Scanner,
    buffer: Vec<u8>,
    /// Where the next frame starts.
    start: usize,
    /// How much of that frame has been searched for its end, so that no byte is looked at twice.
    scanned: usize,
}

#[derive(Debug)]
enum Scanner {
    Events(EventScanner),
    Array(ElementScanner),
    Whole,
    Binary,
    Chunks,
}

impl Framer {
    pub fn new(framing: Framing) -> Self {
        let scanner = match framing {
            Framing::Events => Scanner::Events(EventScanner::default()),
            Framing::Array => Scanner::Array(ElementScanner::default()),
            Framing::Whole => Scanner::Whole,
            Framing::Binary => Scanner::Binary,
            Framing::Chunks => Scanner::Chunks,
        };
        Self { scanner, buffer: Vec::new(), start: 0, scanned: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        append_bytes(&mut self.buffer, bytes);
    }

    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Unreadable> {
        let pending = &self.buffer[self.start..];
        let is_complete = match &mut self.scanner {
            Scanner::Events(scanner) => scanner.scan(pending, &mut self.scanned),
            Scanner::Array(scanner) => scanner.scan(pending, &mut self.scanned),
            Scanner::Whole => false,
            Scanner::Binary | Scanner::Chunks => binary::scan(pending, &mut self.scanned)?,
        };
        if (if is_complete { self.scanned } else { pending.len() }) > MAX_HELD_BYTES {
            return Err(Unreadable::TooLarge);
        }
        if is_complete {
            return self.take().map(Some);
        }
        self.discard_read();
        Ok(None)
    }

    pub fn rest(&mut self) -> Result<Option<Frame<'_>>, Unreadable> {
        self.scanned = self.buffer.len() - self.start;
        (self.scanned > 0).then(|| self.take()).transpose()
    }

    /// Whether part of a frame is waiting for its end.
    pub fn is_mid_frame(&self) -> bool {
        self.start < self.buffer.len()
    }

    pub(super) fn buffered_bytes(&self) -> usize {
        self.buffer.len()
    }

    /// Whether the body would be cut short if it ended here. Only an array shows that by its framing.
    pub(super) fn is_unclosed(&self) -> bool {
        matches!(self.scanner, Scanner::Array(_)) && !self.buffer[self.start..].trim_ascii().ends_with(b"]")
    }

    /// The bytes from the next frame on. Empty once the search for that frame's end has begun, and for frames with
    /// a checksum, each of which has to be read in full.
    pub(super) fn unscanned(&self) -> &[u8] {
        let is_checked = matches!(self.scanner, Scanner::Binary | Scanner::Chunks);
        if self.scanned == 0 && !is_checked { &self.buffer[self.start..] } else { &[] }
    }

    /// Passes over whole frames at the start of [`Framer::unscanned`].
    pub(super) fn skip(&mut self, length: usize) {
        self.start += length;
    }

    fn take(&mut self) -> Result<Frame<'_>, Unreadable> {
        let raw = &self.buffer[self.start..][..std::mem::take(&mut self.scanned)];
        self.start += raw.len();
        let text = || match str::from_utf8(raw) {
            Ok(text) => Ok(text.trim_start_matches('\u{feff}')),
            Err(_) => Err(Unreadable::Malformed("it is not UTF-8")),
        };
        let data = match self.scanner {
            Scanner::Events(_) => return sse::read_event(raw, text()?),
            Scanner::Binary => return binary::read_event(raw),
            Scanner::Chunks => return binary::read_chunk(raw),
            Scanner::Array(_) => array::element(text()?),
            Scanner::Whole => text()?,
        };
        Ok(Frame { raw, event: "", data: Cow::Borrowed(data) })
    }

    fn discard_read(&mut self) {
        if self.start > 0 {
            self.buffer.drain(..std::mem::take(&mut self.start));
            self.buffer.shrink_to(IDLE_CAPACITY);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn read(framing: Framing, reads: &[&[u8]]) -> (Vec<u8>, Vec<String>) {
        let (mut raw, mut payloads) = (Vec::new(), Vec::new());
        let mut keep = |frame: Frame| {
            raw.extend_from_slice(frame.raw);
            payloads.extend(frame.json().unwrap().map(|json| json.raw().to_owned()));
        };
        let mut framer = Framer::new(framing);
        for bytes in reads {
            framer.push(bytes);
            while let Some(frame) = framer.next_frame().unwrap() {
                keep(frame);
            }
        }
        framer.rest().unwrap().map(keep);
        (raw, payloads)
    }

    #[test]
    fn comments_and_a_crlf_cut_in_two_leave_one_event() {
        let reads: [&[u8]; 3] =
            [b": wait\r\n\r\ndata: : keepalive\r\n\r\ndata:{\"choices\":\r", b"\ndata: []}\r\n", b"\r\n"];
        assert_eq!(read(Framing::Events, &reads).1, ["{\"choices\":\n[]}"]);
    }

    #[test]
    fn an_endless_event_is_refused() {
        let mut framer = Framer::new(Framing::Events);
        framer.push(&vec![b'a'; MAX_HELD_BYTES + 1]);
        assert!(matches!(framer.next_frame(), Err(Unreadable::TooLarge)));
    }

    #[test]
    fn a_waiting_stream_gives_back_the_room_of_a_burst() {
        let mut framer = Framer::new(Framing::Events);
        framer.push(("data: {}\n\n".repeat(10_000) + "data: {").as_bytes());
        while framer.next_frame().unwrap().is_some() {}
        assert!(framer.is_mid_frame() && framer.buffer.capacity() <= IDLE_CAPACITY);
    }

    #[test]
    fn lines_that_clients_read_in_different_ways_are_refused() {
        for event in [
            "data: {\"a\":1}\ndata: {\"b\":2}\n\n",
            "data: {\n \ndata: }\n\n",
            ": data: {\"a\":1}\n\n",
            "Data: {\"a\":1}\n\n",
        ] {
            let mut framer = Framer::new(Framing::Events);
            framer.push(event.as_bytes());
            assert!(matches!(framer.next_frame(), Err(Unreadable::Malformed(_))), "{event}");
        }
    }

    #[test]
    fn what_is_written_reads_back_in_each_framing() {
        let payload = crate::json::Json::parse("{\"a\":\r\n\"}\"}").unwrap();
        for (framing, count) in [(Framing::Events, 2), (Framing::Array, 2), (Framing::Whole, 1)] {
            let (mut bytes, mut has_begun) = (Vec::new(), false);
            let mut out = Output::new(framing, &mut has_begun, &mut bytes);
            (0..count).for_each(|_| out.event("name\n", payload));
            out.end();
            let payloads = read(framing, &[&bytes]).1.concat().replace("\r\n", "");
            assert_eq!(payloads, r#"{"a":"}"}"#.repeat(count));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn frames_do_not_depend_on_reads(
            texts in prop::collection::vec(r#"[a{}\[\]"\\é😀]{0,5}"#, 1..5),
            newline in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            read_size in 1..9usize,
        ) {
            let payloads: Vec<_> = texts.iter().map(|text| serde_json::json!({"t": [text]}).to_string()).collect();
            let events: Vec<_> = payloads.iter().map(|data| format!("event: e{newline}data: {data}{newline}{newline}")).collect();
            let bodies = [
                (Framing::Events, format!("\u{feff}{}", events.concat())),
                (Framing::Array, format!("[{}{newline}]", payloads.join(&format!(",{newline}")))),
            ];
            for (framing, body) in bodies {
                let reads: Vec<_> = body.as_bytes().chunks(read_size).collect();
                prop_assert_eq!(read(framing, &reads), (body.clone().into_bytes(), payloads.clone()));
            }
        }
    }
}
