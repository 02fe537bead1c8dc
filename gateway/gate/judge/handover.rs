//! Questions that outlive their replica. When the agent's retry brings the same call to another one, that request goes on
//! with the question, or with its answer. A store that is not shared has one gateway, and none of this.

use std::collections::HashMap;

use crate::approvals::{self, Answer, Question};
use crate::engine::{Rewrite, Verdict};
use crate::event::QuestionRetry;
use crate::gate::earlier_questions::{Asked, EarlierQuestions};
use crate::gate::outcome::{Halt, HaltCause, Outcome};
use crate::gate::plan::Plan;
use crate::gate::record::Journal;
use crate::policy::loops::{essence, sign};
use crate::store::StoreError;
use crate::templates::template;
use crate::wire::reply::Call;

/// A question that a request is about to wait for.
pub(super) struct Awaited {
    pub question: Question,
    /// An earlier request has put it before people already.
    pub is_taken_over: bool,
}

/// Replaces each of the `new` questions that an earlier request has asked, and leaves a record of the others for a later one.
pub(super) async fn take_over(
    journal: &Journal,
    earlier: &mut EarlierQuestions,
    outcome: &mut Outcome,
    new: Vec<Question>,
) -> Result<Vec<Awaited>, StoreError> {
    let (plan, store, retry_ref) = (journal.plan(), journal.store(), outcome.reference);
    let mut all: Vec<_> =
        new.into_iter().map(|question| Awaited { question, is_taken_over: false }).collect();
    if !store.is_shared() {
        return Ok(all);
    }
    let subjects = subjects(plan, outcome);
    for ((awaited, subject), (_, verdict)) in all.iter_mut().zip(subjects).zip(outcome.asks()) {
        if let Some(Asked { id, reference, expires, .. }) = earlier.about(&subject) {
            let same = Question { id, reference, expires, ..awaited.question.clone() };
            if same.take_over(store, &plan.stamp, QuestionRetry { retry_ref }).await? {
                (verdict.question, *awaited) = (Some(id), Awaited { question: same, is_taken_over: true });
                continue;
            }
        }
        let Question { id, reference, ref expires, .. } = awaited.question;
        earlier.add(Asked { subject, id, reference, expires: expires.clone() });
    }
    journal.add([earlier.stored(plan)]);
    // The agent has moved on to other calls, so an approver's answer to those that are left would be in vain.
    approvals::cancel_unattended(store, &plan.stamp, |own| own.is_of(&plan.who)).await?;
    Ok(all)
}

/// Two requests can wait for one question. A yes counts for the first that claims it, and the other gets `None` and asks anew.
/// So does one whose question has been cancelled for the other's sake.
pub(super) async fn claim(
    journal: &Journal,
    earlier: &mut EarlierQuestions,
    awaited: &[Awaited],
    answers: Vec<Answer>,
) -> Result<Vec<Option<Answer>>, StoreError> {
    let (store, mut claimed) = (journal.store(), Vec::new());
    if !store.is_shared() {
        return Ok(answers.into_iter().map(Some).collect());
    }
    for (Awaited { question, is_taken_over }, answer) in awaited.iter().zip(answers) {
        let is_first = store.questions().claim(question.id).await?;
        earlier.remove(question.id);
        claimed.push(match answer {
            Answer::Allow { .. } if !is_first => None,
            Answer::Cancelled if !is_first || *is_taken_over => None,
            answer => Some(answer),
        });
    }
    journal.add([earlier.stored(journal.plan())]);
    Ok(claimed)
}

/// A person may have stopped the turn while no request waited for their answer. That holds whatever the model does next.
pub(super) async fn missed_halt(
    journal: &Journal,
    earlier: &EarlierQuestions,
) -> Result<Option<Halt>, StoreError> {
    let (plan, store) = (journal.plan(), journal.store());
    for id in earlier.ids().filter(|_| !plan.caller.is_side_request()) {
        if let Some(Answer::Halt { reason }) = approvals::missed_answer(store, id).await?
            && store.questions().claim(id).await?
        {
            let why =
                reason.map(|reason| format!(": {}", plan.current_stamp().masked(reason))).unwrap_or_default();
            return Ok(Some(Halt { cause: HaltCause::Call, reason: template!("person-halted") + &why }));
        }
    }
    Ok(None)
}

/// One for each ask. Equal calls are told apart by their order.
fn subjects(plan: &Plan, outcome: &mut Outcome) -> Vec<String> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    let number = |subject: String| {
        let count = counts.entry(subject.clone()).and_modify(|count| *count += 1).or_default();
        format!("{subject}-{count}")
    };
    outcome.asks().map(|(call, verdict)| subject(plan, call, verdict)).map(number).collect()
}

/// All that an answer is about: what would run and where, why that is asked, and who may answer.
fn subject(plan: &Plan, call: &Call, verdict: &Verdict) -> String {
    let input = verdict.rewrite.as_ref().map_or(&call.input, Rewrite::shown_input).as_str().trim().to_owned();
    // A model seldom describes a command twice in the same words. In any other tool, a description may be what is sent.
    let input = if verdict.tool == "Bash" { essence(input) } else { input };
    let approvers = serde_json::json!([verdict.raised.approvers, verdict.raised.excludes_asker]).to_string();
    let cwd = plan.caller.place.cwd.as_deref().unwrap_or_default();
    sign([&call.name, &input, cwd, &verdict.explanation(), &approvers])
}
