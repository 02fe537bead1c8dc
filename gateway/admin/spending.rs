//! The split bill, for the API and for its page.

use axum::Json;
use axum::response::IntoResponse;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use serde::Deserialize;

use super::error::ApiError;
use super::query::NonEmptyQuery;
use super::service::AdminService;
use crate::audit::Zone;
use crate::audit::spending::{SpendingReport, spending_report};
use crate::config::Role;
use crate::store::{Dimension, ReportScope};

pub(super) const DEFAULT_SINCE: &str = "30d";

/// Its times are as a person wrote them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct SpendingQuery {
    pub by: Option<Dimension>,
    pub since: Option<String>,
    pub until: Option<String>,
    pub principal: Option<String>,
}

impl SpendingQuery {
    pub fn dimension(&self) -> Dimension {
        self.by.unwrap_or(Dimension::Group)
    }

    /// A member gets their own requests only.
    pub async fn run(&self, service: &AdminService, zone: &Zone) -> Result<SpendingReport, ApiError> {
        let since = zone.parse(self.since.as_deref().unwrap_or(DEFAULT_SINCE)).map_err(ApiError::bad)?;
        let until = self.until.as_deref().map(|time| zone.parse(time)).transpose().map_err(ApiError::bad)?;
        let (own, config) = (service.viewer.scope(), service.admin.live.last());
        let principal = self.principal.as_deref().or(own);
        if principal != own {
            service.viewer.require(Role::Auditor)?;
        }
        let scope = ReportScope { since, until, principal: principal.map(str::to_owned) };
        Ok(spending_report(&service.admin.store, &config.report, self.dimension(), scope).await?)
    }
}

pub(super) async fn as_json(
    service: AdminService,
    NonEmptyQuery(query): NonEmptyQuery<SpendingQuery>,
) -> Result<Json<SpendingReport>, ApiError> {
    query.run(&service, &Zone::UTC).await.map(Json)
}

pub(super) async fn as_csv(
    service: AdminService,
    NonEmptyQuery(query): NonEmptyQuery<SpendingQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let (report, mut rows) = (query.run(&service, &Zone::UTC).await?, Vec::new());
    report.write_csv(&mut rows).map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))?;
    Ok(([(CONTENT_TYPE, "text/csv; charset=utf-8")], rows))
}
