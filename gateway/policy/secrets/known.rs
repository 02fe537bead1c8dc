//! Secrets that only their context gave away, and finding them again without having their values.

use std::collections::{HashMap, HashSet};
use std::num::NonZero;
use std::ops::Range;
use std::sync::OnceLock;

use aws_lc_rs::pbkdf2;
use serde::{Deserialize, Serialize};

use super::looks::{SHORTEST_VALUE, is_plain_word};
use super::placeholder::{self, GUESSABLE_BYTES};
use crate::cache::{Fact, Serial};
use crate::policy::hashing::{PartHasher, sha256};

const START_BITS: u32 = 12;
/// For a value that is short enough to be guessed. It takes under a millisecond, once for each value.
const SLOW_ROUNDS: NonZero<u32> = NonZero::new(1000).expect("it is not zero");

/// One spelling of a secret. These are stored.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fingerprint {
    pub placeholder: String,
    length: usize,
    /// A few bits of a hash of its first bytes, which say where to look.
    start: u16,
    /// The start of its SHA-256, which its placeholder shows anyway.
    digits: u16,
    /// Salted with the principal.
    digest: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_blanks: bool,
    /// A plain word counts only as a whole word, and in the session that has read it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub word_of_session: Option<String>,
    /// Marks of the texts in which the provider had it before it was recognised. They must not change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    sent: Vec<String>,
    /// Its SHA-256, once it has been found. It saves the slow digest.
    #[serde(skip)]
    seen: OnceLock<[u8; 32]>,
}

#[derive(Debug)]
pub struct KnownValues {
    /// In the order of their `start`.
    list: Vec<Fingerprint>,
    starts: [u64; 1 << (START_BITS - 6)],
    principal: String,
    /// Some text depends on its position.
    pub has_sent: bool,
    pub serial: Serial,
}

impl Fingerprint {
    /// `None` for a text that is too short to be told from others.
    pub fn of(spelling: &str, placeholder: &str, principal: &str, session: &str) -> Option<Self> {
        let (_, start) = starts(spelling).next()?;
        let hash = sha256(spelling);
        Some(Self {
            placeholder: placeholder.to_owned(),
            length: spelling.len(),
            start,
            digits: u16::from_be_bytes([hash[0], hash[1]]),
            digest: slow_digest(spelling, principal),
            has_blanks: has_blanks(spelling),
            word_of_session: is_plain_word(spelling).then(|| session.to_owned()),
            sent: Vec::new(),
            seen: hash.into(),
        })
    }

    pub fn identity(&self) -> (&str, Option<&str>) {
        (&self.digest, self.word_of_session.as_deref())
    }

    /// The provider has had this text, which holds `spelling`, at this position of a history.
    pub fn add_sent(&mut self, position: usize, text: &str, spelling: &str) {
        self.sent.push(mark(position, text, spelling));
    }

    pub fn bytes(&self) -> usize {
        let session = self.word_of_session.as_ref().map_or(0, String::len);
        size_of::<Self>() + self.placeholder.len() + self.digest.len() + session + 48 * self.sent.len()
    }

    fn is_at(&self, text: &str, start: usize, principal: &str) -> bool {
        let Some(candidate) = text.get(start..start.saturating_add(self.length)) else { return false };
        if has_blanks(candidate) != self.has_blanks
            || (self.word_of_session.is_some() && !stands_alone(text, &(start..start + self.length)))
        {
            return false;
        }
        let hash = sha256(candidate);
        if self.seen.get().is_none()
            && hash[..2] == self.digits.to_be_bytes()
            && slow_digest(candidate, principal) == self.digest
        {
            _ = self.seen.set(hash);
        }
        self.seen.get() == Some(&hash)
    }
}

impl KnownValues {
    /// Of two for one spelling, the first counts.
    pub fn new(all: impl IntoIterator<Item = Fingerprint>, principal: &str) -> Self {
        let mut digests = HashSet::new();
        let mut list: Vec<_> = all.into_iter().filter(|own| digests.insert(own.digest.clone())).collect();
        list.retain(|own| own.start >> START_BITS == 0);
        list.sort_by_key(|own| own.start);
        let mut starts = [0; _];
        list.iter().for_each(|own| starts[usize::from(own.start >> 6)] |= 1 << (own.start & 63));
        Self {
            has_sent: list.iter().any(|own| !own.sent.is_empty()),
            serial: Serial::default(),
            list,
            starts,
            principal: principal.to_owned(),
        }
    }

    /// With a `position`, those that the provider has had there are left out.
    pub(super) fn find(&self, text: &str, position: Option<usize>) -> Vec<(Range<usize>, &Fingerprint)> {
        let mut found = Vec::new();
        for (at, start) in
            starts(text).filter(|(_, own)| self.starts[usize::from(own >> 6)] >> (own & 63) & 1 == 1)
        {
            let rest = &self.list[self.list.partition_point(|own| own.start < start)..];
            let alike = rest.iter().take_while(|own| own.start == start);
            found.extend(
                alike
                    .filter(|own| own.is_at(text, at, &self.principal))
                    .map(|own| (at..at + own.length, own)),
            );
        }
        if found.is_empty() {
            return found;
        }
        let placeholders: Vec<_> = placeholder::all_in(text).map(|(range, _)| range).collect();
        let mut was_sent = HashMap::new();
        found.retain(|(range, own)| {
            let look_up = || {
                let position = position.filter(|_| !own.sent.is_empty());
                position
                    .is_some_and(|position| own.sent.contains(&mark(position, text, &text[range.clone()])))
            };
            !placeholder::overlaps(&placeholders, range)
                && !*was_sent.entry(&own.digest).or_insert_with(look_up)
        });
        found
    }
}

impl Fact for KnownValues {
    fn heap_bytes(&self) -> usize {
        self.list.iter().map(Fingerprint::bytes).sum()
    }
}

/// Each place at which a value could start, with the hash of what follows.
fn starts(text: &str) -> impl Iterator<Item = (usize, u16)> {
    let mut window = 0_u64;
    let hashes = text.bytes().map(move |byte| {
        window = window << 8 | u64::from(byte);
        let own = window & ((1 << (8 * SHORTEST_VALUE)) - 1);
        (own.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - START_BITS)) as u16
    });
    hashes.skip(SHORTEST_VALUE - 1).enumerate()
}

fn slow_digest(value: &str, principal: &str) -> String {
    let rounds = if value.len() < GUESSABLE_BYTES { SLOW_ROUNDS } else { NonZero::<u32>::MIN };
    let (salt, mut digest) = (format!("toolgate secret of {principal}"), [0; 12]);
    pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA256, rounds, salt.as_bytes(), value.as_bytes(), &mut digest);
    hex::encode(digest)
}

/// The value is left out, or the mark would confirm a guess at it.
fn mark(position: usize, text: &str, value: &str) -> String {
    let hasher = text.split(value).fold(PartHasher::default().with(position.to_string()), PartHasher::with);
    hex::encode(&hasher.finish()[..8])
}

fn has_blanks(text: &str) -> bool {
    memchr::memchr2(b' ', b'\n', text.as_bytes()).is_some()
}

/// The letter of an escape such as `\n` is no part of a word.
pub(super) fn stands_alone(text: &str, range: &Range<usize>) -> bool {
    let (before, after) = (&text[..range.start], &text[range.end..]);
    !after.starts_with(char::is_alphanumeric)
        && (!before.ends_with(char::is_alphanumeric)
            || ["\\n", "\\t"].iter().any(|own| before.ends_with(own)))
}
