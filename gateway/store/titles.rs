//! The titles of sessions. They come from prompts, which no event may hold, so each is a state record.

use std::collections::HashMap;

use super::changes::Change;
use super::state::StateRecord;
use crate::conversation::Key;
use crate::event::Who;

/// A session has a record for each.
#[derive(Clone, Copy)]
pub enum TitleSource {
    FirstPrompt,
    /// The agent has asked its model for one.
    Agent,
}

/// Those of one session.
pub struct Titles {
    pub first_prompt: Option<String>,
    pub agent: Option<String>,
}

/// The first of each source stays, until retention or a purge removes it.
pub fn title_record(who: &Who, source: TitleSource, title: &str) -> Change {
    Change::RememberFirst(StateRecord {
        key: key(&who.principal, &who.session, source),
        principal: who.principal.clone(),
        session: who.session.clone(),
        value: serde_json::Value::from(title).to_string(),
    })
}

pub(super) fn keys_of(principal: &str, session: &str) -> [Key; 2] {
    [TitleSource::FirstPrompt, TitleSource::Agent].map(|source| key(principal, session, source))
}

/// For each session's keys, what `records` have under them.
pub(super) fn found(keys: &[[Key; 2]], records: Vec<StateRecord>) -> Vec<Titles> {
    let values: HashMap<_, _> = records.into_iter().map(|record| (record.key, record.value)).collect();
    let text = |key: &Key| serde_json::from_str(values.get(key)?).ok();
    keys.iter().map(|[prompt, agent]| Titles { first_prompt: text(prompt), agent: text(agent) }).collect()
}

fn key(principal: &str, session: &str, source: TitleSource) -> Key {
    let source = match source {
        TitleSource::FirstPrompt => "prompt",
        TitleSource::Agent => "agent",
    };
    Key::builder("title", principal).with(session).with(source).finish()
}
