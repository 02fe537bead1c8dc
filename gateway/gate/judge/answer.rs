//! Holding an answer from the agent's screen against its question, and against the rules as they are now.

use std::time::SystemTime;

use super::ask::{by_person, refuse};
use super::pose::takes_answer;
use crate::agents::Returned;
use crate::approvals::screen::answer_of;
use crate::approvals::{Answer, Answerer};
use crate::engine::{Decider, Verdict};
use crate::event::{parse_timestamp, shortened};
use crate::gate::held::{OpenQuestion, Seen, subject};
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::gate::record::Journal;
use crate::policy::Effect;
use crate::store::StoreError;
use crate::telemetry::{Metrics, label};
use crate::templates::template;
use crate::wire::reply::Call;

const MAX_REASON_CHARS: usize = 4000;

/// What an answer comes to.
enum Meaning {
    Yes(Answer),
    No {
        reason: Option<String>,
    },
    /// A yes after the question's end.
    Late,
    /// A yes to what the rules no longer ask, or no longer ask here.
    Outdated,
    Unavailable,
    Dismissed,
    TimedOut,
    Unknown,
}

/// Lets the yeses of the round's earlier questions count, where the rules still ask just that.
pub(super) fn apply_earlier(plan: &Plan, outcome: &mut Outcome) {
    let calls = outcome.choice.calls.iter().zip(&mut outcome.verdicts);
    for ((call, verdict), held) in calls.zip(&outcome.progress.calls) {
        if let Some((question, _)) =
            held.approval.as_ref().filter(|(_, own)| asks_about(plan, call, verdict, own))
        {
            verdict.question = Some(*question);
            verdict.decide(Effect::Allow, Decider::Person, None);
        }
    }
}

/// Whether the rules still ask just what the question does.
pub(super) fn is_current(plan: &Plan, outcome: &Outcome, open: &OpenQuestion) -> bool {
    outcome
        .calls()
        .nth(open.call)
        .is_some_and(|(call, verdict)| asks_about(plan, call, verdict, &open.subject))
}

fn asks_about(plan: &Plan, call: &Call, verdict: &Verdict, asked: &str) -> bool {
    verdict.effect == Effect::Ask && takes_answer(plan, verdict) && asked == subject(plan, call, verdict)
}

/// Stores the answer, and brings the verdicts in line with it. Returns false, and does neither, if the question has had its
/// answer: each counts once.
pub(super) async fn apply(
    journal: &Journal,
    metrics: &Metrics,
    outcome: &mut Outcome,
    open: &OpenQuestion,
    returned: Returned,
) -> Result<bool, StoreError> {
    let (plan, question) = (journal.plan(), &open.question);
    let mut meaning = meaning(plan, outcome, open, returned);
    let (answer, is_persons) = meaning.logged();
    let by = Answerer {
        answered_by: plan.who.principal.clone(),
        via: "agent",
        is_proven: !plan.config.auth.is_on(),
        slack_user: None,
    };
    match question.settle(journal.store(), &plan.current_stamp(), &answer, is_persons.then_some(&by)).await? {
        Some(Answer::Allow { .. } | Answer::Deny { .. } | Answer::Halt { .. }) => return Ok(false),
        Some(Answer::TimedOut | Answer::Cancelled) if matches!(meaning, Meaning::Yes(_)) => {
            meaning = Meaning::Late
        }
        Some(_) => {}
        None => {
            let waited =
                parse_timestamp(&question.time).and_then(|time| SystemTime::now().duration_since(time).ok());
            let labels = [label("agent", &plan.who.agent), label("answer", answer.name())];
            metrics.answer_duration.record(waited.unwrap_or_default().as_secs_f64(), &labels);
        }
    }
    meaning.apply(outcome, open);
    Ok(true)
}

fn meaning(plan: &Plan, outcome: &Outcome, open: &OpenQuestion, returned: Returned) -> Meaning {
    let with_reason = |text: String| {
        let text = plan.current_stamp().masked(text);
        Meaning::No { reason: Some(shortened(text.trim(), MAX_REASON_CHARS)).filter(|text| !text.is_empty()) }
    };
    let yes = match returned {
        Returned::Chosen(text) => match answer_of(&text).filter(|_| open.labels.contains(&text)) {
            Some(yes @ Answer::Allow { .. }) => yes,
            Some(_) => return Meaning::No { reason: None },
            None => return with_reason(text),
        },
        Returned::Typed(text) => return with_reason(text),
        Returned::Dismissed => return Meaning::Dismissed,
        Returned::TimedOut | Returned::Closed => return Meaning::TimedOut,
        Returned::Unavailable => return Meaning::Unavailable,
        Returned::Unknown => return Meaning::Unknown,
    };
    match outcome.verdicts[open.call].effect {
        _ if open.question.time_left().is_zero() => Meaning::Late,
        Effect::Ask if is_current(plan, outcome, open) => Meaning::Yes(yes),
        Effect::Ask => Meaning::Outdated,
        // The rules decide without it, so nothing is remembered.
        Effect::Allow | Effect::Deny | Effect::Halt => Meaning::Yes(Answer::ALLOW_ONCE),
    }
}

impl Meaning {
    /// With whether it is the person's.
    fn logged(&self) -> (Answer, bool) {
        match self {
            Self::Yes(answer) => (answer.clone(), true),
            Self::No { reason } => (Answer::Deny { reason: reason.clone() }, true),
            Self::Dismissed => (Answer::Cancelled, true),
            Self::Late | Self::TimedOut => (Answer::TimedOut, false),
            Self::Outdated | Self::Unavailable | Self::Unknown => (Answer::Cancelled, false),
        }
    }

    fn apply(self, outcome: &mut Outcome, open: &OpenQuestion) {
        let (Outcome { verdicts, progress, .. }, id) = (outcome, open.question.id);
        let verdict = &mut verdicts[open.call];
        verdict.question = Some(id);
        progress.is_attended = matches!(self, Self::Late | Self::Unknown);
        match self {
            Self::Dismissed => {
                let open = verdicts.iter_mut().filter(|own| own.effect != Effect::Deny);
                open.for_each(|own| own.decide(Effect::Deny, Decider::HangUp, Some(template!("dismissed"))));
            }
            _ if verdict.effect >= Effect::Deny => {}
            Self::Yes(_) if verdict.effect == Effect::Allow => {}
            Self::Yes(_) => {
                verdict.decide(Effect::Allow, Decider::Person, None);
                progress.calls[open.call].approval = Some((id, open.subject.clone()));
                progress.seen.extend(open.is_whole.then(|| Seen::of(&open.question)));
            }
            Self::No { reason } => by_person(verdict, Effect::Deny, template!("person-denied"), reason),
            Self::Late => refuse(verdict, Effect::Deny, Decider::NoAnswer, &template!("answered-late")),
            Self::Unknown => refuse(verdict, Effect::Deny, Decider::NoAnswer, &template!("unknown-answer")),
            Self::TimedOut => {
                let open =
                    verdicts.iter_mut().filter(|own| own.effect == Effect::Ask || own.question == Some(id));
                open.for_each(|own| refuse(own, Effect::Deny, Decider::NoAnswer, &template!("unanswered")));
            }
            // A hook may have it differ each time.
            Self::Outdated => progress.leaves_screen = std::mem::replace(&mut progress.was_outdated, true),
            Self::Unavailable => progress.leaves_screen = true,
        }
    }
}
