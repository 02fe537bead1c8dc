//! The routes for auditors and collectors: a period's export, a checkpoint to keep, and the log from a cursor.

use std::io;
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use futures_util::{TryStreamExt, future, stream};
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::ApiError;
use super::query::NonEmptyQuery;
use super::service::AdminService;
use crate::audit::{ExportError, FeedCursor, FeedError, Filter, PeriodExport, Zone, new_checkpoint};
use crate::config::Role;
use crate::store::Checkpoint;

#[derive(Deserialize)]
pub(super) struct FeedQuery {
    #[serde(default)]
    after: FeedCursor,
    limit: Option<usize>,
}

/// If the log is not intact, the export lacks its last line.
pub(super) async fn export(
    service: AdminService,
    NonEmptyQuery(filter): NonEmptyQuery<Filter>,
) -> Result<impl IntoResponse, ApiError> {
    service.viewer.require(Role::Auditor)?;
    let filter = filter.with_times(&Zone::UTC).map_err(ApiError::bad)?;
    filter.check_order().map_err(ApiError::bad)?;
    let period = filter
        .as_period()
        .ok_or_else(|| ApiError::bad("only `since` and `until` can narrow a sealed export"))?;
    let start = (PeriodExport::new(period), Arc::clone(&service.admin.store));
    let parts = stream::try_unfold(start, |(mut export, store)| async move {
        match export.next(&store).await {
            Ok(part) => Ok(part.map(|part| (part, (export, store)))),
            Err(error @ ExportError::Broken(_)) => {
                tracing::error!("{error}");
                Ok(None)
            }
            Err(error) => Err(io::Error::other(error)),
        }
    });
    let parts = parts.try_filter(|part| future::ready(!part.is_empty()));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(parts)))
}

pub(super) async fn checkpoint(service: AdminService) -> Result<Json<Value>, ApiError> {
    service.viewer.require(Role::Auditor)?;
    Ok(Json(json!({"line": new_checkpoint(&service.admin.store, Checkpoint::default()).await?})))
}

pub(super) async fn feed(
    service: AdminService,
    NonEmptyQuery(FeedQuery { after, limit }): NonEmptyQuery<FeedQuery>,
) -> Result<Json<Value>, ApiError> {
    service.viewer.require(Role::Auditor)?;
    let mut page = after.next_page(&service).await.map_err(|error| match error {
        FeedError::Pruned(_) => ApiError::new(StatusCode::GONE, error),
        FeedError::Diverged(_) => ApiError::new(StatusCode::CONFLICT, error),
        FeedError::Store(error) => error.into(),
    })?;
    page.truncate(limit.unwrap_or(usize::MAX).max(1));
    let cursor = page.last().map_or(after, FeedCursor::at).to_string();
    let listed = |(position, line)| json!({"position": position, "line": line});
    Ok(Json(json!({"events": page.into_iter().map(listed).collect::<Vec<_>>(), "cursor": cursor})))
}
