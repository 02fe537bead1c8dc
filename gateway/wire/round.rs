//! What the gate sees of a response, and what it gives an API to write a reply from.

use std::borrow::Cow;
use std::sync::Arc;

use serde::Deserialize;

use super::message::{Kind, Piece};
use super::usage::Usage;
use crate::json::room::copy_of;
use crate::json::{Json, JsonBuf, MAX_NESTING};

/// What the gateway needs to begin a reply that no provider began.
#[derive(Clone, Debug, Default)]
pub struct Seed {
    pub id: String,
    pub model: String,
    pub unix_time: usize,
    /// The reply has to parse as one document, so earlier rounds are left out where possible.
    pub structured: bool,
    /// The agent expects the provider's review of each call.
    pub wants_reviews: bool,
    /// If the reply releases the calls of an earlier request's response.
    pub held: Option<Arc<HeldCalls>>,
}

#[derive(Debug)]
pub struct HeldCalls {
    pub calls: Vec<Call>,
    pub reviews: Option<JsonBuf>,
}

#[derive(Clone, Copy)]
pub struct OwnCall<'a> {
    pub id: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub input: Json<'a>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum KeepAlive {
    /// The API's own event without content.
    #[default]
    Event,
    /// An empty text delta, for clients that do not count the events.
    EmptyText,
    /// One space of reasoning, for clients that count nothing empty.
    Reasoning,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    #[default]
    Passing,
    Holding,
    /// The API's terminal event has come.
    Ended,
}

/// One complete upstream response.
#[derive(Debug, Default)]
pub struct Round {
    pub id: String,
    /// The id under which the agent will know the reply.
    pub reply_id: String,
    pub model: String,
    pub usage: Usage,
    pub choices: Vec<Choice>,
    /// Top-level fields that a request must have to answer this response.
    pub carried: Vec<(&'static str, JsonBuf)>,
    /// What the provider's review says of the calls.
    pub reviews: Option<JsonBuf>,
    /// Tools that the provider ran itself, or wants approved.
    pub provider_tools: Vec<String>,
    /// The provider stopped for lack of capacity, and says so in place of an error.
    pub is_overloaded: bool,
    /// It shows the start of a call that the provider gave up, which is neither judged nor passed on.
    pub has_abandoned_call: bool,
}

#[derive(Debug, Default)]
pub struct Choice {
    /// The model's message as entries of a history.
    pub message: Vec<JsonBuf>,
    /// The calls in `message`, in order.
    pub calls: Vec<Call>,
    /// Reasoning that the agent will not keep apart from an earlier round's.
    pub merged_reasoning: Option<JsonBuf>,
    /// The model chose to end here. It did not run out of room, pause or refuse.
    pub is_finished: bool,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: String,
    pub name: String,
    pub namespace: String,
    pub input: Input,
    /// The model ran out of output before the call's end.
    pub cut_off: bool,
    /// The call as a piece of a history.
    pub json: JsonBuf,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Input {
    /// Text that is meant to be JSON, and may not be.
    Json(String),
    Text(String),
}

impl Clone for Input {
    fn clone(&self) -> Self {
        match self {
            Self::Json(text) => Self::Json(copy_of(text)),
            Self::Text(text) => Self::Text(copy_of(text)),
        }
    }
}

impl Input {
    /// Arguments given as a JSON value, or as a string that holds one. None at all mean `{}`.
    pub fn from_arguments(arguments: Json<'_>) -> Self {
        let text = if arguments.is_string() { arguments.text() } else { arguments.raw().into() };
        let is_empty = !arguments.exists() || text.trim_ascii().is_empty();
        Self::Json(match text {
            _ if is_empty => "{}".to_owned(),
            Cow::Borrowed(text) => copy_of(text),
            Cow::Owned(text) => text,
        })
    }

    /// Arguments given as a JSON value.
    pub fn from_value(value: Json<'_>) -> Self {
        Self::Json(copy_of(value.or(Json::EMPTY_OBJECT).raw()))
    }

    pub fn into_string(self) -> String {
        match self {
            Self::Json(text) | Self::Text(text) => text,
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Json(text) | Self::Text(text) => text,
        }
    }

    /// The input as an object that a provider would accept in a history.
    pub fn as_object(&self) -> Option<Json<'_>> {
        let Self::Json(text) = self else { return None };
        Json::parse(text).ok().filter(|json| json.is_object() && json.depth() <= MAX_NESTING)
    }
}

/// One choice of an unstreamed reply.
#[derive(Debug, Default)]
pub struct Written {
    pub pieces: Vec<Piece<'static>>,
    /// The gateway ended it, so the provider's reason for stopping no longer holds.
    pub taken_over: bool,
}

impl Written {
    pub fn has_calls(&self) -> bool {
        self.pieces.iter().any(|piece| piece.kind == Kind::Call)
    }
}
