//! The questions that wait, and the page that a notice links to.

use askama::Template;
use axum::extract::Path;
use axum::response::{IntoResponse, Response};

use super::activity;
use super::format;
use super::frame::{Frame, Rendered, render};
use super::zone::BrowserZone;
use crate::admin::error::ApiError;
use crate::admin::service::AdminService;
use crate::approvals::{Passage, PreviewKind, Question, Style};
use crate::event::IdStart;

#[derive(Template)]
#[template(path = "questions.html")]
struct Page {
    frame: Frame,
    /// Each with whether the viewer may answer it.
    questions: Vec<(Question, bool)>,
    /// It shows one question, and takes no new ones.
    is_single: bool,
}

pub(super) async fn all(service: AdminService) -> Rendered {
    render(&Page {
        frame: Frame::new(&service, "Questions").await?,
        questions: listed(&service).await?,
        is_single: false,
    })
}

pub(super) async fn one(
    service: AdminService,
    zone: BrowserZone,
    id: Path<String>,
) -> Result<Response, ApiError> {
    let (start, mut questions) = (id.parse::<IdStart>().map_err(ApiError::bad)?, listed(&service).await?);
    let wanted = start.pick(questions.iter().map(|(question, _)| question.id)).map_err(ApiError::bad)?;
    questions.retain(|(question, _)| Some(question.id) == wanted);
    if questions.is_empty() {
        return Ok(activity::event(service, zone, id).await.into_response());
    }
    Ok(render(&Page { frame: Frame::new(&service, "Questions").await?, questions, is_single: true })
        .into_response())
}

async fn listed(service: &AdminService) -> Result<Vec<(Question, bool)>, ApiError> {
    let with_right = |question| (service.may_answer(&question), question);
    Ok(service
        .questions()
        .await?
        .into_iter()
        .map(with_right)
        .map(|(may, question)| (question, may))
        .collect())
}

/// Each of a question's reasons, with the id of its rule.
fn reasons(text: &str) -> Vec<(&str, Option<&str>)> {
    text.split(Question::BETWEEN_REASONS)
        .map(|reason| match reason.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (rule ")) {
            Some((reason, rule)) => (reason, Some(rule)),
            None => (reason, None),
        })
        .collect()
}

/// The start and the end of the element for a style.
fn tags(style: &Style) -> (&'static str, &'static str) {
    match style {
        Style::Plain => ("", ""),
        Style::Marked => ("<mark>", "</mark>"),
        Style::Added => ("<ins>", "</ins>"),
        Style::Removed => ("<del>", "</del>"),
    }
}

fn passages_of(text: &str) -> Vec<Passage> {
    crate::approvals::CallPreview::plain(text).passages()
}
