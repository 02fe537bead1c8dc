//! What is known of a JavaScript value.

use std::cell::Cell;
use std::rc::Rc;

use oxc_ast::ast::{Expression, FormalParameters, Statement};
use oxc_span::Span;
use serde_json::Value as Json;

use super::{Read, Reader, STEP};
use crate::policy::budget::json_bytes;
use crate::policy::word::COMPUTED;

const MAX_ALTERNATIVES: usize = 256;
const MAX_DEPTH: usize = 32;

#[derive(Clone)]
pub(super) enum Value<'a> {
    Undefined,
    Null,
    Truth(bool),
    Number(f64),
    Text(Rc<str>),
    /// A regular expression that matches just this text, and whether it is global.
    PlainExpression(Rc<str>, bool),
    List(Rc<Holder<Value<'a>>>),
    Object(Rc<Holder<(Rc<str>, Value<'a>)>>),
    Promise(Rc<Value<'a>>),
    Function(Rc<Closure<'a>>),
    /// Something built in, such as `JSON` or `JSON.stringify`.
    Global(&'static str),
    /// One of these.
    Either(Rc<[Value<'a>]>),
    SomeNumber,
    /// A text with the mark for each part that is not known. Only a tool's input shows the other parts.
    SomeText(Rc<str>),
    /// Not known, but neither `tools` nor a way to run text as code.
    Unknown,
    /// Read by a computed key, so it may be a constructor, which runs text as code.
    Suspect,
}

pub(super) struct Holder<Item> {
    /// The expression that made it.
    pub site: Span,
    pub items: Vec<Item>,
    /// Otherwise it has some of these items, in some order.
    pub is_exact: bool,
    depth: usize,
}

pub(super) struct Closure<'a> {
    pub span: Span,
    pub parameters: &'a FormalParameters<'a>,
    pub body: Body<'a>,
    pub scope: usize,
    pub is_async: bool,
    pub is_read: Cell<bool>,
    pub has_escaped: Cell<bool>,
}

#[derive(Clone, Copy)]
pub(super) enum Body<'a> {
    Statements(&'a [Statement<'a>]),
    Expression(&'a Expression<'a>),
}

impl<'a> Value<'a> {
    pub fn alternatives(&self) -> &[Self] {
        if let Self::Either(values) = self { values } else { std::slice::from_ref(self) }
    }

    /// As in a template.
    pub fn to_text(&self) -> Option<Rc<str>> {
        Some(match self {
            Self::Text(text) => Rc::clone(text),
            Self::Undefined => "undefined".into(),
            Self::Null => "null".into(),
            Self::Truth(holds) => holds.to_string().into(),
            Self::Number(number) if *number == 0.0 => "0".into(),
            // Beyond these, JavaScript writes an exponent.
            Self::Number(number) if (1e-6..1e21).contains(&number.abs()) => number.to_string().into(),
            _ => return None,
        })
    }

    /// The same, with marks for what is not known.
    pub fn to_marked_text(&self) -> Rc<str> {
        match self {
            Self::SomeText(text) => Rc::clone(text),
            other => other.to_text().unwrap_or_else(|| COMPUTED.to_string().into()),
        }
    }

    pub fn truth(&self) -> Option<bool> {
        match self {
            Self::Undefined | Self::Null => Some(false),
            Self::Truth(holds) => Some(*holds),
            Self::Number(number) => Some(*number != 0.0 && !number.is_nan()),
            Self::Text(text) => Some(!text.is_empty()),
            Self::Either(_) | Self::SomeNumber | Self::SomeText(_) | Self::Unknown | Self::Suspect => None,
            _ => Some(true),
        }
    }

    /// What can be read from it, when nothing is known of that.
    pub fn vague(&self) -> Self {
        if matches!(self, Self::Suspect) { Self::Suspect } else { Self::Unknown }
    }

    fn depth(&self) -> usize {
        match self {
            Self::List(list) => list.depth,
            Self::Object(object) => object.depth,
            Self::Promise(value) => value.depth() + 1,
            Self::Either(values) => values.iter().map(Self::depth).max().unwrap_or_default() + 1,
            _ => 0,
        }
    }
}

impl<'a> Reader<'a> {
    pub(super) fn text(&mut self, text: &str) -> Read<Value<'a>> {
        self.spend(text.len())?;
        Ok(Value::Text(text.into()))
    }

    pub(super) fn list(&mut self, site: Span, items: Vec<Value<'a>>, is_exact: bool) -> Read<Value<'a>> {
        self.spend(items.len() * STEP)?;
        let depth = items.iter().map(Value::depth).max().unwrap_or_default() + 1;
        self.unless_changing(site, depth, Value::List(Rc::new(Holder { site, items, is_exact, depth })))
    }

    pub(super) fn object(&mut self, site: Span, items: Vec<(Rc<str>, Value<'a>)>) -> Read<Value<'a>> {
        self.spend(items.len() * STEP)?;
        let depth = items.iter().map(|(_, value)| value.depth()).max().unwrap_or_default() + 1;
        self.unless_changing(
            site,
            depth,
            Value::Object(Rc::new(Holder { site, items, is_exact: true, depth })),
        )
    }

    fn unless_changing(&mut self, site: Span, depth: usize, value: Value<'a>) -> Read<Value<'a>> {
        if depth > MAX_DEPTH || self.learnt.changing.contains(&site) {
            self.escape(&value)
        } else {
            Ok(value)
        }
    }

    pub(super) fn either(&mut self, values: &[Value<'a>]) -> Read<Value<'a>> {
        self.spend(values.iter().map(|value| value.alternatives().len()).sum::<usize>() * STEP)?;
        let mut all: Vec<_> = values.iter().flat_map(Value::alternatives).cloned().collect();
        all.dedup_by(|one, other| {
            matches!((one, other), (Value::Unknown, Value::Unknown) | (Value::SomeNumber, Value::SomeNumber))
        });
        match all.as_slice() {
            [] => Ok(Value::Undefined),
            [only] => Ok(only.clone()),
            _ if all.len() > MAX_ALTERNATIVES => self.escape_all(&all),
            _ => Ok(Value::Either(all.into())),
        }
    }

    /// Works something out for each alternative of a value.
    pub(super) fn for_each(
        &mut self,
        value: &Value<'a>,
        mut work: impl FnMut(&mut Self, &Value<'a>) -> Read<Value<'a>>,
    ) -> Read<Value<'a>> {
        let results = value.alternatives().iter().map(|each| work(self, each)).collect::<Read<Vec<_>>>()?;
        self.either(&results)
    }

    /// The value gets to where it cannot be followed, so anything may be done with it.
    pub(super) fn escape(&mut self, value: &Value<'a>) -> Read<Value<'a>> {
        self.nested(|reader| match value {
            Value::List(list) => {
                reader.note_changing(list.site);
                reader.escape_all(&list.items)
            }
            Value::Object(object) => {
                reader.note_changing(object.site);
                object.items.iter().try_fold(Value::Unknown, |_, (_, value)| reader.escape(value))
            }
            Value::Either(values) => reader.escape_all(values),
            Value::Promise(value) => reader.escape(value),
            Value::Function(closure) if !closure.has_escaped.replace(true) => {
                let result = reader.run(closure, None)?;
                reader.escape(&result)
            }
            Value::Global(name) => Ok(reader.escape_global(name)),
            Value::Suspect => Ok(reader.unreadable("the program uses a property whose name is computed")),
            _ => Ok(Value::Unknown),
        })
    }

    pub(super) fn escape_all(&mut self, values: &[Value<'a>]) -> Read<Value<'a>> {
        values.iter().try_fold(Value::Unknown, |_, value| self.escape(value))
    }

    /// The value is printed or compared. That changes nothing, but a function may be a callback.
    pub(super) fn only_shown(&mut self, value: &Value<'a>) -> Read {
        self.scan(value.alternatives().len())?;
        let mut functions = value.alternatives().iter().filter(|each| matches!(each, Value::Function(_)));
        functions.try_for_each(|function| self.escape(function).map(drop))
    }

    pub(super) fn note_changing(&mut self, site: Span) {
        self.learnt.count += usize::from(self.learnt.changing.insert(site));
    }

    /// Each input that a tool may get for this value.
    pub(super) fn inputs(&mut self, value: &Value<'a>) -> Read<Vec<Json>> {
        self.spend(STEP)?;
        Ok(vec![match value {
            Value::Undefined | Value::Null => Json::Null,
            Value::Truth(holds) => (*holds).into(),
            Value::Number(_) => value.to_text().and_then(|text| text.parse().ok()).unwrap_or_default(),
            Value::Text(text) | Value::SomeText(text) => self.spend(text.len()).map(|()| (**text).into())?,
            Value::List(list) if list.is_exact => {
                return Ok(self.combinations(list.items.iter())?.into_iter().map(Json::Array).collect());
            }
            Value::Object(object) => {
                let fields: Vec<_> =
                    object.items.iter().filter(|(_, value)| !matches!(value, Value::Undefined)).collect();
                let named =
                    |values: Vec<Json>| fields.iter().map(|(name, _)| name.to_string()).zip(values).collect();
                let rows = self.combinations(fields.iter().map(|(_, value)| value))?;
                self.spend(rows.len() * fields.iter().map(|(name, _)| 2 * STEP + name.len()).sum::<usize>())?;
                return Ok(rows.into_iter().map(named).collect());
            }
            Value::Either(values) => {
                return Ok(values.iter().map(|value| self.inputs(value)).collect::<Read<Vec<_>>>()?.concat());
            }
            _ => COMPUTED.to_string().into(),
        }])
    }

    fn combinations<'v>(&mut self, values: impl Iterator<Item = &'v Value<'a>>) -> Read<Vec<Vec<Json>>>
    where
        'a: 'v,
    {
        let mut rows = vec![Vec::new()];
        for value in values {
            let before = self.made;
            let mut choices = self.inputs(value)?;
            self.spend((self.made - before).saturating_mul(rows.len()))?;
            if rows.len() * choices.len() > MAX_ALTERNATIVES {
                choices = vec![COMPUTED.to_string().into()];
            }
            if let [only] = choices.as_slice() {
                rows.iter_mut().for_each(|row| row.push(only.clone()));
            } else {
                self.spend(rows.iter().flatten().map(json_bytes).sum::<usize>() * choices.len())?;
                let longer = |row: &Vec<Json>| {
                    choices
                        .iter()
                        .map(|choice| [row.as_slice(), std::slice::from_ref(choice)].concat())
                        .collect::<Vec<_>>()
                };
                rows = rows.iter().flat_map(longer).collect();
            }
        }
        Ok(rows)
    }
}
