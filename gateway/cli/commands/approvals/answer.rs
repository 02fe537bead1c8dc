//! Sending an answer to the gateway.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, ensure};

use super::prompt::print;
use crate::approvals::{Answer, Question};
use crate::cli::client::AdminClient;
use crate::event::{Id, IdStart, shown};
use crate::store::{Events, IdKind, IdQuery};

/// One that waits, or else one that has ended, so that the gateway's refusal can say how.
pub async fn find_question(gateway: &AdminClient, start: &IdStart) -> Result<Id> {
    if let Some(id) = start.whole() {
        return Ok(id);
    }
    if let Some(id) = start.pick(gateway.get::<Vec<Question>>("questions").await?.iter().map(|own| own.id))? {
        return Ok(id);
    }
    let ended =
        gateway.ids(IdQuery { of: IdKind::Question, start: start.in_capitals(), principal: None }).await?;
    let ended = start.pick(ended.iter().filter_map(|id| id.parse().ok())).ok().flatten();
    ended.with_context(|| {
        format!("no question {start} is waiting; `toolgate approvals list` shows those that are")
    })
}

/// Says what "Always allow" will cover, and lets a person at a terminal back out.
pub async fn announce_always(gateway: &AdminClient, id: Id) -> Result<()> {
    let waiting = gateway.get::<Vec<Question>>("questions").await?;
    // The gateway tells what has become of one that no longer waits.
    let Some(question) = waiting.iter().find(|own| own.id == id) else { return Ok(()) };
    let offer = question.always.as_ref().with_context(|| question.why_not_always())?;
    print(&format!("{}\n", shown(offer.sentence())))?;
    if io::stdin().is_terminal() && io::stdout().is_terminal() {
        print("Always allow this? [y/N] ")?;
        let line = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(
            ["y", "yes"].contains(&&*line.trim().to_lowercase()),
            "nothing was allowed, and the question still waits"
        );
    }
    Ok(())
}

/// Returns what has come of it, as a sentence.
pub async fn send_answer(gateway: &AdminClient, id: Id, answer: Answer) -> Result<String> {
    let question: Question = gateway.post(&format!("questions/{id}/answer"), &answer).await?;
    // The answer stands even if this fails.
    let waiting = gateway.get::<Vec<Question>>("questions").await.unwrap_or_default();
    let is_held = matches!(answer, Answer::Allow { .. })
        && waiting.iter().any(|other| other.reference == question.reference);
    let said = match (answer, &question.not_remembered) {
        (Answer::Allow { always: true, .. }, _) => {
            "Allowed, and stored as an exception; `toolgate exceptions list` shows it.".to_owned()
        }
        (Answer::Allow { remember: false, .. }, _) => "Allowed.".to_owned(),
        (Answer::Allow { .. }, None) => "Allowed, and remembered for this session.".to_owned(),
        (Answer::Allow { .. }, Some(why)) => format!("Allowed once, but not remembered, because {why}."),
        (Answer::Halt { .. }, _) => "Stopped the turn.".to_owned(),
        _ => "Denied.".to_owned(),
    };
    Ok(said
        + if is_held {
            " It is not released until the other questions of its reply are answered."
        } else {
            ""
        })
}
