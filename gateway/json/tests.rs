use proptest::prelude::*;
use serde_json::Value;

use super::*;

fn any_value() -> impl Strategy<Value = Value> {
    let text = r#"[a-c"\\\[\]{},: é\n😀]{0,6}"#;
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i32>().prop_map(Value::from),
        text.prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 32, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text, inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn walk(json: Json) -> Value {
    match json.raw().as_bytes()[0] {
        b'{' => json.entries().map(|(key, value)| (key.text(), walk(value))).collect(),
        b'[' => json.items().map(walk).collect(),
        b'"' => json.text().into(),
        _ => serde_json::from_str(json.raw()).unwrap(),
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases(512))]

    #[test]
    fn a_long_string_ends_at_its_own_quote(text in r#"(a{0,40}["\\]{1,3}){0,8}"#) {
        let value = serde_json::json!([text, text]);
        prop_assert_eq!(walk(Json::parse(&value.to_string()).unwrap()), value);
    }

    #[test]
    fn text_is_escaped_as_serde_escapes_it(text in r#"[\x00-\x22a\\\x7fé😀]{0,12}"#) {
        prop_assert_eq!(text.to_json().into_string(), Value::from(text.as_str()).to_string());
    }

    #[test]
    fn walking_agrees_with_a_full_parse(value in any_value()) {
        for text in [value.to_string(), format!(" {value:#}\r\n")] {
            prop_assert_eq!(&walk(Json::parse(&text).unwrap()), &value);
        }
    }
}

#[test]
fn the_last_of_repeated_keys_counts_however_it_is_spelt() {
    let json = Json::parse(r#"{"type":"text","\u0074ype":"tool_use"}"#).unwrap();
    assert_eq!(json.get("type").text(), "tool_use");
}

#[test]
fn a_lone_surrogate_keeps_the_rest_of_its_text() {
    let text = Json::parse(r#""cut \ud83d here""#).unwrap().text();
    assert!(text.starts_with("cut ") && text.ends_with(" here"));
}

#[test]
fn depth_costs_no_stack() {
    let text = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
    assert_eq!(Json::parse(&text).unwrap().depth(), 1_000_000);
}

impl<'a> Members<'a> for Vec<&'a str> {
    fn field(&mut self, value: Unchecked<'a>) -> bool {
        value.check().is_some()
    }

    fn item(&mut self, value: Unchecked<'a>) -> bool {
        value.check().inspect(|item| self.push(item.raw())).is_some()
    }

    fn known_item(&mut self, _: Unchecked<'a>) -> Option<usize> {
        None
    }
}

fn split(text: &str) -> Option<(Split<'_>, Vec<&str>)> {
    let mut items = Vec::new();
    Some((Split::of(text, "l", 8, &mut items)?, items))
}

proptest! {
    #![proptest_config(crate::seeded_cases(2048))]

    #[test]
    fn splitting_takes_what_a_full_parse_takes(
        (value, items) in (any_value(), prop::collection::vec(any_value(), 0..3)),
        (is_spaced, at, cut) in (any::<bool>(), any::<prop::sample::Index>(), 0..2_usize),
        damage in r#"["\\\[\]{},: 1é\x0c]?"#,
    ) {
        let object = serde_json::json!({"a": value, "l": items, "z": 1});
        let mut letters: Vec<_> = if is_spaced { format!(" {object:#}\n") } else { object.to_string() }.chars().collect();
        let at = at.index(letters.len());
        letters.splice(at..at + cut, damage.chars());
        let text = String::from_iter(letters);
        let parsed = Json::parse(&text).ok().filter(|json| json.is_object() && json.entries().count() <= 8);
        let split = split(&text);
        prop_assert_eq!(split.as_ref().map(|(split, _)| split.object), parsed, "{}", text);
        if let Some((split, items)) = split {
            prop_assert_eq!(split.fields.fields(["a", "l", "z"]), split.object.fields(["a", "l", "z"]));
            prop_assert_eq!(items, split.object.get("l").items().map(Json::raw).collect::<Vec<_>>());
        }
    }
}

#[test]
fn an_object_with_two_such_lists_or_too_many_fields_is_not_split() {
    assert!(split(r#"{"l":[],"l":[1]}"#).is_none());
    let with_fields = |count| format!("{{{}}}", vec![r#""a":1"#; count].join(","));
    assert!(split(&with_fields(8)).is_some() && split(&with_fields(9)).is_none());
}
