//! `[[exceptions]]` and `[always_allow]`.

use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Deserialize;
use toml::Spanned;

use super::values::Time;
use crate::event::is_hidden;
use crate::policy::exception::Terms;

pub type List = Option<Spanned<Vec<Spanned<String>>>>;

/// Lifts one rule. Each further key narrows it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExceptionEntry {
    /// The rule's id, or "default" for the effect that holds where no rule matches.
    #[schemars(with = "String")]
    pub rule: Spanned<String>,
    /// Patterns such as "Bash(git clean *)". An action has to match one as it is written.
    #[serde(rename = "match")]
    #[schemars(with = "Option<Vec<String>>")]
    pub patterns: List,
    /// Commands that match too, letter for letter: a `*` in them is no wildcard.
    #[schemars(with = "Option<Vec<String>>")]
    pub commands: List,
    /// The only places that an action may send to or install from, such as "github.com/acme/app".
    #[schemars(with = "Option<Vec<String>>")]
    pub destinations: List,
    /// The folders that an action has to stay in, such as "~/code/site".
    #[schemars(with = "Option<Vec<String>>")]
    pub projects: List,
    /// The caller has to be in one of these.
    #[schemars(with = "Option<Vec<String>>")]
    pub groups: List,
    /// The caller has to be one of these.
    #[schemars(with = "Option<Vec<String>>")]
    pub principals: List,
    /// The last day on which it holds, such as 2027-03-31, or a date with a time.
    #[schemars(with = "Option<String>")]
    pub expires: Option<Spanned<Expiry>>,
    /// Why it is needed, for the log and for whoever reviews it.
    pub reason: Option<String>,
}

/// The first moment at which something no longer holds.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "toml::Value")]
pub struct Expiry(pub SystemTime);

impl TryFrom<toml::Value> for Expiry {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        let text = match value {
            toml::Value::Datetime(time) => time.to_string(),
            toml::Value::String(text) => text.trim().to_owned(),
            _ => String::new(),
        };
        let local = match text.contains(':') {
            true => text.parse::<DateTime>(),
            false => text.parse::<Date>().and_then(Date::tomorrow).map(DateTime::from),
        };
        let end = text.parse::<Timestamp>().or_else(|_| TimeZone::system().to_timestamp(local?));
        let end = end.ok().and_then(|end| end.try_into().ok());
        end.map(Self).ok_or("this is not a date; write it as in expires = 2027-03-31")
    }
}

/// How long an "Always allow" lasts: "forever", a time such as "30d", or "never" if it is not to be offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "toml::Value")]
#[schemars(with = "String")]
pub enum Lifetime {
    Never,
    AtMost(Duration),
    Forever,
}

impl TryFrom<toml::Value> for Lifetime {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        match value.as_str().map(|text| text.trim().to_lowercase()).as_deref() {
            Some("never") => Ok(Self::Never),
            Some("forever") => Ok(Self::Forever),
            _ => Time::try_from(value)
                .map(|time| Self::AtMost(time.0))
                .map_err(|_| r#"write "never", "forever", or a time of at most ten years such as "30d""#),
        }
    }
}

/// The lines of an entry with these terms, to be added to a file. A terminal shows each as it is.
pub fn exception_lines(terms: &Terms, reason: &str) -> Vec<String> {
    let list = |(key, items): (&str, &[String])| {
        let items: Vec<_> = items.iter().map(|item| quoted(item)).collect();
        (!items.is_empty()).then(|| format!("{key} = [{}]", items.join(", ")))
    };
    let start = ["[[exceptions]]".to_owned(), format!("rule = {}", quoted(&terms.rule))];
    let lists = terms.lists().into_iter().filter_map(list);
    start.into_iter().chain(lists).chain([format!("reason = {}", quoted(reason))]).collect()
}

/// On one line, and with escapes also for the invisible characters that TOML would let stand.
fn quoted(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '"' | '\\' => format!("\\{letter}"),
        '\n' => r"\n".to_owned(),
        _ if letter.is_control() || is_hidden(letter) => format!(r"\U{:08X}", u32::from(letter)),
        _ => letter.to_string(),
    };
    format!(r#""{}""#, text.chars().map(escaped).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(500))]

        #[test]
        fn any_text_is_read_back_from_the_lines_that_a_terminal_shows(text in "(?s).{0,12}") {
            let terms = Terms { rule: text.clone(), commands: vec![text.clone()], ..Terms::default() };
            let lines: Vec<_> = exception_lines(&terms, "").iter().map(|line| crate::event::shown(line)).collect();
            let entry: ExceptionEntry = toml::from_str(&lines[1..].join("\n")).unwrap();
            prop_assert_eq!(entry.rule.get_ref(), &text);
            prop_assert_eq!(entry.commands.unwrap().into_inner().remove(0).into_inner(), text);
        }
    }
}
