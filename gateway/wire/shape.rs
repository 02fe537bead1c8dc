//! Checking that a payload has calls only where its API's reader looks for them.
//!
//! Readers take a value of the wrong type for an absent one, and the last of two equal keys. Clients may
//! not, so each API lists the places that can hold a call, and every payload is held against that list first.

use super::limits::Unreadable;
use crate::json::Json;

/// What a place may hold, besides `null`.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// Anything: no client looks for calls in it, as with a call's input or a tool's schema.
    Data,
    Text,
    Flag,
    Index,
    List(&'static Shape),
    /// Its other fields may hold anything but a call.
    Object(&'static [(&'static str, Shape)]),
}

/// The kinds of Responses item that a client always runs.
pub(super) const RUN_BY_CLIENT: [&str; 6] = [
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "computer_call",
];

const WRONG_TYPE: Unreadable =
    Unreadable::Malformed("a place that can hold a call has a value of the wrong type");

impl Shape {
    /// The recursion follows the shape, and not the payload.
    pub fn check(self, json: Json<'_>) -> Result<(), Unreadable> {
        match self {
            _ if !json.exists() => Ok(()),
            Self::Data => Ok(()),
            Self::Text if json.is_string() => Ok(()),
            Self::Flag if json.is_true() || json.is_false() => Ok(()),
            Self::Index if json.number().is_some() => Ok(()),
            Self::List(item) if json.is_array() => json
                .items()
                .try_for_each(|json| if json.exists() { item.check(json) } else { Err(WRONG_TYPE) }),
            // Servers written in PHP cannot tell an empty object from an empty list.
            Self::Object(_) if json == Json::EMPTY_ARRAY => Ok(()),
            Self::Object(fields) if json.is_object() => check_fields(fields, json),
            _ => Err(WRONG_TYPE),
        }
    }
}

fn check_fields(fields: &[(&str, Shape)], object: Json<'_>) -> Result<(), Unreadable> {
    let ambiguous = Err(Unreadable::Malformed("a field that can hold a call is repeated or misspelt"));
    let (mut seen, mut filled) = (0_u64, 0_u64);
    for (key, value) in object.entries() {
        let key = key.text();
        let Some(field) = fields.iter().position(|(name, _)| is_alike(&key, name)) else {
            if is_call(&key, value.raw()) || holds_call(value) {
                return Err(Unreadable::Malformed("it has a call where the API has none"));
            }
            continue;
        };
        match fields.iter().position(|(name, _)| *name == key) {
            Some(spelling)
                if seen & (1 << spelling) == 0 && (filled & (1 << field) == 0 || !value.exists()) =>
            {
                seen |= 1 << spelling;
                filled |= u64::from(value.exists()) << field;
                fields[spelling].1.check(value)?;
            }
            None if !value.exists() => {}
            _ => return ambiguous,
        }
    }
    Ok(())
}

/// Go's decoder ignores letter case, even taking `ſ` for `s`, and Google's reads both camel case and snake case.
fn is_alike(key: &str, name: &str) -> bool {
    // Most pairs differ in their first letter.
    let (first, own) = (key.as_bytes().first(), name.as_bytes().first());
    if first
        .zip(own)
        .is_some_and(|(first, own)| first.is_ascii_alphabetic() && !first.eq_ignore_ascii_case(own))
    {
        return false;
    }
    if key == name {
        return true;
    }
    let fold = |letter: char| match letter {
        'ſ' => 's',
        '\u{212a}' => 'k',
        letter => letter.to_ascii_lowercase(),
    };
    let [key, name] = [key, name].map(|text| text.chars().filter(|letter| *letter != '_').map(fold));
    key.eq(name)
}

/// Whether anything inside the value is what one of the APIs calls a call. Clients unwrap such values.
fn holds_call(value: Json<'_>) -> bool {
    value.nested_fields().any(|(key, inner)| is_call(&key.text(), inner))
}

/// `value` is the text from the field's value on.
fn is_call(key: &str, value: &str) -> bool {
    match value.strip_prefix('[').map_or(value, str::trim_ascii_start).strip_prefix('{') {
        Some(fields) => {
            !fields.trim_ascii_start().starts_with('}')
                && (is_alike(key, "tool_calls")
                    || is_alike(key, "function_call")
                    || key.eq_ignore_ascii_case("toolUse"))
        }
        None if is_alike(key, "type") => {
            let kind = Json::leading_string(value).text();
            matches!(&*kind, "tool_use" | "tool_search_call") || RUN_BY_CLIENT.contains(&&*kind)
        }
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::Shape::*;
    use super::*;

    const PART: Shape = Object(&[("functionCall", Object(&[("args", Data)])), ("function_call", Data)]);
    const REPLY: Shape = Object(&[("parts", List(&PART)), ("index", Index)]);

    fn fits(text: &str) -> bool {
        REPLY.check(Json::parse(text).unwrap()).is_ok()
    }

    #[test]
    fn what_clients_read_alike_fits() {
        for text in [
            r#"{"parts":null,"Parts":null,"index":3}"#,
            r#"{"parts":[{"functionCall":{"args":{"type":"tool_use"}},"function_call":null}]}"#,
            r#"{"other":{"tool_calls":[ ],"function_call":{ },"type":["tool_use"],"a":"\"type\":\"tool_use\""}}"#,
            r#"{"other":["tool_calls",{"a":1}]}"#,
        ] {
            assert!(fits(text), "{text}");
        }
    }

    #[test]
    fn what_clients_may_read_otherwise_does_not() {
        for text in [
            r#"{"parts":{"0":{}}}"#,
            r#"{"parts":[[{}]]}"#,
            r#"{"parts":[null]}"#,
            r#"{"index":-1}"#,
            r#"{"parts":[{}],"p\u0061rts":null}"#,
            r#"{"partſ":[]}"#,
            r#"{"parts":[{"functionCall":{},"function_call":{}}]}"#,
            r#"{"other":[{"tool_calls" : [ {"id":1}]}]}"#,
            r#"{"other":{"a":{"type":"tool_\u0075se"}}}"#,
        ] {
            assert!(!fits(text), "{text}");
        }
    }
}
