//! The part of a profile that says how an agent puts a question to its user, and how the answer comes back.

use std::collections::BTreeMap;
use std::time::Duration;

use http::HeaderMap;
use serde::Deserialize;
use serde_json::{Value, json};

use super::pattern::Pattern;
use crate::json::parse_strictly;
use crate::policy::lazy_regex::LazyRegex;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QuestionTool {
    pub name: String,
    /// It is used only for a request in which each of these matches.
    #[serde(default)]
    headers: BTreeMap<String, LazyRegex>,
    /// The agent runs it although its requests do not declare it.
    #[serde(default)]
    pub undeclared: bool,
    /// The agent draws the question as Markdown.
    #[serde(default)]
    pub markdown: bool,
    /// Esc takes the whole reply out of the agent's history.
    #[serde(default)]
    pub forgets_dismissed: bool,
    input: Pattern,
    /// What comes back for an option. Where `{answer}` is no option, it is the user's own text.
    chosen: Pattern,
    /// What comes back only for the user's own text.
    typed: Option<Pattern>,
    /// For a tool that returns at once.
    pub wait: Option<Wait>,
    /// Expressions for the other results.
    #[serde(default)]
    dismissed: Vec<LazyRegex>,
    #[serde(default)]
    timed_out: Vec<LazyRegex>,
    #[serde(default)]
    closed: Vec<LazyRegex>,
    #[serde(default)]
    unavailable: Vec<LazyRegex>,
    /// Expressions for a question and its notices, where a side request has the history as one text.
    #[serde(default)]
    pub quoted: Vec<LazyRegex>,
}

/// A second call, which keeps the turn open until the answer comes as a message.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wait {
    pub name: String,
    #[serde(default)]
    pub namespace: String,
    input: Pattern,
    /// The texts before and after that message's list of answers.
    pub message: [String; 2],
}

/// What has come back for a question.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Returned {
    /// The label of an option, or else the user's own text.
    Chosen(String),
    Typed(String),
    /// The user has pressed Esc, or gone on to something else.
    Dismissed,
    TimedOut,
    /// The agent has closed the question by itself, sooner than the gateway would.
    Closed,
    /// The agent would not show it.
    Unavailable,
    Unknown,
}

/// The results and the messages that follow a question.
#[derive(Default)]
pub struct Received {
    /// Each with whether it is marked as an error.
    pub results: Vec<(String, bool)>,
    pub results_of_wait: Vec<String>,
    pub answers: Vec<Value>,
}

impl QuestionTool {
    pub fn is_for(&self, headers: &HeaderMap) -> bool {
        self.headers.iter().all(|(name, expression)| {
            headers
                .get(name)
                .and_then(|value| value.to_str().ok())
                .is_some_and(|value| expression.is_match(value))
        })
    }

    /// For a result, or for a text that the agent has put after it.
    pub fn is_dismissal(&self, text: &str) -> bool {
        self.dismissed.iter().any(|own| own.is_match(text))
    }

    /// `options` are labels, each with its description.
    pub fn input(&self, text: &str, options: &[(&str, String)]) -> Value {
        let described = options.iter().map(|(label, text)| json!({"label": label, "description": text}));
        let labels = options.iter().map(|(label, _)| *label);
        self.input.filled(&[
            ("{labels}", labels.collect()),
            ("{options}", described.collect()),
            ("{text}", text.into()),
        ])
    }

    /// For the call `id`, which asked `text`. An agent may add text of its own to a result, which `is_addition` tells.
    /// That is returned too.
    pub fn read<'r>(
        &self,
        (id, text): (&str, &str),
        received: &'r Received,
        is_addition: impl Fn(&str) -> bool,
    ) -> (Returned, &'r str) {
        let Received { results, results_of_wait, answers } = received;
        let says = |expressions: &[LazyRegex]| {
            let mut texts = results.iter().map(|(text, _)| text).chain(results_of_wait);
            texts.any(|text| expressions.iter().any(|own| own.is_match(text)))
        };
        if results.is_empty() || says(&self.dismissed) {
            return (Returned::Dismissed, "");
        }
        let values = [("{id}", id.into()), ("{text}", text.into())];
        let find = |pattern: &Pattern| match (&self.wait, results.as_slice(), answers.as_slice()) {
            (Some(_), _, [answer]) => Some((pattern.answer_in(answer, &values)?.to_owned(), "")),
            (None, [(result, false)], _) => {
                let in_text =
                    pattern.readings(result, &values).into_iter().find(|(_, rest)| is_addition(rest));
                let in_json =
                    || Some((pattern.answer_in(&parse_strictly(result).ok()?, &values)?.to_owned(), ""));
                in_text.map(|(answer, rest)| (answer.to_owned(), rest)).or_else(in_json)
            }
            _ => None,
        };
        let typed = || self.typed.as_ref().and_then(find).map(|(text, rest)| (Returned::Typed(text), rest));
        let other = || match () {
            () if says(&self.timed_out) => Returned::TimedOut,
            () if says(&self.closed) => Returned::Closed,
            () if says(&self.unavailable) => Returned::Unavailable,
            () => Returned::Unknown,
        };
        find(&self.chosen)
            .map(|(label, rest)| (Returned::Chosen(label), rest))
            .or_else(typed)
            .unwrap_or_else(|| (other(), ""))
    }
}

impl Wait {
    pub fn input(&self, time: Duration) -> Value {
        // Codex sleeps for twelve hours at most.
        let milliseconds = time.min(Duration::from_hours(12)).as_millis().max(1) as u64;
        self.input.filled(&[("{milliseconds}", milliseconds.into())])
    }

    /// The answers in a message, if it is one of those.
    pub fn answers_in(&self, text: &str) -> Option<Vec<Value>> {
        let [before, after] = &self.message;
        let Value::Array(answers) =
            parse_strictly(text.trim().strip_prefix(before)?.strip_suffix(after)?).ok()?
        else {
            return None;
        };
        Some(answers)
    }
}
