//! A click on a button as an answer, if the principal behind it may give that.

use std::collections::VecDeque;
use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;

use super::api::{Api, Content, Failure};
use super::message::{self, Button, MAX_REASON_CHARS, REASON_FIELD};
use super::shown_question::{ShownQuestion, is_posted};
use crate::admin::{Admin, Approver};
use crate::approvals;
use crate::event::{Id, shortened, shown};

/// So many are remembered, to know one that Slack sends again.
const RECENT_CLICKS: usize = 256;
/// Further private replies are dropped while Slack is slow.
const MAX_WAITING_REPLIES: usize = 32;
const MAX_ID_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Click {
    user: String,
    channel: String,
    /// It tells a second click from a second delivery.
    time: String,
    question: Id,
    button: Button,
    reason: Option<String>,
}

impl Click {
    /// `None` for any payload but that of one of the gateway's buttons.
    pub fn read(payload: &Value) -> Option<Self> {
        let [action] = payload["actions"].as_array()?.as_slice() else { return None };
        let id = |value: &Value| value.as_str().filter(|id| id.len() <= MAX_ID_BYTES).map(str::to_owned);
        let reason = payload["state"]["values"][REASON_FIELD][REASON_FIELD]["value"].as_str().map(str::trim);
        (payload["type"] == "block_actions" && action["type"] == "button").then_some(Self {
            user: id(&payload["user"]["id"])?,
            channel: id(&payload["container"]["channel_id"])?,
            time: id(&action["action_ts"])?,
            question: action["value"].as_str()?.parse().ok()?,
            button: Button::with_action_id(action["action_id"].as_str()?)?,
            reason: reason.filter(|text| !text.is_empty()).map(|text| shortened(text, MAX_REASON_CHARS)),
        })
    }
}

/// Private replies have a queue of their own, so that a slow one holds up no answer.
pub(super) async fn answer_all(admin: Arc<Admin>, api: Arc<Api>, mut clicks: mpsc::Receiver<Click>) {
    let (refusals, mut to_tell) = mpsc::channel(MAX_WAITING_REPLIES);
    let answering = async move {
        let mut recent = VecDeque::new();
        while let Some(click) = clicks.recv().await {
            if recent.contains(&click) {
                continue;
            }
            recent.truncate(RECENT_CLICKS - 1);
            recent.push_front(click.clone());
            if let Err(why) = answer(&admin, &click).await {
                let (user, question) = (shown(&click.user), click.question);
                tracing::info!("a click of {user} on question {question} does not count: {}", shown(&why));
                drop(refusals.try_send((click, why)));
            }
        }
    };
    let telling = async {
        while let Some((click, why)) = to_tell.recv().await {
            if let Err(failure) = tell(&api, &click, &why).await {
                tracing::warn!("cannot tell {} why a click does not count: {failure}", shown(&click.user));
            }
        }
    };
    tokio::join!(answering, telling);
}

/// The error is for the person who has clicked.
async fn answer(admin: &Arc<Admin>, click: &Click) -> Result<(), String> {
    let config = admin.live.last();
    let settings = config.slack.as_ref().ok_or("the gateway no longer takes answers from Slack")?;
    let identity = settings.users.get(&click.user).ok_or_else(|| {
        format!("the gateway does not know you. An admin can add {} under [slack.users]", click.user)
    })?;
    let waiting = approvals::waiting(&admin.store).await.map_err(store_failure)?;
    let Some(question) = waiting.iter().find(|question| question.id == click.question) else {
        let ending = approvals::ending(&*admin.store, click.question).await.map_err(store_failure)?;
        let unknown = "This gateway has not asked it; each store needs a Slack app of its own";
        return Err(format!("that question is not waiting. {}", ending.as_deref().unwrap_or(unknown)));
    };
    let approver = Approver::in_slack(admin, identity.clone(), &click.user);
    if !approver.may_answer(question) {
        let (principal, answerers) = (&identity.principal, question.answerers());
        return Err(format!("you are {principal} here, and only {answerers} can answer that"));
    }
    // A client can send the click of a button that its message does not have.
    let shown = ShownQuestion::of(question, admin).await.map_err(store_failure)?;
    if !is_posted(question, settings) || !click.button.is_offered(&shown) {
        return Err("that answer can be given only in the console".to_owned());
    }
    approver.answer(question.id, &click.button.answer(click.reason.clone())).await
}

/// The cause may name the database, so it is only logged.
fn store_failure(error: impl std::fmt::Display) -> String {
    tracing::error!("cannot take an answer from Slack: {error}");
    "the gateway cannot read its store; try again".to_owned()
}

async fn tell(api: &Api, click: &Click, why: &str) -> Result<(), Failure> {
    let blocks =
        &message::private_reply(&format!("Your click has changed nothing: {}.", why.trim_end_matches('.')));
    let content = || Content { summary: "Your click has changed nothing", blocks };
    match api.post_privately(&click.channel, &click.user, content()).await {
        Err(Failure::RateLimited(pause)) => {
            tokio::time::sleep(pause).await;
            api.post_privately(&click.channel, &click.user, content()).await
        }
        outcome => outcome,
    }
}
