//! What an API's writer is asked to write. It is given no call but those that are released.

use std::sync::Arc;

use super::frames::Output;
use super::limits::Unreadable;
use super::reader::Form;
use super::round::{HeldCalls, KeepAlive};
use crate::json::{Json, JsonBuf};

/// Makes one valid reply of several responses: one opening, indexes that go on, and one ending.
pub trait Writer: Send {
    /// As the API's reader has them.
    type Label;
    type Ending;

    /// Whether a frame that passes can keep its bytes, in a reply that has this `form` so far.
    /// If it cannot, it is given to [`Writer::content`] next.
    fn pass(
        &mut self,
        label: &Self::Label,
        payload: Json<'_>,
        form: Form,
        out: &Output<'_>,
    ) -> Result<Form, Unreadable>;

    /// More frames like the last have kept their bytes, the latest with this number.
    fn passed_up_to(&mut self, _sequence: usize) {}

    fn content(&mut self, label: Self::Label, json: Json<'_>, out: &mut Output<'_>);

    /// Writes the content that was held for each choice, before a notice or another round.
    fn flush(&mut self, held: Vec<Release<Self::Label>>, out: &mut Output<'_>);

    fn notice(&mut self, choice: usize, id: &str, text: &str, out: &mut Output<'_>);

    /// Returns whether the provider's frames still fit after it.
    fn keep_alive(&mut self, style: KeepAlive, out: &mut Output<'_>) -> Form;

    fn next_round(&mut self) {}

    /// The reply may end with these calls, which no response of its own has brought.
    fn resume(&mut self, _held: Arc<HeldCalls>) {}

    /// Writes what was held for each choice, and an ending whose reason fits the released calls.
    fn finish(&mut self, held: Vec<Release<Self::Label>>, ending: Self::Ending, out: &mut Output<'_>);

    /// Writes the provider's error.
    fn error(&mut self, error: Json<'_>, out: &mut Output<'_>) {
        out.event("", error);
    }

    /// Writes the gateway's own.
    fn fail(&mut self, message: &str, out: &mut Output<'_>);

    /// The id under which the agent will know the reply, where a request can name one.
    fn reply_id(&self, _response_id: &str, _form: Form) -> String {
        String::new()
    }
}

/// What leaves the hold buffer for one choice, in the model's order.
#[derive(Debug, PartialEq, Eq)]
pub struct Release<L> {
    pub entries: Vec<Entry<L>>,
    /// The gateway has written a notice or left a call out, so the provider's reason for stopping no longer holds.
    pub taken_over: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Entry<L> {
    Content(L, JsonBuf),
    Call(JsonBuf),
}

impl<L> Default for Release<L> {
    fn default() -> Self {
        Self { entries: Vec::new(), taken_over: false }
    }
}

impl<L> Release<L> {
    pub fn calls(&self) -> impl Iterator<Item = Json<'_>> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::Call(call) => Some(call.view()),
            Entry::Content(..) => None,
        })
    }
}

impl<L> Entry<L> {
    pub fn into_json(self) -> JsonBuf {
        let (Self::Content(_, json) | Self::Call(json)) = self;
        json
    }
}
