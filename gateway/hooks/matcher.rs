//! Which tools a hook is for, by Claude Code's rules.

use regex::Regex;
use serde::Deserialize;

use crate::policy::action::Part;

#[derive(Debug, Default, Deserialize)]
#[serde(try_from = "String")]
pub enum Matcher {
    #[default]
    All,
    Names(Vec<String>),
    Expression(Regex),
}

impl Matcher {
    pub fn matches(&self, part: &Part) -> bool {
        let mut names = part.names();
        match self {
            Self::All => true,
            Self::Names(wanted) => {
                names.any(|name| wanted.iter().any(|wanted| wanted.eq_ignore_ascii_case(name)))
            }
            Self::Expression(expression) => names.any(|name| expression.is_match(name)),
        }
    }
}

impl TryFrom<String> for Matcher {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim();
        if matches!(text, "" | "*") {
            return Ok(Self::All);
        }
        if text.chars().all(|letter| letter.is_ascii_alphanumeric() || "_ ,|-".contains(letter)) {
            return Ok(Self::Names(text.split(['|', ',']).map(|name| name.trim().to_owned()).collect()));
        }
        // As an expression this is valid, and would never match.
        if ["Bash(", "Read(", "Edit(", "Write(", "WebFetch(domain"].iter().any(|rule| text.starts_with(rule))
            && !text.ends_with('?')
        {
            return Err(
                "a matcher takes tool names, such as `Bash` or `Edit|Write`, and not a rule's pattern"
                    .to_owned(),
            );
        }
        Regex::new(text).map(Self::Expression).map_err(|error| {
            format!(
                "the matcher is not a valid regular expression: {}",
                error.to_string().lines().last().unwrap_or_default()
            )
        })
    }
}
