//! The first half of `policies/secrets.toml`, whose keys are explained there.

use std::sync::LazyLock;

use serde::Deserialize;

const PACK: &str = include_str!("../../../policies/secrets.toml");

pub(super) static TABLE: LazyLock<Table> =
    LazyLock::new(|| toml::from_str(before_rules()).expect("the built-in table is valid"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    pub secret_exceptions: Vec<String>,
    pub secrets: Vec<ShapeEntry>,
    pub searchers: Names,
    pub committers: Names,
    pub stagers: Names,
    pub unsent_file_options: Names,
    pub excluding_options: Names,
    pub container_programs: Names,
    pub exporters: Names,
    pub credential_options: Names,
    pub header_options: Names,
    pub content_options: Names,
    pub credential_input_options: Names,
    pub assigners: Names,
    pub leaking_variables: Names,
    pub settings_files: Names,
    pub example_files: Names,
    pub code_files: Names,
    pub variable_printers: Names,
    pub environment_printers: Names,
    pub value_printers: Names,
    pub printer_runners: Names,
    pub cutters: Names,
    pub filters: Names,
    pub silent_programs: Names,
    pub secret_words: Names,
    pub short_secret_words: Names,
    pub weak_secret_words: Names,
    pub harmless_endings: Names,
    pub harmless_words: Names,
    pub identifier_words: Names,
    pub example_words: Names,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ShapeEntry {
    pub id: String,
    #[serde(rename = "match")]
    pub expression: String,
    pub hints: Vec<String>,
    #[serde(default)]
    pub also: String,
    #[serde(default)]
    pub issuers: Vec<String>,
}

/// Each is split at its `*`, if it has one.
#[derive(Deserialize)]
#[serde(from = "Vec<String>")]
pub(super) struct Names(Vec<(Box<str>, Option<Box<str>>)>);

impl From<Vec<String>> for Names {
    fn from(names: Vec<String>) -> Self {
        let split = |name: &String| match name.split_once('*') {
            Some((start, end)) => (start.into(), Some(end.into())),
            None => (name.as_str().into(), None),
        };
        Self(names.iter().map(split).collect())
    }
}

impl Names {
    pub fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(start, end)| match end {
            Some(end) => name.strip_prefix(&**start).is_some_and(|rest| rest.ends_with(&**end)),
            None => **start == *name,
        })
    }

    /// Whether it has the first word alone, or the two with a space between.
    pub fn has_pair(&self, first: &str, second: &str) -> bool {
        self.iter().any(|own| {
            own.strip_prefix(first)
                .is_some_and(|rest| rest.is_empty() || rest.strip_prefix(' ') == Some(second))
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(start, _)| &**start)
    }
}

/// The pack's rules as a policy file, each on the line that it has in the whole.
pub fn pack_rules() -> String {
    let table = before_rules();
    "\n".repeat(table.matches('\n').count()) + &PACK[table.len()..]
}

fn before_rules() -> &'static str {
    PACK.find("\n[[rules]]").map_or(PACK, |end| &PACK[..end])
}
