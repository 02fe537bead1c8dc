//! Reading and editing JSON text in place.

use std::borrow::Cow;
use std::ops::Range;

use serde::de::IgnoredAny;

use super::room::{copy_of, text_with_room};
use super::scan::{container_extent, string_length, unescape};
use super::storage::Storage;

/// One valid JSON value, or the absence of one, so that lookups can be chained.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Json<'a>(pub(super) &'a str);

impl<'a> Json<'a> {
    pub const ABSENT: Json<'static> = Json("");
    pub const NULL: Json<'static> = Json("null");
    pub const EMPTY_OBJECT: Json<'static> = Json("{}");
    pub const EMPTY_ARRAY: Json<'static> = Json("[]");

    pub fn parse(text: &'a str) -> Result<Self, serde_json::Error> {
        serde_json::from_str::<IgnoredAny>(text)?;
        Ok(Self(text.trim_ascii()))
    }

    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn owned(self) -> JsonBuf {
        JsonText(copy_of(self.0).into())
    }

    /// Starts an edited copy. Anything but an object starts an empty one.
    pub fn edit(self) -> Object<'a> {
        Object(self.entries().map(|(key, value)| (key.text(), value.into())).collect())
    }

    /// Whether there is a value other than `null`.
    pub fn exists(self) -> bool {
        !self.0.is_empty() && self.0 != "null"
    }

    pub fn or(self, other: Self) -> Self {
        if self.exists() { self } else { other }
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn is_false(self) -> bool {
        self.0 == "false"
    }

    pub fn number(self) -> Option<usize> {
        self.0.parse().ok()
    }

    /// The text of a string. Empty for anything else.
    pub fn text(self) -> Cow<'a, str> {
        let escaped = self.escaped();
        if escaped.contains('\\') { Cow::Owned(unescape(self.0)) } else { Cow::Borrowed(escaped) }
    }

    /// What stands between a string's quotes. Fragments can be joined in this form even when they
    /// split a surrogate pair.
    pub fn escaped(self) -> &'a str {
        if self.is_string() { &self.0[1..self.0.len() - 1] } else { "" }
    }

    /// A field's value. Of repeated keys the last counts, as in the agents' own parsers.
    pub fn get(self, key: &str) -> Self {
        let [value] = self.fields([key]);
        value
    }

    /// Several fields in one pass.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [Self; N] {
        select(self.entries(), keys)
    }

    pub fn entries(self) -> impl Iterator<Item = (Self, Self)> + 'a {
        let mut values = self.members(self.is_object());
        std::iter::from_fn(move || Some((values.next()?, values.next()?)))
    }

    pub fn items(self) -> impl Iterator<Item = Self> + 'a {
        self.members(self.is_array())
    }

    /// Unlike [`Self::items`], this does not walk the first one.
    pub fn has_items(self) -> bool {
        self.0.strip_prefix('[').is_some_and(|rest| !rest.trim_ascii_start().starts_with(']'))
    }

    /// Every key at any depth, in one pass, each with the text from its value on.
    pub fn nested_fields(self) -> impl Iterator<Item = (Self, &'a str)> + 'a {
        let mut rest = if self.is_string() { "" } else { self.0 };
        std::iter::from_fn(move || {
            loop {
                rest = &rest[memchr::memchr(b'"', rest.as_bytes())?..];
                let string = Self::leading_string(rest);
                rest = &rest[string.0.len()..];
                if let Some(value) = rest.trim_ascii_start().strip_prefix(':') {
                    return Some((string, value.trim_ascii_start()));
                }
            }
        })
    }

    /// The string with which a slice of valid JSON starts. Absent if it starts with something else.
    pub fn leading_string(text: &'a str) -> Self {
        Self(if text.starts_with('"') { &text[..string_length(text.as_bytes())] } else { "" })
    }

    /// How many arrays and objects enclose the deepest value.
    pub fn depth(self) -> usize {
        container_extent(self.0.as_bytes()).1
    }

    /// This value with some of its own slices, given in order, replaced.
    pub fn splice<'b>(self, edits: impl IntoIterator<Item = (Json<'b>, JsonBuf)>) -> JsonBuf {
        let edits: Vec<_> = edits.into_iter().collect();
        let length = edits.iter().fold(self.0.len(), |length, (old, new)| length + new.0.len() - old.0.len());
        let (mut out, mut copied) = (text_with_room(length), 0);
        for (old, new) in edits {
            let start = self.offset_of(old);
            out.push_str(&self.0[copied..start]);
            out.push_str(new.view().0);
            copied = start + old.0.len();
        }
        out.push_str(&self.0[copied..]);
        JsonText(out.into())
    }

    /// This value with the strings that `change` gives a new text for, keys included. `None` if it gives none.
    pub fn with_strings(self, mut change: impl FnMut(&str) -> Option<String>) -> Option<JsonBuf> {
        let (mut rest, mut edits) = (self.0, Vec::new());
        while let Some(start) = memchr::memchr(b'"', rest.as_bytes()) {
            let (string, after) = rest[start..].split_at(string_length(&rest.as_bytes()[start..]));
            edits.extend(change(&Json(string).text()).map(|text| (Json(string), text.to_json())));
            rest = after;
        }
        (!edits.is_empty()).then(|| self.splice(edits))
    }

    /// Whether `inner` is a slice of this value.
    pub fn holds(self, inner: Json<'_>) -> bool {
        self.0.as_bytes().as_ptr_range().contains(&inner.0.as_ptr())
    }

    /// An array with other items, spaced as this one is.
    pub fn with_items(self, items: &[JsonText<'_>]) -> JsonBuf {
        let mut own = self.items();
        let separator = match (own.next(), own.next()) {
            (Some(first), Some(second)) => {
                &self.0[self.offset_of(first) + first.0.len()..self.offset_of(second)]
            }
            _ => ",",
        };
        let length: usize = items.iter().map(|item| item.0.len() + separator.len()).sum();
        let mut out = text_with_room(length + 2);
        out.push('[');
        for (position, item) in items.iter().enumerate() {
            out.extend([if position == 0 { "" } else { separator }, &item.0]);
        }
        out.push(']');
        JsonText(out.into())
    }

    /// Where `inner`, a slice of this value, starts.
    pub fn offset_of(self, inner: Json<'_>) -> usize {
        inner.0.as_ptr().addr() - self.0.as_ptr().addr()
    }

    /// Where `inner` is, if it is a slice of this value.
    pub fn range_of(self, inner: Json<'_>) -> Option<Range<usize>> {
        self.holds(inner).then(|| self.offset_of(inner)).map(|start| start..start + inner.0.len())
    }

    /// `range` is what [`Self::range_of`] has returned for the same text.
    pub fn inner_at(self, range: Range<usize>) -> Self {
        Self(&self.0[range])
    }

    fn members(self, is_container: bool) -> impl Iterator<Item = Self> + 'a {
        let mut rest = if is_container { &self.0[1..] } else { "" };
        std::iter::from_fn(move || {
            let start =
                rest.bytes().position(|byte| !matches!(byte, b',' | b':' | b' ' | b'\n' | b'\r' | b'\t'))?;
            let bytes = &rest.as_bytes()[start..];
            let length = match bytes[0] {
                b']' | b'}' => return None,
                b'"' => string_length(bytes),
                b'[' | b'{' => container_extent(bytes).0,
                _ => bytes.iter().position(|byte| b",]} \n\r\t".contains(byte))?,
            };
            let (value, after) = rest[start..].split_at(length);
            rest = after;
            Some(Self(value))
        })
    }
}

