//! Operators.

use super::flow::Outcome;
use super::meaning::Language;
use super::tree::{Binding, Node, Operator};
use super::value::Value;
use super::{Read, Reader};

impl Reader<'_> {
    pub(super) fn chain(&mut self, first: &Node, links: &[(Operator, Node)]) -> Read<Value> {
        let start = self.evaluate(first)?;
        let result =
            links.iter().try_fold(start, |left, (operator, right)| self.link(left, *operator, right))?;
        // Ruby's `<<` changes a text itself.
        if matches!((first, links, &result), (Node::Name(_), [(Operator::Append, _), ..], Value::Text(_))) {
            self.assign(first, result.clone(), Binding::Existing)?;
        }
        Ok(result)
    }

    pub(super) fn link(&mut self, left: Value, operator: Operator, right: &Node) -> Read<Value> {
        if !matches!(operator, Operator::And | Operator::Or) {
            let both = [left, self.evaluate(right)?];
            return self
                .for_each_combination(&both, |reader, both| reader.operate(&both[0], operator, &both[1]));
        }
        let goes_on = operator == Operator::And;
        match self.test(&left) {
            Some(holds) if holds == goes_on => self.evaluate(right),
            Some(_) => Ok(left),
            None => {
                let stays = |value: &&Value| value.truth(self.language) != Some(goes_on);
                let kept: Vec<_> = left.alternatives().iter().filter(stays).cloned().collect();
                let outcomes =
                    vec![Outcome::of(self.either(&kept)?), self.attempt(|own| own.evaluate(right))?];
                self.merge(outcomes)
            }
        }
    }

    pub(super) fn negated(&self, value: &Value) -> Value {
        let unknown = if *value == Value::FileTest { Value::FileTest } else { Value::Unknown };
        value.truth(self.language).map_or(unknown, |holds| Value::Truth(!holds))
    }

    fn operate(&mut self, left: &Value, operator: Operator, right: &Value) -> Read<Value> {
        use Value::{List, Number, Path, Text, Truth};
        let known = |holds: Option<bool>| holds.map_or(Value::Unknown, Truth);
        Ok(match (left, operator, right) {
            (Number(left), Operator::Add, Number(right)) => Number(left.saturating_add(*right)),
            (Path(_), Operator::Add | Operator::Divide, _) | (_, Operator::Divide, Path(_) | Text(_)) => {
                self.join_paths(&[left.clone(), right.clone()], true)?.into_path()
            }
            (List(_), Operator::Add, _) | (_, Operator::Add, List(_))
                if self.language != Language::JavaScript =>
            {
                self.concatenated(&[left.clone(), right.clone()])?
            }
            (Text(_), Operator::Add | Operator::Append, _)
            | (_, Operator::Add, Text(_))
            | (_, Operator::Concatenate, _) => self.joined(&[left.to_text(), right.to_text()])?,
            (Text(format), Operator::Modulo, _) => {
                let values = if let List(_) = right { self.items(right)?.0 } else { vec![right.clone()] };
                self.for_each_combination(&values, |reader, values| reader.percent_format(format, values))?
            }
            (List(list), Operator::Append, _) => {
                self.extend_list(*list, None, vec![right.clone()], true)?;
                left.clone()
            }
            (Value::Output(output), Operator::Append, _) => {
                self.write(*output, right)?;
                left.clone()
            }
            (_, Operator::Equal, _) => known(are_equal(left, right)),
            (_, Operator::NotEqual, _) => known(are_equal(left, right).map(|holds| !holds)),
            (_, Operator::In, _) => known(self.contains(right, left)?),
            (_, Operator::NotIn, _) => known(self.contains(right, left)?.map(|holds| !holds)),
            (Number(left), Operator::Less, Number(right)) => Truth(left < right),
            (Number(left), Operator::NotLess, Number(right)) => Truth(left >= right),
            (Number(left), Operator::Greater, Number(right)) => Truth(left > right),
            (Number(left), Operator::NotGreater, Number(right)) => Truth(left <= right),
            _ => Value::Unknown,
        })
    }

    pub(super) fn contains(&mut self, whole: &Value, part: &Value) -> Read<Option<bool>> {
        if !matches!(whole, Value::List(_)) {
            return Ok(whole
                .as_literal()
                .zip(part.as_literal())
                .map(|(whole, part)| whole.contains(&**part)));
        }
        let (items, is_exact) = self.items(whole)?;
        self.spend(items.iter().map(|item| item.weight() + part.weight()).sum())?;
        let answers: Vec<_> = items.iter().map(|item| are_equal(item, part)).collect();
        let is_found = answers.contains(&Some(true));
        Ok((is_exact && (is_found || !answers.contains(&None))).then_some(is_found))
    }
}

fn are_equal(left: &Value, right: &Value) -> Option<bool> {
    use Value::{Function, List, Nothing, Number, Path, Table, Text, Truth};
    match (left, right) {
        (Text(_), Text(_)) => Some(left.as_literal()? == right.as_literal()?),
        (Number(_), Number(_)) | (Truth(_), Truth(_)) | (Nothing, Nothing) => Some(left == right),
        // Only modules are compared like this, and other objects may be equal by their fields.
        (Table(one), Table(other)) if [one, other].contains(&&super::heap::MAIN) => Some(one == other),
        (Nothing, other) | (other, Nothing) => {
            let is_something = matches!(other, Path(_) | List(_) | Table(_) | Function(..));
            (is_something || other.as_literal().is_some_and(|text| !text.is_empty())).then_some(false)
        }
        _ => None,
    }
}
