//! Starlark's values, and what can be done with them. An operation gives `None` where it is not supported.

use std::cell::RefCell;
use std::rc::Rc;

use ruff_python_ast::{self as ast, CmpOp};
use serde_json::Value as Json;

/// Each statement and expression is a step, and so is each item or few letters that one makes.
pub const MAX_STEPS: usize = 2_000_000;

#[derive(Clone)]
pub enum Value<'t> {
    /// No list and no object.
    Plain(Rc<Json>),
    List(Rc<RefCell<Vec<Self>>>),
    Dict(Rc<Vec<(String, Self)>>),
    Function(&'t ast::StmtFunctionDef),
}

impl<'t> Value<'t> {
    pub fn plain(value: impl Into<Json>) -> Self {
        Self::Plain(Rc::new(value.into()))
    }

    pub fn list(items: Vec<Self>) -> Self {
        Self::List(Rc::new(RefCell::new(items)))
    }

    pub fn json(&self) -> Option<&Json> {
        if let Self::Plain(json) = self { Some(json) } else { None }
    }

    pub fn text(&self) -> Option<&str> {
        self.json()?.as_str()
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        match self {
            Self::List(items) => Some(items.borrow().clone()),
            Self::Dict(entries) => Some(entries.iter().map(|(key, _)| Self::plain(key.as_str())).collect()),
            _ => None,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::List(items) => items.borrow().len(),
            Self::Dict(entries) => entries.iter().map(|(key, _)| 1 + key.len() / 8).sum(),
            _ => self.text().map_or(1, |text| text.len().div_ceil(8)),
        }
    }

    pub fn is_true(&self) -> bool {
        self.size() > 0 && self.json().is_none_or(|json| !json.is_null() && *json != false && *json != 0)
    }
}

pub fn sum<'t>(left: &Value<'t>, right: &Value<'t>) -> Option<Value<'t>> {
    match (left, right) {
        (Value::List(left), Value::List(right)) => {
            Some(Value::list([&left.borrow()[..], &right.borrow()[..]].concat()))
        }
        _ => Some(Value::plain([left.text()?, right.text()?].concat())),
    }
}

pub fn compare(operator: CmpOp, left: &Value<'_>, right: &Value<'_>) -> Option<bool> {
    let holds = match (operator, right.text()) {
        (CmpOp::Eq | CmpOp::NotEq, _) => left.json()? == right.json()?,
        (CmpOp::In | CmpOp::NotIn, Some(text)) => text.contains(left.text()?),
        (CmpOp::In | CmpOp::NotIn, None) => {
            let wanted = left.json()?;
            right.items()?.iter().any(|item| item.json() == Some(wanted))
        }
        _ => return None,
    };
    Some(holds == matches!(operator, CmpOp::Eq | CmpOp::In))
}

pub fn item_of<'t>(holder: &Value<'t>, key: &Value<'t>) -> Option<Value<'t>> {
    match holder {
        Value::List(items) => items.borrow().get(usize::try_from(key.json()?.as_u64()?).ok()?).cloned(),
        Value::Dict(entries) => Some(entries.iter().find(|(own, _)| Some(&**own) == key.text())?.1.clone()),
        _ => None,
    }
}

pub fn method<'t>(holder: &Value<'t>, name: &str, arguments: &[Value<'t>]) -> Option<Value<'t>> {
    Some(match (holder, name, arguments) {
        (Value::List(items), "append" | "extend", [more]) => {
            let more = if name == "append" { vec![more.clone()] } else { more.items()? };
            items.borrow_mut().extend(more);
            Value::plain(())
        }
        (Value::Dict(entries), "items", []) => {
            let pair =
                |(key, value): &(String, Value<'t>)| Value::list(vec![Value::plain(&**key), value.clone()]);
            Value::list(entries.iter().map(pair).collect())
        }
        (_, "split", []) => Value::list(holder.text()?.split_whitespace().map(Value::plain).collect()),
        (_, "split", [mark]) => Value::list(
            holder.text()?.split(mark.text().filter(|own| !own.is_empty())?).map(Value::plain).collect(),
        ),
        (_, "join", [items]) => {
            let items = items.items()?;
            let texts = items.iter().map(Value::text).collect::<Option<Vec<_>>>()?;
            // A list can hold one long text many times over.
            let length: usize = texts.iter().map(|text| text.len()).sum();
            Value::plain(Some(texts).filter(|_| length <= MAX_STEPS)?.join(holder.text()?))
        }
        _ => return None,
    })
}

/// `None` for what holds more than `depth` lists inside each other, as one that holds itself does.
pub fn to_json(value: &Value<'_>, depth: usize, steps: &mut usize) -> Option<Json> {
    *steps += 1 + value.size();
    match value {
        _ if *steps > MAX_STEPS => None,
        Value::List(items) => {
            items.borrow().iter().map(|item| to_json(item, depth.checked_sub(1)?, steps)).collect()
        }
        _ => value.json().cloned(),
    }
}
