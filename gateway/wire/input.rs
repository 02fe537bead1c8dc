//! A call's input, as the model has written it.

use std::borrow::Cow;

use crate::json::room::copy_of;
use crate::json::{Json, MAX_NESTING};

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
