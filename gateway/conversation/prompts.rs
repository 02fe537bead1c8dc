//! The user's prompts in a request, the keys of their reviews, and the edits that those call for.

use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::key::Key;
use super::steps::{KeyCounts, Position, StepRange, piece_at, pieces_in, pieces_of};
use crate::agents::{Caller, Profile};
use crate::event::Id;
use crate::wire::Api;
use crate::wire::history::{Kind, Message, Piece, Request, joined_text, texts};

/// One piece of text that the user typed, or that stands for a compacted history.
#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    pub position: Position,
    pub is_summary: bool,
    /// The model has not answered it yet.
    pub is_latest: bool,
    /// The model's own reply comes straight after it, so the provider has had it.
    pub was_sent: bool,
    pub keys: PromptKeys,
}

#[derive(Clone, Copy, Debug)]
pub struct PromptKeys {
    /// The same words are another prompt in another session, or after another reply.
    pub own: Key,
    /// For a fork, which has the history under another session.
    pub shared: Key,
    /// By its words alone, so that a blocked prompt stays out of a history that the agent has rewritten.
    pub blocked: Key,
    /// Where a review that a preview has called for waits for the turn.
    pub ahead: Key,
}

/// What the hooks made of one prompt. These are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PromptReview {
    /// What the hooks for a start have added, if they ran with this prompt.
    pub opening: Option<Vec<String>>,
    pub context: Vec<String>,
    /// The reason, which is for the user alone.
    pub block: Option<String>,
    /// A digest of the hooks that made it.
    pub hooks: String,
    /// After this Unix time, an equal request is a new one and no retry.
    pub until: Option<u64>,
    /// The round that it followed, where the request does not show that.
    pub after: Option<Id>,
}

#[derive(Debug)]
pub struct PromptRecords {
    pub prompt: Prompt,
    pub review: Option<PromptReview>,
    /// The review is another session's, and may be replaced there.
    pub is_borrowed: bool,
    pub has_namesake: bool,
    pub was_blocked_before: bool,
    pub ahead: Option<PromptReview>,
}

/// The prompts of one step.
#[derive(Default)]
pub struct StepPrompts {
    /// Who has answered the prompts of the steps before.
    answer: Option<Answer>,
    /// Each with its key as that is before its order is added.
    prompts: Box<[(Prompt, Key)]>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Answer {
    Model,
    Gateway,
}

impl PromptReview {
    fn additions(&self) -> impl Iterator<Item = &str> {
        self.opening.iter().flatten().chain(&self.context).map(String::as_str)
    }
}

impl Prompt {
    /// Without what the agent has added to it.
    pub fn text(&self, caller: &Caller, request: &Request<'_>) -> String {
        typed(caller, piece_at(&request.messages, self.position)).unwrap_or_default()
    }

