//! The secrets and placeholders in a call.
//!
//! Each is replaced by a plain word of its own, and the call is read with those. Where a word ends up then tells what
//! the call does with that secret, whatever its value is and however the call quotes it.

use std::ops::Range;

use super::placeholder;
use super::shapes::Scanner;
use super::urls::host_around;
use crate::policy::hashing::digest;
use crate::policy::secret_use::State;
use crate::policy::wildcard::wildcard_matches;

/// What a history tells of a secret.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub value: String,
    /// Another value has the same placeholder.
    pub is_ambiguous: bool,
    /// That it was read from.
    pub files: Vec<String>,
    /// Of the URLs that held it when it was first seen.
    pub hosts: Vec<String>,
}

#[derive(Debug)]
pub struct Mention {
    pub placeholder: String,
    /// As the call has it.
    pub text: String,
    pub state: State,
    pub origin: Origin,
    issuers: Vec<String>,
}

pub struct Mentions {
    pub list: Vec<Mention>,
    /// Starts each word. It follows from the input, so the input cannot hold it.
    stem: String,
}

impl Mentions {
    pub fn of_input(input: &str) -> Self {
        Self { list: Vec::new(), stem: format!("s{}n", &digest(input)[..16]) }
    }

    /// Adds those of one of the input's texts, and returns it with their words.
    pub fn add(&mut self, text: &str, scanner: Scanner<'_>) -> Option<String> {
        let mut found: Vec<_> =
            placeholder::all_in(text).map(|(range, own)| (range, own, State::Unknown)).collect();
        let taken: Vec<_> = found.iter().map(|(range, ..)| range.clone()).collect();
        let literal = scanner.find(text).into_iter().filter(|own| !placeholder::overlaps(&taken, &own.range));
        found.extend(literal.map(|own| (own.range, own.placeholder, State::Literal)));
        found.sort_by_key(|(range, ..)| range.start);
        let words = found.into_iter().map(|(range, placeholder, state)| {
            let own = &text[range.clone()];
            let value = (state == State::Literal).then_some(own);
            let issuers = scanner.secrets.issuers(placeholder::id_in(&placeholder), value);
            // A password that the model knows by itself belongs to the URL that it writes it in.
            let hosts = value.filter(|_| issuers.is_empty()).and_then(|_| host_around(text, &range));
            let origin = Origin { hosts: Vec::from_iter(hosts), ..Origin::default() };
            self.list.push(Mention { placeholder, text: own.to_owned(), state, origin, issuers });
            (range, format!("{}{}x", self.stem, self.list.len() - 1))
        });
        placeholder::replace(text, words)
    }

    /// The words in a text, each with the number of its mention.
    pub fn in_text<'t>(&'t self, text: &'t str) -> impl Iterator<Item = (Range<usize>, usize)> + 't {
        text.match_indices(&self.stem).filter_map(|(start, stem)| {
            let (digits, _) = text[start + stem.len()..].split_once('x')?;
            let number = digits.parse().ok().filter(|number| *number < self.list.len())?;
            Some((start..start + stem.len() + digits.len() + 1, number))
        })
    }
}

impl Mention {
    pub fn trace_to(&mut self, origin: &Origin, scanner: Scanner<'_>) {
        if self.state != State::Literal {
            self.state = if origin.is_ambiguous { State::Ambiguous } else { State::Known };
            let value = Some(origin.value.as_str()).filter(|value| !value.is_empty());
            self.issuers = scanner.secrets.issuers(placeholder::id_in(&self.placeholder), value);
        } else if origin.value.is_empty() {
            return;
        }
        self.origin = origin.clone();
    }

    /// Whether a host may get it as a credential.
    pub(super) fn belongs_to(&self, host: &str) -> bool {
        let host = host.strip_prefix("www.").unwrap_or(host);
        self.origin.hosts.iter().any(|own| own == host)
            || (!crate::policy::word::is_computed(host)
                && self.issuers.iter().any(|own| wildcard_matches(own, host)))
    }

    /// The path of a webhook is its credential.
    pub(super) fn is_path(&self) -> bool {
        placeholder::id_in(&self.placeholder) == "webhook"
    }
}
