//! The event or the session that a person means by the start of an id, among those that they may see.

use crate::event::{AmbiguousId, EmptyId, Id, IdStart};
use crate::store::{Events, IdKind, IdQuery, StoreError};

#[derive(Debug, thiserror::Error)]
pub enum IdError {
    #[error(transparent)]
    Empty(#[from] EmptyId),
    #[error(transparent)]
    Ambiguous(#[from] AmbiguousId),
    #[error("the log has no event {0}; it may be another gateway's, or retention may have removed it")]
    NoEvent(IdStart),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The id of an event, or the reference of a round, that the log has.
pub async fn find_event(log: &dyn Events, start: &IdStart) -> Result<Id, IdError> {
    let found = match start.whole() {
        Some(id) => (!log.events_of(id).await?.is_empty()).then_some(id),
        None => {
            let ids =
                log.ids(IdQuery { of: IdKind::Event, start: start.in_capitals(), principal: None }).await?;
            start.pick(ids.iter().filter_map(|id| id.parse().ok()))?
        }
    };
    found.ok_or_else(|| IdError::NoEvent(start.in_capitals()))
}

/// What starts no session's id stays as it was typed, since that session may be yet to come.
pub async fn find_session(
    log: &dyn Events,
    typed: &str,
    principal: Option<String>,
) -> Result<String, IdError> {
    let start: IdStart = typed.parse()?;
    let ids = log.ids(IdQuery { of: IdKind::Session, start: start.clone(), principal }).await?;
    Ok(start.pick_text(ids)?.unwrap_or_else(|| typed.to_owned()))
}
