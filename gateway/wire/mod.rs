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
mod arguments;
mod chat;
pub mod declarations;
mod delta;
pub mod errors;
mod format;
pub mod frames;
mod gemini;
pub mod history;
mod hold;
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
#[cfg(test)]
pub mod tests;
pub mod usage;
mod whole;
mod writer;

pub use format::Api;

pub const ANTHROPIC: Api = &anthropic::Anthropic;
pub const CHAT: Api = &chat::Chat;
pub const RESPONSES: Api = &responses::Responses;
pub const GEMINI: Api = &gemini::Gemini;

pub fn named(name: &str) -> Option<Api> {
    [ANTHROPIC, CHAT, RESPONSES, GEMINI].into_iter().find(|api| api.name() == name)
}
