//! The keys of the records that tell where things came from.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::conversation::key::Key;
use crate::policy::provenance::Note;

/// The kind of a note's record. These alone are also found by their session.
pub const NOTE_KIND: &str = "provenance";
/// Anybody might write a shorter line.
const SHORTEST_LINE: usize = 24;

/// The marks of one session.
#[derive(Clone, Copy)]
pub struct SessionKeys {
    /// It has read outside content. The value is the session that has its notes.
    pub outside: Key,
    /// The project's set-up has been noted as it stood before that.
    pub setup: Key,
    /// So has the system prompt of this agent of the session.
    pub agents_setup: Key,
}

/// A model has written a line, which may come back in the user's role.
#[derive(Serialize, Deserialize)]
pub struct AuthorMark {
    /// The one that has the notes of the model's conversation.
    pub session: String,
    /// It is the task of a sub-agent, and not a summary.
    pub is_task: bool,
}

impl SessionKeys {
    pub fn new(principal: &str, session: &str, agent_id: &str) -> Self {
        let setup = Key::builder("setup", principal).with(session);
        Self {
            outside: Key::builder("outside", principal).with(session).finish(),
            agents_setup: setup.clone().with(agent_id).finish(),
            setup: setup.finish(),
        }
    }
}

/// By its content, so that storing it again changes nothing. A prompt stays as certain as it was at first.
pub fn note_key(principal: &str, session: &str, note: &Note) -> Key {
    let content = match note {
        Note::Prompt { terms, .. } => serde_json::to_string(terms),
        note => serde_json::to_string(note),
    };
    Key::builder(NOTE_KIND, principal).with(session).with(content.unwrap_or_default()).finish()
}

/// Of a text's longest lines. Agents wrap a summary in text of their own, and leave parts of it out.
pub fn author_keys(principal: &str, text: &str, count: usize) -> Vec<Key> {
    let mut lines: Vec<_> =
        Note::readable(text).lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE).collect();
    lines.sort_by_key(|line| Reverse(line.len()));
    lines.into_iter().take(count).map(|line| Key::builder("author", principal).with(line).finish()).collect()
}
