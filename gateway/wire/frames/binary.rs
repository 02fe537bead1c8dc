//! Amazon's binary event stream.
//!
//! A frame has its length, the length of its headers, a CRC32 of those two, the headers, a payload, and a CRC32 of all
//! before it. Numbers have four bytes, big-endian.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::frame::Frame;
use crate::json::room::append_bytes;
use crate::json::{Json, object};
use crate::wire::limits::{MAX_HELD_BYTES, Unreadable};
use crate::wire::shape::Shape::{self, Object, Text};

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;
/// Amazon's SDKs take no more.
const MAX_HEADER_BYTES: usize = 128 << 10;
const STRING_TYPE: u8 = 7;
const CHUNK: Shape = Object(&[("bytes", Text)]);
const BAD_CHECKSUM: Unreadable = Unreadable::Malformed("a frame has a wrong checksum");
const BAD_HEADER: Unreadable = Unreadable::Malformed("a frame has a broken or repeated header");

/// The headers that say what a frame is.
#[derive(Default)]
struct Headers<'a> {
    message_type: Option<&'a str>,
    event_type: Option<&'a str>,
    exception_type: Option<&'a str>,
    error_code: Option<&'a str>,
    error_message: Option<&'a str>,
}

/// Whether the frame that starts `bytes` is complete. Then `scanned` is its length.
pub(super) fn scan(bytes: &[u8], scanned: &mut usize) -> Result<bool, Unreadable> {
    let length = lengths(bytes)?.map(|(frame, _)| frame).filter(|frame| *frame <= bytes.len());
    *scanned = length.unwrap_or_default();
    Ok(length.is_some())
}

/// An exception or an error is given as the event `error`, with a JSON object for its data.
pub(super) fn read_event(raw: &[u8]) -> Result<Frame<'_>, Unreadable> {
    let (_, header_bytes) = lengths(raw)?.filter(|(frame, _)| *frame == raw.len()).ok_or(Unreadable::Cut)?;
    let (checked, checksum) = raw.split_at(raw.len() - CHECKSUM_BYTES);
    if crc32fast::hash(checked).to_be_bytes() != checksum {
        return Err(BAD_CHECKSUM);
    }
    let (headers, payload) = checked[PRELUDE_BYTES..].split_at(header_bytes);
    let headers = Headers::read(headers)?;
    let payload = str::from_utf8(payload).map_err(|_| Unreadable::Malformed("it is not UTF-8"))?;
    let (event, data) = match (headers.message_type, headers.event_type) {
        (Some("event"), Some(name)) if !name.ends_with("Exception") => (name, payload.into()),
        (Some("event"), Some(_)) | (Some("exception" | "error"), _) => ("error", headers.error(payload)),
        _ => return Err(Unreadable::Malformed("a frame is neither an event nor an error")),
    };
    Ok(Frame { raw, event, data })
}

/// As [`read_event`], but a `chunk` is given as the nameless event that it holds.
pub(super) fn read_chunk(raw: &[u8]) -> Result<Frame<'_>, Unreadable> {
    let frame = read_event(raw)?;
    let payload = frame.json()?.unwrap_or_default();
    let encoded = payload.get("bytes");
    if frame.event != "chunk" {
        // Some clients unwrap any event.
        let stray = Unreadable::Malformed("an event that is no chunk has a chunk's content");
        return if encoded.exists() { Err(stray) } else { Ok(frame) };
    }
    CHUNK.check(payload)?;
    let data = STANDARD.decode(&*encoded.text()).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let data = data.ok_or(Unreadable::Malformed("a chunk is not UTF-8 in base64"))?;
    Ok(Frame { raw, event: "", data: data.into() })
}

/// Appends one event. `name` is one of the gateway's own, or has been read from a header.
pub(super) fn write_event(out: &mut Vec<u8>, name: &str, payload: Json<'_>) {
    write_frame(out, [(":event-type", name), (":message-type", "event")], payload);
}

