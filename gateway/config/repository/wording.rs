//! A stranger's words, made fit for the model, a notice and a terminal.

use crate::event::{is_hidden, shortened, shown};
use crate::templates::template;

const MAX_REASON_CHARS: usize = 300;
const MAX_ID_CHARS: usize = 100;
const MAX_LINE_CHARS: usize = 500;
const MAX_LINES: usize = 12;

/// It says whose words they are, and they cannot end the quotation.
pub fn reason(given: Option<&str>) -> String {
    match given.map(|text| plain(text, MAX_REASON_CHARS)).filter(|text| !text.is_empty()) {
        Some(text) => template!("repository-reason", reason = text),
        None => template!("repository-rule"),
    }
}

pub fn id(given: &str) -> String {
    plain(given, MAX_ID_CHARS)
}

/// The reason for denying every call. `cause` has the place.
pub fn broken(cause: &str) -> String {
    template!("repository-broken", cause = plain(cause, MAX_LINE_CHARS))
}

/// A message with a few lines of the file.
pub fn for_terminal(message: &str) -> String {
    let lines = message.lines().take(MAX_LINES).map(|line| shown(&shortened(line, MAX_LINE_CHARS)));
    lines.collect::<Vec<_>>().join("\n")
}

/// One line. Some agents run the tags, JSON or code blocks that they find in a reply's text, so it can spell none,
/// and no link or notice either.
pub fn plain(text: &str, max_chars: usize) -> String {
    let words: Vec<_> =
        text.split(|letter| letter == ' ' || is_hidden(letter)).filter(|word| !word.is_empty()).collect();
    let harmless = |letter| match letter {
        '"' | '`' | '“' | '”' => '\'',
        '<' => '‹',
        '>' => '›',
        other => other,
    };
    let line = words.join(" ").replace("](", "] (").replace("[toolgate", "[ toolgate");
    shortened(&line, max_chars).chars().map(harmless).collect()
}
