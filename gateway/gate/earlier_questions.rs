//! The questions that an agent's earlier requests have asked, and that its retry may find on another replica. They are one state
//! record, which only a shared store has. No I/O.

use serde::{Deserialize, Serialize};

use super::plan::Plan;
use crate::approvals::earliest_usable_expiry;
use crate::conversation::{Key, StateValues, take_record};
use crate::event::Id;
use crate::store::Change;

/// Past that, the oldest are not found again.
const MAX_QUESTIONS: usize = 256;

#[derive(Default)]
pub(super) struct EarlierQuestions(Vec<Asked>);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Asked {
    /// A digest of all that an answer is about.
    pub subject: String,
    pub id: Id,
    pub reference: Id,
    pub expires: String,
}

impl EarlierQuestions {
    pub fn key(plan: &Plan) -> Key {
        Key::builder("questions", &plan.who.principal)
            .with(&plan.who.session)
            .with(&plan.who.sub_agent)
            .finish()
    }

    pub fn take(found: &mut StateValues, key: Option<Key>) -> Self {
        let mut all: Vec<Asked> = key.and_then(|key| take_record(found, key)).unwrap_or_default();
        all.retain(|own| own.expires >= earliest_usable_expiry());
        Self(all)
    }

    pub fn about(&self, subject: &str) -> Option<Asked> {
        self.0.iter().rfind(|own| own.subject == subject).cloned()
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        self.0.iter().map(|own| own.id)
    }

    pub fn add(&mut self, asked: Asked) {
        self.0.push(asked);
        self.0.drain(..self.0.len().saturating_sub(MAX_QUESTIONS));
    }

    pub fn remove(&mut self, id: Id) {
        self.0.retain(|own| own.id != id);
    }

    /// The change that stores them as they are now.
    pub fn stored(&self, plan: &Plan) -> Change {
        match self.0.is_empty() {
            true => Change::Forget(Self::key(plan)),
            false => Change::Remember(plan.state(Self::key(plan), &self.0)),
        }
    }
}
