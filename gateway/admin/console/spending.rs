//! A period's cost, split by group, principal, project, model or agent.

use askama::Template;
use http::StatusCode;

use super::format;
use super::frame::{Frame, Rendered, render};
use super::zone::BrowserZone;
use crate::admin::query::NonEmptyQuery;
use crate::admin::service::AdminService;
use crate::admin::spending::{DEFAULT_SINCE, SpendingQuery};
use crate::audit::spending::{SpendingReport, SpendingRow};
use crate::store::Dimension;

const MAX_ROWS: usize = 500;

#[derive(Template)]
#[template(path = "spending.html")]
struct Page {
    frame: Frame,
    query: SpendingQuery,
    report: Option<SpendingReport>,
    /// What is wrong with the form, if there is no report.
    mistake: String,
}

/// A way to split the bill.
struct Choice {
    name: &'static str,
    link: String,
    is_current: bool,
}

pub(super) async fn page(
    service: AdminService,
    zone: BrowserZone,
    NonEmptyQuery(mut query): NonEmptyQuery<SpendingQuery>,
) -> Rendered {
    // Without authentication nobody has a group.
    query.by = query.by.or((!service.admin.live.last().auth.is_on()).then_some(Dimension::Project));
    let (report, mistake) = match query.run(&service, &zone.load()).await {
        Ok(report) => (Some(report), String::new()),
        Err(error) if matches!(error.status, StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN) => {
            (None, error.message)
        }
        Err(error) => return Err(error),
    };
    render(&Page { frame: Frame::new(&service, "Spending").await?, query, report, mistake })
}

impl Page {
    /// Each one's name, label, value and hint.
    fn fields(&self) -> [(&'static str, &'static str, &str, &'static str); 3] {
        let SpendingQuery { since, until, principal, .. } = &self.query;
        [
            ("since", "Since", since.as_deref().unwrap_or(DEFAULT_SINCE), "today, 7d, or a date"),
            ("until", "Until", until.as_deref().unwrap_or_default(), "now"),
            ("principal", "Principal", principal.as_deref().unwrap_or_default(), ""),
        ]
    }

    fn choices(&self) -> [Choice; 5] {
        Dimension::ALL.map(|by| {
            let given = self.fields().map(|(name, _, value, _)| (name, value));
            let link = format::link("/spending", [("by", by.name())].into_iter().chain(given));
            Choice { name: by.name(), link, is_current: by == self.query.dimension() }
        })
    }

    /// Its times are the report's, since the API does not know the viewer's zone.
    fn csv_link(&self) -> String {
        let Some(SpendingReport { by, since, until, principal, .. }) = &self.report else {
            return String::new();
        };
        let [until, principal] = [until, principal].map(|own| own.as_deref().unwrap_or_default());
        format::link(
            "/api/spending.csv",
            [("by", by.name()), ("since", since.as_str()), ("until", until), ("principal", principal)],
        )
    }

    /// Each with its share of the cost.
    fn rows(&self) -> Vec<(&SpendingRow, String)> {
        let Some(report) = &self.report else { return Vec::new() };
        report.rows.iter().take(MAX_ROWS).map(|row| (row, format!("{:.1}", report.share_of(row)))).collect()
    }

    fn left_out(&self) -> usize {
        self.report.as_ref().map_or(0, |report| report.rows.len().saturating_sub(MAX_ROWS))
    }
}
