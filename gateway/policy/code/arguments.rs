//! The arguments of a call.

use super::tree::{Call, Name, Node};
use super::value::Value;
use super::{Read, Reader};

#[derive(Clone, Default)]
pub struct Arguments {
    pub positional: Vec<Value>,
    pub named: Vec<(Name, Value)>,
    /// There may be more than these.
    pub is_open: bool,
}

impl Arguments {
    pub fn of(positional: Vec<Value>) -> Self {
        Self { positional, ..Self::default() }
    }

    pub fn open(positional: Vec<Value>) -> Self {
        Self { is_open: true, ..Self::of(positional) }
    }

    /// With a further one at the start.
    pub fn after(&self, first: &Value) -> Self {
        Self { positional: [std::slice::from_ref(first), &self.positional].concat(), ..self.clone() }
    }

    pub fn at(&self, position: usize) -> &Value {
        self.positional.get(position).unwrap_or(&Value::Unknown)
    }

    pub fn from(&self, position: usize) -> &[Value] {
        self.positional.get(position..).unwrap_or_default()
    }

    pub fn named(&self, names: &[&str]) -> Option<&Value> {
        self.named.iter().find(|(own, _)| names.contains(&&**own)).map(|(_, value)| value)
    }

    /// By one of the names, or else by position.
    pub fn get(&self, position: usize, names: &[&str]) -> Option<&Value> {
        self.named(names).or(self.positional.get(position))
    }

    pub fn values(&self) -> Vec<Value> {
        self.positional.iter().chain(self.named.iter().map(|(_, value)| value)).cloned().collect()
    }
}

impl Reader<'_> {
    pub(super) fn arguments(&mut self, call: &Call) -> Read<Arguments> {
        let (positional, is_exact) = self.spread_out(&call.arguments)?;
        let mut arguments = Arguments { positional, named: Vec::new(), is_open: !is_exact };
        for (name, node) in &call.named {
            match (node, self.evaluate(node)?) {
                (Node::Spread(_), Value::Table(table)) => arguments.named.extend(self.fields(table)?),
                (Node::Spread(_), _) => arguments.is_open = true,
                (_, value) => arguments.named.push((name.clone(), value)),
            }
        }
        Ok(arguments)
    }

    /// A named argument, or a field of an object among the arguments.
    pub(super) fn option(&mut self, arguments: &Arguments, names: &[&str]) -> Read<Option<Value>> {
        self.spend(super::STEP * (arguments.positional.len() + arguments.named.len()))?;
        for value in &arguments.positional {
            let Value::Table(table) = value else { continue };
            for name in names {
                if let Some(found) = self.field(*table, name)? {
                    return Ok(Some(found).filter(|found| *found != Value::Nothing));
                }
            }
        }
        Ok(arguments.named(names).filter(|found| **found != Value::Nothing).cloned())
    }

    /// Whether the option may be on.
    pub(super) fn is_on(&mut self, arguments: &Arguments, name: &str) -> Read<bool> {
        Ok(self.option(arguments, &[name])?.is_some_and(|value| value.truth(self.language) != Some(false)))
    }

    /// Reads with one alternative of each argument at a time.
    pub(super) fn for_each_call(
        &mut self,
        arguments: &Arguments,
        mut read: impl FnMut(&mut Self, &Arguments) -> Read<Value>,
    ) -> Read<Value> {
        self.for_each_combination(&arguments.values(), |reader, values| {
            let (positional, named) = values.split_at(arguments.positional.len());
            let named =
                arguments.named.iter().map(|(name, _)| name.clone()).zip(named.iter().cloned()).collect();
            read(reader, &Arguments { positional: positional.to_vec(), named, is_open: arguments.is_open })
        })
    }
}
