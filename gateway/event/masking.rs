//! Taking secrets out of an event's fields. A field is masked unless it is listed here.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::json::{Json, JsonBuf};
use crate::policy::secrets::quoting::places_of;
use crate::policy::secrets::{Found, KnownValues, Secrets};

/// The log is masked with the built-in shapes, whether or not their pack is listed.
static USUAL: LazyLock<Secrets> = LazyLock::new(Secrets::usual);
/// A shorter credential is a placeholder, which might be part of any text.
const SHORTEST_CREDENTIAL: usize = 8;
/// Events are looked up and added up by these, and none holds a model's text.
const UNMASKED: [&str; 30] = [
    "id",
    "time",
    "type",
    "principal",
    "session",
    "parent",
    "sub_agent",
    "trace_id",
    "span_id",
    "policy",
    "ref",
    "question",
    "credential",
    "address",
    "agent",
    "api",
    "upstream",
    "operation",
    "mode",
    "usage",
    "estimate",
    "groups",
    "pools",
    "approvers",
    "effect",
    "by",
    "rule",
    "rule_effect",
    "observed",
    "placeholders",
];
/// They say what was used, so no value of a client's choice is masked in them.
const NAMES: [&str; 7] = ["model", "priced_as", "response_model", "to_model", "tool", "namespace", "source"];
/// The model has written their fields' names too.
const INPUTS: [&str; 2] = ["input", "rewritten_input"];

#[derive(Clone, Debug)]
pub struct Masker {
    secrets: Arc<Secrets>,
    /// Only a request has this.
    learnt: Option<Arc<Mutex<Learnt>>>,
    credentials: Arc<[String]>,
    /// The gateway's own, which no client can choose.
    held: Arc<[String]>,
}

/// What one request has found out since it was admitted.
#[derive(Debug, Default)]
struct Learnt {
    known: Option<Arc<KnownValues>>,
    /// Those that have been put back, each with its placeholder.
    values: Option<Arc<[(String, String)]>>,
    /// It has been searched, and has no secret.
    is_clean: bool,
}

impl Masker {
    pub fn new(secrets: Arc<Secrets>) -> Self {
        Self { secrets, learnt: None, credentials: Arc::default(), held: Arc::default() }
    }

    pub fn with_credentials(&self, credentials: &[String]) -> Self {
        Self {
            credentials: long_enough(credentials.iter().cloned()),
            learnt: Some(Arc::default()),
            ..self.clone()
        }
    }

    pub fn with_own_secrets(&self, secrets: impl Iterator<Item = String>) -> Self {
        Self { held: long_enough(secrets), ..self.clone() }
    }

    /// `None` if the text has nothing to hide.
    pub fn mask(&self, text: &str) -> Option<String> {
        let masked = self.mask_values(text);
        let masked = self.mask_certain(masked.as_deref().unwrap_or(text)).or(masked);
        let by_value = |known: Arc<KnownValues>| {
            self.secrets.scanner(Some(&known)).redact(masked.as_deref().unwrap_or(text), &mut Vec::new())
        };
        without(&self.credentials, text, self.known().and_then(by_value).or(masked))
    }

    pub fn hide_known(&self, known: Arc<KnownValues>) {
        if let Some(mut learnt) = self.learnt() {
            learnt.known = Some(known);
        }
    }

    pub fn hide_values(&self, values: &[(String, String)]) {
        if let Some(mut learnt) = self.learnt().filter(|_| !values.is_empty()) {
            let earlier = learnt.values.take().unwrap_or_default();
            learnt.values = Some(
                earlier.iter().chain(values.iter().filter(|own| !earlier.contains(own))).cloned().collect(),
            );
        }
    }

    pub fn set_clean(&self, is_clean: bool) {
        self.learnt().into_iter().for_each(|mut learnt| learnt.is_clean = is_clean);
    }

    pub fn is_clean(&self) -> bool {
        self.learnt().is_some_and(|learnt| learnt.is_clean)
    }

    pub fn known(&self) -> Option<Arc<KnownValues>> {
        self.learnt()?.known.clone()
    }

    pub fn mask_values(&self, text: &str) -> Option<String> {
        let values = self.learnt()?.values.clone()?;
        let found = values.iter().flat_map(|(value, placeholder)| {
            places_of(value, text).into_iter().map(|range| Found { range, placeholder: placeholder.clone() })
        });
        Found::replace(Found::apart(found.collect()), text, &mut Vec::new())
    }

    fn learnt(&self) -> Option<MutexGuard<'_, Learnt>> {
        Some(self.learnt.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// `None` if the field's value has nothing to hide.
    pub fn mask_field(&self, field: &str, value: Json<'_>) -> Option<JsonBuf> {
        if !value.raw().starts_with(['"', '[', '{']) || UNMASKED.contains(&field) {
            return None;
        }
        let mut are_names = string_roles(value.raw());
        value.with_strings(|text| match are_names.next() {
            Some(true) if INPUTS.contains(&field) => self.mask_certain(text),
            Some(true) => None,
            _ if NAMES.contains(&field) => self.mask_certain(text),
            _ => self.mask(text),
        })
    }

    /// Masks what is a secret whatever a client says.
    fn mask_certain(&self, text: &str) -> Option<String> {
        without(&self.held, text, self.mask_shapes(text))
    }

    fn mask_shapes(&self, text: &str) -> Option<String> {
        let mut masked: Option<String> = None;
        for secrets in [&*self.secrets].into_iter().chain((!self.secrets.has_pack).then(|| &*USUAL)) {
            masked =
                secrets.scanner(None).redact(masked.as_deref().unwrap_or(text), &mut Vec::new()).or(masked);
        }
        masked
    }
}

fn long_enough(credentials: impl Iterator<Item = String>) -> Arc<[String]> {
    credentials.filter(|credential| credential.len() >= SHORTEST_CREDENTIAL).collect()
}

/// `masked` is what has become of `text` so far, if anything.
fn without(credentials: &[String], text: &str, masked: Option<String>) -> Option<String> {
    credentials.iter().filter(|credential| text.contains(*credential)).fold(masked, |masked, credential| {
        Some(masked.as_deref().unwrap_or(text).replace(credential, "[REDACTED:credential]"))
    })
}

/// For each string of valid JSON in turn, whether it is a field's name.
fn string_roles(json: &str) -> impl Iterator<Item = bool> {
    let mut rest = json.as_bytes();
    std::iter::from_fn(move || {
        rest = &rest[memchr::memchr(b'"', rest)? + 1..];
        loop {
            let at = memchr::memchr2(b'"', b'\\', rest)?;
            let is_end = rest[at] == b'"';
            rest = rest.get(at + if is_end { 1 } else { 2 }..)?;
            if is_end {
                return Some(rest.trim_ascii_start().starts_with(b":"));
            }
        }
    })
}