    /// As it was sent, with the agent's additions.
    pub fn bytes(&self, request: &Request<'_>) -> usize {
        piece_at(&request.messages, self.position).json.view().raw().len()
    }
}

impl StepPrompts {
    pub fn unordered_keys(&self) -> impl Iterator<Item = Key> {
        self.prompts.iter().map(|(_, key)| *key)
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(&*self.prompts)
    }
}

/// `earlier` counts the prompts of the steps before this one.
pub fn read_prompts(
    request: &Request<'_>,
    step: &StepRange,
    principal: &str,
    chain: &str,
    caller: &Caller,
    earlier: &KeyCounts,
) -> StepPrompts {
    let (messages, reply) = (&request.messages, &request.messages[step.model.clone()]);
    // At the very end, the model's side is only the start of a reply.
    let is_answer = !step.agent.is_empty()
        && reply.iter().any(|message| message.has(Kind::Text) || message.has(Kind::Call));
    let answer = is_answer.then(|| match pieces_of(Kind::Text, reply).next() {
        Some((_, piece)) if piece.json.view().raw().contains("toolgate") => Answer::Gateway,
        _ => Answer::Model,
    });
    let (mut follows, mut counts) = (None, KeyCounts::default());
    let read = |(position, piece): (Position, &Piece<'_>)| {
        let text = messages[position.0].is_users().then(|| typed(caller, piece))??;
        let follows =
            *follows.get_or_insert_with(|| Fingerprint::of_reply(request.api, principal, &[], reply));
        let words = Key::builder("blocked", principal).with(&text).finish();
        let place = Key::builder("prompt", principal).with(words).with(follows).with(chain);
        let unordered = place.clone().finish();
        let place = place.with((earlier.get(unordered) + counts.add(unordered)).to_string());
        let keys = PromptKeys {
            own: place.clone().with(&caller.session).with(&caller.agent_id).finish(),
            shared: place.finish(),
            ahead: Key::builder("prompt", principal).with(words).finish(),
            blocked: words,
        };
        let is_summary = caller.profile.is_summary(&text);
        Some((Prompt { position, is_summary, is_latest: false, was_sent: false, keys }, unordered))
    };
    StepPrompts { answer, prompts: pieces_in(Kind::Text, messages, &step.agent).filter_map(read).collect() }
}

/// The prompts of a history, with what its later steps show of each.
pub fn all_prompts<'s>(steps: impl IntoIterator<Item = &'s StepPrompts>) -> Vec<Prompt> {
    let (mut found, mut answered) = (Vec::<Prompt>::new(), 0);
    for step in steps {
        if let Some(answer) = step.answer {
            found[answered..].last_mut().into_iter().for_each(|last| last.was_sent = answer == Answer::Model);
            answered = found.len();
        }
        for (prompt, _) in &step.prompts {
            found.push(*prompt);
            answered = if prompt.is_summary { found.len() } else { answered };
        }
    }
    found[answered..].iter_mut().for_each(|prompt| prompt.is_latest = true);
    found
}

fn typed(caller: &Caller, piece: &Piece<'_>) -> Option<String> {
    let blocks: Vec<_> = texts(piece.json.view()).into_iter().map(|text| text.text()).collect();
    let typed: Vec<_> =
        blocks.iter().map(|text| caller.profile.typed(text)).filter(|text| !text.is_empty()).collect();
    // A sub-agent's task may be hidden, and what its start adds needs a place all the same.
    let text = if typed.is_empty() && caller.parent.is_some() { blocks.concat() } else { typed.join("\n") };
    (!text.is_empty()).then_some(text)
}

impl PromptRecords {
    pub fn is_edited(&self) -> bool {
        self.review
            .as_ref()
            .is_some_and(|review| review.block.is_some() || review.additions().next().is_some())
    }

    pub fn is_blocked(&self) -> bool {
        self.review.as_ref().is_some_and(|review| review.block.is_some())
    }
}

/// Takes the blocked prompts out, and puts each addition after its prompt.
pub fn edit(api: Api, profile: &Profile, messages: &mut [Message<'_>], prompts: &[PromptRecords]) {
    for group in prompts.chunk_by(|one, other| one.prompt.position.0 == other.prompt.position.0) {
        let message = &mut messages[group[0].prompt.position.0];
        for (within, review) in
            group.iter().rev().filter_map(|own| Some((own.prompt.position.1, own.review.as_ref()?)))
        {
            let added: Vec<_> = review.additions().collect();
            if !added.is_empty() {
                message
                    .pieces_mut()
                    .insert(within + 1, Piece::new(Kind::Text, api.prompt(&added.join("\n\n"))));
            }
            if review.block.is_some() {
                message.pieces_mut().remove(within);
            }
        }
        // Its images and its expansion go with it.
        if group.iter().all(PromptRecords::is_blocked) && !message.has(Kind::Result) {
            message
                .pieces_mut()
                .retain(|piece| piece.kind != Kind::Other && !profile.is_expansion(&joined_text([piece])));
        }
    }
}
