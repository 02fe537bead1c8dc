//! Writing payloads in the framing of a reply.

use super::binary;
use super::frame::Framing;
use super::sse::write_event;
use crate::json::Json;
use crate::json::room::append_bytes;

/// Appends frames to the bytes for an agent.
pub struct Output<'a> {
    framing: Framing,
    /// Whether the reply has had a payload, which in an array decides the separator.
    has_begun: &'a mut bool,
    bytes: &'a mut Vec<u8>,
}

impl<'a> Output<'a> {
    pub fn new(framing: Framing, has_begun: &'a mut bool, bytes: &'a mut Vec<u8>) -> Self {
        Self { framing, has_begun, bytes }
    }

    pub fn framing(&self) -> Framing {
        self.framing
    }

    pub fn has_begun(&self) -> bool {
        *self.has_begun
    }

    /// Writes one payload. The name is left out if it is empty, or if the framing has none. In a binary
    /// stream, an `error` is an exception.
    pub fn event(&mut self, name: &str, payload: Json<'_>) {
        let has_begun = std::mem::replace(self.has_begun, true);
        match self.framing {
            Framing::Events => return write_event(self.bytes, name, payload),
            Framing::Binary | Framing::Chunks if name == "error" => {
                return binary::write_exception(self.bytes, payload);
            }
            Framing::Binary => return binary::write_event(self.bytes, name, payload),
            Framing::Chunks => return binary::write_chunk(self.bytes, payload),
            Framing::Array => self.bytes.extend_from_slice(if has_begun { b",\r\n" } else { b"[" }),
            Framing::Whole => {}
        }
        append_bytes(self.bytes, payload.raw().as_bytes());
    }

    /// Writes a payload under the name in its `type`.
    pub fn typed_event(&mut self, payload: Json<'_>) {
        self.event(&payload.get("type").text(), payload);
    }

    /// Writes something that clients skip.
    pub fn filler(&mut self) {
        match self.framing {
            Framing::Events => self.bytes.extend_from_slice(b": waiting\n\n"),
            Framing::Array => self.bytes.push(b'\n'),
            Framing::Binary | Framing::Chunks => binary::write_event(self.bytes, "ping", Json::EMPTY_OBJECT),
            Framing::Whole => {}
        }
    }

    pub fn done_marker(&mut self) {
        if self.framing == Framing::Events {
            self.bytes.extend_from_slice(b"data: [DONE]\n\n");
        }
    }

    /// Closes the body.
    pub fn end(&mut self) {
        if self.framing == Framing::Array {
            self.bytes.push(b']');
        }
    }

    /// Writes the provider's frames as they came.
    pub fn copy(&mut self, frames: &[u8], has_payload: bool) {
        *self.has_begun |= has_payload;
        self.bytes.extend_from_slice(frames);
    }

    /// Returns what `write` would append here, for frames that may never be sent.
    pub fn draft(&self, write: impl FnOnce(&mut Output<'_>)) -> Vec<u8> {
        let (mut has_begun, mut bytes) = (*self.has_begun, Vec::new());
        write(&mut Output::new(self.framing, &mut has_begun, &mut bytes));
        bytes
    }
}
