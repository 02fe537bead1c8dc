//! The exceptions that one person can see and change.

use super::error::ApiError;
use super::service::AdminService;
use crate::approvals::exceptions::{self, Edit, ListedException};

pub(super) async fn list(service: &AdminService) -> Result<Vec<ListedException>, ApiError> {
    let only_for = service.viewer.scope().map(|_| &service.viewer.identity);
    Ok(exceptions::list(&service.admin.store, Some(&service.admin.live.last()), only_for).await?)
}

/// Returns the exception as it was.
pub(super) async fn edit(service: &AdminService, id: &str, edit: Edit) -> Result<ListedException, ApiError> {
    let missing = || ApiError::not_found("there is no such exception; it may have been removed");
    let listed = list(service).await?.into_iter().find(|own| own.id == id).ok_or_else(missing)?;
    if let Some(why) = listed.why_not_stored() {
        return Err(ApiError::bad(why));
    }
    let stored = service.admin.store.exceptions().all(listed.terms.principals.first().cloned()).await?;
    let stored = stored.iter().find(|own| own.id.as_str() == id).ok_or_else(missing)?;
    service.viewer.require_owner_or_admin(&stored.principal)?;
    service.admin.store.commit(edit.changes(stored, |kind| service.event(kind))).await?;
    Ok(listed)
}
