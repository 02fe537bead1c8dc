//! The rules and hooks in force, and a box to try a call.

use askama::Template;

use super::{Frame, Rendered, format, render};
use crate::admin::api::Given;
use crate::admin::desk::Desk;
use crate::admin::policy::{Attempt, InForce};
use crate::replay::Trial;

#[derive(Template)]
#[template(path = "policy.html")]
struct Page {
    frame: Frame,
    policy: InForce,
    attempt: Attempt,
    trial: Option<Trial>,
}

pub(super) async fn page(desk: Desk, Given(attempt): Given<Attempt>) -> Rendered {
    let trial = (!attempt.call.trim().is_empty()).then(|| desk.attempt(&attempt));
    render(&Page { frame: Frame::new(&desk, "Policy").await?, policy: desk.policy().await?, attempt, trial })
}
