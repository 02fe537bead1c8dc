//! Marks inside a shell word for what only running the script would tell.
//!
//! They are control characters, so a rule's `*` matches them and no literal text does.

/// A value that is not known.
pub const COMPUTED: char = '\0';
/// A value that is not known, and that the shell would split into more words.
pub const SPLITS: char = '\u{1}';
/// An unquoted `*`.
pub const ANY_TEXT: char = '\u{2}';
/// An unquoted `?` or `[…]`.
pub const ANY_CHAR: char = '\u{3}';

pub fn is_computed(word: &str) -> bool {
    word.contains([COMPUTED, SPLITS])
}

pub fn is_glob(word: &str) -> bool {
    word.contains([ANY_TEXT, ANY_CHAR])
}

/// The word as a person would read it.
pub fn shown(word: &str) -> String {
    let show = |letter| match letter {
        COMPUTED | SPLITS => '…',
        ANY_TEXT => '*',
        ANY_CHAR => '?',
        other => other,
    };
    word.chars().map(show).collect()
}
