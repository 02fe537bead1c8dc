//! Splitting a large object before it is validated, so that the members which are known already need no second check.

use super::fields::Fields;
use super::scan::{container_extent, string_length};
use super::value::Json;

/// Text that stands where a value should.
#[derive(Clone, Copy)]
pub struct Unchecked<'a>(&'a str);

/// Takes the members of an object and the items of its list, and says whether each is valid.
pub trait Members<'a> {
    fn field(&mut self, value: Unchecked<'a>) -> bool;

    fn item(&mut self, value: Unchecked<'a>) -> bool;

    /// Takes the item that `rest` starts with, if it knows that without a scan. Returns the item's length.
    fn known_item(&mut self, rest: Unchecked<'a>) -> Option<usize>;
}

pub struct Split<'a> {
    pub object: Json<'a>,
    pub fields: Fields<'a>,
    /// Absent if the object has no such list.
    pub list: Json<'a>,
}

impl<'a> Unchecked<'a> {
    pub fn raw(self) -> &'a str {
        self.0
    }

    pub fn start(self, length: usize) -> Option<Self> {
        self.0.get(..length).map(Self)
    }

    pub fn check(self) -> Option<Json<'a>> {
        Json::parse(self.0).ok()
    }

    /// For text whose very bytes have passed [`Self::check`].
    pub fn checked_before(self) -> Json<'a> {
        Json(self.0)
    }
}

impl<'a> Split<'a> {
    /// Checks the punctuation of an object and of its list under `list_key`, and leaves the rest to `members`.
    /// `None` for all that is not such an object with at most `max_fields` fields and one such list.
    pub fn of(
        text: &'a str,
        list_key: &str,
        max_fields: usize,
        members: &mut impl Members<'a>,
    ) -> Option<Self> {
        let (mut cursor, mut entries, mut list) = (Cursor(text), Vec::new(), Json::ABSENT);
        let object = cursor.container(['{', '}'], |cursor| {
            let key = cursor.value()?.check().filter(|key| key.is_string() && entries.len() < max_fields)?;
            cursor.eat(':')?;
            let value = if key.escaped() == list_key && cursor.rest().starts_with('[') {
                list =
                    cursor.container(['[', ']'], |cursor| cursor.item(members)).filter(|_| !list.exists())?;
                list
            } else {
                cursor.value().filter(|value| members.field(*value))?.checked_before()
            };
            entries.push((key, value));
            Some(())
        })?;
        cursor.rest().is_empty().then_some(Self { object, fields: Fields { entries }, list })
    }
}

/// The text that is left.
struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn rest(&mut self) -> &'a str {
        self.0 = self.0.trim_start_matches([' ', '\n', '\r', '\t']);
        self.0
    }

    fn eat(&mut self, mark: char) -> Option<()> {
        self.0 = self.rest().strip_prefix(mark)?;
        Some(())
    }

    fn value(&mut self) -> Option<Unchecked<'a>> {
        let bytes = self.rest().as_bytes();
        let length = match bytes.first()? {
            b'"' => string_length(bytes),
            b'[' | b'{' => container_extent(bytes).0,
            _ => bytes.iter().position(|byte| b",]} \n\r\t".contains(byte))?,
        };
        let (value, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(Unchecked(value))
    }

    fn item(&mut self, members: &mut impl Members<'a>) -> Option<()> {
        match members.known_item(Unchecked(self.rest())) {
            Some(length) => self.0.get(length..).map(|rest| self.0 = rest),
            None => members.item(self.value()?).then_some(()),
        }
    }

    fn container(
        &mut self,
        [open, close]: [char; 2],
        mut member: impl FnMut(&mut Self) -> Option<()>,
    ) -> Option<Json<'a>> {
        let start = self.rest();
        self.eat(open)?;
        if self.eat(close).is_none() {
            member(self)?;
            while self.eat(',').is_some() {
                member(self)?;
            }
            self.eat(close)?;
        }
        Some(Json(&start[..start.len() - self.0.len()]))
    }
}
