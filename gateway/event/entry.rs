//! An event as JSON, with its typed fields beside it.

use serde::Serialize;

use super::header::Header;
use super::id::Id;
use super::kind::Kind;
use super::masking::Masker;
use super::text::printable_line;
use crate::json::Json;
use crate::json::room::{serialize, text_with_room};
use crate::policy::Effect;

/// These are written also when they are null. Any other field is left out then.
const REQUIRED: [&str; 7] = ["principal", "agent", "session", "parent", "policy", "input", "pruned"];

/// Only the JSON is masked. The typed fields are for the store's columns and for metrics, which take no free text.
#[derive(Debug)]
pub struct LogEntry {
    header: Header,
    kind: Kind,
    json: String,
}

#[derive(Serialize)]
struct Fields<'a> {
    id: Id,
    time: &'a str,
    #[serde(rename = "type")]
    name: &'a str,
    #[serde(flatten)]
    header: &'a Header,
    #[serde(flatten)]
    kind: &'a Kind,
}

impl LogEntry {
    pub(super) fn new(header: Header, mut kind: Kind, masker: Option<&Masker>) -> Self {
        let fields =
            Fields { id: header.id, time: &header.time, name: kind.name(), header: &header, kind: &kind };
        let unmasked = serialize(&fields).expect("events hold valid JSON, and have only text keys");
        // An input can be megabytes long, and from here on only the JSON needs it.
        if let Kind::Verdict(verdict) = &mut kind {
            (verdict.input, verdict.rewritten_input, verdict.files) = Default::default();
        }
        Self { json: masked(unmasked, masker), header, kind }
    }

    /// It holds nothing that a model or a user has written.
    pub fn checkpoint(checkpoint: super::administration::Checkpoint) -> Self {
        Self::new(Header::new(), Kind::Checkpoint(checkpoint), None)
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// An object on one line.
    pub fn json(&self) -> &str {
        &self.json
    }

    /// Whether it names a rule or a question, or its call was not simply allowed.
    pub fn is_notable(&self) -> bool {
        let Kind::Verdict(verdict) = &self.kind else { return self.header.question.is_some() };
        self.header.question.is_some()
            || verdict.effect != Effect::Allow
            || verdict.rule_effect.is_some_and(|effect| effect != Effect::Allow)
            || verdict.rule.is_some()
            || verdict.rule_copy.is_some()
            || !verdict.observed.is_empty()
    }
}

/// An object without its secrets and its absent fields, on one line.
fn masked(object: String, masker: Option<&Masker>) -> String {
    let mut kept = text_with_room(object.len());
    for (name, value) in Json::parse(&object).expect("it has just been serialised").entries() {
        if value.raw() == "null" && !REQUIRED.contains(&name.escaped()) {
            continue;
        }
        let masked = masker.and_then(|masker| masker.mask_field(name.escaped(), value));
        let value = masked.as_ref().map_or(value, |masked| masked.view());
        kept.extend([if kept.is_empty() { "{" } else { "," }, name.raw(), ":", value.raw()]);
    }
    kept.push('}');
    drop(object);
    printable_line(&kept)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::{Value, json};

    use super::super::{Question, Request, Stamp, Who};
    use super::*;

    const CREDENTIAL: &str = "made-up-credential-1";

    fn stamp() -> Stamp {
        Stamp::new("digest", Arc::default()).hiding(&[CREDENTIAL.to_owned()])
    }

    fn question(input: &str) -> Arc<LogEntry> {
        let (tool, reason, input) = ("Bash".to_owned(), String::new(), Json::parse(input).unwrap().owned());
        let (actions, approvers, excludes_asker, trail) = Default::default();
        stamp()
            .event(Question { tool, input, actions, approvers, excludes_asker, rule: None, reason, trail })
            .serialize()
    }

    #[test]
    fn absent_fields_are_left_out_unless_the_schema_requires_them() {
        let entry = stamp().event(Kind::SignIn).of_principal("ana").serialize();
        let Header { id, time, .. } = entry.header();
        let expected = json!({
            "id": id, "time": time, "type": "sign_in",
            "principal": "ana", "agent": null, "session": null, "parent": null, "policy": "digest",
        });
        assert_eq!(entry.json(), expected.to_string());
        assert!(question("null").json().contains(r#""input":null"#));
    }

    #[test]
    fn a_secret_goes_from_free_text_but_not_from_names() {
        let who = Who { session: CREDENTIAL.to_owned(), ..Who::default() };
        let request = Request {
            cwd: Some(format!("/{CREDENTIAL}")),
            model: CREDENTIAL.to_owned(),
            ..Request::default()
        };
        let entry = stamp().event(request).about(&who).serialize();
        let written: Value = serde_json::from_str(entry.json()).unwrap();
        assert_eq!(written["cwd"], "/[REDACTED:credential]");
        // Else a client could blank the names by which its events are found.
        assert_eq!([&written["session"], &written["model"]], [CREDENTIAL, CREDENTIAL]);
    }

    #[test]
    fn an_input_stays_as_it_was_written_but_on_one_printable_line() {
        let entry = question("{\"a\":\n1.50,\"a\":\"\u{202e}\\ud800\"}");
        assert!(entry.json().contains(r#""input":{"a":1.50,"a":"\u202e\ud800"}"#), "{}", entry.json());
    }
}
