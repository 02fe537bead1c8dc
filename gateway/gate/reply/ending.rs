//! What becomes of a reply that has no response to go on with: another try, a halt, or an error.

use super::writer::ReplyWriter;
use crate::conversation::Exchange;
use crate::gate::failure::Failure;
use crate::gate::forward::retry_delay;
use crate::gate::hooks::RequestHooks;
use crate::gate::inbound::UpstreamChoice;
use crate::gate::outcome::{Halt, HaltCause, Outcome};
use crate::gate::record::{self, Journal};
use crate::gate::rounds::Rounds;
use crate::gate::sessions::OpenSession;
use crate::hooks::HookEvent;
use crate::store::{Change, StoreError};
use crate::templates::template;
use crate::wire::reply::{Choice, Round, Unreadable};

pub(in crate::gate) enum Recovery {
    Retry,
    Halt(Halt),
}

/// After a round has failed. The agent can act on an error only if the request was its own.
pub(in crate::gate) async fn recover(
    failure: Failure,
    journal: &Journal,
    session: &OpenSession<'_>,
    rounds: &mut Rounds<'_>,
    writer: &mut ReplyWriter,
) -> Result<Recovery, Failure> {
    // A provider that is overloaded may say so only inside its response.
    if matches!(failure, Failure::Unreadable(Unreadable::Reported(_)))
        && let Some(delay) = rounds.count_retry().and_then(|usual| retry_delay(&failure, usual))
        // What the agent has had of the round can be taken out of its history only by a notice.
        && (rounds.takes_notices || !writer.reply.shows_content())
    {
        discard_round(journal, rounds, writer).await?;
        journal.add_wait(delay);
        writer.keep_alive(tokio::time::sleep(delay)).await;
        return Ok(Recovery::Retry);
    }
    if let Some(halt) = session.stop() {
        return Ok(Recovery::Halt(halt));
    }
    let is_fatal = matches!(
        failure,
        Failure::Store(_) | Failure::Unreadable(Unreadable::TooLarge | Unreadable::TooLong)
    );
    if is_fatal || !rounds.is_hidden() || rounds.plan.caller.is_side_request() {
        return Err(failure);
    }
    Ok(Recovery::Halt(Halt { cause: HaltCause::Upstream, reason: template!("hidden-failed", why = failure) }))
}

/// Ends the reply as a normal end of turn, without a further response.
pub(in crate::gate) async fn end_with_halt(
    halt: Halt,
    journal: &Journal,
    hooks: &RequestHooks,
    upstream: &UpstreamChoice,
    rounds: &mut Rounds<'_>,
    writer: &mut ReplyWriter,
) -> Result<(), Failure> {
    let (no_round, mut outcomes) = (Round::default(), [Outcome::halted(halt.clone(), rounds.plan.reference)]);
    let recording = record::round(journal, upstream, rounds, &no_round, &mut outcomes, writer.is_streamed());
    let recorded = writer.keep_alive(recording).await?;
    if halt.cause != HaltCause::Prompt {
        hooks.notify_once(HookEvent::Halt { message: &halt.reason }, rounds.history.request()).await;
    }
    writer.release(recorded).await;
    Ok(())
}

/// What a failed round has written is followed by a notice of an empty exchange, so restoring takes it out.
async fn discard_round(
    journal: &Journal,
    rounds: &mut Rounds<'_>,
    writer: &mut ReplyWriter,
) -> Result<(), StoreError> {
    let (plan, mut changes, mut notices) = (rounds.plan, Vec::new(), Vec::new());
    if writer.reply.shows_content() {
        let outcome = Outcome::new(Choice::default(), Vec::new());
        let key = Exchange::key(&plan.who.principal, outcome.reference);
        changes.push(Change::Remember(plan.state(key, &Exchange::empty(plan.api))));
        notices = rounds.notices(0, &outcome, vec![template!("retrying")]);
        rounds.retry_notice = Some(outcome.reference);
    }
    let notices = writer.keep_alive(journal.record(changes, notices)).await?;
    writer.splice(notices).await;
    Ok(())
}
