//! What is known of a value.

use std::rc::Rc;

use super::meaning::{Language, Meaning};
use super::tree::Name;
use super::{Read, Reader, STEP};
use crate::policy::word::{self, COMPUTED};

/// How many values something is followed with.
const MAX_ALTERNATIVES: usize = 32;
/// Past this many combinations, each value is tried, but not with each of the others.
const MAX_COMBINATIONS: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Unknown,
    /// The unknown value of a variable of the environment that the call has not set.
    Setting,
    /// Of a variable whose assignment has not run.
    Unset,
    Nothing,
    Truth(bool),
    /// An unknown answer that does not depend on a file's name.
    FileTest,
    Number(i64),
    /// It may have the marks of a shell word.
    Text(Name),
    /// An object such as Python's `Path`.
    Path(Name),
    List(usize),
    /// A dictionary, an object, a class or a module.
    Table(usize),
    /// A closure, and the table that it is a method of.
    Function(usize, Option<usize>),
    Partial(Rc<Partial>),
    Builtin(Meaning),
    /// Something from a library, by the way to it, such as `requests.Session().get`.
    External(Name),
    /// A file that is open for writing.
    Output(usize),
    Content(Rc<Content>),
    Peer(Rc<PeerMember>),
    Either(Rc<[Value]>),
}

/// A function with some of its arguments.
#[derive(Debug, PartialEq, Eq)]
pub struct Partial {
    pub function: Value,
    pub positional: Vec<Value>,
    pub named: Vec<(Name, Value)>,
}

/// An object that talks to a server, or something in it.
#[derive(Debug, PartialEq, Eq)]
pub struct PeerMember {
    pub peer: usize,
    /// Such as `.headers.update`. It is empty for the object itself.
    pub path: String,
}

/// What a file holds, with each text replaced by the one beside it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Content {
    pub path: String,
    pub replaced: Vec<(Name, Name)>,
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn alternatives(&self) -> &[Self] {
        if let Self::Either(all) = self { all } else { std::slice::from_ref(self) }
    }

    pub fn as_text(&self) -> Option<&Name> {
        if let Self::Text(text) | Self::Path(text) = self { Some(text) } else { None }
    }

    /// A text without marks.
    pub fn as_literal(&self) -> Option<&Name> {
        self.as_text().filter(|text| !word::is_computed(text) && !word::is_glob(text))
    }

    pub fn to_text(&self) -> Name {
        match self {
            Self::Text(text) | Self::Path(text) => Rc::clone(text),
            Self::Number(number) => number.to_string().into(),
            _ => COMPUTED.to_string().into(),
        }
    }

    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unknown | Self::Setting)
    }

    pub fn is_callable(&self) -> bool {
        matches!(self, Self::Function(..) | Self::Partial(_) | Self::Builtin(_))
    }

    /// The work of going over its texts once.
    pub fn weight(&self) -> usize {
        let own = |value: &Self| match value {
            Self::Text(text) | Self::Path(text) | Self::External(text) => text.len(),
            Self::Content(content) => content.replaced.iter().map(|(old, new)| old.len() + new.len()).sum(),
            _ => 0,
        };
        self.alternatives().iter().map(|value| STEP / 4 + own(value)).sum()
    }

    pub fn truth(&self, language: Language) -> Option<bool> {
        let own = |value: &Self| match value {
            Self::Nothing => Some(false),
            Self::Truth(holds) => Some(*holds),
            Self::Number(_) | Self::Text(_) if language == Language::Ruby => Some(true),
            Self::Number(number) => Some(*number != 0),
            Self::Text(text) if language == Language::Perl && &**text == "0" => Some(false),
            Self::Text(text) => {
                text.chars().next().map_or(Some(false), |first| (first > '\u{1}').then_some(true))
            }
            Self::Path(_) | Self::Function(..) => Some(true),
            _ => None,
        };
        let (first, others) = self.alternatives().split_first()?;
        own(first).filter(|holds| others.iter().all(|other| own(other) == Some(*holds)))
    }
}

impl Reader<'_> {
    /// A value that is one of these.
    pub(super) fn either(&mut self, values: &[Value]) -> Read<Value> {
        if let [only] = values {
            return Ok(only.clone());
        }
        let mut kept = Vec::new();
        for value in values.iter().flat_map(Value::alternatives).filter(|value| **value != Value::Unset) {
            self.spend(STEP + kept.len() * value.weight() / 8)?;
            if kept.len() == MAX_ALTERNATIVES {
                kept[MAX_ALTERNATIVES - 1] = Value::Unknown;
                break;
            }
            if !kept.contains(value) {
                kept.push(value.clone());
            }
        }
        // The user's setting stands for the same server as its default. The mark keeps it from being equal to that.
        if let Some(at) = kept.iter().position(|value| *value == Value::Setting)
            && let Some(default) = kept.iter().filter_map(Value::as_text).find(|text| is_address(text))
        {
            kept[at] = self.joined(&[&Rc::clone(default), "#\0"])?;
        }
        if kept.len() < 2 {
            return Ok(kept.pop().unwrap_or(if values.is_empty() { Value::Unknown } else { Value::Unset }));
        }
        self.hold(STEP + size_of_val(&*kept))?;
        Ok(Value::Either(kept.into()))
    }

    pub(super) fn for_each(
        &mut self,
        value: &Value,
        mut read: impl FnMut(&mut Self, &Value) -> Read<Value>,
    ) -> Read<Value> {
        let Value::Either(all) = value else { return read(self, value) };
        self.spend(2 * STEP * all.len())?;
        // One of several functions may end the program, or change a variable.
        let outcomes = all.iter().map(|each| self.attempt(|reader| read(reader, each)));
        let outcomes = outcomes.collect::<Read<_>>()?;
        self.merge(outcomes)
    }

    /// Reads with one alternative of each value at a time.
    pub(super) fn for_each_combination(
        &mut self,
        values: &[Value],
        mut read: impl FnMut(&mut Self, &[Value]) -> Read<Value>,
    ) -> Read<Value> {
        let counts = || values.iter().map(|value| value.alternatives().len());
        let product = counts().fold(1, usize::saturating_mul);
        self.spend(values.iter().map(Value::weight).sum())?;
        if product == 1 {
            return read(self, values);
        }
        let is_complete = product <= MAX_COMBINATIONS && self.is_thorough();
        let mut outcomes = Vec::new();
        for number in 0..if is_complete { product } else { counts().max().unwrap_or(1) } {
            let mut rest = number;
            let pick = |value: &Value| {
                let all = value.alternatives();
                let picked = all[rest % all.len()].clone();
                rest /= if is_complete { all.len() } else { 1 };
                picked
            };
            let picked: Vec<_> = values.iter().map(pick).collect();
            self.spend(2 * STEP + picked.iter().map(Value::weight).sum::<usize>())?;
            outcomes.push(self.attempt(|reader| read(reader, &picked))?);
        }
        self.merge(outcomes)
    }
}

fn is_address(text: &str) -> bool {
    ["http://", "https://", "ws://", "wss://", "localhost:", "127.0.0.1:"]
        .iter()
        .any(|start| text.starts_with(start))
        || ["localhost", "127.0.0.1", "0.0.0.0"].contains(&text)
}
