//! The start of a history: all that comes before the model's first message.

use std::sync::Arc;

use super::keys::author_keys;
use crate::agents::Profile;
use crate::cache::Fact;
use crate::conversation::key::Key;
use crate::conversation::steps::{Position, pieces_of};
use crate::json::Json;
use crate::wire::history::{Kind, Message, Request, Side, texts};

const LINES_PER_PROMPT: usize = 24;
const MAX_PROMPTS: usize = 8;

/// Its texts in the user's role. Any of them may be a summary, or the task of a sub-agent.
pub struct Opening {
    /// Where it would be marked that a model has written one of them.
    pub author_keys: Vec<(Key, Position)>,
    pub has_summary: bool,
}

impl Opening {
    pub fn of(request: &Request<'_>, principal: &str, profile: &Profile) -> Arc<Self> {
        let (cache, messages) = (request.cache.within([profile.serial]), messages(request));
        let digest = cache.join_all(messages.iter().map(|message| message.digest(&cache)));
        cache.get_or_insert_with(digest, || {
            let pieces = pieces_of(Kind::Text, messages).filter(|((at, _), _)| messages[*at].is_users());
            let typed = pieces.flat_map(|(position, piece)| {
                texts(piece.json.view()).into_iter().map(move |text| (position, profile.typed(&text.text())))
            });
            let mut opening = Self { author_keys: Vec::new(), has_summary: false };
            for (position, text) in typed.filter(|(_, text)| !text.is_empty()).take(MAX_PROMPTS) {
                opening.has_summary |= profile.may_be_summary(&text);
                let keys = author_keys(principal, &text, LINES_PER_PROMPT);
                opening.author_keys.extend(keys.into_iter().map(|key| (key, position)));
            }
            opening
        })
    }
}

impl Fact for Opening {
    fn heap_bytes(&self) -> usize {
        self.author_keys.capacity() * size_of::<(Key, Position)>()
    }
}

/// The system prompt, and the project's instructions where the agent puts those in the user's role.
pub fn setup_text(request: &Request<'_>, profile: &Profile) -> String {
    let read = |text: Json<'_>| profile.unquoted(text.text().into_owned());
    let mut all: Vec<_> = texts(request.outline.system).into_iter().map(read).collect();
    for message in messages(request) {
        let own = pieces_of(Kind::Text, [message]).flat_map(|(_, piece)| texts(piece.json.view()));
        for text in own.map(read) {
            if message.is_users() {
                all.extend(profile.project_instructions(&text).map(str::to_owned));
            } else {
                all.push(text);
            }
        }
    }
    all.join("\n")
}

/// None where the provider holds the start.
pub(super) fn messages<'r>(request: &'r Request<'r>) -> &'r [Message<'r>] {
    let is_opening =
        |message: &&Message<'_>| message.side == Side::Agent && request.outline.chain_id().is_empty();
    &request.messages[..request.messages.iter().take_while(is_opening).count()]
}