/// The last value of each key.
pub(super) fn select<'a, const N: usize>(
    entries: impl Iterator<Item = (Json<'a>, Json<'a>)>,
    keys: [&str; N],
) -> [Json<'a>; N] {
    let mut found = [Json::ABSENT; N];
    for (key, value) in entries {
        let key = if key.0.bytes().any(|byte| byte == b'\\') { key.text() } else { key.escaped().into() };
        if let Some(slot) = keys.iter().position(|wanted| *wanted == key) {
            found[slot] = value;
        }
    }
    found
}

/// Valid JSON text that is borrowed until it is edited.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct JsonText<'a>(pub(super) Storage<'a>);

pub type JsonBuf = JsonText<'static>;

impl JsonText<'_> {
    pub fn view(&self) -> Json<'_> {
        Json(&self.0)
    }

    pub fn into_string(self) -> String {
        self.0.into_string()
    }

    /// A string joined from [`Json::escaped`] fragments.
    pub fn from_escaped(escaped: &str) -> JsonBuf {
        Self::from_fragments(&[escaped])
    }

    pub fn from_fragments(escaped: &[&str]) -> JsonBuf {
        let mut out = text_with_room(2 + escaped.iter().map(|fragment| fragment.len()).sum::<usize>());
        out.push('"');
        out.extend(escaped.iter().copied());
        out.push('"');
        JsonText(out.into())
    }
}

impl<'a> From<Json<'a>> for JsonText<'a> {
    fn from(json: Json<'a>) -> Self {
        Self(Storage::Borrowed(json.0))
    }
}

/// An object being written. Fields keep their order and their text.
#[derive(Clone, Debug, Default)]
pub struct Object<'a>(pub(super) Vec<(Cow<'a, str>, JsonText<'a>)>);

impl Object<'_> {
    pub fn set(mut self, key: &str, value: impl ToJson) -> Self {
        let place = self.0.iter().position(|(own, _)| own == key).unwrap_or(self.0.len());
        self = self.remove(key);
        self.0.insert(place, (Cow::Owned(key.to_owned()), value.into_json()));
        self
    }

    /// Sets a field that has no value yet.
    pub fn or_set(self, key: &str, value: impl ToJson) -> Self {
        let has_value = self.0.iter().any(|(own, value)| own == key && value.view().exists());
        if has_value { self } else { self.set(key, value) }
    }

    /// Sets a field, unless the value is absent or `null`.
    pub fn set_existing(self, key: &str, value: Json<'_>) -> Self {
        if value.exists() { self.set(key, value) } else { self }
    }

    /// Lays the fields of `other` that have a value over this object's.
    pub fn merge(self, other: Json<'_>) -> Self {
        other
            .entries()
            .take(MAX_MERGED_FIELDS)
            .fold(self, |object, (key, value)| object.set_existing(&key.text(), value))
    }

    pub fn remove(mut self, key: &str) -> Self {
        self.0.retain(|(own, _)| own != key);
        self
    }
}

/// Setting a field searches the object, so an unbounded merge would cost quadratic time.
const MAX_MERGED_FIELDS: usize = 256;

pub trait ToJson {
    fn write_json(&self, out: &mut String);

    fn to_json(&self) -> JsonBuf {
        let mut out = String::new();
        self.write_json(&mut out);
        JsonText(out.into())
    }

    /// A long message is not copied where it can be moved.
    fn into_json(self) -> JsonBuf
    where
        Self: Sized,
    {
        self.to_json()
    }
}
