//! What each API has to implement.

use http::StatusCode;

use super::frames::Frame;
use super::frames::Framing;
use super::limits::Unreadable;
use super::message::{Amendment, Message, Piece, ToolResult};
use super::outline::{InvalidRequest, Outline};
use super::relay::Relay;
use super::round::{Call, Input, OwnCall, Round, Seed, Written};
use super::usage::Usage;
use crate::json::{Fields, Json, JsonBuf, JsonText};

/// A request as the agent has sent it.
#[derive(Clone, Copy)]
pub struct Sent<'a> {
    pub body: Json<'a>,
    pub outline: &'a Outline<'a>,
    pub messages: &'a [Message<'a>],
}

/// A string of a response that holds the model's words.
#[derive(Clone, Copy, Debug)]
pub enum Shown<'p> {
    /// More of its text.
    Added(Json<'p>),
    /// All of one part of its text, which deltas may have brought before.
    Whole(Json<'p>),
    Reasoning(Json<'p>),
}

/// How one API spells requests, messages, calls, results and errors.
pub trait Format: Sync + std::fmt::Debug {
    fn name(&self) -> &'static str;

    /// The GenAI conventions' name for a request.
    fn operation(&self) -> &'static str {
        "chat"
    }

    /// Where a key goes.
    fn key_header(&self) -> &'static str {
        "authorization"
    }

    /// What it is in Amazon's binary event stream.
    fn binary_framing(&self) -> Framing {
        Framing::Chunks
    }

    /// The field of a request that holds the history.
    fn history_field(&self) -> &'static str;

    fn outline<'a>(&self, body: &Fields<'a>) -> Result<Outline<'a>, InvalidRequest>;

    fn declares_tools(&self, outline: &Outline<'_>) -> bool {
        outline.tools.has_items()
    }

    /// The kinds of tool that a request lets the provider run itself. An unknown kind counts.
    fn declared_provider_tools(&self, request: Sent<'_>) -> Vec<String>;

    fn read_message<'a>(&self, message: Json<'a>) -> Message<'a>;

    /// Gives to the model's side the entries that only their neighbours show to be its own.
    /// It is only asked about a history in which the model has a piece of an unknown kind.
    fn settle_sides(&self, _messages: &mut [Message<'_>]) {}

    /// What an entry is still known by after an agent has kept it in its own way.
    fn entry_marks<'a>(&self, _entry: Json<'a>) -> Vec<Json<'a>> {
        Vec::new()
    }

    /// Makes the edited history one that the provider accepts. `sent` is as the agent had it.
    fn mend(&self, _sent: &[Message<'_>], _messages: &mut [Message<'_>]) {}

    /// The messages of an edited request as they have to be written, where the API is strict about their grouping.
    fn arranged<'m>(&self, _request: Sent<'_>, _messages: &[Message<'m>]) -> Option<Vec<Message<'m>>> {
        None
    }

    /// The pieces of a model's entry that [`Format::mend`] needs, where the provider holds the entry itself.
    fn waiting_provider_tools(&self, _entry: Json<'_>) -> Vec<JsonBuf> {
        Vec::new()
    }

    /// A piece of reasoning for the message that closes a halted turn, where the provider insists on one.
    /// `written` are the entries that the model has added to the request's history.
    fn closing_reasoning(&self, _request: Sent<'_>, _written: &[&JsonBuf]) -> Option<JsonBuf> {
        None
    }

    /// The request without the tokens that hold only for its first response.
    fn without_one_time_tokens(&self, body: JsonBuf) -> JsonBuf {
        body
    }

    /// Writes a message out, as one entry of the history or, where the API is flat, as several.
    fn write_message(&self, message: &Message<'_>) -> Vec<JsonBuf>;

    /// A streamed request that makes the provider report its usage, if it would not as it is.
    fn asking_for_usage(&self, _body: Json<'_>) -> Option<JsonBuf> {
        None
    }

    /// Points a request at another response that the provider holds, or at none.
    fn continue_from(&self, body: Json<'_>, _response: Option<&str>) -> JsonBuf {
        body.owned()
    }

    /// A piece of the model's side that holds `text`.
    fn text(&self, text: &str) -> JsonBuf;

    /// A piece of the agent's side that holds `text` in the user's role.
    fn prompt(&self, text: &str) -> JsonBuf {
        self.text(text)
    }

    /// A piece of the model's side that holds the gateway's own text.
    fn notice(&self, _id: &str, text: &str) -> JsonBuf {
        self.text(text)
    }

    /// The id given to [`Format::notice`], where an agent sends that in place of the text.
    fn notice_id(&self, _piece: Json<'_>) -> Option<String> {
        None
    }

    fn call(&self, piece: Json<'_>) -> Call;

    /// A piece of the model's side that holds a call of the gateway's own.
    fn own_call(&self, call: OwnCall<'_>) -> JsonBuf;

    /// The call with another input, or `None` if this kind of call cannot hold it.
    fn with_input(&self, call: Json<'_>, input: &Input) -> Option<JsonBuf>;

    /// Whether calls come with an id, so that agents need not make one up.
    fn has_call_ids(&self) -> bool {
        true
    }

    /// The call under the id that an agent made up for it.
    fn with_call_id(&self, call: Json<'_>, id: &str) -> JsonBuf;

    fn result<'a>(&self, piece: Json<'a>) -> ToolResult<'a>;

    /// An error result for a call, or `None` if this kind of call has no error form.
    fn error_result(&self, call: Json<'_>, text: &str) -> Option<JsonBuf>;

    fn amend(&self, result: Json<'_>, amendment: &Amendment) -> JsonBuf;

    /// The field that marks a piece for the prompt cache, where the API counts such marks.
    fn cache_mark(&self) -> Option<&'static str> {
        None
    }

    /// Whether putting back reasoning that the agent stripped would invalidate later reasoning.
    fn binds_reasoning(&self) -> bool {
        false
    }

    /// What is left of a piece of the model's side without signed reasoning.
    fn without_reasoning<'a>(&self, piece: &Piece<'a>) -> Option<JsonText<'a>>;

    /// Whether an error body complains of the history's reasoning.
    fn rejects_reasoning(&self, error: &str) -> bool;

    fn error_body(&self, status: StatusCode, message: &str) -> JsonBuf;

    /// The name and the value of a header that goes with such an error.
    fn error_header(&self, _status: StatusCode) -> Option<(&'static str, &'static str)> {
        None
    }

    /// The reader and the writer of a streamed reply.
    fn stream(&self, seed: Seed) -> Box<dyn Relay>;

    /// The strings of a frame's payload, or of an unstreamed response, that hold the model's words, in order.
    fn shown_texts<'p>(&self, frame: &Frame<'_>, payload: Json<'p>) -> Vec<Shown<'p>>;

    /// Of an unstreamed response, also of one that cannot be read otherwise.
    fn usage(&self, body: Json<'_>) -> Usage;

    fn read_whole(&self, body: Json<'_>) -> Result<Round, Unreadable>;

    /// The answer to a compaction, with these entries as the new history. `None` where the API has no such answer.
    fn with_compacted(&self, _body: Json<'_>, _entries: &[JsonBuf]) -> Option<JsonBuf> {
        None
    }

    /// An unstreamed reply: `last`, the latest response if there is one, with these pieces for
    /// each choice.
    fn write_whole(&self, seed: &Seed, last: Json<'_>, choices: &[Written]) -> JsonBuf;
}
