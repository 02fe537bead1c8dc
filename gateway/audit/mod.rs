//! The audit log: writing events, and exporting them.

use std::io::Write;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::store::{Change, Id, Store};
use crate::wire::json::{Object, ToJson};

/// Whose request an event is about.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Who {
    pub principal: String,
    pub agent: String,
    pub session: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub sub_agent: String,
}

#[derive(Clone, Debug)]
pub struct Event(Object<'static>);

impl Event {
    pub fn new(kind: &str) -> Self {
        Self(Object::default().set("id", Id::random().to_string()).set("time", now()).set("type", kind))
    }

    pub fn about(kind: &str, who: &Who) -> Self {
        Self::new(kind).with_fields(who)
    }

    pub fn with(self, field: &str, value: impl ToJson) -> Self {
        Self(self.0.set(field, value))
    }

    pub fn with_some(self, field: &str, value: Option<impl ToJson>) -> Self {
        value.into_iter().fold(self, |event, value| event.with(field, value))
    }

    /// Adds every field of a struct that has a value.
    pub fn with_fields(self, fields: &impl Serialize) -> Self {
        let Value::Object(fields) = to_value(fields) else { return self };
        fields
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .fold(self, |event, (field, value)| event.with(&field, value))
    }
}

impl From<Event> for Change {
    fn from(event: Event) -> Self {
        Self::Event(printable_line(event.0.to_json().view().raw()))
    }
}

/// The same JSON on one line, with escapes for whatever a terminal or a line reader would act on.
pub fn printable_line(json: &str) -> String {
    let mut line = String::with_capacity(json.len());
    for letter in json.chars() {
        match letter {
            // In JSON these are only ever spacing.
            '\n' | '\r' | '\t' => {}
            _ if is_layout_control(letter) => line.push_str(&format!("\\u{:04x}", u32::from(letter))),
            _ => line.push(letter),
        }
    }
    line
}

/// Whether a character can move, hide or reorder the text around it.
pub fn is_layout_control(letter: char) -> bool {
    letter.is_control() || matches!(letter, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn now() -> String {
    timestamp(SystemTime::now())
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time).to_string()
}

pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("toolgate's own records have only text keys")
}

pub async fn export(store: &dyn Store, out: &mut impl Write) -> anyhow::Result<()> {
    let mut position = 0;
    loop {
        let page = store.events(position).await?;
        let Some((last, _)) = page.last() else { return Ok(out.flush()?) };
        position = *last;
        page.iter().try_for_each(|(_, line)| writeln!(out, "{line}"))?;
    }
}

/// The events with this id or reference.
pub async fn find(store: &dyn Store, reference: &str) -> anyhow::Result<Vec<String>> {
    let (mut position, mut found) = (0, Vec::new());
    let has_it = |line: &String| {
        crate::wire::json::Json::parse(line).is_ok_and(|event| {
            event.fields(["id", "ref"]).iter().any(|own| own.text().eq_ignore_ascii_case(reference))
        })
    };
    loop {
        let page = store.events(position).await?;
        let Some((last, _)) = page.last() else { return Ok(found) };
        position = *last;
        found.extend(page.into_iter().map(|(_, line)| line).filter(has_it));
    }
}
