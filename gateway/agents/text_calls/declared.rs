//! The `text_calls` of a profile.

use std::collections::BTreeMap;

use regex::Regex;
use serde::Deserialize;

use crate::policy::lazy_regex::LazyRegex;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TextCalls {
    pub(super) forms: Vec<Declared>,
    /// Each list has the expressions for what the agent may delete from a reply, in order, before it looks for calls.
    pub(super) deletes: Vec<Vec<LazyRegex>>,
    /// The ends of such deleted parts. What follows on the same line may join what came before.
    pub(super) joins_after: Vec<String>,
    pub(super) reads_reasoning: bool,
    /// Expressions for a prompt that asks for a form which cannot be read.
    pub(super) refused: Vec<LazyRegex>,
}

#[derive(Debug, Deserialize)]
#[serde(try_from = "Entry")]
pub(super) struct Declared {
    /// Expressions for the prompt. Their groups fill in the `{names}` of the other keys.
    pub when: Vec<LazyRegex>,
    /// For the names that the matching expression has no group for.
    pub defaults: BTreeMap<String, String>,
    /// The agent looks for it only if the forms before it have found nothing.
    pub is_fallback: bool,
    /// Expressions for the texts in the user's role that are its results.
    pub results: Vec<LazyRegex>,
    pub reader: Reader,
}

#[derive(Debug, Deserialize)]
struct Entry {
    #[serde(default)]
    when: Vec<LazyRegex>,
    #[serde(default)]
    defaults: BTreeMap<String, String>,
    #[serde(default)]
    fallback: bool,
    #[serde(default)]
    results: Vec<LazyRegex>,
    #[serde(flatten)]
    rest: toml::Table,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(tag = "reader", rename_all = "kebab-case", deny_unknown_fields)]
pub(super) enum Reader {
    /// The text `start`, and then the expression `rest`, whose groups are the fields. With `joined`, all are one call.
    Pattern {
        tool: String,
        start: String,
        rest: String,
        write: String,
        #[serde(default)]
        joined: bool,
    },
    /// `<invoke name="…">` with `<parameter name="…">` in it.
    Invoke {},
    /// `{"name": …, "arguments": …}`.
    JsonCall {},
    /// One field of a JSON object. What the first group of an expression in `inner` finds in that is a call too.
    JsonField {
        tool: String,
        field: String,
        #[serde(default)]
        inner: Vec<LazyRegex>,
    },
    /// A reply that may be all Python.
    BarePython {
        tool: String,
        field: String,
        write: String,
    },
    SearchReplace {
        tool: String,
        shell_tool: String,
        shell_results: Vec<LazyRegex>,
        files: LazyRegex,
    },
    WholeFiles {
        tool: String,
        files: LazyRegex,
    },
    UnifiedDiff {
        tool: String,
    },
    Patch {
        tool: String,
    },
}

impl TryFrom<Entry> for Declared {
    type Error = String;

    fn try_from(Entry { when, defaults, fallback, results, mut rest }: Entry) -> Result<Self, String> {
        rest.entry("reader").or_insert_with(|| "pattern".into());
        let reader: Reader = rest.try_into().map_err(|error: toml::de::Error| error.message().to_owned())?;
        if let Reader::Pattern { start, rest, write, .. } = &reader {
            let groups = when.iter().flat_map(|own| own.capture_names().flatten());
            let groups = groups.chain(defaults.keys().map(String::as_str));
            let expression =
                pattern("x", rest, &groups.map(|name| (name.to_owned(), "x".to_owned())).collect::<Vec<_>>())
                    .map_err(|error| format!("`rest` is no regular expression: {error}"))?;
            let fields: Vec<_> = expression.capture_names().flatten().collect();
            if start.trim().len() < 2 || start.contains('\n') {
                return Err("`start` needs two letters or more, on one line".to_owned());
            } else if fields.is_empty() {
                return Err("`rest` needs a named group for each field of the tool, such as (?<command>.*?)"
                    .to_owned());
            } else if let Some(field) = fields.iter().find(|field| !write.contains(&format!("{{{field}}}"))) {
                return Err(format!("`write` needs {{{field}}}, since `rest` has that field"));
            }
        }
        Ok(Self { when, defaults, is_fallback: fallback, results, reader })
    }
}

pub(super) type Values = [(String, String)];

pub(super) fn pattern(start: &str, rest: &str, values: &Values) -> Result<Regex, regex::Error> {
    let escaped: Vec<_> = values.iter().map(|(name, value)| (name.clone(), regex::escape(value))).collect();
    Regex::new(&format!("(?s){}(?:{})", regex::escape(start), filled(rest, &escaped)))
}

/// `text` with each `{name}` replaced, in one pass.
pub(super) fn filled(text: &str, values: &Values) -> String {
    let mut pieces = text.split('{');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |done, piece| {
        let known = values
            .iter()
            .find_map(|(name, value)| Some((value, piece.strip_prefix(name)?.strip_prefix('}')?)));
        known.map_or_else(|| format!("{done}{{{piece}"), |(value, after)| format!("{done}{value}{after}"))
    })
}
