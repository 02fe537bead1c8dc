//! Assignments, which may take their value apart.

use super::tree::{Binding, Node, Operator};
use super::value::Value;
use super::{Read, Reader};
use crate::policy::word::COMPUTED;

impl Reader<'_> {
    pub(super) fn assignment(
        &mut self,
        [target, value]: &[Node; 2],
        operator: Option<Operator>,
        binding: Binding,
    ) -> Read<Value> {
        let value = match operator {
            Some(operator) => self.evaluate(target).and_then(|old| self.link(old, operator, value))?,
            None => self.evaluate(value)?,
        };
        // A branch that gives no value gives `nil` and its like.
        let value = if value == Value::Unset { Value::Nothing } else { value };
        self.as_picked(&value).and_then(|value| self.assign(target, value, binding))?;
        Ok(value)
    }

    pub(super) fn assign(&mut self, target: &Node, value: Value, binding: Binding) -> Read {
        self.nested(|reader| reader.assign_here(target, value, binding).map(|()| Value::Nothing)).map(drop)
    }

    fn assign_here(&mut self, target: &Node, value: Value, binding: Binding) -> Read {
        match target {
            Node::Name(name) => self.set_variable(name, value, binding),
            Node::Spread(inner) => self.assign(inner, value, binding),
            Node::Default(parts) => {
                let value = match value {
                    Value::Nothing | Value::Unset => self.evaluate(&parts[1])?,
                    Value::Unknown | Value::Setting => {
                        self.evaluate(&parts[1]).and_then(|own| self.either(&[own, value]))?
                    }
                    given => given,
                };
                self.assign(&parts[0], value, binding)
            }
            Node::Member(parts) => {
                let (object, key) = (self.evaluate(&parts[0])?, self.evaluate(&parts[1])?);
                self.set_url_member(&parts[0], &object, &key.to_text(), &value)?;
                self.for_each(&object, |reader, object| reader.set_member(object, &key, &value)).map(drop)
            }
            Node::List(targets) => targets.iter().zip(0..).try_for_each(|(target, position)| {
                let part = match target {
                    Node::Spread(_) => {
                        self.for_each(&value, |reader, list| reader.slice(list, position, None))
                    }
                    _ => self.member(&value, &Value::Number(position)),
                }?;
                self.assign(target, part, binding)
            }),
            Node::Map(targets) => targets.iter().try_for_each(|(key, target)| {
                let part = match target {
                    Node::Spread(_) => value.clone(),
                    _ => self.evaluate(key).and_then(|key| self.member(&value, &key))?,
                };
                self.assign(target, part, binding)
            }),
            _ => Ok(()),
        }
    }

    fn set_member(&mut self, object: &Value, key: &Value, value: &Value) -> Read<Value> {
        match (object, key) {
            (Value::Table(table), _) => {
                if key.to_text().chars().eq([COMPUTED]) {
                    self.doubt_fields(*table)?;
                }
                self.set_field(*table, &key.to_text(), value.clone())?;
            }
            (Value::List(list), _) => {
                let is_certain = self.is_own_list(*list);
                let position = if let Value::Number(at) = key { usize::try_from(*at).ok() } else { None };
                match position.filter(|at| *at < self.lists[*list].items.len()) {
                    Some(at) if is_certain => self.lists[*list].items[at] = value.clone(),
                    Some(at) => {
                        let both = [self.lists[*list].items[at].clone(), value.clone()];
                        self.lists[*list].items[at] = self.either(&both)?;
                    }
                    None => self.extend_list(*list, None, vec![value.clone()], false)?,
                }
            }
            (Value::Peer(own), _) => self.set_peer_member(own, &key.to_text(), value)?,
            (Value::External(name), _) => self.set_external(name, &key.to_text(), value)?,
            _ => {}
        }
        // As in `socket.onmessage = handle`.
        if !matches!(object, Value::Table(_) | Value::List(_)) {
            self.hand_over(std::slice::from_ref(value))?;
        }
        Ok(Value::Nothing)
    }
}
