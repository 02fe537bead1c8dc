//! What a `toolgate run` follows for its person: the questions that wait outside the agent's screen, and a summary.

use std::time::Duration;

use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};

use super::plan::Plan;
use super::record::Journal;
use super::sandbox_refusal::Refusal;
use crate::approvals;
use crate::conversation::Key;
use crate::event::Id;
use crate::store::{Change, Store, StoreError};

const MAX_REMEMBERED_RUNS: usize = 1024;
const MAX_REFUSALS: usize = 12;
/// A shared store cannot say when it changes, and every run of a team is looking.
const LEAST_PAUSE: Duration = Duration::from_secs(1);

/// The random id by which a run's requests are known.
#[derive(Clone, Copy, Debug)]
pub struct RunWatch(pub Id);

/// A question as a notification tells of it. The model has written none of this.
#[derive(Debug, Serialize, Deserialize)]
pub struct WaitingQuestion {
    pub id: Id,
    pub is_from_sub_agent: bool,
    pub rule: Option<String>,
    /// Its page in the console.
    pub url: String,
}

/// What `run` tells once its agent has exited.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RunSummary {
    /// The latest of its main agent.
    pub session: Option<String>,
    pub refusals: Vec<Refusal>,
}

/// What the store has for each run, so that a request need not read it.
pub(super) struct RunRecords {
    sessions: Cache<Key, String>,
    refusals: Cache<Key, Vec<Refusal>>,
}

impl RunWatch {
    /// The id follows, and then `/questions` or `/summary`.
    pub const PATH: &str = "/~toolgate/watch/";
    pub const HEADER: &str = "x-toolgate-watch";
    /// With the id after it, this can start a request's path in the header's place.
    pub const PREFIX: &str = "/~watch-";

    /// The id, and the rest of the path.
    pub fn split_path(path: &str) -> Option<(&str, &str)> {
        let marked = path.strip_prefix(Self::PREFIX)?;
        marked.find('/').map(|end| marked.split_at(end))
    }

    /// Of nested runs, the innermost comes last.
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let stated = plan.headers.get_all(Self::HEADER).iter().next_back()?.to_str().ok()?;
        stated.rsplit(',').next()?.trim().parse().ok().map(Self)
    }

    /// Waits until the run has a question that was opened after `known`, or at all if that has been answered.
    /// Returns all that wait, oldest first.
    pub async fn next_questions(
        self,
        store: &Store,
        (principal, console): (&str, &str),
        known: Option<Id>,
    ) -> Result<Vec<WaitingQuestion>, StoreError> {
        loop {
            let (news, mut questions) = (store.changed(), approvals::waiting(store).await?);
            questions.retain(|question| question.run == Some(self.0) && question.principal == principal);
            if questions.last().is_some_and(|last| Some(last.id) != known) {
                let told = questions.into_iter().map(|question| WaitingQuestion {
                    id: question.id,
                    is_from_sub_agent: question.parent.is_some(),
                    rule: question.rule,
                    url: format!("{console}/questions/{}", question.id),
                });
                return Ok(told.collect());
            }
            tokio::join!(news, tokio::time::sleep(LEAST_PAUSE));
        }
    }

    pub async fn summary(
        self,
        store: &Store,
        principal: &str,
        agent: &str,
    ) -> Result<RunSummary, StoreError> {
        // Writes keep their order, so this waits for the records of requests that have just ended.
        store.commit(Vec::new()).await?;
        let (session, refusals) = (self.session_key(principal, agent), self.refusals_key(principal));
        let records = store.recall(vec![session, refusals]).await?;
        let value = |key| records.iter().find(|record| record.key == key).map_or("", |record| &record.value);
        Ok(RunSummary {
            session: serde_json::from_str(value(session)).ok(),
            refusals: serde_json::from_str(value(refusals)).unwrap_or_default(),
        })
    }

    fn session_key(self, principal: &str, agent: &str) -> Key {
        Key::builder("run-session", principal).with(self.0.as_str()).with(agent).finish()
    }

    fn refusals_key(self, principal: &str) -> Key {
        Key::builder("run-refusals", principal).with(self.0.as_str()).finish()
    }
}

impl Default for RunRecords {
    fn default() -> Self {
        Self { sessions: Cache::new(MAX_REMEMBERED_RUNS), refusals: Cache::new(MAX_REMEMBERED_RUNS) }
    }
}

impl RunRecords {
    /// Adds a request to its run's summary, with the `refusals` that its last step has met.
    pub fn note(&self, journal: &Journal, refusals: &[Refusal]) {
        let plan = journal.plan();
        let (Some(run), Plan { caller, who, .. }) = (RunWatch::of(plan), &**plan) else { return };
        if caller.has_session && caller.parent.is_none() && !caller.is_side_request() {
            let key = run.session_key(&who.principal, &who.agent);
            if self.sessions.get(&key).as_ref() != Some(&caller.session) {
                self.sessions.insert(key, caller.session.clone());
                journal.add([Change::Remember(plan.state(key, &caller.session))]);
            }
        }
        if !refusals.is_empty() {
            let key = run.refusals_key(&who.principal);
            let mut all = self.refusals.get(&key).unwrap_or_default();
            for refusal in refusals {
                all.extend((all.len() < MAX_REFUSALS && !all.contains(refusal)).then(|| refusal.clone()));
            }
            journal.add([Change::Remember(plan.state(key, &all))]);
            self.refusals.insert(key, all);
        }
    }
}
