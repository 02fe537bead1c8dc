//! JSON in a profile with placeholders such as `{text}`: filling it in, and matching what an agent sends against it.

use serde::Deserialize;
use serde_json::Value;

/// Stands for the one string that a match gives back.
const ANSWER: &str = "{answer}";
/// Stands for any string.
const ANY: &str = "{any}";

#[derive(Debug, Deserialize)]
pub struct Pattern(Value);

/// Each placeholder with its value. One that a model has had a hand in goes last, so that nothing in it is replaced.
pub type Values<'v> = &'v [(&'static str, Value)];

impl Pattern {
    /// A string that is only a placeholder becomes that value, of whatever type.
    pub fn filled(&self, values: Values<'_>) -> Value {
        filled(&self.0, values)
    }

    /// For a pattern that is a string: each way to read `text` as it, with the answer and the rest of the text.
    pub fn readings<'t>(&self, text: &'t str, values: Values<'_>) -> Vec<(&'t str, &'t str)> {
        let Some((before, after)) = self.0.as_str().and_then(|own| own.split_once(ANSWER)) else {
            return Vec::new();
        };
        let Some(rest) = text.strip_prefix(&filled_text(before, values)) else { return Vec::new() };
        match filled_text(after, values) {
            after if after.is_empty() => vec![(rest, "")],
            after => rest
                .match_indices(&after)
                .take(8)
                .map(|(at, _)| (&rest[..at], &rest[at + after.len()..]))
                .collect(),
        }
    }

    /// The answer, if `given` has just the pattern's keys and items.
    pub fn answer_in<'g>(&self, given: &'g Value, values: Values<'_>) -> Option<&'g str> {
        let mut answer = None;
        matches(&self.0, given, values, &mut answer).then_some(answer)?
    }
}

fn filled(pattern: &Value, values: Values<'_>) -> Value {
    match pattern {
        Value::String(text) => match values.iter().find(|(name, _)| name == text) {
            Some((_, value)) => value.clone(),
            None => filled_text(text, values).into(),
        },
        Value::Array(items) => items.iter().map(|item| filled(item, values)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, own)| (key.clone(), filled(own, values))).collect(),
        other => other.clone(),
    }
}

fn filled_text(text: &str, values: Values<'_>) -> String {
    let texts = values.iter().filter_map(|(name, value)| Some((name, value.as_str()?)));
    texts.fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
}

fn matches<'g>(pattern: &Value, given: &'g Value, values: Values<'_>, answer: &mut Option<&'g str>) -> bool {
    match (pattern, given) {
        (Value::String(own), Value::String(text)) => match own.split_once(ANSWER) {
            Some((before, after)) => {
                *answer = text.strip_prefix(before).and_then(|rest| rest.strip_suffix(after));
                answer.is_some()
            }
            None => own == ANY || filled_text(own, values) == *text,
        },
        (Value::Array(own), Value::Array(items)) => {
            own.len() == items.len()
                && own.iter().zip(items).all(|(own, item)| matches(own, item, values, answer))
        }
        (Value::Object(own), Value::Object(fields)) => {
            own.len() == fields.len()
                && own.iter().all(|(key, own)| {
                    fields.get(key).is_some_and(|field| matches(own, field, values, answer))
                })
        }
        _ => pattern == given,
    }
}
