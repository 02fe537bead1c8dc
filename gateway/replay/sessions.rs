//! What the sessions of a log have read, as far as their events tell, in bounded memory.

use std::collections::HashMap;

use crate::audit::Record;
use crate::policy::provenance::{Ledger, Note};

/// Past this, the sessions that have been quiet for longest are dropped. One that goes on is read again from the log.
const MAX_BYTES: usize = 8 << 20;
const MAX_SESSION_BYTES: usize = 2 << 20;

/// A principal, and the id of a session.
pub(super) type SessionId = (String, String);

#[derive(Default)]
pub(super) struct Sessions {
    all: HashMap<SessionId, SessionFacts>,
    bytes: usize,
    /// Some events have not been followed, or have been forgotten. So a session that is not here may have a past.
    pub has_gaps: bool,
}

#[derive(Default)]
pub(super) struct SessionFacts {
    /// It has no prompts and no text, as the log has none.
    pub ledger: Ledger,
    /// It has read outside content, by the sources of the candidate.
    pub is_outside: bool,
    /// The same by the sources that it was recorded under, as far as those are known.
    pub was_outside: bool,
    /// A verdict says so, although no earlier event shows a source. A fork's first session may have had it.
    pub has_unseen_source: bool,
    /// The gateway that recorded it has kept these facts itself.
    pub is_assessed: bool,
    /// Some notes did not fit.
    pub is_cut: bool,
    bytes: usize,
    /// The position of its latest event.
    last: u64,
}

pub(super) fn session_of(record: Record<'_>) -> SessionId {
    record.0.fields(["principal", "session"]).map(|field| field.text().into_owned()).into()
}

impl Sessions {
    pub fn take(&mut self, id: &SessionId) -> Option<SessionFacts> {
        self.all.remove(id).inspect(|facts| self.bytes -= size(id, facts))
    }

    pub fn put(&mut self, id: SessionId, facts: SessionFacts, position: u64) {
        self.bytes += size(&id, &facts);
        self.all.insert(id, SessionFacts { last: position, ..facts });
        while self.bytes > MAX_BYTES && self.all.len() > 1 {
            let mut positions: Vec<_> = self.all.values().map(|facts| facts.last).collect();
            let middle = *positions.select_nth_unstable(self.all.len() / 2).1;
            self.all.retain(|_, facts| facts.last >= middle);
            self.bytes = self.all.iter().map(|(id, facts)| size(id, facts)).sum();
            self.has_gaps = true;
        }
    }
}

impl SessionFacts {
    pub fn add(&mut self, note: Note) {
        if self.ledger.notes.contains(&note) {
            return;
        }
        // One of outside content has no passages here.
        let bytes = match &note {
            Note::Outside { source, .. } => size_of::<Note>() + 2 * source.label.len(),
            note => note.bytes(),
        };
        if self.bytes + bytes > MAX_SESSION_BYTES {
            self.is_cut = true;
        } else {
            self.bytes += bytes;
            self.ledger.notes.push(note);
        }
    }

    /// Takes in what a verdict says of its conversation, before its call is judged again.
    pub fn heed(&mut self, verdict: Record<'_>) {
        let [outside, assessments, session] = verdict.0.fields(["outside", "assessments", "session"]);
        // Conversations without a session id share one if they open alike, and this one has not read what the last did.
        if self.is_assessed
            && self.was_outside
            && !outside.is_true()
            && session.text().starts_with("opening-")
        {
            *self = Self { is_assessed: true, ..Self::default() };
        }
        self.is_assessed |= outside.exists() || assessments.exists();
        self.has_unseen_source |= outside.is_true() && !self.was_outside;
    }
}

fn size((principal, session): &SessionId, facts: &SessionFacts) -> usize {
    2 * size_of::<(SessionId, SessionFacts)>() + principal.len() + session.len() + facts.bytes
}