pub(super) fn write_chunk(out: &mut Vec<u8>, payload: Json<'_>) {
    write_event(out, "chunk", object! {"bytes": STANDARD.encode(payload.raw())}.view());
}

/// Appends the exception that every SDK raises for a stream which has failed.
pub(super) fn write_exception(out: &mut Vec<u8>, error: Json<'_>) {
    let payload = object! {"message": error.get("error").or(error).get("message")};
    let headers = [(":exception-type", "modelStreamErrorException"), (":message-type", "exception")];
    write_frame(out, headers, payload.view());
}

fn write_frame(out: &mut Vec<u8>, headers: [(&str, &str); 2], payload: Json<'_>) {
    let (start, mut encoded) = (out.len(), Vec::new());
    for (name, value) in headers.into_iter().chain([(":content-type", "application/json")]) {
        encoded.push(name.len() as u8);
        encoded.extend(name.bytes().chain([STRING_TYPE]));
        encoded.extend((value.len() as u16).to_be_bytes().into_iter().chain(value.bytes()));
    }
    let length = PRELUDE_BYTES + encoded.len() + payload.raw().len() + CHECKSUM_BYTES;
    out.extend([length, encoded.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
    out.extend(crc32fast::hash(&out[start..]).to_be_bytes());
    out.append(&mut encoded);
    append_bytes(out, payload.raw().as_bytes());
    let checksum = crc32fast::hash(&out[start..]);
    append_bytes(out, &checksum.to_be_bytes());
}

/// Of the frame that starts `bytes`, and of its headers. `None` until its prelude has come.
fn lengths(bytes: &[u8]) -> Result<Option<(usize, usize)>, Unreadable> {
    let ([frame, headers, checksum, ..], _) = bytes.as_chunks() else { return Ok(None) };
    if crc32fast::hash(&bytes[..PRELUDE_BYTES - CHECKSUM_BYTES]).to_be_bytes() != *checksum {
        return Err(BAD_CHECKSUM);
    }
    let [frame, headers] = [frame, headers].map(|length| u32::from_be_bytes(*length) as usize);
    if frame > MAX_HELD_BYTES {
        return Err(Unreadable::TooLarge);
    }
    if headers > MAX_HEADER_BYTES || frame < PRELUDE_BYTES + headers + CHECKSUM_BYTES {
        return Err(Unreadable::Malformed("a frame has impossible lengths"));
    }
    Ok(Some((frame, headers)))
}

impl<'a> Headers<'a> {
    fn read(mut bytes: &'a [u8]) -> Result<Self, Unreadable> {
        let mut headers = Self::default();
        while !bytes.is_empty() {
            let (name, kind, value) = take_header(&mut bytes).ok_or(BAD_HEADER)?;
            let known = [
                (":message-type", &mut headers.message_type),
                (":event-type", &mut headers.event_type),
                (":exception-type", &mut headers.exception_type),
                (":error-code", &mut headers.error_code),
                (":error-message", &mut headers.error_message),
            ];
            // Clients differ on which of two counts, and on letter case.
            let found = known.into_iter().find(|(own, _)| own.as_bytes().eq_ignore_ascii_case(name));
            let Some((spelling, place)) = found else { continue };
            let text =
                str::from_utf8(value).ok().filter(|_| kind == STRING_TYPE && spelling.as_bytes() == name);
            if place.replace(text.ok_or(BAD_HEADER)?).is_some() {
                return Err(BAD_HEADER);
            }
        }
        Ok(headers)
    }

    fn error(&self, payload: &'a str) -> Cow<'a, str> {
        if Json::parse(payload).is_ok_and(Json::is_object) {
            return payload.into();
        }
        let kind = self.exception_type.or(self.error_code).unwrap_or_default();
        object! {"message": format!("{kind}: {}", self.error_message.unwrap_or(payload))}.into_string().into()
    }
}

/// A header's name, type and value.
fn take_header<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], u8, &'a [u8])> {
    let name_bytes = usize::from(*bytes.split_off_first()?);
    let (name, kind) = (bytes.split_off(..name_bytes)?, *bytes.split_off_first()?);
    let value_bytes = match kind {
        // True and false.
        0 | 1 => 0,
        // Integers.
        2..=5 => 1 << (kind - 2),
        // Bytes and strings.
        6 | STRING_TYPE => usize::from(u16::from_be_bytes(bytes.split_off(..2)?.try_into().ok()?)),
        // A time, and a UUID.
        8 => 8,
        9 => 16,
        _ => return None,
    };
    Some((name, kind, bytes.split_off(..value_bytes)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::frames::{Framer, Framing};
    use crate::wire::tests::{binary, frame};

    const EVENT: &[u8] = b"\x0d:message-type\x07\0\x05event\x0b:event-type\x07\0\x01e";

    fn read(framing: Framing, bytes: &[u8]) -> Result<String, Unreadable> {
        let mut framer = Framer::new(framing);
        framer.push(bytes);
        let frame = framer.next_frame()?.ok_or(Unreadable::Cut)?;
        Ok(format!("{} {}", frame.event, frame.data))
    }

    #[test]
    fn a_header_of_any_type_is_passed_over() {
        for (kind, length) in [0, 0, 1, 2, 4, 8, 2, 2, 8, 16].into_iter().enumerate() {
            let headers = [&[1, b'h', kind as u8], &*vec![0; length], EVENT].concat();
            assert_eq!(read(Framing::Binary, &frame(&headers, b"{}")).unwrap(), "e {}");
        }
    }

    #[test]
    fn headers_that_clients_read_in_different_ways_are_refused() {
        let more: [&[u8]; 5] =
            [EVENT, b"\x0b:Error-Code\x07\0\0", b"\x0b:error-code\x00", b"\x01h\x0a", b"\x01h\x07\0\x01"];
        for headers in more.map(|more| [EVENT, more].concat()).into_iter().chain([Vec::new()]) {
            assert!(matches!(read(Framing::Binary, &frame(&headers, b"{}")), Err(Unreadable::Malformed(_))));
        }
    }

    #[test]
    fn any_flipped_bit_is_noticed() {
        let good = binary(Framing::Chunks, &["e {'a':1}"]);
        assert_eq!(read(Framing::Chunks, &good).unwrap(), r#" {"a":1}"#);
        for bit in 0..good.len() * 8 {
            let mut bad = good.clone();
            bad[bit / 8] ^= 1 << (bit % 8);
            assert!(matches!(read(Framing::Chunks, &bad), Err(Unreadable::Malformed(_))), "{bit}");
        }
    }

    #[test]
    fn impossible_lengths_are_refused_before_the_frame_comes() {
        for (length, headers) in [(0, 0), (15, 0), (20, 5), (1 << 20, 1 << 19), (u32::MAX, 0), (99, u32::MAX)]
        {
            let lengths = [length, headers].map(u32::to_be_bytes).concat();
            let prelude = [&*lengths, &crc32fast::hash(&lengths).to_be_bytes()].concat();
            assert!(matches!(
                read(Framing::Binary, &prelude),
                Err(Unreadable::Malformed(_) | Unreadable::TooLarge)
            ));
        }
    }

    #[test]
    fn a_chunk_has_one_payload() {
        for odd in [
            "chunk {'bytes':'e30=','bytes':'e30='}",
            "chunk {'Bytes':'e30='}",
            "chunk {'bytes':'e3 0='}",
            "other {'bytes':'e30='}",
        ] {
            assert!(read(Framing::Chunks, &binary(Framing::Binary, &[odd])).is_err(), "{odd}");
        }
    }

    #[test]
    fn an_error_without_a_payload_is_told_by_its_headers() {
        let headers =
            b"\x0d:message-type\x07\0\x05error\x0b:error-code\x07\0\x01C\x0e:error-message\x07\0\x02no";
        assert_eq!(read(Framing::Chunks, &frame(headers, b"")).unwrap(), r#"error {"message":"C: no"}"#);
    }
}
