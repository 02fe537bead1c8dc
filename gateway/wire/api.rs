//! An API as the rest of the gateway holds it: its format, and the calls and results that are only text.

use std::fmt;
use std::ops::Deref;

use super::format::Format;
use super::message::{Amendment, Piece, ToolResult};
use super::round::{Call, Input};
use super::text_pieces::{self, is_text, is_text_call};
use crate::json::{Json, JsonBuf, JsonText};

/// Its own methods take the place of the format's, which never sees a call that was written as text.
#[derive(Clone, Copy)]
pub struct Api(pub(super) &'static dyn Format);

impl Api {
    pub fn call(self, piece: Json<'_>) -> Call {
        if is_text_call(piece) { text_pieces::call(piece) } else { self.0.call(piece) }
    }

    pub fn with_input(self, call: Json<'_>, input: &Input) -> Option<JsonBuf> {
        if is_text_call(call) {
            Some(text_pieces::with_input(call, input))
        } else {
            self.0.with_input(call, input)
        }
    }

    pub fn error_result(self, call: Json<'_>, text: &str) -> Option<JsonBuf> {
        match is_text_call(call) {
            true => Some(self.0.prompt(&text_pieces::about(call, text))),
            false => self.0.error_result(call, text),
        }
    }

    pub fn result(self, piece: Json<'_>) -> ToolResult<'_> {
        if is_text(piece) { text_pieces::result(piece) } else { self.0.result(piece) }
    }

    pub fn amend(self, result: Json<'_>, amendment: &Amendment) -> JsonBuf {
        if is_text(result) { text_pieces::amend(result, amendment) } else { self.0.amend(result, amendment) }
    }

    pub fn without_reasoning<'a>(self, piece: &Piece<'a>) -> Option<JsonText<'a>> {
        if is_text_call(piece.json.view()) {
            Some(piece.json.clone())
        } else {
            self.0.without_reasoning(piece)
        }
    }
}

impl Deref for Api {
    type Target = dyn Format;

    fn deref(&self) -> &Self::Target {
        self.0
    }
}

impl fmt::Debug for Api {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
