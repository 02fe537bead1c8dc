//! Targets for Amazon's binary event stream, and for the two APIs in it.
//!
//! A damaged frame would only fail its checksum, so the damage is done to text, and checksums are added afterwards.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::responses::check;
use super::{run, seeds};
use crate::wire::bedrock::CountWrapper;
use crate::wire::frames::{Framer, Framing};
use crate::wire::tests::frame;
use crate::wire::{CONVERSE, INVOKE};

/// A frame for each of the server-sent `events`.
fn framed(events: &str, in_chunks: bool) -> Vec<u8> {
    let header = |name: &str, value: &str| {
        [&[name.len() as u8], name.as_bytes(), &[7], &(value.len() as u16).to_be_bytes(), value.as_bytes()]
            .concat()
    };
    let of_event = |event: &str| {
        let field = |start| event.lines().find_map(|line| line.strip_prefix(start)).unwrap_or_default();
        let chunk = format!(r#"{{"bytes":"{}"}}"#, STANDARD.encode(field("data: ")));
        let (name, payload) =
            if in_chunks { ("chunk", &*chunk) } else { (field("event: "), field("data: ")) };
        frame(&[header(":message-type", "event"), header(":event-type", name)].concat(), payload.as_bytes())
    };
    events.split_terminator("\n\n").flat_map(of_event).collect()
}

/// An input has a frame on each line: its headers, `|`, and its payload. A capital stands for a byte below 26.
#[test]
fn frames() {
    run(&seeds("binary-frames"), |input| {
        let of_line = |line: &str| {
            let (headers, payload) = line.split_once('|').unwrap_or((line, ""));
            let headers =
                headers.bytes().map(|byte| if byte.is_ascii_uppercase() { byte - b'A' } else { byte });
            frame(&headers.collect::<Vec<_>>(), payload.as_bytes())
        };
        let body: Vec<_> = input.lines().flat_map(of_line).collect();
        let cut = |framing, read_size| {
            let (mut framer, mut raw, mut events) = (Framer::new(framing), Vec::new(), Vec::new());
            for bytes in body.chunks(read_size) {
                framer.push(bytes);
                while let Some(frame) = framer.next_frame().ok()? {
                    raw.extend_from_slice(frame.raw);
                    events.push(format!("{} {}", frame.event, frame.data));
                }
            }
            assert!(raw == body && !framer.is_mid_frame());
            Some(events)
        };
        assert_eq!(cut(Framing::Chunks, 1), cut(Framing::Chunks, usize::MAX));
        assert_eq!(cut(Framing::Binary, 1), cut(Framing::Binary, usize::MAX));
        cut(Framing::Binary, 5).is_some_and(|events| !events.is_empty())
    });
}

#[test]
fn invoke() {
    let streams: Vec<_> =
        seeds("anthropic-responses").into_iter().filter(|seed| !seed.starts_with('{')).collect();
    run(&streams, |events| check(INVOKE, Framing::Chunks, &framed(events, true)));
}

#[test]
fn converse() {
    run(&seeds("converse-responses"), |body| match body.starts_with('{') {
        true => check(CONVERSE, Framing::Whole, body.as_bytes()),
        false => check(CONVERSE, Framing::Binary, &framed(body, false)),
    });
}

#[test]
fn token_counts() {
    run(&seeds("token-counts"), |body| {
        let Some((wrapper, request)) = CountWrapper::open(body.as_bytes()) else { return false };
        assert_eq!(CountWrapper::open(&wrapper.wrap(&request)), Some((wrapper, request)));
        true
    });
}
