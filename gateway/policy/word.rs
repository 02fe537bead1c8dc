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

/// Whether what is not known of the word may make an option of it, or put one after it.
pub fn may_hide_option(word: &str) -> bool {
    word.contains(SPLITS) || word.starts_with(COMPUTED) || (word.starts_with('-') && is_computed(word))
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

/// The text that a word is if its globs match nothing.
pub fn without_globs(word: &str) -> String {
    let plain = |letter| match letter {
        ANY_TEXT => '*',
        ANY_CHAR => '?',
        SPLITS => COMPUTED,
        other => other,
    };
    word.chars().map(plain).collect()
}

/// The text as it would be if each unknown value that follows a letter were empty, as in
/// `.e${UNSET}nv`. `None` if it has no such value.
pub fn without_inner_values(text: &str) -> Option<String> {
    if !is_computed(text) {
        return None;
    }
    let mut kept = String::with_capacity(text.len());
    for letter in text.chars() {
        let is_inner =
            matches!(letter, COMPUTED | SPLITS) && kept.ends_with(|last: char| last > ' ' && last != '/');
        kept.extend((!is_inner).then_some(letter));
    }
    (kept.len() < text.len()).then_some(kept)
}

/// The files in `folder`, at any depth, that a search's glob such as `*.pem` lets through. Only the
/// glob's literal parts count, or every search would name every file.
pub fn filtered(folder: &str, glob: &str) -> String {
    format!(
        "{}/{COMPUTED}/{}",
        folder.trim_end_matches('/'),
        glob.replace(['*', '?', ANY_TEXT, ANY_CHAR], "\0")
    )
}
