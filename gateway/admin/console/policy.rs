//! The rules and hooks in force, and a box to try a call.

use askama::Template;

use super::format;
use super::frame::{Frame, Rendered, render};
use crate::admin::policy::{ActivePolicy, CheckForm, CheckRequest, active_policy, check_call};
use crate::admin::query::NonEmptyQuery;
use crate::admin::replicas::{self, ListedReplica};
use crate::admin::service::AdminService;
use crate::replay::Trial;

#[derive(Template)]
#[template(path = "policy.html")]
struct Page {
    frame: Frame,
    policy: ActivePolicy,
    /// Empty for a member, and for a store that only one gateway can use.
    replicas: Vec<ListedReplica>,
    form: CheckForm,
    trial: Option<Result<Trial, String>>,
}

pub(super) async fn page(
    service: AdminService,
    NonEmptyQuery(mut form): NonEmptyQuery<CheckForm>,
) -> Rendered {
    let trial = match CheckRequest::try_from(form.clone()) {
        _ if form.call.trim().is_empty() => None,
        Ok(request) => Some(Ok(check_call(&service, &request).await?)),
        Err(error) => Some(Err(error)),
    };
    // The page would write a CR as an escape.
    form.call = form.call.replace("\r\n", "\n");
    let shows_replicas = service.admin.store.is_shared() && service.viewer.scope().is_none();
    render(&Page {
        frame: Frame::new(&service, "Policy").await?,
        policy: active_policy(&service).await?,
        replicas: if shows_replicas { replicas::list(&service).await? } else { Vec::new() },
        form,
        trial,
    })
}
