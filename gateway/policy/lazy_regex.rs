//! A regular expression that is checked when it is loaded, and compiled again when it is first used.
//!
//! Most of those for agents and secrets never run in one gateway, and compiled they take megabytes.

use std::cell::Cell;
use std::fmt;
use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

thread_local! {
    static IS_CHECKED: Cell<bool> = const { Cell::new(true) };
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct LazyRegex {
    text: String,
    compiled: OnceLock<Regex>,
}

impl LazyRegex {
    /// For one that is part of the program, which its tests have compiled.
    pub fn built_in(text: &str) -> Self {
        Self { text: text.to_owned(), compiled: OnceLock::new() }
    }

    /// Those that `parse` deserialises are taken as built in. To check them would be most of the start-up time.
    pub fn unchecked<T>(parse: impl FnOnce() -> T) -> T {
        let before = IS_CHECKED.replace(false);
        let parsed = parse();
        IS_CHECKED.set(before);
        parsed
    }

    pub fn is_anchored(&self) -> bool {
        self.text.starts_with('^') || self.text.starts_with(r"\A")
    }

    /// An expression that starts with `^` and a word is not compiled for a text that starts otherwise, and plain words never are.
    pub fn is_match(&self, text: &str) -> bool {
        if self.text.as_bytes().iter().all(is_plain) {
            return text.contains(&self.text);
        }
        let cannot_match = self.compiled.get().is_none() && !text.starts_with(required_start(&self.text));
        !cannot_match && (**self).is_match(text)
    }
}

/// A text with which every match of the expression starts, at the very start. It may be empty.
fn required_start(expression: &str) -> &str {
    let Some(rest) = expression.strip_prefix('^').or_else(|| expression.strip_prefix(r"\A")) else {
        return "";
    };
    let (plain, rest) = rest.split_at(rest.bytes().take_while(is_plain).count());
    match rest.as_bytes() {
        _ if may_have_alternative(rest) => "",
        [b'?' | b'*' | b'{', ..] => &plain[..plain.len().saturating_sub(1)],
        _ => plain,
    }
}

fn is_plain(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b" -_/<>,:'".contains(byte)
}

/// Whether a `|` may stand outside every group. Brackets and escapes are not read, so after one any `|` may.
fn may_have_alternative(expression: &str) -> bool {
    let (mut depth, mut is_certain) = (0, true);
    expression.bytes().any(|byte| {
        match byte {
            b'(' => depth += 1,
            b')' => depth -= 1,
            b'[' | b'\\' | b'#' => is_certain = false,
            _ => {}
        }
        byte == b'|' && (depth <= 0 || !is_certain)
    })
}

impl From<Regex> for LazyRegex {
    fn from(checked: Regex) -> Self {
        Self { text: checked.as_str().to_owned(), compiled: OnceLock::new() }
    }
}

impl TryFrom<String> for LazyRegex {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        if IS_CHECKED.get() { Regex::new(&text).map(Self::from) } else { Ok(Self::built_in(&text)) }
    }
}

impl std::ops::Deref for LazyRegex {
    type Target = Regex;

    fn deref(&self) -> &Regex {
        self.compiled.get_or_init(|| Regex::new(&self.text).expect("it was compiled when it was loaded"))
    }
}

/// Digests of settings are made from this, so it does not show whether the expression has been used.
impl fmt::Debug for LazyRegex {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Regex").field(&self.text).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_looks_and_matches_like_the_compiled_expression() -> Result<(), regex::Error> {
        let compiled = Regex::new(r#"\d+""#)?;
        let lazy = LazyRegex::from(compiled.clone());
        assert!(lazy.is_match("12\""));
        assert_eq!(format!("{lazy:?}"), format!("{compiled:?}"));
        assert!(LazyRegex::try_from("(".to_owned()).is_err());
        Ok(())
    }

    #[test]
    fn its_start_never_changes_what_an_expression_matches() {
        let pieces = ["", "a", "b", "?", "*", "{0}", "|", "(", ")", r"\(", "[(]", "(?i)"];
        for number in 0..pieces.len().pow(4) {
            let piece = |place| pieces[number / pieces.len().pow(place) % pieces.len()];
            let expression: String = ["^a"].into_iter().chain((0..4).map(piece)).collect();
            let start = required_start(&expression);
            let Some(Ok(compiled)) = (!start.is_empty()).then(|| Regex::new(&expression)) else { continue };
            for text in ["", "a", "b", "A", "ab", "aB", "ba", "aa", "("] {
                assert!(text.starts_with(start) || !compiled.is_match(text), "{expression} {text}");
            }
        }
    }

    #[test]
    fn a_text_with_another_start_compiles_nothing() {
        let lazy = LazyRegex::built_in("^claude-(cli|code)/");
        assert!(!lazy.is_match("curl/8") && lazy.compiled.get().is_none());
        assert!(lazy.is_match("claude-cli/2"));
    }
}
