//! What the wire has to know of an agent that runs what it finds in the model's text.

use serde_json::Value;

use super::input::Input;

/// How one request's agent finds calls in a reply. Each method takes the reply's text from its very start.
pub trait TextSyntax: Send + Sync + std::fmt::Debug {
    /// Whether all that the agent would run is known.
    fn is_readable(&self) -> bool;

    /// The start of the reply, where the request ends with one.
    fn lead(&self) -> &str;

    /// Where a call may start. Nothing before `from` has been found to be the start of one.
    fn start(&self, text: &str, from: usize) -> Start;

    /// The calls in the whole text, and then those in each text that the agent may make of it first.
    fn readings(&self, text: &str) -> Vec<Vec<TextCall>>;

    /// A text in which the agent finds this call.
    fn write(&self, call: &TextCall) -> Option<String>;

    /// The text with nothing left in it that starts a call.
    fn defused(&self, text: &str) -> String;

    /// Whether the agent may take streamed reasoning for text.
    fn reads_reasoning(&self) -> bool;

    /// The calls of an earlier message, if the agent sends their results back as text.
    fn earlier_calls(&self, text: &str) -> Vec<TextCall>;

    /// For a text in the user's role.
    fn is_result(&self, text: &str) -> bool;

    /// Whether such a result is of the kind that this call gets.
    fn answers(&self, result: &str, call: &TextCall) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// More text will tell whether one starts here. It is the text's length if nothing is in doubt.
    Perhaps(usize),
    /// Only the whole reply will tell.
    Marked(usize),
}

#[derive(Clone, Debug)]
pub struct TextCall {
    pub name: String,
    pub input: Input,
    /// Which of the syntax's forms it has.
    pub form: usize,
}

/// The agent would do the same for both.
impl PartialEq for TextCall {
    fn eq(&self, other: &Self) -> bool {
        let value = |input: &Input| serde_json::from_str::<Value>(input.as_object()?.raw()).ok();
        self.name == other.name
            && (self.input == other.input
                || value(&self.input).is_some_and(|own| Some(own) == value(&other.input)))
    }
}
