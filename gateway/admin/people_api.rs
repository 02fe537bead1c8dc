//! The admin API's routes for principals.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use http::StatusCode;

use super::error::ApiError;
use super::principals::{Erased, Person, Principal, Principals, Switched};
use super::service::AdminService;
use crate::config::Role;

type Body = Result<Json<Person>, JsonRejection>;

pub(super) async fn list(service: AdminService) -> Result<Json<Vec<Principal>>, ApiError> {
    service.viewer.require(Role::Auditor)?;
    Ok(Json(Principal::list(&service.admin.store).await?))
}

pub(super) async fn disable(service: AdminService, person: Body) -> Result<Json<Switched>, ApiError> {
    set_disabled(service, person, true).await
}

pub(super) async fn enable(service: AdminService, person: Body) -> Result<Json<Switched>, ApiError> {
    set_disabled(service, person, false).await
}

async fn set_disabled(
    service: AdminService,
    person: Body,
    disables: bool,
) -> Result<Json<Switched>, ApiError> {
    let name = another_name(&service, person)?;
    let (store, config) = (&service.admin.store, service.admin.live.last());
    let principals = Principals { store, stamp: &config.stamp, new_event: &|kind| service.event(kind) };
    Ok(Json(principals.set_disabled(&name, disables).await?))
}

pub(super) async fn erase(service: AdminService, person: Body) -> Result<Json<Erased>, ApiError> {
    let name = another_name(&service, person)?;
    // It goes on if the client gives up.
    let erasing = tokio::spawn(async move {
        let (store, config) = (&service.admin.store, service.admin.live.last());
        let principals = Principals { store, stamp: &config.stamp, new_event: &|kind| service.event(kind) };
        principals.erase(&name).await
    });
    Ok(Json(erasing.await.map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))??))
}

fn another_name(service: &AdminService, person: Body) -> Result<String, ApiError> {
    service.viewer.require(Role::Admin)?;
    let name = person?.checked().map_err(ApiError::bad)?;
    if name == service.viewer.identity.principal {
        return Err(ApiError::forbidden("that is your own name, so it takes another admin"));
    }
    Ok(name)
}
