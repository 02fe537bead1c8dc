//! What takes an event's place when a person is erased. docs/audit-format.md has the format. No I/O.

use std::collections::HashSet;
use std::fmt::Write;

use crate::event::{ERASED_NAME, Id, printable_line};
use crate::json::Json;
use crate::policy::hashing::digest;
use crate::store::seal::{Purpose, Seal};
use crate::store::signing_key::SigningKey;

/// What a person has done to the gateway or to others' data stays in the log, without their name.
pub(in crate::store) const KEPT_TYPES: [&str; 8] =
    ["erasure", "purge", "backup", "copy", "read", "disable", "enable", "restore"];
/// Each names whoever has acted.
const ACTOR_NAMES: [&str; 3] = ["actor", "answered_by", "revoked_by"];
/// Each names somebody else whom the event concerns.
const NAME_FIELDS: [&str; 1] = ["of_principal"];
/// They tell who has acted as well as a name does.
const ACTOR_FIELDS: [&str; 3] = ["slack_user", "credential", "address"];
/// `ann` is no word of `ann.lee@example.com`. In a file's name they only part words.
const JOINERS: &[char] = &['.', '-', '_', '@', '+'];
/// A replacement has these as they were, so that the chain goes through it.
const CHAIN_FIELDS: [&str; 7] = ["v", "pos", "writer", "seq", "after", "prev", "hash"];

pub(super) struct Person {
    name: String,
    /// As a line spells it.
    escaped: String,
    addresses: HashSet<String>,
}

/// What an event has of a person.
#[derive(Default)]
pub(super) struct Finding {
    pub replacement: Option<Replacement>,
    /// The name stays in what a model, a hook or a policy has written.
    pub is_mentioned: bool,
}

pub(super) struct Replacement {
    /// The start of an object, without the fields of the chain.
    content: String,
    chain: String,
    /// Those of earlier erasures. `None` if the line was damaged, which no signature may cover up.
    earlier_keys: Option<Vec<String>>,
    pub extent: Extent,
}

pub(super) enum Extent {
    /// Only its time is left. Its old id would help to guess the rest from its hash.
    Whole {
        new_id: Id,
        question: Option<String>,
    },
    Name {
        was_theirs: bool,
    },
}

impl Person {
    pub fn new(name: &str, addresses: HashSet<String>) -> Self {
        let quoted = printable_line(&serde_json::Value::from(name).to_string());
        Self { name: name.to_owned(), escaped: quoted[1..quoted.len() - 1].to_owned(), addresses }
    }

