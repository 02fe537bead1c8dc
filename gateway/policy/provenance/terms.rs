//! The words and names of a text as digests, so that a note tells whether the text had one without holding the text.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::names::{self, Name};
use crate::policy::hashing::sha256;

/// Of one text. A page of 200 KB has fewer.
const MAX_TERMS: usize = 64 << 10;
/// A longer one is encoded data.
const MAX_WORD_BYTES: usize = 200;

/// What a term stands for. The numbers are part of the stored format.
#[derive(Clone, Copy)]
pub(super) enum Role {
    /// A word of running text, or two that follow each other.
    Prose = 1,
    /// The same inside a short value of a record.
    InValue = 2,
    /// Such a value as a whole.
    Value = 3,
    /// The name of a destination.
    Name = 4,
    /// `owner/name`, from the whole name of a repository.
    ShortName = 5,
    Link = 6,
    /// A word that starts with a capital letter.
    Capitalised = 7,
    /// An effect that the person has asked for.
    Request = 8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Term(u64);

/// In order, each once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Terms(Vec<Term>);

#[derive(Default)]
pub(super) struct Collector(Vec<Term>);

impl Term {
    pub fn new(role: Role, text: &str) -> Self {
        let digest = sha256(text).first_chunk().copied().unwrap_or_default();
        Self(u64::from_le_bytes(digest) ^ role as u64)
    }

    pub fn of_value(text: &str) -> Self {
        Self::new(Role::Value, &words(text).collect::<Vec<_>>().join(" "))
    }

    fn followed_by(self, next: Self) -> Self {
        Self(self.0.wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29) ^ next.0)
    }
}

impl Terms {
    pub(super) fn has(&self, term: Term) -> bool {
        self.0.binary_search(&term).is_ok()
    }

    /// False for none.
    pub(super) fn has_all(&self, terms: &[Term]) -> bool {
        !terms.is_empty() && terms.iter().all(|term| self.has(*term))
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.0)
    }
}

impl Collector {
    pub fn add(&mut self, term: Term) {
        self.0.push(term);
    }

    pub fn add_words(&mut self, role: Role, text: &str) {
        let mut last = None;
        for word in words(text).map(|word| Term::new(role, &word)) {
            self.0.extend(
                last.replace(word).map(|last: Term| last.followed_by(word)).into_iter().chain([word]),
            );
        }
    }

    pub fn add_name(&mut self, name: &Name<'_>) {
        self.add(Term::new(Role::Name, &name.name));
        self.0.extend(name.link.as_deref().map(|link| Term::new(Role::Link, link)));
        self.0.extend(names::short_name(&name.name).map(|short| Term::new(Role::ShortName, short)));
    }

    /// Also says whether some had to be left out.
    pub fn finish(mut self) -> (Terms, bool) {
        self.0.sort_unstable();
        self.0.dedup();
        let is_cut = self.0.len() > MAX_TERMS;
        self.0.truncate(MAX_TERMS);
        self.0.shrink_to_fit();
        (Terms(self.0), is_cut)
    }
}

/// What a text has if it has these words in this order.
pub(super) fn phrase(role: Role, text: &str) -> Vec<Term> {
    let words: Vec<_> = words(text).map(|word| Term::new(role, &word)).collect();
    if words.len() < 2 { words } else { words.windows(2).map(|two| two[0].followed_by(two[1])).collect() }
}

/// In lower case.
pub(super) fn words(text: &str) -> impl Iterator<Item = String> {
    written_words(text).filter(|word| word.len() <= MAX_WORD_BYTES).map(str::to_lowercase)
}

pub(super) fn written_words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}

impl From<Terms> for String {
    fn from(terms: Terms) -> Self {
        STANDARD.encode(terms.0.iter().flat_map(|term| term.0.to_le_bytes()).collect::<Vec<_>>())
    }
}

impl TryFrom<String> for Terms {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(
            STANDARD
                .decode(text)?
                .as_chunks()
                .0
                .iter()
                .map(|bytes| Term(u64::from_le_bytes(*bytes)))
                .collect(),
        ))
    }
}
