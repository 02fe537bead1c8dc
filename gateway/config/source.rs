//! A file that people write, and errors that point into it.

use std::ops::Range;
use std::path::Path;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;

/// An error, ready to print.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub(super) String);

#[derive(Debug)]
pub(super) struct Source {
    name: String,
    pub text: String,
    /// Where each line but the first starts.
    line_starts: Vec<usize>,
}

impl Invalid {
    /// The message and its place, without the lines of the file.
    pub fn headline(&self) -> String {
        let mut lines = self.0.lines().map(str::trim);
        let message = lines.next().unwrap_or_default();
        match lines.find_map(|line| line.strip_prefix("--> ")) {
            Some(place) => format!("{place}: {message}"),
            None => message.to_owned(),
        }
    }
}

impl Source {
    pub fn new(name: &str, text: &str) -> Self {
        // A script in a multi-line string would keep its carriage returns, which sh takes for letters.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Self {
            name: name.to_owned(),
            line_starts: text.match_indices('\n').map(|(at, _)| at + 1).collect(),
            text,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn read(path: &Path) -> Result<Self, String> {
        let name = path.display().to_string();
        let text = std::fs::read_to_string(path).map_err(|error| {
            let remedy = match error.kind() {
                std::io::ErrorKind::InvalidData => "; save it as UTF-8",
                std::io::ErrorKind::IsADirectory => "; name each file in it",
                _ => "",
            };
            format!("cannot read {name}: {error}{remedy}")
        })?;
        Ok(Self::new(&name, &text))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Invalid> {
        toml::from_str(&self.text).map_err(|error| {
            let message = in_plain_words(error.message());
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
        Invalid(self.report(Level::ERROR.no_name(), span, message, remedy))
    }

    pub fn warning(&self, span: Range<usize>, message: &str, remedy: &str) -> String {
        self.report(Level::WARNING, span, message, remedy)
    }

    /// The file and line of an offset.
    pub fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.name, self.line_starts.partition_point(|start| *start <= offset) + 1)
    }

    /// The offset of a line and column, which count from 1.
    pub fn offset(&self, line: usize, column: usize) -> usize {
        let start = line.checked_sub(2).and_then(|index| self.line_starts.get(index));
        start.copied().unwrap_or_default() + column.saturating_sub(1)
    }

    fn report(&self, level: Level<'_>, span: Range<usize>, message: &str, remedy: &str) -> String {
        let span = self.text.floor_char_boundary(span.start)..self.text.ceil_char_boundary(span.end);
        let snippet = Snippet::source(&self.text)
            .path(&self.name)
            .annotation(AnnotationKind::Primary.span(span).label(remedy));
        Renderer::plain().render(&[level.primary_title(message).element(snippet)])
    }
}

/// A parser's message, without Rust's words.
pub(super) fn in_plain_words(message: &str) -> String {
    const WORDS: [(&str, &str); 7] = [
        ("unknown field", "unknown key"),
        ("unknown variant", "unknown value"),
        ("missing field", "missing key"),
        ("expected f64", "expected a number"),
        ("expected a nonzero u16", "expected a whole number from 1 to 65535"),
        ("expected a nonzero u32", "expected a whole number above 0"),
        ("expected a nonzero usize", "expected a whole number above 0"),
    ];
    WORDS.into_iter().fold(message.to_owned(), |message, (own, plain)| message.replacen(own, plain, 1))
}

/// A name that is not known: the closest of `known`, or else all of them.
pub(super) fn suggest_or_list(given: &str, known: &[&str]) -> String {
    suggest(given, known.iter().copied()).unwrap_or_else(|| format!("expected one of {}", known.join(", ")))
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
