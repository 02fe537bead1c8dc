//! Telling when an agent goes round without getting anywhere.

use serde::{Deserialize, Serialize};

use super::action::Part;
use super::budget::Budget;
use super::hashing::PartHasher;
use super::path::Place;
use super::pattern::{Pattern, Reading, Subject};
use crate::json::parse_to_compare;
use crate::json::room::serialize;

/// Of an input whose spacing and order of fields are left out of its signature.
const MAX_PARSED_BYTES: usize = 4 << 20;
const LONGEST_CYCLE: usize = 5;
/// From this many repeats on, the model is nudged.
pub const NUDGE_FROM: usize = 3;

#[derive(Debug)]
pub struct Loops {
    /// How many of the turn's last steps are looked at.
    pub window: usize,
    /// How often one step may occur among them, or one cycle come round.
    pub threshold: usize,
    pub nudges: bool,
    pub exempt: Vec<Pattern>,
}

impl Default for Loops {
    fn default() -> Self {
        Self { window: 10, threshold: 5, nudges: true, exempt: Vec::new() }
    }
}

/// A model response with its results, reduced to what makes it the same as another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Step {
    /// A digest of its calls.
    pub calls: String,
    /// A digest of their results. Without one, the step is like no other.
    pub results: Option<String>,
    /// A digest of its first error, with that call's tool.
    pub error: Option<String>,
    /// The first call's tool, to tell the user what repeated.
    pub tool: String,
    /// It waits for something, so what came before it may well be tried again.
    pub is_wait: bool,
}

#[derive(Debug)]
pub enum Finding<'a> {
    Repeat { tool: &'a str, count: usize },
    Cycle { steps: &'a [Step], rounds: usize },
    SameError { count: usize },
}

impl Step {
    fn is_same(&self, other: &Self) -> bool {
        self.results.is_some() && (&self.calls, &self.results) == (&other.calls, &other.results)
    }
}

pub fn sign<T: AsRef<[u8]>>(texts: impl IntoIterator<Item = T>) -> String {
    hex::encode(texts.into_iter().fold(PartHasher::default(), PartHasher::with).finish())
}

/// An input without its spacing, its order of fields and its free-text description.
pub fn essence(text: String) -> String {
    // No model writes that much, and the allocator would keep the room of the parsed copy.
    let parsed = (text.len() <= MAX_PARSED_BYTES).then(|| parse_to_compare(&text)).flatten();
    let Some(mut input) = parsed else { return text };
    drop(text);
    if let Some(fields) = input.as_object_mut() {
        fields.remove("description");
    }
    input.sort_all_objects();
    serialize(&input).expect("a value has only text keys")
}

impl Loops {
    /// How many of a turn's last steps can have a say.
    pub fn lookback(&self) -> usize {
        self.window.max(LONGEST_CYCLE * (self.threshold + 1))
    }

    pub fn exempts(&self, part: &Part, place: &Place, budget: &Budget) -> bool {
        let is_exempt = |subject: Subject<'_>| {
            self.exempt.iter().any(|pattern| pattern.matches(&subject, Reading::AsWritten))
        };
        let mut actions = part.actions.iter().filter(|action| !action.inferred);
        !self.exempt.is_empty()
            && actions.all(|action| is_exempt(Subject::within(part, action, place, budget)))
    }

    /// The loop that has to halt `turn`.
    pub fn find<'a>(&self, turn: &'a [Step]) -> Option<Finding<'a>> {
        let (steps, window) = self.recent(turn);
        let too_often = self.threshold + 1;
        window
            .iter()
            .rev()
            .find_map(|step| repeat(window, step, too_often))
            .or_else(|| cycle(steps, too_often))
    }

    /// What the model should hear with the last step of `turn`.
    pub fn nudge<'a>(&self, turn: &'a [Step]) -> Option<Finding<'a>> {
        let (steps, window) = self.recent(turn);
        let last = window.last().filter(|_| self.nudges)?;
        let same_error = || {
            let failed = || window.iter().filter(|step| step.error.is_some() && step.error == last.error);
            let count = failed().count();
            (count >= NUDGE_FROM && failed().any(|step| step.calls != last.calls))
                .then_some(Finding::SameError { count })
        };
        repeat(window, last, NUDGE_FROM).or_else(|| cycle(steps, NUDGE_FROM)).or_else(same_error)
    }

    /// The steps since the last wait, and those of them that are in the window.
    fn recent<'a>(&self, turn: &'a [Step]) -> (&'a [Step], &'a [Step]) {
        let count = turn.iter().rev().take(self.lookback()).take_while(|step| !step.is_wait).count();
        (&turn[turn.len() - count..], &turn[turn.len() - count.min(self.window)..])
    }
}

fn repeat<'a>(window: &[Step], step: &'a Step, at_least: usize) -> Option<Finding<'a>> {
    let count = window.iter().filter(|other| step.is_same(other)).count();
    (count >= at_least).then_some(Finding::Repeat { tool: &step.tool, count })
}

fn cycle(steps: &[Step], at_least: usize) -> Option<Finding<'_>> {
    (2..=LONGEST_CYCLE).find_map(|length| {
        let pairs = steps.iter().rev().zip(steps.iter().rev().skip(length));
        let rounds = 1 + pairs.take_while(|(later, earlier)| later.is_same(earlier)).count() / length;
        (rounds >= at_least.max(2)).then(|| Finding::Cycle { steps: &steps[steps.len() - length..], rounds })
    })
}
