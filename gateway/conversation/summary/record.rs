//! A stored summary, and the history in which it takes the place of the older steps.

use serde::{Deserialize, Serialize};

use super::timeline::Timeline;
use super::transcript::is_instruction;
use crate::conversation::expand::drop_reasoning;
use crate::json::JsonBuf;
use crate::wire::history::{Kind, Message, Piece, Request, Side};

/// Of the system messages among the summarised steps. Some agents add one at every step.
const KEPT_INSTRUCTIONS: usize = 8;

/// It has its texts whole, so that no later change of a template changes what the provider gets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    /// How many steps it stands for, from the first on.
    pub replaced: usize,
    /// How many steps the history had when it was made.
    pub seen: usize,
    /// The model's own words.
    pub text: String,
    /// What follows them: the files of those steps.
    pub files: String,
    /// What the user's role says next.
    pub prompt: String,
}

impl Summary {
    /// The body with the opening, the summary and the later steps. `None` for a history that is too short to be its own.
    ///
    /// The summary is in the model's role. So the roles alternate, the task keeps its bytes, and nothing that a tool has
    /// returned comes back as the user's word.
    pub fn apply(&self, request: &Request<'_>) -> Option<JsonBuf> {
        let (api, all, timeline) = (request.api, &request.messages, Timeline::of(request));
        if self.replaced > self.seen || self.seen > timeline.step_count() {
            return None;
        }
        let [opening, replaced, seen] = [0, self.replaced, self.seen].map(|steps| timeline.end_of(steps));
        let reasoning =
            api.closing_reasoning(request.sent(), &[]).map(|own| Piece::new(Kind::Reasoning, own));
        let text = Piece::new(Kind::Text, api.text(&[self.text.as_str(), &self.files].concat()));
        let mut messages = all[..opening].to_vec();
        messages.push(Message::new(Side::Model, reasoning.into_iter().chain([text]).collect()));
        messages.push(Message::new(Side::Agent, vec![Piece::new(Kind::Text, api.prompt(&self.prompt))]));
        let instructions: Vec<_> = all[opening..replaced].iter().filter(|own| is_instruction(own)).collect();
        messages.extend(instructions.into_iter().rev().take(KEPT_INSTRUCTIONS).rev().cloned());
        let kept = messages.len();
        messages.extend_from_slice(&all[replaced..]);
        // Its signature covers the steps that are gone. Later reasoning is made with the summary, and stays.
        if api.binds_reasoning() {
            drop_reasoning(api, &mut messages[kept..kept + seen - replaced]);
        }
        api.mend(all, &mut messages);
        Some(request.with_messages(&messages))
    }
}
