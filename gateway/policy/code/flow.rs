//! Branches and loops. A branch is left out only if its condition is known not to hold.

use std::collections::BTreeMap;

use super::tree::{Binding, Jump, Node};
use super::value::Value;
use super::{Read, Reader, STEP};
use crate::policy::word;

/// What code that may not run would leave behind.
pub struct Outcome {
    value: Value,
    changes: BTreeMap<usize, Value>,
    jump: Option<Jump>,
}

impl Outcome {
    /// Of running nothing.
    pub fn of(value: Value) -> Self {
        Self { value, changes: BTreeMap::new(), jump: None }
    }
}

impl Reader<'_> {
    pub(super) fn block(&mut self, statements: &[Node]) -> Read<Value> {
        let mut last = Value::Nothing;
        for statement in statements {
            if self.jump.is_some() {
                break;
            }
            last = self.evaluate(statement)?;
        }
        Ok(last)
    }

    pub(super) fn leave(&mut self, jump: Jump, value: &Node) -> Read<Value> {
        let value = self.evaluate(value).and_then(|value| self.as_picked(&value))?;
        self.hold(STEP)?;
        if jump == Jump::Yield {
            let item = self.new_list(vec![value], false)?;
            self.returned.push(item);
            return Ok(Value::Unknown);
        }
        self.returned.extend((jump == Jump::Return).then_some(value));
        self.jump = self.jump.max(Some(jump));
        Ok(Value::Unset)
    }

    /// Reads code that may not run, and takes its assignments back.
    pub(super) fn attempt(&mut self, read: impl FnOnce(&mut Self) -> Read<Value>) -> Read<Outcome> {
        let start = self.trail.len();
        let outer = (self.first_own_list.replace(self.lists.len()), self.jump.take());
        let value = read(self)?;
        let jump = self.jump;
        (self.first_own_list, self.jump) = outer;
        self.spend(STEP * (1 + self.trail.len() - start))?;
        let mut changes = BTreeMap::new();
        for (slot, old) in self.trail.drain(start..).rev() {
            let new = std::mem::replace(&mut self.slots[slot], old);
            changes.entry(slot).or_insert(new);
        }
        Ok(Outcome { value, changes, jump })
    }

    /// One of them has happened.
    pub(super) fn merge(&mut self, mut outcomes: Vec<Outcome>) -> Read<Value> {
        self.jump = self.jump.max(outcomes.iter().map(|outcome| outcome.jump).min().flatten());
        if self.jump != Some(Jump::Exit) {
            outcomes.retain(|outcome| outcome.jump != Some(Jump::Exit));
        }
        let (count, mut values, mut changes) = (outcomes.len(), Vec::new(), BTreeMap::<_, Vec<_>>::new());
        for outcome in outcomes {
            values.push(outcome.value);
            outcome
                .changes
                .into_iter()
                .for_each(|(slot, value)| changes.entry(slot).or_default().push(value));
        }
        for (slot, mut all) in changes {
            all.extend((all.len() < count).then(|| self.slots[slot].clone()));
            let value = self.either(&all)?;
            self.set_slot(slot, value)?;
        }
        self.either(&values)
    }

    pub(super) fn perhaps(&mut self, read: impl FnOnce(&mut Self) -> Read<Value>) -> Read<Value> {
        let outcome = self.attempt(read)?;
        self.merge(vec![outcome, Outcome::of(Value::Unset)])
    }

    /// For code that an error may end anywhere. A variable may then still have any text that it has had.
    pub(super) fn perhaps_in_part(&mut self, read: impl FnOnce(&mut Self) -> Read<Value>) -> Read<Value> {
        let (start, outer) = (self.trail.len(), self.first_own_list);
        self.first_own_list = outer.or(Some(0));
        let value = read(self)?;
        self.first_own_list = outer;
        self.spend(STEP * (self.trail.len() - start))?;
        let mut texts = BTreeMap::<_, Vec<_>>::new();
        for (slot, old) in self.trail[start..].iter().filter(|(_, old)| matches!(old, Value::Text(_))) {
            texts.entry(*slot).or_insert_with(|| vec![self.slots[*slot].clone()]).push(old.clone());
        }
        if outer.is_none() {
            self.trail.truncate(start);
        }
        for (slot, all) in texts {
            let value = self.either(&all)?;
            self.set_slot(slot, value)?;
        }
        Ok(value)
    }

    /// The condition's truth, if that is known.
    pub(super) fn test(&mut self, condition: &Value) -> Option<bool> {
        let holds = condition.truth(self.language);
        let is_fair = |value: &Value| matches!(value, Value::FileTest | Value::Truth(_));
        if holds.is_none() && !condition.alternatives().iter().all(is_fair) {
            self.is_filtered = self.is_filtered.map(|_| true);
        }
        holds
    }

    pub(super) fn choose(&mut self, arms: &[(Node, Node)]) -> Read<Value> {
        let (mut outcomes, mut is_complete, was_filtered) = (Vec::new(), false, self.is_filtered);
        for (condition, body) in arms {
            let condition = self.evaluate(condition)?;
            match self.test(&condition) {
                Some(false) => continue,
                Some(true) if outcomes.is_empty() => return self.evaluate(body),
                holds => is_complete = holds.is_some(),
            }
            outcomes.push(
                self.attempt(|reader| reader.evaluate(body).and_then(|value| reader.as_picked(&value)))?,
            );
            if is_complete {
                break;
            }
        }
        // Unless some are skipped, all of a folder's files get past this.
        if outcomes.iter().all(|outcome| outcome.jump.is_none()) {
            self.is_filtered = was_filtered;
        }
        outcomes.extend((!is_complete).then(|| Outcome::of(Value::Unset)));
        self.merge(outcomes)
    }

    pub(super) fn try_block(&mut self, [body, handlers, last]: &[Node; 3]) -> Read<Value> {
        let has_handlers = !matches!(handlers, Node::Choice(all) if all.is_empty());
        let value = if has_handlers {
            self.perhaps_in_part(|reader| reader.evaluate(body))
        } else {
            self.evaluate(body)
        }?;
        let mut jump = self.jump.take();
        if has_handlers {
            let is_filtered = self.is_filtered;
            self.evaluate(handlers)?;
            (jump, self.is_filtered) = (None, is_filtered);
        }
        self.evaluate(last)?;
        self.jump = self.jump.max(jump);
        Ok(value)
    }

    pub(super) fn each_pass(&mut self, [target, items, body]: &[Node; 3], binding: Binding) -> Read<Value> {
        let items = self.evaluate(items)?;
        self.each_item(&items, |reader, item| {
            reader.assign(target, item, binding)?;
            reader.evaluate(body)
        })
    }

    /// Returns a list of the results.
    pub(super) fn each_item(
        &mut self,
        list: &Value,
        mut read: impl FnMut(&mut Self, Value) -> Read<Value>,
    ) -> Read<Value> {
        let (items, mut is_exact) = self.items(list)?;
        let (was_filtered, mut results) = (self.is_filtered, Vec::new());
        for (position, item) in items.iter().enumerate() {
            if self.has_glob(item)? {
                self.is_filtered.get_or_insert(false);
            }
            let is_last = !self.is_thorough();
            let item = if is_last { self.either(&items[position..])? } else { item.clone() };
            is_exact &= !is_last;
            let result = if is_exact {
                read(self, item)?
            } else {
                self.repeatedly(|reader| read(reader, item.clone()))?
            };
            if result != Value::Unset {
                results.push(self.as_picked(&result)?);
            }
            self.is_filtered = was_filtered;
            self.jump.take_if(|jump| *jump == Jump::Continue);
            if self.jump.is_some() || is_last {
                break;
            }
        }
        self.jump.take_if(|jump| *jump == Jump::Break);
        self.new_list(results, is_exact && self.first_own_list.is_none())
    }

    /// Reads code that runs any number of times. What it changes may have any value on a later pass.
    pub(super) fn repeatedly(&mut self, mut read: impl FnMut(&mut Self) -> Read<Value>) -> Read<Value> {
        let mut first = self.attempt(&mut read)?;
        let mut has_changed = false;
        for (slot, value) in &mut first.changes {
            if self.slots[*slot] != Value::Unset && self.slots[*slot] != *value {
                *value = self.either(&[value.clone(), Value::Unknown])?;
                has_changed = true;
            }
        }
        let result = self.merge(vec![first, Outcome::of(Value::Unset)])?;
        if has_changed && self.is_thorough() {
            self.perhaps(read)?;
        }
        Ok(result)
    }

    fn has_glob(&mut self, item: &Value) -> Read<bool> {
        let is_glob = |value: &Value| value.as_text().is_some_and(|text| word::is_glob(text));
        let first = if let Value::List(row) = item { self.lists[*row].items.first() } else { None };
        let value = first.unwrap_or(item).clone();
        self.spend(value.weight())?;
        Ok(value.alternatives().iter().any(is_glob))
    }

    /// Once a condition has picked among a folder's files, their names are unknown and no longer all.
    pub(super) fn as_picked(&mut self, value: &Value) -> Read<Value> {
        if self.is_filtered == Some(true) { self.without_globs(value) } else { Ok(value.clone()) }
    }

    pub(super) fn without_globs(&mut self, value: &Value) -> Read<Value> {
        self.hold(value.weight())?;
        self.for_each(value, |_, each| {
            Ok(match each {
                Value::Text(text) => Value::text(&super::paths::some_of(text)),
                Value::Path(text) => Value::Path(super::paths::some_of(text).into()),
                other => other.clone(),
            })
        })
    }
}
