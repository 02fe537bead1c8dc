//! Writing plain values as JSON, and raw JSON through serde.

use std::fmt::{Display, Write};

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::room::room;
use super::value::{Json, JsonBuf, JsonText, Object, ToJson};

/// Builds a [`JsonBuf`] object from `"key": value` pairs.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::ToJson::to_json(&$crate::json::Object::default()$(.set($key, $value))*)
    };
}
pub(crate) use object;

impl ToJson for Json<'_> {
    fn write_json(&self, out: &mut String) {
        out.reserve(room(out.len(), self.0.len()));
        out.push_str(self.or(Json::NULL).0);
    }
}

impl ToJson for JsonText<'_> {
    fn write_json(&self, out: &mut String) {
        self.view().write_json(out);
    }

    fn into_json(self) -> JsonBuf {
        if self.0.is_empty() { Json::NULL.owned() } else { JsonText(self.0.into_owned()) }
    }
}

impl ToJson for Object<'_> {
    fn write_json(&self, out: &mut String) {
        // Growing by steps would leave a large call with twice its room.
        let length = 2 + self.0.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>();
        out.reserve(room(out.len(), length));
        out.push('{');
        for (position, (key, value)) in self.0.iter().enumerate() {
            if position > 0 {
                out.push(',');
            }
            key.write_json(out);
            out.push(':');
            value.write_json(out);
        }
        out.push('}');
    }
}

impl<T: ToJson> ToJson for [T] {
    fn write_json(&self, out: &mut String) {
        out.push('[');
        for (position, item) in self.iter().enumerate() {
            if position > 0 {
                out.push(',');
            }
            item.write_json(out);
        }
        out.push(']');
    }
}

impl<T: ToJson> ToJson for Vec<T> {
    fn write_json(&self, out: &mut String) {
        self.as_slice().write_json(out);
    }
}

impl<T: ToJson, const N: usize> ToJson for [T; N] {
    fn write_json(&self, out: &mut String) {
        self.as_slice().write_json(out);
    }
}

impl<T: ToJson + ?Sized> ToJson for &T {
    fn write_json(&self, out: &mut String) {
        (**self).write_json(out);
    }
}

impl ToJson for str {
    fn write_json(&self, out: &mut String) {
        out.reserve(room(out.len(), self.len() + 2));
        out.push('"');
        let mut rest = self;
        while let Some(at) = rest.bytes().position(|byte| matches!(byte, ..b' ' | b'"' | b'\\')) {
            out.push_str(&rest[..at]);
            match rest.as_bytes()[at] {
                b'"' => out.push_str("\\\""),
                b'\\' => out.push_str("\\\\"),
                b'\n' => out.push_str("\\n"),
                b'\r' => out.push_str("\\r"),
                b'\t' => out.push_str("\\t"),
                0x08 => out.push_str("\\b"),
                0x0c => out.push_str("\\f"),
                control => append(out, format_args!("\\u{control:04x}")),
            }
            rest = &rest[at + 1..];
        }
        out.extend([rest, "\""]);
    }
}

impl ToJson for String {
    fn write_json(&self, out: &mut String) {
        self.as_str().write_json(out);
    }
}

macro_rules! displays_as_json {
    ($($kind:ty),*) => {$(
        impl ToJson for $kind {
            fn write_json(&self, out: &mut String) {
                append(out, self);
            }
        }
    )*};
}
displays_as_json!(bool, usize, serde_json::Value);

fn append(out: &mut String, value: impl Display) {
    write!(out, "{value}").expect("a string takes any text");
}

impl Serialize for JsonText<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue =
            serde_json::from_str(self.view().or(Json::NULL).0).map_err(serde::ser::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for JsonBuf {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Json(Box::<RawValue>::deserialize(deserializer)?.get()).owned())
    }
}
