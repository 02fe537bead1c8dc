//! Holding the calls that are written as text, on any API. [`super::text_syntax`] says what such a call is.

mod relay;
mod reply_text;

pub(super) use relay::TextRelay;
