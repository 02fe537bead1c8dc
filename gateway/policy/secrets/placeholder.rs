//! The text that stands in for a secret, such as `[REDACTED:github-token:1c9e04b7]`.

use std::ops::Range;

use serde_json::Value;

use crate::policy::hashing::digest;

const OPENING: &str = "[REDACTED:";
/// A shorter secret may be a word, which a long digest would let anyone confirm.
pub(super) const GUESSABLE_BYTES: usize = 20;

pub fn of(id: &str, secret: &str) -> String {
    let length = if secret.len() < GUESSABLE_BYTES { 4 } else { 8 };
    format!("{OPENING}{id}:{}]", &digest(secret)[..length])
}

/// The id of its shape.
pub fn id_in(placeholder: &str) -> &str {
    placeholder.split(':').nth(1).unwrap_or_default()
}

/// Each in a text, with its place. That includes the backslashes before both brackets, as a regular expression has them.
pub fn all_in(text: &str) -> impl Iterator<Item = (Range<usize>, String)> {
    text.match_indices(OPENING).filter_map(|(start, _)| {
        let inside = &text[start + OPENING.len()..];
        let length =
            inside.find(|letter: char| !letter.is_ascii_alphanumeric() && !"_.-:".contains(letter))?;
        let (id, digits) = inside[..length].split_once(':')?;
        let escapes = inside[length..].bytes().take_while(|byte| *byte == b'\\').count();
        let is_whole = !id.is_empty()
            && (4..=8).contains(&digits.len())
            && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
            && inside[length + escapes..].starts_with(']')
            && text[..start].ends_with(&inside[length..length + escapes]);
        is_whole.then(|| {
            (
                start - escapes..start + OPENING.len() + length + escapes + 1,
                format!("{OPENING}{id}:{digits}]"),
            )
        })
    })
}

/// Text that an edit takes out does not count.
pub fn is_in(input: &Value) -> bool {
    match input {
        Value::String(text) => all_in(text).next().is_some(),
        Value::Array(items) => items.iter().any(is_in),
        Value::Object(fields) => fields.iter().any(|(name, value)| name != "old_string" && is_in(value)),
        _ => false,
    }
}

/// For ranges that are in order and apart.
pub(super) fn overlaps(sorted: &[Range<usize>], range: &Range<usize>) -> bool {
    sorted.get(sorted.partition_point(|own| own.end <= range.start)).is_some_and(|own| own.start < range.end)
}

/// The text with these ranges, which are in order and apart, replaced. `None` if there are none.
pub fn replace<T: AsRef<str>>(
    text: &str,
    edits: impl IntoIterator<Item = (Range<usize>, T)>,
) -> Option<String> {
    let (mut changed, mut copied) = (String::new(), 0);
    for (range, new) in edits {
        changed.extend([&text[copied..range.start], new.as_ref()]);
        copied = range.end;
    }
    (copied > 0).then(|| changed + &text[copied..])
}
