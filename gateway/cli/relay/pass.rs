//! What an agent shows a relay. It keeps other users of the machine out, and is worth nothing at the gateway. No I/O.

use http::header::AUTHORIZATION;
use http::request::Parts;
use subtle::ConstantTimeEq;

use crate::store::new_secret;
use crate::upstream::key::{key_in, without_keys};

const START: &str = "tgr_";
const DIGITS: usize = 64;

#[derive(Clone)]
pub struct Pass(String);

/// Where a request has shown the pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shown {
    AsBearerToken,
    Elsewhere,
}

impl Pass {
    /// At the start of a path, for an agent that takes no headers.
    pub const PREFIX: &str = "/~relay-";

    pub fn random() -> Self {
        Self(format!("{START}{}", new_secret()))
    }

    pub fn parse(text: &str) -> Option<Self> {
        is_pass(text).then(|| Self(text.to_owned()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn as_prefix(&self) -> String {
        format!("{}{}", Self::PREFIX, self.0)
    }

    /// What stands for a pass at the start of a path, and the rest.
    pub fn split_path(path: &str) -> Option<(&str, &str)> {
        let marked = path.strip_prefix(Self::PREFIX)?;
        Some(marked.split_at(marked.find('/').unwrap_or(marked.len())))
    }

    /// Removes every pass from a request, also those of other relays. `None` if this one is not among them.
    pub(super) fn take_from(&self, head: &mut Parts) -> Option<Shown> {
        let is_own = |word: &str| bool::from(word.as_bytes().ct_eq(self.0.as_bytes()));
        let mut shown = None;
        let target = head.uri.path_and_query().map_or("", |target| target.as_str());
        if let Some((pass, rest)) = Self::split_path(target) {
            shown = is_own(pass).then_some(Shown::Elsewhere);
            head.uri = rest.parse().unwrap_or_default();
        }
        if head.uri.query().unwrap_or_default().split('&').filter_map(key_in).any(|key| is_own(&key)) {
            shown = Some(Shown::Elsewhere);
        }
        head.uri = without_keys(&head.uri, is_pass);
        let mut holders = Vec::new();
        for (name, value) in &head.headers {
            for word in value.to_str().unwrap_or_default().split([' ', ',']).filter(|word| is_pass(word)) {
                holders.push(name.clone());
                if is_own(word) && shown != Some(Shown::AsBearerToken) {
                    shown = Some(if name == AUTHORIZATION { Shown::AsBearerToken } else { Shown::Elsewhere });
                }
            }
        }
        for name in holders {
            head.headers.remove(name);
        }
        shown
    }
}

fn is_pass(text: &str) -> bool {
    text.strip_prefix(START)
        .is_some_and(|digits| digits.len() == DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit()))
}
