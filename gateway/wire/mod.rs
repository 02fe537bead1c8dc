//! The model APIs on the wire: finding calls, writing replies, editing histories. No I/O.
//!
//! An API is a folder with a [`format::Format`], a [`reader::Reader`] and a [`writer::Writer`]. It decides nothing.
//! A response takes this way through a [`reply::Reply`]:
//!
//! ```text
//! bytes ─ frames ─ reader ─┬─ pass ───────────────────┬─ writer ─ bytes
//!                          └─ call, closing ─ hold ───┘
//!                                              ▲ the calls that the gate releases
//! ```

mod anthropic;
mod api;
mod arguments;
pub mod bedrock;
mod chat;
mod converse;
pub mod declarations;
mod delta;
pub mod errors;
mod format;
pub mod frames;
mod gemini;
pub mod history;
mod hold;
mod input;
mod layout;
mod limits;
mod message;
pub mod named;
mod outline;
mod reader;
mod relay;
pub mod reply;
mod responses;
mod round;
pub mod services;
mod shape;
pub mod summary;
#[cfg(test)]
pub mod tests;
mod text_calls;
pub mod text_pieces;
pub mod text_syntax;
pub mod usage;
mod whole;
mod writer;

pub use api::Api;

pub const ANTHROPIC: Api = Api(&anthropic::Anthropic::Direct);
/// Messages behind Bedrock's `invoke`. Its histories are the same, and so is its name.
pub const INVOKE: Api = Api(&anthropic::Anthropic::OnBedrock);
pub const CHAT: Api = Api(&chat::Chat);
pub const RESPONSES: Api = Api(&responses::Responses);
pub const GEMINI: Api = Api(&gemini::Gemini);
pub const CONVERSE: Api = Api(&converse::Converse::Usual);
pub const CONVERSE_WITHOUT_STATUS: Api = Api(&converse::Converse::WithoutStatus);
pub const CONVERSE_STORED_PROMPT: Api = Api(&converse::Converse::StoredPrompt);

pub fn named(name: &str) -> Option<Api> {
    [ANTHROPIC, CHAT, RESPONSES, GEMINI, CONVERSE].into_iter().find(|api| api.name() == name)
}
