//! Reading the parameters in an address.

use axum::extract::{FromRequestParts, Path, Query};
use http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::ApiError;
use crate::event::Id;
use crate::store::Cursor;

/// A query in which an empty value counts as none, since a form sends those.
pub(super) struct NonEmptyQuery<T>(pub T);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Paging {
    pub after: Option<u64>,
    pub before: Option<u64>,
    pub limit: Option<usize>,
    pub unless: String,
    pub checkpoints: bool,
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for NonEmptyQuery<T> {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, _: &S) -> Result<Self, ApiError> {
        let pairs = request.uri.query().unwrap_or_default().split('&');
        let pairs: Vec<_> =
            pairs.filter(|pair| pair.split_once('=').is_some_and(|(_, value)| !value.is_empty())).collect();
        Ok(Self(Query::try_from_uri(&format!("/?{}", pairs.join("&")).parse().map_err(ApiError::bad)?)?.0))
    }
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
pub(super) struct Quoting {
    /// Each event's trail is wanted beside it, with its passages.
    pub passages: bool,
}

impl Paging {
    pub fn cursor(&self) -> Cursor {
        self.after.map(Cursor::After).or(self.before.map(Cursor::Before)).unwrap_or(Cursor::END)
    }
}

pub(super) fn parse_id(Path(text): Path<String>) -> Result<Id, ApiError> {
    text.parse().map_err(ApiError::bad)
}
