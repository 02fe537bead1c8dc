//! A reply's text as the agent will have it, and how much of that can go on.
//!
//! The agent reads all rounds and notices as one text, so every check is made on that. It never holds a call but those
//! that have been released.

use std::ops::Range;
use std::sync::Arc;

use crate::templates::template;
use crate::wire::limits::{MAX_CALLS, MAX_HELD_BYTES, Unreadable};
use crate::wire::text_syntax::{Start, TextCall, TextSyntax};

pub(super) struct ReplyText {
    syntax: Arc<dyn TextSyntax>,
    /// What the agent has had, and then what is held.
    text: String,
    sent: usize,
    /// Up to here, nothing starts a call.
    free: usize,
    is_marked: bool,
    round_start: usize,
    /// Those of the lead, which an earlier reply has released.
    earlier: Vec<TextCall>,
    /// `None` until the response has ended.
    calls: Option<Vec<TextCall>>,
    /// `None` once no more of it may go on.
    reasoning: Option<String>,
}

impl ReplyText {
    pub fn new(syntax: Arc<dyn TextSyntax>) -> Self {
        let text = syntax.lead().to_owned();
        let mut own = Self {
            earlier: if text.is_empty() { Vec::new() } else { syntax.readings(&text).concat() },
            reasoning: Some(String::new()),
            sent: text.len(),
            free: 0,
            is_marked: false,
            round_start: 0,
            calls: None,
            syntax,
            text,
        };
        own.next_round();
        own
    }

    /// Drops what is held.
    pub fn next_round(&mut self) {
        self.text.truncate(self.sent);
        (self.free, self.round_start, self.calls) = (self.sent, self.sent, None);
        self.is_marked = self.sent > 0 && matches!(self.syntax.start(&self.text, 0), Start::Marked(_));
    }

    pub fn add(&mut self, text: &str) -> Result<Range<usize>, Unreadable> {
        let start = self.text.len();
        self.text.push_str(text);
        if !self.is_marked {
            let found = self.syntax.start(&self.text, self.free);
            let (Start::Perhaps(at) | Start::Marked(at)) = found;
            (self.free, self.is_marked) = (self.free.max(at), matches!(found, Start::Marked(_)));
        }
        if self.text.len() - self.free > MAX_HELD_BYTES {
            Err(Unreadable::TooLarge)
        } else {
            Ok(start..self.text.len())
        }
    }

    /// Where this round has had the text before.
    pub fn find(&self, text: &str) -> Option<Range<usize>> {
        let start = self.round_start + self.text[self.round_start..].rfind(text)?;
        Some(start..start + text.len())
    }

    /// Whether this piece of reasoning may go on. An agent that mixes it into the text gets none from where a call may
    /// start, and none after the first text.
    pub fn lets_reasoning_pass(&mut self, piece: &str) -> bool {
        if !self.syntax.reads_reasoning() {
            return true;
        }
        self.reasoning.take_if(|reasoning| {
            let from = reasoning.len();
            reasoning.push_str(piece);
            !self.text.is_empty() || matches!(self.syntax.start(reasoning, from), Start::Marked(_))
        });
        self.reasoning.is_some()
    }

    pub fn free(&self) -> usize {
        self.free
    }

    pub fn is_marked(&self) -> bool {
        self.is_marked
    }

    pub fn len(&self) -> usize {
        self.text.len()
    }

    /// The text before `end` that can go on, and has not yet.
    pub fn send(&mut self, end: usize) -> &str {
        let start = self.sent;
        self.sent = start.max(end.min(self.free));
        &self.text[start..self.sent]
    }

    /// As much of `range` as the agent has had.
    pub fn sent(&self, range: &Range<usize>) -> &str {
        &self.text[range.start.min(self.sent)..range.end.min(self.sent)]
    }

    /// `written` is the text of the model's message. Returns its calls, each with whether it is cut off.
    pub fn end(&mut self, written: &str, is_finished: bool) -> Result<Vec<(&TextCall, bool)>, Unreadable> {
        let is_as_streamed = written == &self.text[self.round_start..];
        if !is_as_streamed && (self.is_marked || matches!(self.syntax.start(written, 0), Start::Marked(_))) {
            return Err(Unreadable::Malformed("its text may hold a call, and differs from its deltas"));
        }
        let mut readings = self.new_calls(&self.text);
        if readings.iter().any(|calls| calls.len() > MAX_CALLS) {
            return Err(Unreadable::TooMany);
        }
        // Where the agent could find other calls than the whole text has, it is given just those, written afresh.
        let is_other = |calls: &Vec<TextCall>| !calls.iter().all(|call| readings[0].contains(call));
        let chosen = readings.iter().rposition(is_other).unwrap_or(0);
        let going_on = (!is_finished).then(|| self.new_calls(&format!("{}x\nx\n", self.text)).concat());
        let calls = self.calls.insert(readings.swap_remove(chosen));
        Ok(calls
            .iter()
            .map(|call| (call, going_on.as_ref().is_some_and(|all| !all.contains(call))))
            .collect())
    }

    pub fn calls(&self) -> &[TextCall] {
        self.calls.as_deref().unwrap_or_default()
    }

    /// Before the gateway's own text: frees held text that has no call. Returns what has to be written in its place, if
    /// later text could make one of it.
    pub fn free_prose(&mut self) -> Option<String> {
        if self.calls.as_ref().is_none_or(|calls| !calls.is_empty()) {
            return None;
        }
        let defused = self.syntax.defused(&self.text[self.free..]);
        if defused == self.text[self.free..] {
            self.free = self.text.len();
            return None;
        }
        self.text.truncate(self.free);
        Some(defused)
    }

    /// Puts the gateway's own text before what is held, and returns it. `None` if the agent would run some of it.
    pub fn insert(&mut self, own: &str) -> Option<String> {
        let own = self.syntax.defused(own);
        if !self.has_only(&[&self.text[..self.sent], &own].concat(), &[]) {
            return None;
        }
        self.text.insert_str(self.sent, &own);
        (self.sent, self.free) = (self.sent + own.len(), self.free + own.len());
        Some(own)
    }

    /// Frees what is held if the agent will find just the `released` calls in it. If not, returns a text to write in its place.
    pub fn release(&mut self, released: &[TextCall]) -> Option<String> {
        let found = self.new_calls(&self.text);
        let has_all = released.iter().all(|call| found[0].contains(call));
        if self.calls.is_some() && has_all && found.iter().flatten().all(|call| released.contains(call)) {
            self.free = self.text.len();
            return None;
        }
        self.text.truncate(self.free);
        let written: Option<Vec<_>> = released.iter().map(|call| self.syntax.write(call)).collect();
        let written = written.map(|all| all.iter().map(|call| format!("\n{call}\n")).collect::<String>());
        let is_safe = |written: &String| self.has_only(&[&self.text, written.as_str()].concat(), released);
        let excuse = || Some(format!("\n\n{}\n", template!("unwritable"))).filter(is_safe);
        Some(written.filter(is_safe).or_else(excuse).unwrap_or_default())
    }

    fn has_only(&self, text: &str, allowed: &[TextCall]) -> bool {
        self.new_calls(text).iter().flatten().all(|call| allowed.contains(call))
    }

    fn new_calls(&self, text: &str) -> Vec<Vec<TextCall>> {
        let mut readings = self.syntax.readings(text);
        for calls in &mut readings {
            let known = calls.iter().take_while(|call| self.earlier.contains(call)).count();
            calls.drain(..known);
        }
        readings
    }
}
