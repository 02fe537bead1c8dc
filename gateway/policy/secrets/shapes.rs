//! Finding secrets in a text: by their shape, and those whose values are known.

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use aho_corasick::AhoCorasick;

use super::known::KnownValues;
use super::placeholder;
use super::table::TABLE;
use crate::cache::Serial;
use crate::policy::lazy_regex::LazyRegex;

/// A text of this length that is all base64 is an image or the like, and holds any shape by chance.
const ENCODED_BYTES: usize = 1024;

/// All configurations and the log share these. An expression is compiled only once a text has one of its hints.
static USUAL: LazyLock<Usual> = LazyLock::new(|| {
    let numbered = TABLE.secrets.iter().enumerate();
    let (hints, owners): (Vec<_>, _) =
        numbered.flat_map(|(at, own)| own.hints.iter().map(move |hint| (hint, at))).unzip();
    let shapes = TABLE.secrets.iter().map(|own| Shape {
        id: own.id.clone(),
        expression: LazyRegex::built_in(&own.expression),
        issuers: own.issuers.clone(),
    });
    Usual {
        shapes: shapes.collect(),
        hints: AhoCorasick::builder().ascii_case_insensitive(true).build(hints).expect("the hints are few"),
        owners,
        exceptions: TABLE.secret_exceptions.iter().map(|text| LazyRegex::built_in(text)).collect(),
    }
});

#[derive(Clone, Debug)]
pub struct Shape {
    pub id: String,
    /// The secret is the first group that takes part, or else the whole match.
    pub expression: LazyRegex,
    /// The hosts that may get it as a credential, with `*` for any text.
    pub issuers: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    shapes: Arc<[Shape]>,
    exceptions: Arc<[LazyRegex]>,
    /// The built-in pack is in force, with its shapes and its assignments.
    pub has_pack: bool,
    pub handling: Handling,
    pub serial: Serial,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Handling {
    #[default]
    Redact,
    /// They are logged, and left as they are.
    Observe,
    Off,
}

#[derive(Clone, Copy)]
pub struct Scanner<'a> {
    pub secrets: &'a Secrets,
    pub known: Option<&'a KnownValues>,
    /// Of the text's message in its history. A known value stays where the provider has had it already.
    pub position: Option<usize>,
}

#[derive(Debug)]
pub struct Found {
    pub range: Range<usize>,
    pub placeholder: String,
}

struct Usual {
    shapes: Vec<Shape>,
    hints: AhoCorasick,
    /// For each hint, its shape.
    owners: Vec<usize>,
    exceptions: Vec<LazyRegex>,
}

impl Secrets {
    pub fn new(shapes: Vec<Shape>, exceptions: Vec<LazyRegex>, has_pack: bool, handling: Handling) -> Self {
        Self {
            shapes: shapes.into(),
            exceptions: exceptions.into(),
            has_pack,
            handling,
            serial: Serial::default(),
        }
    }

    /// The built-in shapes alone.
    pub fn usual() -> Self {
        Self { has_pack: true, ..Self::default() }
    }

    pub fn with_pack(&self) -> Self {
        Self { has_pack: true, serial: Serial::default(), ..self.clone() }
    }

    /// Whether requests and calls are searched at all.
    pub fn is_on(&self) -> bool {
        self.handling != Handling::Off && (self.has_pack || !self.shapes.is_empty())
    }

    pub fn scanner<'a>(&'a self, known: Option<&'a KnownValues>) -> Scanner<'a> {
        Scanner { secrets: self, known, position: None }
    }

    pub fn is_exception(&self, secret: &str) -> bool {
        let usual = USUAL.exceptions.iter().filter(|_| self.has_pack);
        self.exceptions.iter().chain(usual).any(|exception| exception.is_match(secret))
    }

    /// Whether it is recognised without any text around it.
    pub fn is_evident(&self, secret: &str) -> bool {
        self.by_shape(secret).iter().any(|(range, _)| range.len() == secret.len())
    }

    /// Those of the shapes that the value itself has, or else of those with this id.
    pub fn issuers(&self, id: &str, value: Option<&str>) -> Vec<String> {
        let mut shapes: Vec<_> =
            self.by_shape(value.unwrap_or_default()).into_iter().map(|(_, own)| own).collect();
        if shapes.is_empty() {
            shapes.extend(self.shapes.iter().chain(&USUAL.shapes).filter(|shape| shape.id == id));
        }
        shapes.into_iter().flat_map(|shape| shape.issuers.clone()).collect()
    }

    fn by_shape(&self, text: &str) -> Vec<(Range<usize>, &Shape)> {
        let mut hinted = Vec::new();
        if self.has_pack {
            for at in USUAL.hints.find_overlapping_iter(text).map(|hint| USUAL.owners[hint.pattern()]) {
                if let Err(place) = hinted.binary_search(&at) {
                    hinted.insert(place, at);
                }
            }
        }
        let usual = hinted
            .into_iter()
            .filter(|at| text.contains(&TABLE.secrets[*at].also))
            .map(|at| &USUAL.shapes[at]);
        let stays = |secret: &str| {
            secret.is_empty()
                || placeholder::all_in(secret).any(|(own, _)| own.len() == secret.len())
                || self.is_exception(secret)
        };
        let mut found = Vec::new();
        for shape in self.shapes.iter().chain(usual) {
            let matches = shape.expression.captures_iter(text);
            let secrets = matches.filter_map(|own| own.iter().skip(1).flatten().next().or(own.get(0)));
            found.extend(secrets.filter(|own| !stays(own.as_str())).map(|own| (own.range(), shape)));
        }
        found
    }
}

impl Scanner<'_> {
    /// In order, and apart.
    pub fn find(&self, text: &str) -> Vec<Found> {
        if is_encoded(text) {
            return Vec::new();
        }
        let shaped = self.secrets.by_shape(text).into_iter();
        let mut found: Vec<_> = shaped
            .map(|(range, shape)| Found {
                placeholder: placeholder::of(&shape.id, &text[range.clone()]),
                range,
            })
            .collect();
        for (range, known) in self.known.map(|known| known.find(text, self.position)).unwrap_or_default() {
            if !self.secrets.is_exception(&text[range.clone()]) {
                found.push(Found { range, placeholder: known.placeholder.clone() });
            }
        }
        Found::apart(found)
    }

    /// `None` if the text holds no secret. Adds the placeholders to `used`.
    pub fn redact(&self, text: &str, used: &mut Vec<String>) -> Option<String> {
        Found::replace(self.find(text), text, used)
    }
}

impl Found {
    /// Of those that overlap, the first and longest takes the others in.
    pub fn apart(mut found: Vec<Self>) -> Vec<Self> {
        found.sort_by_key(|own| (own.range.start, usize::MAX - own.range.end));
        found.dedup_by(|later, kept| {
            let overlaps = later.range.start < kept.range.end;
            if overlaps {
                kept.range.end = kept.range.end.max(later.range.end);
            }
            overlaps
        });
        found
    }

    pub fn replace(found: Vec<Self>, text: &str, used: &mut Vec<String>) -> Option<String> {
        let redacted =
            placeholder::replace(text, found.iter().map(|own| (own.range.clone(), &own.placeholder)));
        used.extend(found.into_iter().map(|own| own.placeholder));
        redacted
    }
}

fn is_encoded(text: &str) -> bool {
    let data =
        text.strip_prefix("data:").and_then(|url| url.split_once(";base64,")).map_or(text, |(_, data)| data);
    data.len() >= ENCODED_BYTES
        && data
            .trim_end_matches('=')
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"+/".contains(&byte))
}
