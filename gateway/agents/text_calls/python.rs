//! Telling prose from a reply that is all Python.

use super::lines::strip;
use crate::wire::text_syntax::Start;

/// What has not shown itself to be prose by then is held.
const MAX_DOUBT_BYTES: usize = 400;
const KEYWORDS: &str = "and as assert async await break case class continue def del elif else except finally for from \
                        global if import in is lambda match nonlocal not or pass raise return try type while with yield";

/// `None` for prose: before any string or comment, a name is followed by another, or by an apostrophe.
pub(super) fn start(text: &str) -> Option<Start> {
    let mut opening = text[..text.floor_char_boundary(MAX_DOUBT_BYTES)].trim_start();
    // A heading is a comment too.
    while opening.starts_with('#') {
        opening = opening.split_once(['\n', '\r']).map_or("", |(_, rest)| rest.trim_start());
    }
    let end = opening.find(['"', '\'', '#', '\\']);
    let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
    let is_name = |word: &str| {
        !word.is_empty() && word.chars().all(is_letter) && !KEYWORDS.split(' ').any(|own| own == word)
    };
    let code = &opening[..end.unwrap_or(opening.len())];
    // The last word may yet become a keyword.
    let words: Vec<_> = code.trim_end_matches(is_letter).split([' ', '\n']).collect();
    let mut at = 0;
    let has_neighbours = words.windows(2).any(|pair| {
        at += pair[0].len() + 1;
        let (first, second) =
            (pair[0].trim_start_matches('['), pair[1].split(|letter| !is_letter(letter)).next());
        code.as_bytes()[at - 1] == b' '
            && is_name(first)
            && !first.starts_with(char::is_numeric)
            && second.is_some_and(is_name)
    });
    let last = code.rsplit([' ', '\n']).next().unwrap_or_default();
    let is_prefix =
        last.len() <= 2 && last.chars().all(|letter| "rbfut".contains(letter.to_ascii_lowercase()));
    let has_apostrophe = opening[code.len()..].starts_with('\'')
        && is_name(last)
        && !is_prefix
        && !last.starts_with(char::is_numeric);
    match end {
        _ if has_neighbours || has_apostrophe => None,
        None if text.len() < MAX_DOUBT_BYTES => Some(Start::Perhaps(0)),
        _ => Some(Start::Marked(0)),
    }
}

pub(super) fn read(text: &str) -> Option<&str> {
    // Its closing tag, which the agent adds, may be valid Python too.
    Some(strip(text)).filter(|code| code.contains(['(', '#']) && start(text).is_some())
}
