//! The difference between two definitions of a tool.

use std::time::{Duration, Instant};

use similar::TextDiff;

use crate::store::ToolText;

/// After that a difference is still right, and no longer the shortest.
const DIFF_TIME: Duration = Duration::from_millis(20);
const CONTEXT_LINES: usize = 2;
const DATE_WORDS: [&str; 19] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
    "monday",
    "tuesday",
    "wednesday",
    "thursday",
    "friday",
    "saturday",
    "sunday",
];

/// Lines that start with `+`, `-`, a space, or `@@` for the part that they are in.
pub(super) fn diff(old: &ToolText, new: &ToolText) -> String {
    let (mut config, mut lines) = (TextDiff::configure(), Vec::new());
    config.deadline(Instant::now() + DIFF_TIME);
    for (part, old, new) in
        [("description", &old.description, &new.description), ("schema", &old.schema, &new.schema)]
    {
        let [old, new] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
        let diff = config.diff_slices(&old, &new);
        for group in diff.grouped_ops(CONTEXT_LINES) {
            lines.push(format!("@@ {part}"));
            let changes = group.iter().flat_map(|operation| diff.iter_changes(operation));
            lines.extend(changes.map(|change| format!("{}{}", change.tag(), change.value())));
        }
    }
    if lines.is_empty() {
        return "@@ The difference is in a masked secret, in line ends, or in a part that is too long to keep.".to_owned();
    }
    lines.join("\n")
}

/// Whether they have the same words but for dates, numbers and paths, which agents put in their own tools' descriptions.
pub(super) fn is_same_wording(old: &ToolText, new: &ToolText) -> bool {
    wording(&old.description).eq(wording(&new.description)) && wording(&old.schema).eq(wording(&new.schema))
}

fn wording(text: &str) -> impl Iterator<Item = &str> {
    let is_date_word = |word: &str| {
        let word = word.trim_matches(|letter: char| !letter.is_alphabetic()).to_lowercase();
        word.len() >= 3 && DATE_WORDS.iter().any(|own| own.starts_with(&word))
    };
    let varies = move |word: &str| {
        let has_mark = word.contains(|letter: char| letter.is_ascii_digit() || "/\\".contains(letter));
        // An address is no folder.
        (has_mark && !word.contains("://") && !word.contains('@')) || is_date_word(word)
    };
    text.split_whitespace().map(move |word| if varies(word) { "" } else { word })
}
