//! Variables, objects and lists. They are kept by number, so no value owns another that can change.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::modules::Source;
use super::tree::{Binding, Function, Name};
use super::value::Value;
use super::{Read, Reader, STEP};

/// The slot of the working directory.
pub const DIRECTORY: usize = 0;
/// The tables that are there from the start.
pub const MAIN: usize = 0;
pub const ENVIRONMENT: usize = 1;
/// How many scopes or base classes a name is looked for in.
const MAX_ANCESTORS: usize = 128;

/// A scope, or the fields of an object.
pub struct Table {
    pub kind: Kind,
    pub slots: BTreeMap<Name, usize>,
    /// The scope around it.
    pub outer: Option<usize>,
    /// An object's class, or a class's base.
    pub base: Option<usize>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Kind {
    Block,
    Function,
    /// With the name that it was imported by.
    Module(Name),
    Class,
    Object,
    Environment,
}

pub struct List {
    pub items: Vec<Value>,
    /// If not, it may lack some of the items and have others.
    pub is_exact: bool,
}

#[derive(Clone)]
pub struct Closure {
    pub function: Rc<Function>,
    pub scope: usize,
    /// The one that it is a method of.
    pub class: Option<usize>,
    pub source: Rc<Source>,
}

impl Table {
    pub fn new(kind: Kind, outer: Option<usize>) -> Self {
        Self { kind, slots: BTreeMap::new(), outer, base: None }
    }
}

impl Reader<'_> {
    pub(super) fn new_table(&mut self, kind: Kind, outer: Option<usize>) -> Read<usize> {
        self.hold(2 * size_of::<Table>())?;
        self.tables.push(Table::new(kind, outer));
        Ok(self.tables.len() - 1)
    }

    pub(super) fn new_object(&mut self, fields: impl IntoIterator<Item = (Name, Value)>) -> Read<Value> {
        let table = self.new_table(Kind::Object, None)?;
        fields.into_iter().try_for_each(|(name, value)| self.set_field(table, &name, value))?;
        Ok(Value::Table(table))
    }

    pub(super) fn new_list(&mut self, mut items: Vec<Value>, is_exact: bool) -> Read<Value> {
        items.shrink_to_fit();
        self.hold(2 * size_of::<List>() + size_of_val(&*items))?;
        self.lists.push(List { items, is_exact });
        Ok(Value::List(self.lists.len() - 1))
    }

    pub(super) fn in_scope(
        &mut self,
        kind: Kind,
        outer: usize,
        read: impl FnOnce(&mut Self) -> Read<Value>,
    ) -> Read<Value> {
        let scope = self.new_table(kind, Some(outer))?;
        let before = std::mem::replace(&mut self.scope, scope);
        let result = read(self);
        self.scope = before;
        result
    }

    pub(super) fn set_slot(&mut self, slot: usize, value: Value) -> Read {
        let old = std::mem::replace(&mut self.slots[slot], value);
        if self.first_own_list.is_some() {
            self.hold(STEP)?;
            self.trail.push((slot, old));
        }
        Ok(())
    }

    pub(super) fn set_field(&mut self, table: usize, name: &Name, value: Value) -> Read {
        self.spend(STEP + name.len())?;
        let slots = &self.tables[table].slots;
        let slot = match slots.get(name) {
            Some(slot) => *slot,
            None => {
                // The first entry of a tree takes a whole node.
                self.hold(if slots.is_empty() { 6 * STEP } else { 2 * STEP })?;
                self.slots.push(Value::Unset);
                self.tables[table].slots.insert(Rc::clone(name), self.slots.len() - 1);
                self.slots.len() - 1
            }
        };
        self.set_slot(slot, value)
    }

    /// In the order in which they were first set.
    pub(super) fn fields(&mut self, table: usize) -> Read<Vec<(Name, Value)>> {
        self.spend(2 * STEP * self.tables[table].slots.len())?;
        let mut all: Vec<_> = self.tables[table].slots.iter().collect();
        all.sort_by_key(|(_, slot)| **slot);
        all.retain(|(_, slot)| self.slots[**slot] != Value::Unset);
        Ok(all.into_iter().map(|(name, slot)| (Rc::clone(name), self.slots[*slot].clone())).collect())
    }

    /// After fields have been set whose names are not known.
    pub(super) fn doubt_fields(&mut self, table: usize) -> Read {
        for (name, value) in self.fields(table)? {
            if !value.alternatives().contains(&Value::Unknown) {
                self.either(&[value, Value::Unknown])
                    .and_then(|value| self.set_field(table, &name, value))?;
            }
        }
        Ok(())
    }

    /// Takes over the fields of `other`.
    pub(super) fn update_fields(&mut self, table: usize, other: &Value) -> Read {
        if !matches!(other, Value::Table(own) if *own != ENVIRONMENT) && *other != Value::Nothing {
            self.set_field(table, &Value::Unknown.to_text(), Value::Unknown)?;
        }
        let Value::Table(other) = other else { return self.doubt_fields(table) };
        self.fields(*other)?.into_iter().try_for_each(|(name, value)| self.set_field(table, &name, value))
    }

    /// In the table or in its classes.
    pub(super) fn field(&mut self, table: usize, name: &str) -> Read<Option<Value>> {
        Ok(self.find(table, name, |own| own.base)?.map(|slot| self.slots[slot].clone()))
    }

    pub(super) fn variable(&mut self, name: &str) -> Read<Option<Value>> {
        Ok(self.find(self.scope, name, |own| own.outer)?.map(|slot| self.slots[slot].clone()))
    }

    pub(super) fn set_variable(&mut self, name: &Name, value: Value, binding: Binding) -> Read {
        if binding == Binding::Existing
            && let Some(slot) = self.find(self.scope, name, |own| own.outer)?
        {
            return self.set_slot(slot, value);
        }
        let scope = if binding == Binding::Block { self.scope } else { self.function_scope()? };
        self.set_field(scope, name, value)
    }

    fn function_scope(&mut self) -> Read<usize> {
        let mut scope = self.scope;
        while let Table { kind: Kind::Block, outer: Some(outer), .. } = self.tables[scope] {
            self.spend(STEP / 8)?;
            scope = outer;
        }
        Ok(scope)
    }

    pub(super) fn share_outer(&mut self, name: &Name) -> Read<Value> {
        let own = self.function_scope()?;
        let Some(outer) = self.tables[own].outer else { return Ok(Value::Nothing) };
        if self.find(outer, name, |own| own.outer)?.is_none() {
            self.set_field(outer, name, Value::Unknown)?;
        }
        self.hold(6 * STEP)?;
        let slot = self.find(outer, name, |own| own.outer)?;
        self.tables[own].slots.extend(slot.map(|slot| (Rc::clone(name), slot)));
        Ok(Value::Nothing)
    }

    fn find(&mut self, first: usize, name: &str, next: fn(&Table) -> Option<usize>) -> Read<Option<usize>> {
        let mut table = first;
        for _ in 0..MAX_ANCESTORS {
            self.spend(STEP / 2 + name.len())?;
            let slot = self.tables[table].slots.get(name).filter(|slot| self.slots[**slot] != Value::Unset);
            match (slot, next(&self.tables[table])) {
                (None, Some(further)) => table = further,
                _ => return Ok(slot.copied()),
            }
        }
        Ok(None)
    }
}
