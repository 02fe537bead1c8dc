//! What the provider saw of one round, where the agent saw something else. These are stored.

use serde::{Deserialize, Serialize};

use super::key::Key;
use super::steps::calls_in;
use crate::event::Id;
use crate::json::JsonBuf;
use crate::templates::template;
use crate::wire::Api;
use crate::wire::reply::Call;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchange {
    pub api: String,
    /// The model's entries that the request ended with. The agent's copy runs on from them.
    pub lead: Vec<JsonBuf>,
    /// The model's message as the provider wrote it. Empty if the gateway wrote the whole reply.
    pub message: Vec<JsonBuf>,
    /// One for each call in `message`, and then one for each of `text_calls`.
    pub calls: Vec<CallOutcome>,
    /// The pieces for the calls that `message` has as text.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub text_calls: Vec<JsonBuf>,
    /// What a hook sent the model back to work with.
    pub follow_up: Option<String>,
    /// What the model is shown to have said after a halt.
    pub closing: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closing_reasoning: Option<JsonBuf>,
    /// The next round's reasoning, on an API where agents merge it with this round's.
    pub next_reasoning: Option<JsonBuf>,
    /// A question of this round timed out.
    pub unanswered: bool,
    /// While the agent's screen shows a question about the round: what the gate needs to go on from the answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<JsonBuf>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Refused {
        result: JsonBuf,
    },
    Released {
        /// Added to the call's result.
        note: Option<String>,
        /// The call that the agent got, if that was another.
        sent: Option<JsonBuf>,
    },
}

impl Exchange {
    pub fn key(principal: &str, reference: Id) -> Key {
        Key::builder("exchange", principal).with(reference.to_string()).finish()
    }

    pub fn empty(api: Api) -> Self {
        Self { api: api.name().to_owned(), ..Self::default() }
    }

    pub fn own_calls(&self, api: Api) -> Vec<Call> {
        calls_in(api, &self.message.iter().map(|entry| api.read_message(entry.view())).collect::<Vec<_>>())
    }

    /// For a history in which the agent never got the round's end.
    pub(super) fn cancel(&mut self, api: Api) {
        for (call, outcome) in self.own_calls(api).iter().zip(&mut self.calls) {
            if let CallOutcome::Released { .. } = outcome
                && let Some(result) = api.error_result(call.json.view(), &template!("cancelled"))
            {
                *outcome = CallOutcome::Refused { result };
            }
        }
        self.closing = None;
    }

    pub fn releases(&self) -> bool {
        self.calls.iter().any(|outcome| matches!(outcome, CallOutcome::Released { .. }))
    }

    /// The agent's own copy of the round is all that the provider needs.
    pub fn hides_nothing(&self) -> bool {
        self.closing.is_none()
            && self.follow_up.is_none()
            && self
                .calls
                .iter()
                .all(|outcome| matches!(outcome, CallOutcome::Released { note: None, sent: None }))
    }
}
