//! A history's steps: the keys under which a summary of them may be stored, and where they can be parted.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::transcript::entries;
use crate::cache::Fact;
use crate::conversation::key::Key;
use crate::conversation::steps::{StepRange, step_ranges};
use crate::policy::hashing::PartHasher;
use crate::wire::history::{Kind, Message, Request};
use crate::wire::summary::{provider_tool_ids, text_bytes};

pub struct Timeline<'r> {
    pub request: &'r Request<'r>,
    /// Those in which the model has done more than reason, and that the agent has answered. So dropping the reasoning
    /// changes no step's number.
    steps: Vec<StepRange>,
}

/// How far a history had come when a summary was made. The summary holds for every history that goes on from there, so a
/// fork from an earlier point still gets what the provider had at that point.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stage {
    pub steps: usize,
    /// The agent's part of the last step counts too. Usually it does not, since a retry may bring it back changed.
    pub is_whole: bool,
}

/// Of what a summary's request shows of a message. That leaves out ids, reasoning, cache marks and the order of keys.
struct Content(Option<[u8; 32]>);

impl<'r> Timeline<'r> {
    pub fn of(request: &'r Request<'r>) -> Self {
        let acts = |message: &Message<'_>| message.pieces().iter().any(|piece| piece.kind != Kind::Reasoning);
        let mut steps = step_ranges(&request.messages);
        steps.retain(|step| !step.agent.is_empty() && request.messages[step.model.clone()].iter().any(acts));
        Self { request, steps }
    }

    pub fn step_count(&self) -> usize {
        self.steps.len()
    }

    /// How many messages the opening and the first `count` steps have.
    pub fn end_of(&self, count: usize) -> usize {
        let last = || self.steps.last().map_or(self.request.messages.len(), |step| step.agent.end);
        self.steps.get(count).map_or_else(last, |next| next.model.start)
    }

    pub fn messages_of(&self, steps: Range<usize>) -> &'r [Message<'r>] {
        &self.request.messages[self.end_of(steps.start)..self.end_of(steps.end)]
    }

    pub fn bytes_of(&self, steps: Range<usize>) -> usize {
        self.messages_of(steps).iter().map(|message| text_bytes(message.source)).sum()
    }

    /// Two for the opening and for each step, in order.
    pub fn keys(&self, principal: &str) -> Vec<(Stage, Key)> {
        let Request { api, cache, messages, .. } = self.request;
        let (mut so_far, mut read) = (Key::builder("summary", principal).with(api.name()), 0);
        let mut keys = Vec::new();
        for steps in 0..=self.steps.len() {
            let whole = self.end_of(steps);
            let model = steps.checked_sub(1).map_or(whole, |last| self.steps[last].model.end);
            for (is_whole, end) in [(false, model), (true, whole)] {
                for message in &messages[std::mem::replace(&mut read, end)..end] {
                    let content = cache.get_or_insert_with(message.digest(cache), || {
                        let entries = entries(*api, message);
                        let all = entries.iter().flat_map(|entry| [entry.from, &entry.text]);
                        Content(
                            (!entries.is_empty())
                                .then(|| all.fold(PartHasher::default(), PartHasher::with).finish()),
                        )
                    });
                    so_far = content.0.into_iter().fold(so_far, |key, digest| key.with(digest));
                }
                so_far = so_far.with([u8::from(is_whole)]);
                keys.push((Stage { steps, is_whole }, so_far.clone().finish()));
            }
        }
        keys
    }

    /// How many steps to summarise, more than `replaced`, so that the others have at most `kept_bytes`. The last step
    /// stays whatever its size, and no call is parted from its result.
    pub fn cut(&self, replaced: usize, kept_bytes: usize) -> Option<usize> {
        let (is_tied, mut bytes, mut found) = (self.ties(), 0, None);
        for count in (replaced + 1..self.steps.len()).rev() {
            bytes += self.bytes_of(count..count + 1);
            if bytes > kept_bytes && found.is_some() {
                break;
            }
            found = Some(count).filter(|count| !is_tied[*count]).or(found);
        }
        found
    }

    /// Whether the last step may be summarised too: it ends with results, and with nothing that the user has written.
    pub fn can_summarise_all(&self) -> bool {
        self.steps.last().is_some_and(|step| {
            let rest = &self.request.messages[step.agent.start..];
            !self.ties()[self.steps.len()]
                && rest.iter().any(|message| message.has(Kind::Result))
                && rest.iter().all(|message| !message.is_users() || !message.has(Kind::Text))
        })
    }

    /// For each number of steps, whether a call among so many has its result after them, or has yet to get it.
    fn ties(&self) -> Vec<bool> {
        let (api, mut called_in) = (self.request.api, HashMap::<Cow<'_, str>, usize>::new());
        // For each step, the last one that it needs.
        let mut reach: Vec<_> = (0..self.steps.len()).collect();
        let mut waiting = HashMap::new();
        for number in 0..self.steps.len() {
            for message in self.messages_of(number..number + 1) {
                let tools = api.waiting_provider_tools(message.source);
                waiting.extend(tools.iter().map(|tool| (tool.view().get("id").text().into_owned(), number)));
                for piece in message.pieces() {
                    let [own, answered] = match piece.kind {
                        Kind::Call => [api.call(piece.json.view()).id.into(), "".into()],
                        Kind::Result => ["".into(), api.result(piece.json.view()).call_id],
                        _ => provider_tool_ids(piece).unwrap_or_default(),
                    };
                    waiting.remove(&*answered);
                    called_in.get(&answered).inspect(|step| reach[**step] = number);
                    called_in.extend((!own.is_empty()).then_some((own, number)));
                }
            }
        }
        waiting.into_values().for_each(|step| reach[step] = usize::MAX);
        let tied = reach.into_iter().enumerate().scan(0, |furthest, (number, reach)| {
            *furthest = reach.max(*furthest);
            Some(*furthest > number)
        });
        [false].into_iter().chain(tied).collect()
    }
}

impl Fact for Content {
    fn heap_bytes(&self) -> usize {
        0
    }
}
