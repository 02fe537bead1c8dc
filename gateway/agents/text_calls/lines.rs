//! Lines and spaces as Python has them, which is with more kinds of each than Rust.

const LINE_ENDS: [char; 10] =
    ['\n', '\r', '\x0b', '\x0c', '\x1c', '\x1d', '\x1e', '\u{85}', '\u{2028}', '\u{2029}'];

pub(super) fn is_space(letter: char) -> bool {
    letter.is_whitespace() || ('\x1c'..='\x1f').contains(&letter)
}

pub(super) fn strip(text: &str) -> &str {
    text.trim_matches(is_space)
}

/// Each with its end.
pub(super) fn lines(mut text: &str) -> Vec<&str> {
    let mut all = Vec::new();
    while let Some((at, end)) = text.match_indices(LINE_ENDS).next() {
        let (line, rest) = text.split_at(at + if text[at..].starts_with("\r\n") { 2 } else { end.len() });
        all.push(line);
        text = rest;
    }
    all.extend(Some(text).filter(|last| !last.is_empty()));
    all
}

pub(super) fn without_end(line: &str) -> &str {
    line.trim_end_matches(LINE_ENDS)
}

/// A text that other lines can follow.
pub(super) fn ended(text: &str) -> String {
    if text.is_empty() || text.ends_with(LINE_ENDS) { text.to_owned() } else { format!("{text}\n") }
}
