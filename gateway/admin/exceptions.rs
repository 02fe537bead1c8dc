//! The exceptions that one person can see and change.

use http::StatusCode;
use serde::Deserialize;

use super::error::ApiError;
use super::service::AdminService;
use crate::approvals::exceptions::{self, Edit, ListedException};
use crate::audit::Zone;
use crate::replay::{Answers, Suggestion};

#[derive(Default, Deserialize)]
pub(super) struct SuggestionQuery {
    since: Option<String>,
    times: Option<usize>,
}

pub(super) async fn list(service: &AdminService) -> Result<Vec<ListedException>, ApiError> {
    let only_for = service.viewer.scope().map(|_| &service.viewer.identity);
    Ok(exceptions::list(Some(&service.admin.store), Some(&service.admin.live.last()), only_for).await?)
}

/// Returns the exception as it was.
pub(super) async fn edit(service: &AdminService, id: &str, edit: Edit) -> Result<ListedException, ApiError> {
    let missing = || ApiError::not_found("there is no such exception; it may have been removed");
    let listed = list(service).await?.into_iter().find(|own| own.id == id).ok_or_else(missing)?;
    if let Some(why) = listed.why_not_stored() {
        return Err(ApiError::bad(why));
    }
    let stored = listed.in_store(&service.admin.store).await?.ok_or_else(missing)?;
    service.viewer.require_owner_or_admin(&stored.principal)?;
    service.admin.store.commit(edit.changes(&stored, |kind| service.event(kind))).await?;
    Ok(listed)
}

pub(super) async fn suggestions(
    service: &AdminService,
    query: SuggestionQuery,
) -> Result<Vec<Suggestion>, ApiError> {
    let since =
        Zone::UTC.parse(query.since.as_deref().unwrap_or(Answers::USUAL_PERIOD)).map_err(ApiError::bad)?;
    let answers =
        Answers::read(&service.admin.store, service.viewer.scope().map(str::to_owned), &since).await?;
    let (config, times) = (service.admin.live.last(), query.times.unwrap_or(Answers::USUAL_TIMES));
    let workers = service.admin.gate.workers();
    let found =
        workers.run(&service.viewer.identity.principal, move || answers.suggestions(&config, times)).await;
    found.map_err(|error| ApiError::new(StatusCode::SERVICE_UNAVAILABLE, error))
}
