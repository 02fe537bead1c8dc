//! A TOML file that people write, and errors that point into it.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// An error, ready to print.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(super) String);

pub(super) struct Source {
    name: String,
    text: String,
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        Self { name: name.to_owned(), text: text.trim_start_matches('\u{feff}').to_owned() }
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        Ok(Self::new(&name, &text))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error
                .message()
                .replacen("unknown field", "unknown key", 1)
                .replacen("unknown variant", "unknown value", 1)
                .replacen("missing field", "missing key", 1);
            let span = error.span().unwrap_or_default();
            // serde lists what it expected only in words: "unknown field `a`, expected `b` or `c`".
            match message.split_once("`, expected ").filter(|_| message.starts_with("unknown ")) {
                Some((unknown, expected)) => {
                    let given = unknown.split_once('`').unwrap_or_default().1;
                    let remedy = suggest(given, expected.split('`').skip(1).step_by(2))
                        .unwrap_or_else(|| format!("expected {expected}"));
                    self.error_with(span, &format!("{unknown}`"), &remedy)
                }
                None => self.error(span, &message),
            }
        })
    }

    pub fn error(&self, span: Range<usize>, message: &str) -> Invalid {
        self.error_with(span, message, "")
    }

    pub fn error_with(&self, span: Range<usize>, message: &str, remedy: &str) -> Invalid {
        let span = self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end);
        let snippet = Snippet::source(&self.text)
            .path(&self.name)
            .annotation(AnnotationKind::Primary.span(span).label(remedy));
        let report =
            Renderer::plain().render(&[Level::ERROR.no_name().primary_title(message).element(snippet)]);
        Invalid(report)
    }
}

/// Names the closest of `known`, if one is close.
pub(super) fn suggest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let likeness = |name: &str| strsim::jaro_winkler(&given.to_lowercase(), &name.to_lowercase());
    let closest = known
        .into_iter()
        .filter(|name| likeness(name) > 0.8)
        .max_by(|one, other| likeness(one).total_cmp(&likeness(other)))?;
    Some(format!("did you mean `{closest}`?"))
}

/// A length of time such as `"30s"`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "toml::Value")]
pub(super) struct Time(pub Duration);

impl TryFrom<toml::Value> for Time {
    type Error = &'static str;

    fn try_from(value: toml::Value) -> Result<Self, Self::Error> {
        const YEAR: Duration = Duration::from_hours(24 * 366);
        // To the parser a capital M is a month, which nobody means here.
        match value.as_str().and_then(|text| humantime::parse_duration(&text.to_lowercase()).ok()) {
            Some(time) if time.is_zero() || time > YEAR => {
                Err("the time must be more than zero, and at most a year")
            }
            Some(time) => Ok(Self(time)),
            None => Err(r#"a time is written in quotes with its unit, such as "500ms", "30s" or "10m""#),
        }
    }
}
