//! What all pages have in common.

use askama::Template;
use axum::response::Html;
use http::StatusCode;

use crate::admin::error::ApiError;
use crate::admin::service::AdminService;
use crate::config::Mode;

pub(super) const TABS: [(&str, &str); 8] = [
    ("Questions", "/"),
    ("Activity", "/activity"),
    ("Sessions", "/sessions"),
    ("Tools", "/tools"),
    ("Overview", "/overview"),
    ("Spending", "/spending"),
    ("Exceptions", "/exceptions"),
    ("Policy", "/policy"),
];

pub(super) type Rendered = Result<Html<String>, ApiError>;

/// What surrounds every page.
pub(super) struct Frame {
    pub tab: &'static str,
    pub waiting: usize,
    pub principal: String,
    pub may_sign_out: bool,
    pub mode: Mode,
    pub has_config_error: bool,
    /// What rules may have missed, for the pages that are about agents at large.
    pub gaps: Vec<String>,
}

impl Frame {
    pub async fn new(service: &AdminService, tab: &'static str) -> Result<Self, ApiError> {
        Ok(Self {
            tab,
            waiting: service.questions().await?.len(),
            principal: service.viewer.identity.principal.clone(),
            may_sign_out: service.viewer.browser().is_some(),
            mode: service.admin.live.last().for_caller(&service.viewer.identity).mode,
            has_config_error: service.admin.live.problem().is_some(),
            gaps: match tab {
                "Spending" | "Exceptions" | "Policy" => Vec::new(),
                _ => service.gaps().await?.warnings(),
            },
        })
    }
}

pub(super) fn render(page: &impl Template) -> Rendered {
    page.render().map(Html).map_err(|error| ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, error))
}