    pub fn find_in(&self, line: &str) -> Finding {
        if !line.contains(&self.escaped) && !line.contains(r#""type":"refusal""#) {
            return Finding::default();
        }
        let event = Json::parse(line).unwrap_or_default();
        let [kind, principal, other, time, question] =
            event.fields(["type", "principal", "of_principal", "time", "question"]);
        let was_theirs = self.is(principal);
        let is_kept = KEPT_TYPES.contains(&&*kind.text()) || other.exists();
        let (content, extent) = if was_theirs && !is_kept {
            let (new_id, question) = (Id::for_event(), question.exists().then(|| question.text().into()));
            let time = serde_json::Value::from(time.text());
            let content = format!(
                r#"{{"id":"{new_id}","time":{time},"type":"erased","principal":null,"agent":null,"session":null,"parent":null,"policy":null"#
            );
            (Some(content), Extent::Whole { new_id, question })
        } else {
            (self.without_name(event), Extent::Name { was_theirs })
        };
        let closed = content.as_ref().map(|content| format!("{content}}}"));
        let left = closed.as_deref().map_or(event, |own| Json::parse(own).unwrap_or_default());
        let is_mentioned = (!event.exists() && line.contains(&self.escaped))
            || left.with_strings(|text| self.taken_from(text, JOINERS)).is_some();
        let replacement = content.map(|content| {
            let chain = CHAIN_FIELDS.iter().zip(event.fields(CHAIN_FIELDS)).filter(|(_, own)| own.exists());
            let chain =
                chain.fold(String::new(), |all, (name, own)| format!(r#"{all},"{name}":{}"#, own.raw()));
            let earlier_keys = Seal::check(line.as_bytes(), event).ok().map(|seal| seal.keys);
            Replacement { content, chain, earlier_keys, extent }
        });
        Finding { replacement, is_mentioned }
    }

    fn is(&self, field: Json<'_>) -> bool {
        field.is_string() && field.text() == self.name
    }

    /// A revoked key or an expired token proves no name, so only the address tells whose request was refused.
    fn may_have_sent(&self, event: Json<'_>) -> bool {
        let [kind, principal, address] = event.fields(["type", "principal", "address"]);
        kind.escaped() == "refusal" && !principal.is_string() && self.addresses.contains(&*address.text())
    }

    /// The start of an object. `None` if that would change nothing.
    fn without_name(&self, event: Json<'_>) -> Option<String> {
        let has_acted =
            event.fields(ACTOR_NAMES).into_iter().any(|field| self.is(field)) || self.may_have_sent(event);
        let (texts, mut content, mut has_changed) = (texts_with_names(event), String::new(), false);
        for (key, value) in event.entries() {
            let name = key.escaped();
            if CHAIN_FIELDS.contains(&name) || matches!(name, "erasure" | "signature") {
                continue;
            }
            if has_acted && ACTOR_FIELDS.contains(&name) {
                has_changed = true;
                continue;
            }
            let new: Option<serde_json::Value> = match name {
                "principal" => self.is(value).then_some(serde_json::Value::Null),
                _ if ACTOR_NAMES.contains(&name) || NAME_FIELDS.contains(&name) => {
                    self.is(value).then(|| ERASED_NAME.into())
                }
                "path" if texts.contains(&name) => self.taken_from(&value.text(), &[]).map(Into::into),
                _ if texts.contains(&name) => self.taken_from(&value.text(), JOINERS).map(Into::into),
                _ => None,
            };
            has_changed |= new.is_some();
            let new = new.map(|new| printable_line(&new.to_string()));
            let start = if content.is_empty() { "{" } else { "," };
            content.extend([start, key.raw(), ":", new.as_deref().unwrap_or(value.raw())]);
        }
        has_changed.then_some(content)
    }

    /// The text without the name, if it has that as a word. One of `joiners` between two words makes them one.
    fn taken_from(&self, text: &str, joiners: &[char]) -> Option<String> {
        let goes_on = |letters: &mut dyn Iterator<Item = char>| {
            let next = letters.next();
            let joined = if next.is_some_and(|own| joiners.contains(&own)) { letters.next() } else { next };
            joined.is_some_and(char::is_alphanumeric)
        };
        let (mut without, mut done) = (String::new(), 0);
        for (start, name) in text.match_indices(&self.name) {
            let (before, end) = (&text[..start], start + name.len());
            let is_word = !goes_on(&mut before.chars().rev()) && !goes_on(&mut text[end..].chars());
            // An earlier erasure has left this word.
            if is_word && !(before.ends_with('[') && text[start - 1..].starts_with(ERASED_NAME)) {
                without.extend([&text[done..start], ERASED_NAME]);
                done = end;
            }
        }
        (done > 0).then(|| without + &text[done..])
    }
}

impl Replacement {
    pub fn is_of_damaged_line(&self) -> bool {
        self.earlier_keys.is_none()
    }

    /// `erasure` is the position of the event that tells of this erasure.
    pub fn line(&self, erasure: u64, key: &SigningKey) -> String {
        // The earlier keys stay, so that this signature does not vouch for a line that a stranger's key has signed.
        let own = hex::encode(key.public());
        let earlier = self.earlier_keys.iter().flatten().filter(|key| **key != own);
        let keys: Vec<_> = earlier.chain([&own]).collect();
        let mut line = self.content.clone();
        write!(line, r#","erasure":{}{}"#, serde_json::json!({"pos": erasure, "keys": keys}), self.chain)
            .expect("a string takes any text");
        if !self.is_of_damaged_line() {
            line += &key.signature_field(Purpose::Erasure, &digest(&line));
        }
        line + "}"
    }
}

/// The fields in which the gateway or a person may have written a name. What a model, a hook or a rule says is
/// evidence of its own, and stays.
fn texts_with_names(event: Json<'_>) -> &'static [&'static str] {
    let [kind, by, cause] = event.fields(["type", "by", "cause"]);
    match (kind.escaped(), by.or(cause).escaped()) {
        ("answer", _) | ("halt", "stop" | "call" | "sub_agent") | ("verdict", "person" | "halt") => {
            &["reason", "told"]
        }
        ("refusal" | "backup", _) => &["reason", "path"],
        _ => &[],
    }
}
