//! What is known of a value in PowerShell.

use std::rc::Rc;

use crate::policy::budget::STEP;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES};
use crate::policy::windows::powershell::Block;
use crate::policy::word::COMPUTED;

/// How many alternatives a value is followed with, and how many combinations of its values a command is.
const MAX_ALTERNATIVES: usize = 64;
/// The same for lists and tables, which cost more.
const MAX_COLLECTIONS: usize = 12;
/// Each conditional addition doubles the forms of a list or a table. Past this, a longer form stands for a shorter.
const MAX_VARIANTS: usize = 4;

#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    /// Numbers and truth values too. What is unknown of it has the mark for that.
    Text(Rc<str>),
    /// A file or folder as an object, by its path.
    File(Rc<str>),
    /// Every process of this name.
    Process(Rc<str>),
    /// Its values hold no tables, which bounds the depth.
    Table(Rc<[(String, Self)]>),
    Block(Rc<Block>),
    /// It holds no lists. `$null` is the empty one.
    List(Rc<[Self]>),
}

/// One of these, and there is at least one.
#[derive(Clone, Debug, PartialEq)]
pub struct Value(Rc<[Datum]>);

impl Datum {
    pub fn of(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn unknown() -> Self {
        Self::of(COMPUTED.encode_utf8(&mut [0]))
    }

    pub fn null() -> Self {
        Self::List(Rc::new([]))
    }

    /// As a pipeline gives them: a single item is no list.
    pub fn of_items(mut items: Vec<Self>) -> Self {
        if items.len() == 1 { items.remove(0) } else { Self::List(items.into()) }
    }

    pub fn items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    pub fn text(&self) -> String {
        match self {
            Self::Text(text) | Self::File(text) => text.to_string(),
            Self::List(_) => self.texts().join(" "),
            Self::Process(_) | Self::Table(_) | Self::Block(_) => COMPUTED.to_string(),
        }
    }

    pub fn texts(&self) -> Vec<String> {
        self.items().iter().map(Self::text).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.items().is_empty() || matches!(self, Self::Text(text) if text.is_empty())
    }

    pub fn is_false(&self) -> bool {
        self.is_empty() || matches!(self, Self::Text(text) if matches!(&**text, "False" | "0"))
    }

    pub fn without_tables(&self) -> Self {
        let has_table = self.items().iter().any(|item| matches!(item, Self::Table(_)));
        if has_table { Self::unknown() } else { self.clone() }
    }

    /// Whether it has all that another list or table has, in that order.
    fn extends(&self, other: &Self) -> bool {
        fn has_all<T: PartialEq>(longer: &[T], shorter: &[T]) -> bool {
            let mut rest = longer.iter();
            shorter.iter().all(|item| rest.any(|own| own == item))
        }
        match (self, other) {
            (Self::List(longer), Self::List(shorter)) => has_all(longer, shorter),
            (Self::Table(longer), Self::Table(shorter)) => has_all(longer, shorter),
            _ => false,
        }
    }

    /// The memory that a copy of all of it takes.
    pub fn size(&self) -> usize {
        STRING_BYTES
            + match self {
                Self::Text(text) | Self::File(text) | Self::Process(text) => text.len(),
                Self::Table(fields) => fields.iter().map(|(name, value)| name.len() + value.size()).sum(),
                Self::List(items) => items.iter().map(Self::size).sum(),
                Self::Block(_) => 0,
            }
    }
}

impl From<Datum> for Value {
    fn from(datum: Datum) -> Self {
        Self(Rc::new([datum]))
    }
}

impl Value {
    pub fn unknown() -> Self {
        Datum::unknown().into()
    }

    pub fn null() -> Self {
        Datum::null().into()
    }

    pub fn alternatives(&self) -> &[Datum] {
        &self.0
    }

    pub fn is_null(&self) -> bool {
        self.0.iter().all(|datum| datum.items().is_empty())
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(Datum::size).sum()
    }

    /// A script that may have left a variable empty usually tests that before it builds a path on it.
    pub fn without_empty(self) -> Self {
        let filled: Rc<[_]> = self.0.iter().filter(|datum| !datum.is_empty()).cloned().collect();
        if filled.is_empty() { self } else { Self(filled) }
    }
}

impl Interpreter<'_> {
    /// Of too many, the first and the last are kept, and the others are unknown.
    pub(super) fn one_of<'d>(&self, alternatives: impl IntoIterator<Item = &'d Datum>) -> Limited<Value> {
        let mut kept = Vec::<Datum>::new();
        for datum in alternatives {
            self.spend(STEP + datum.size() * (1 + kept.len() / 8))?;
            let is_collection = matches!(datum, Datum::List(_) | Datum::Table(_)) && !datum.is_empty();
            if is_collection && kept.len() >= MAX_VARIANTS {
                self.spend(datum.size() * kept.len() / 2)?;
                let others = kept.split_off(1);
                kept.extend(others.into_iter().filter(|own| !datum.extends(own)));
            }
            if !kept.contains(datum) {
                let limit = if is_collection { MAX_COLLECTIONS } else { MAX_ALTERNATIVES };
                if kept.len() >= limit {
                    kept.remove(limit / 2);
                    kept[limit / 2] = Datum::unknown();
                }
                kept.push(datum.clone());
            }
        }
        self.keep(STRING_BYTES + size_of_val(&*kept))?;
        Ok(if kept.is_empty() { Value::null() } else { Value(kept.into()) })
    }

    pub(super) fn union(&self, values: &[Value]) -> Limited<Value> {
        self.one_of(values.iter().flat_map(Value::alternatives))
    }

    /// Ways to take one of each. Of too many, only so many that each alternative is in one.
    pub(super) fn combinations<'a, T>(&self, choices: &[&'a [T]]) -> Limited<Vec<Vec<&'a T>>> {
        let all = choices.iter().fold(1_usize, |count, own| count.saturating_mul(own.len()));
        let is_whole = all <= MAX_ALTERNATIVES;
        let count = if is_whole { all } else { choices.iter().map(|own| own.len()).max().unwrap_or(0) };
        self.spend(count * STEP * (1 + choices.len()))?;
        drop(self.budget.reserve(count * size_of_val(choices))?);
        let combination = |mut number: usize| {
            let choose = |own: &&'a [T]| {
                let chosen = &own[number % own.len()];
                number /= if is_whole { own.len() } else { 1 };
                chosen
            };
            choices.iter().map(choose).collect()
        };
        Ok((0..count).map(combination).collect())
    }
}
