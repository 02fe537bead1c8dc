//! One frame of a response, whatever its framing.

use std::borrow::Cow;

use crate::json::Json;
use crate::wire::limits::Unreadable;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events.
    Events,
    /// One JSON array, sent an element at a time.
    Array,
    /// One JSON document.
    Whole,
    /// Amazon's binary event stream.
    Binary,
    /// The same, with each payload in base64 in an event named `chunk`.
    Chunks,
}

impl Framing {
    pub fn content_type(self) -> &'static str {
        match self {
            Self::Events => "text/event-stream",
            Self::Array | Self::Whole => "application/json",
            Self::Binary | Self::Chunks => "application/vnd.amazon.eventstream",
        }
    }

    /// Whether it has events, each of which stands by itself.
    pub fn has_events(self) -> bool {
        !matches!(self, Self::Array | Self::Whole)
    }
}

#[derive(Debug)]
pub struct Frame<'a> {
    pub raw: &'a [u8],
    pub event: &'a str,
    pub data: Cow<'a, str>,
}

impl Frame<'_> {
    /// The payload, or `None` for a frame that only marks time or the end.
    pub fn json(&self) -> Result<Option<Json<'_>>, Unreadable> {
        let data = self.data.trim_ascii();
        // Vertex sends its comments as data.
        if data.is_empty() || (data.starts_with(':') && !data.contains('{')) || self.is_done_marker() {
            return Ok(None);
        }
        match Json::parse(data) {
            Ok(json) if json.is_object() => Ok(Some(json)),
            _ => Err(Unreadable::Malformed("it holds something that is not a JSON object")),
        }
    }

    /// The kind of an event whose payload has this `type`. Some clients go by that, and some by the event's name.
    pub fn kind<'k>(&'k self, in_payload: &'k str) -> Result<&'k str, Unreadable> {
        match (self.event, in_payload) {
            ("" | "message", kind) => Ok(kind),
            (name, "") | (name @ "error", _) => Ok(name),
            (name, kind) if name == kind || kind == "error" => Ok(kind),
            _ => Err(Unreadable::Malformed("an event's name and its type differ")),
        }
    }

    pub fn is_done_marker(&self) -> bool {
        self.data.trim_ascii() == "[DONE]"
    }
}
