//! The exceptions, and those that the log suggests.

use askama::Template;

use super::format;
use super::frame::{Frame, Rendered, render};
use crate::admin::exceptions::{self, SuggestionQuery};
use crate::admin::service::AdminService;
use crate::approvals::exceptions::{ListedException, State};
use crate::replay::Suggestion;

#[derive(Template)]
#[template(path = "exceptions.html")]
struct Page {
    frame: Frame,
    /// Each with whether the viewer may confirm and remove it.
    exceptions: Vec<(ListedException, bool)>,
    suggestions: Vec<Suggestion>,
}

pub(super) async fn page(service: AdminService) -> Rendered {
    let mut all = exceptions::list(&service).await?;
    all.sort_by_key(|own| own.state != State::Unconfirmed);
    let with_right = |own: ListedException| {
        let may_edit = own.owner().is_some_and(|owner| service.viewer.require_owner_or_admin(owner).is_ok());
        (own, may_edit)
    };
    render(&Page {
        frame: Frame::new(&service, "Exceptions").await?,
        exceptions: all.into_iter().map(with_right).collect(),
        suggestions: exceptions::suggestions(&service, SuggestionQuery::default()).await?,
    })
}
