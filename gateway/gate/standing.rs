//! Where a request's conversation stands as to outside content, and the records that keep that. No I/O.

use std::sync::Arc;

use super::plan::Plan;
use crate::conversation::provenance::{Opening, SessionKeys, Voice, note_key};
use crate::policy::provenance::{Note, is_open_provider_tool};
use crate::store::{Change, StateRecord};
use crate::wire::reply::Round;

#[derive(Clone, Default)]
pub(super) struct Standing {
    /// It has read outside content.
    pub is_outside: bool,
    /// The session that has its notes, if that is not its own. A sub-agent or a fork has the first one's.
    pub borrowed_session: Option<Box<str>>,
    /// The store's notes of that session are this conversation's. Otherwise others with the same opening share them, so its
    /// history is read again when a call needs them.
    pub has_stored_notes: bool,
    /// The store has the project's set-up as it stood before the first outside content.
    pub has_stored_setup: bool,
    /// Those that go with the request's next commit.
    pub unstored: Option<Arc<[Note]>>,
    pub voice: Option<Arc<Voice>>,
    pub opening: Option<Arc<Opening>>,
}

impl Standing {
    pub fn session<'a>(&'a self, plan: &'a Plan) -> &'a str {
        self.borrowed_session.as_deref().unwrap_or(&plan.who.session)
    }

    pub fn note_provider_tools(&mut self, round: &Round) {
        self.is_outside |= round.provider_tools.iter().any(|tool| is_open_provider_tool(tool));
    }

    pub fn record_of(&self, plan: &Plan, note: &Note) -> StateRecord {
        let session = if note.is_lasting() { "" } else { self.session(plan) };
        StateRecord {
            session: session.to_owned(),
            ..plan.state(note_key(&plan.who.principal, session, note), note)
        }
    }

    /// They tell later requests of the session that it has read outside content.
    pub fn outside_marks(&self, plan: &Plan) -> Vec<Change> {
        let session = self.session(plan);
        let sessions = self.borrowed_session.as_deref().into_iter().chain([plan.who.session.as_str()]);
        let keys = sessions.map(|own| SessionKeys::new(&plan.who.principal, own, "").outside);
        keys.map(|key| Change::RememberFirst(plan.state(key, &session))).collect()
    }
}
