//! Questions that outlive their replica. When the agent's retry brings the same call to another one, that request goes on
//! with the question, or with its answer. A store that is not shared has one gateway, and none of this.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};

use crate::approvals::{self, Answer, Question};
use crate::conversation::Key;
use crate::engine::{Rewrite, Verdict};
use crate::event::{Id, QuestionRetry};
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::gate::record::Journal;
use crate::policy::loops::essence;
use crate::store::{Change, StoreError};
use crate::wire::reply::Call;

/// The latest question about a call.
#[derive(Serialize, Deserialize)]
struct Asked {
    id: Id,
    reference: Id,
    expires: String,
}

/// A question that a request is about to wait for.
pub(super) struct Awaited {
    pub question: Question,
    /// An earlier request has put it before people already.
    pub is_taken_over: bool,
}

/// Replaces each of the `new` questions that an earlier request has asked, and leaves a record of the others for a later one.
pub(super) async fn take_over(
    journal: &Journal,
    outcome: &mut Outcome,
    new: Vec<Question>,
) -> Result<Vec<Awaited>, StoreError> {
    let (plan, store, retry_ref) = (journal.plan(), journal.store(), outcome.reference);
    let mut all: Vec<_> =
        new.into_iter().map(|question| Awaited { question, is_taken_over: false }).collect();
    if !store.is_shared() {
        return Ok(all);
    }
    let keys = keys(plan, outcome);
    let records = store.recall(keys.clone()).await?;
    for ((awaited, key), (_, verdict)) in all.iter_mut().zip(keys).zip(outcome.asks()) {
        let record = records.iter().find(|record| record.key == key);
        if let Some(Asked { id, reference, expires }) =
            record.and_then(|record| serde_json::from_str(&record.value).ok())
        {
            let earlier = Question { id, reference, expires, ..awaited.question.clone() };
            if earlier.take_over(store, &plan.stamp, QuestionRetry { retry_ref }).await? {
                (verdict.question, *awaited) = (Some(id), Awaited { question: earlier, is_taken_over: true });
                continue;
            }
        }
        let Question { id, reference, ref expires, .. } = awaited.question;
        journal.add([Change::Remember(plan.state(key, &Asked { id, reference, expires: expires.clone() }))]);
    }
    // The agent has moved on to other calls, so an approver's answer to those that are left would be in vain.
    for question in approvals::unattended(store).await?.iter().filter(|own| own.is_of(&plan.who)) {
        question.settle(store, &plan.stamp, &Answer::Cancelled, None).await?;
    }
    Ok(all)
}

/// Two requests can wait for one question. A yes counts for the first that claims it, and the other gets `None` and asks anew.
/// So does one whose question has been cancelled for the other's sake.
pub(super) async fn claim(
    journal: &Journal,
    Awaited { question, is_taken_over }: &Awaited,
    answer: Answer,
) -> Result<Option<Answer>, StoreError> {
    let store = journal.store();
    let is_first = !store.is_shared() || store.questions().claim(question.id).await?;
    Ok(match answer {
        Answer::Allow { .. } if !is_first => None,
        Answer::Cancelled if !is_first || *is_taken_over => None,
        answer => Some(answer),
    })
}

/// One for each ask. Equal calls are told apart by their order.
fn keys(plan: &Plan, outcome: &mut Outcome) -> Vec<Key> {
    let mut counts: HashMap<Key, usize> = HashMap::new();
    let number = |key: Key| {
        let count = counts.entry(key).and_modify(|count| *count += 1).or_default();
        Key::builder("question", &plan.who.principal).with(key).with(count.to_string()).finish()
    };
    outcome.asks().map(|(call, verdict)| subject(plan, call, verdict)).map(number).collect()
}

/// All that an answer is about: who would run what and where, why that is asked, and who may answer.
fn subject(plan: &Plan, call: &Call, verdict: &Verdict) -> Key {
    let input = verdict.rewrite.as_ref().map_or(&call.input, Rewrite::shown_input).as_str().trim().to_owned();
    // A model seldom describes a command twice in the same words. In any other tool, a description may be what is sent.
    let input = if verdict.tool == "Bash" { essence(input) } else { input };
    let approvers = serde_json::json!([verdict.raised.approvers, verdict.raised.excludes_asker]).to_string();
    let cwd = plan.caller.place.cwd.as_deref().unwrap_or_default();
    let (who, why) = (&plan.who, verdict.explanation());
    let parts = [&who.session, &who.sub_agent, &call.name, &input, cwd, &why, &approvers];
    parts.into_iter().fold(Key::builder("question", &who.principal), |key, part| key.with(part)).finish()
}
