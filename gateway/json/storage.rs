//! Where the text of a JSON value is kept.

use std::ops::Deref;
use std::sync::Arc;

use super::room::copy_of;

const SHARED_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub(super) enum Storage<'a> {
    Borrowed(&'a str),
    Owned(String),
    /// A call can have megabytes, and its round, its exchange and its event each want it.
    Shared(Arc<String>),
}

impl Storage<'_> {
    pub fn into_string(self) -> String {
        match self {
            Self::Borrowed(text) => copy_of(text),
            Self::Owned(text) => text,
            Self::Shared(text) => Arc::try_unwrap(text).unwrap_or_else(|text| copy_of(&text)),
        }
    }

    pub fn into_owned(self) -> Storage<'static> {
        match self {
            Self::Shared(text) => Storage::Shared(text),
            other => other.into_string().into(),
        }
    }
}

impl From<String> for Storage<'_> {
    fn from(text: String) -> Self {
        if text.len() < SHARED_BYTES { Self::Owned(text) } else { Self::Shared(Arc::new(text)) }
    }
}

impl Default for Storage<'_> {
    fn default() -> Self {
        Self::Borrowed("")
    }
}

impl Deref for Storage<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        match self {
            Self::Borrowed(text) => text,
            Self::Owned(text) => text,
            Self::Shared(text) => text,
        }
    }
}

impl PartialEq for Storage<'_> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Storage<'_> {}
