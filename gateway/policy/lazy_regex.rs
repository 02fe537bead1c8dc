//! A regular expression that is checked when it is loaded, and compiled again when it is first used.
//!
//! Most of those for agents and secrets never run in one gateway, and compiled they take megabytes.

use std::fmt;
use std::sync::OnceLock;

use regex::Regex;
use serde::Deserialize;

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
}

impl From<Regex> for LazyRegex {
    fn from(checked: Regex) -> Self {
        Self { text: checked.as_str().to_owned(), compiled: OnceLock::new() }
    }
}

impl TryFrom<String> for LazyRegex {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Self, regex::Error> {
        Regex::new(&text).map(Self::from)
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
}
