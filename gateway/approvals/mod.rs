//! Questions for a person, their answers, and the grants that remember them.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::audit::{self, Event, Stamp, TraceIds, Who};
use crate::policy::action::Scope;
use crate::store::{Change, Grant, Id, Settled, Store, StoreError};
use crate::wire::json::JsonBuf;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    pub id: Id,
    pub time: String,
    pub expires: String,
    /// Of the round that it belongs to.
    #[serde(rename = "ref")]
    pub reference: Id,
    pub principal: String,
    pub agent: String,
    pub session: String,
    pub sub_agent: String,
    pub parent: Option<String>,
    pub trace: Option<TraceIds>,
    pub cwd: Option<String>,
    pub tool: String,
    /// What would run, which is a hook's rewrite if there is one.
    pub input: JsonBuf,
    pub actions: Vec<Scope>,
    pub rule: Option<String>,
    pub reason: String,
    /// What remembering a yes would grant.
    pub remembers: Vec<Scope>,
    /// Why a yes cannot be remembered.
    pub not_remembered: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Answer {
    Allow {
        #[serde(default)]
        remember: bool,
    },
    Deny {
        reason: Option<String>,
    },
    TimedOut,
    /// The agent hung up, or its gateway stopped.
    Cancelled,
}

/// The person behind an answer.
#[derive(Clone, Debug, Serialize)]
pub struct Answerer {
    pub answered_by: String,
    /// What they answered with.
    pub via: &'static str,
}

#[derive(Debug, thiserror::Error)]
pub enum AnswerError {
    #[error("no question {0} is waiting: it was answered, timed out or cancelled, or never asked")]
    NotWaiting(Id),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Question {
    /// The changes that put the question before people.
    pub fn open(&self, stamp: &Stamp) -> [Change; 2] {
        let event = self
            .event("question", stamp)
            .with("id", self.id.to_string())
            .with("tool", &self.tool)
            .with("input", &self.input);
        let event = event.with_some("rule", self.rule.as_ref()).with("reason", &self.reason);
        [Change::Ask { id: self.id, question: to_text(self) }, event.into()]
    }

    /// Waits for the answer. When `limit` has passed, the answer is that nobody gave one.
    pub async fn wait(
        &self,
        store: &dyn Store,
        stamp: &Stamp,
        limit: Duration,
    ) -> Result<Answer, StoreError> {
        match tokio::time::timeout(limit, store.answer_to(self.id)).await {
            Ok(answer) => from_text(&answer?),
            Err(_) => {
                Ok(self.settle(store, stamp, &Answer::TimedOut, None).await?.unwrap_or(Answer::TimedOut))
            }
        }
    }

    /// The first answer wins. Returns that one, if this is not it.
    pub async fn settle(
        &self,
        store: &dyn Store,
        stamp: &Stamp,
        answer: &Answer,
        by: Option<&Answerer>,
    ) -> Result<Option<Answer>, StoreError> {
        let mut changes = vec![self.event("answer", stamp).with_fields(answer).with_fields(&by).into()];
        for Scope { tool, action, path } in
            self.remembers.iter().filter(|_| *answer == Answer::Allow { remember: true }).cloned()
        {
            let grant = Grant {
                id: Id::random(),
                time: audit::now(),
                principal: self.principal.clone(),
                session: self.session.clone(),
                tool,
                action,
                path,
            };
            changes.extend([self.event("grant", stamp).with_fields(&grant).into(), Change::Grant(grant)]);
        }
        match store.settle(self.id, to_text(answer), changes).await? {
            Settled::Now => Ok(None),
            Settled::Earlier(answer) => from_text(&answer).map(Some),
        }
    }

    fn event(&self, kind: &str, stamp: &Stamp) -> Event {
        let Self { principal, agent, session, sub_agent, parent, .. } = self;
        let who = Who {
            principal: principal.clone(),
            agent: agent.clone(),
            session: session.clone(),
            sub_agent: sub_agent.clone(),
            parent: parent.clone(),
        };
        stamp
            .in_trace(self.trace.clone())
            .about(kind, &who)
            .with("ref", self.reference.to_string())
            .with("question", self.id.to_string())
    }
}

pub async fn waiting(store: &dyn Store) -> Result<Vec<Question>, StoreError> {
    store.open_questions().await?.iter().map(|question| from_text(question)).collect()
}

pub async fn answer(
    store: &dyn Store,
    stamp: &Stamp,
    id: Id,
    answer: &Answer,
    by: &Answerer,
) -> Result<Question, AnswerError> {
    let question = waiting(store)
        .await?
        .into_iter()
        .find(|question| question.id == id)
        .ok_or(AnswerError::NotWaiting(id))?;
    match question.settle(store, stamp, answer, Some(by)).await? {
        None => Ok(question),
        Some(_) => Err(AnswerError::NotWaiting(id)),
    }
}

/// For a gateway that starts or stops: nobody is waiting for these answers any more.
pub async fn cancel_all(store: &dyn Store, stamp: &Stamp) -> Result<(), StoreError> {
    for question in waiting(store).await? {
        question.settle(store, stamp, &Answer::Cancelled, None).await?;
    }
    Ok(())
}

/// What people have allowed for the rest of a session.
pub async fn granted(store: &dyn Store, who: &Who) -> Result<Vec<Scope>, StoreError> {
    let grants = store.grants(Some((who.principal.clone(), who.session.clone()))).await?;
    Ok(grants.into_iter().map(|Grant { tool, action, path, .. }| Scope { tool, action, path }).collect())
}

/// The changes that take the grants back.
pub fn revocations(stamp: &Stamp, grants: &[Grant], by: &str) -> Vec<Change> {
    let event = |Grant { id, principal, session, tool, action, path, .. }: &Grant| {
        let event = stamp
            .event("revocation")
            .with("principal", principal)
            .with("session", session)
            .with("revoked_by", by);
        event.with("grant", id.to_string()).with("tool", tool).with("action", action).with("path", path)
    };
    grants.iter().flat_map(|grant| [Change::Revoke(grant.id), event(grant).into()]).collect()
}

fn to_text(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("questions and answers have only text keys")
}

fn from_text<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, StoreError> {
    serde_json::from_str(text).map_err(StoreError::new)
}
