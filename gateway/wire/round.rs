//! What the gate sees of a response, and what it gives an API to write a reply from.

use std::sync::Arc;

use serde::Deserialize;

pub use super::input::Input;
use super::message::{Kind, Piece};
use super::text_syntax::TextSyntax;
use super::usage::Usage;
use crate::json::{Json, JsonBuf};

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
    /// If the agent runs what it finds in the reply's text.
    pub text_syntax: Option<Arc<dyn TextSyntax>>,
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
    /// A guardrail has replaced or masked what the model wrote.
    pub is_censored: bool,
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
