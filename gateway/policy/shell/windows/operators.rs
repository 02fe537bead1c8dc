//! PowerShell's binary operators, as far as they build texts and lists.

use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::shell::{Limited, STRING_BYTES};
use crate::policy::windows::powershell::Expression;
use crate::policy::word::{COMPUTED, is_computed};

/// From the loosest to the tightest. Comparisons and all others are at the empty entry.
const PRECEDENCE: [&[&str]; 10] = [
    &[":"],
    &["?"],
    &["??"],
    &["and", "or", "xor"],
    &["band", "bor", "bxor"],
    &[],
    &["+", "-"],
    &["*", "/", "%"],
    &["f"],
    &[".."],
];

fn precedence(operator: &str) -> Option<usize> {
    let own = PRECEDENCE.iter().position(|level| level.contains(&operator));
    own.or_else(|| PRECEDENCE.iter().position(|level| level.is_empty()))
}

impl PowerShell<'_, '_> {
    pub fn chain(&mut self, first: &Expression, rest: &[(String, Expression)]) -> Limited<Value> {
        let (mut value, mut waiting) = (self.expression(first)?, Vec::<(Value, &str)>::new());
        for (operator, operand) in rest {
            while let Some((left, own)) = waiting.pop_if(|(_, own)| precedence(own) >= precedence(operator)) {
                value = self.binary(left, own, value)?;
            }
            waiting.push((std::mem::replace(&mut value, self.expression(operand)?), operator));
        }
        waiting.into_iter().try_rfold(value, |right, (left, operator)| self.binary(left, operator, right))
    }

    pub fn binary(&mut self, left: Value, operator: &str, right: Value) -> Limited<Value> {
        let apply: fn(&Self, &Datum, &Datum) -> Limited<Datum> = match operator {
            "?" => return Ok(right),
            "as" => return Ok(left),
            ":" | "??" => return self.shell.union(&[left, right]),
            "+" => |_, left, right| Ok(added(left, right)),
            "f" => Self::formatted,
            "join" => |this, left, right| {
                this.shell.keep(left.items().len().saturating_mul(right.size()))?;
                Ok(Datum::of(&left.texts().join(&right.text())))
            },
            "split" => |this, left, right| match literal(&right.text()) {
                Some(separator) => this.split(&left.text(), &separator),
                None => Ok(Datum::unknown()),
            },
            "replace" => |this, left, right| match (left, right.texts().as_slice()) {
                (Datum::Text(text) | Datum::File(text), [old, new @ ..]) if !new.concat().contains('$') => {
                    literal(old)
                        .map_or_else(|| Ok(Datum::unknown()), |old| this.replaced(text, &old, &new.concat()))
                }
                _ => Ok(Datum::unknown()),
            },
            _ => return Ok(Value::unknown()),
        };
        self.for_each_of(&[left, right], |this, data| apply(this, data[0], data[1]).map(Value::from))
    }

    /// `{0}` and its like are filled in. One with a format is unknown.
    pub fn formatted(&self, format: &Datum, values: &Datum) -> Limited<Datum> {
        let (format, mut text) = (format.text(), String::new());
        let mut rest = format.as_str();
        while let Some(at) = rest.find(['{', '}']) {
            text.push_str(&rest[..at]);
            rest = &rest[at..];
            if rest.starts_with("{{") || rest.starts_with("}}") {
                text.push_str(&rest[..1]);
                rest = &rest[2..];
                continue;
            }
            let Some((inside, after)) = rest[1..].split_once('}') else { break };
            let value = inside.parse().ok().and_then(|at: usize| values.items().get(at));
            self.shell.keep(2 * value.map_or(STRING_BYTES, Datum::size))?;
            text.push_str(&value.map_or_else(|| COMPUTED.to_string(), Datum::text));
            rest = after;
        }
        Ok(Datum::of(&(text + rest)))
    }

    pub fn split(&self, text: &str, separator: &str) -> Limited<Datum> {
        if separator.is_empty() || is_computed(separator) {
            return Ok(Datum::unknown());
        }
        self.shell.keep(2 * STRING_BYTES * text.matches(separator).count())?;
        Ok(Datum::List(text.split(separator).map(Datum::of).collect()))
    }

    /// An occurrence in another letter case leaves the result unknown.
    pub fn replaced(&self, text: &str, old: &str, new: &str) -> Limited<Datum> {
        self.shell.spend(16 * text.len())?;
        let count = text.matches(old).count();
        if old.is_empty()
            || is_computed(old)
            || count != text.to_lowercase().matches(&old.to_lowercase()).count()
        {
            return Ok(Datum::unknown());
        }
        self.shell.keep(count.saturating_mul(2 * new.len()))?;
        Ok(Datum::of(&text.replace(old, new)))
    }
}

fn added(left: &Datum, right: &Datum) -> Datum {
    match (left, right) {
        (Datum::Table(first), Datum::Table(second)) => Datum::Table([&**first, &**second].concat().into()),
        (Datum::List(items), _) => Datum::List([items, right.items()].concat().into()),
        (Datum::Text(text), _) if text.parse::<f64>().is_ok() => Datum::unknown(),
        _ => Datum::of(&(left.text() + &right.text())),
    }
}

/// The one text that a regular expression matches, if it has no operators.
fn literal(expression: &str) -> Option<String> {
    let (mut text, mut letters) = (String::new(), expression.chars());
    while let Some(letter) = letters.next() {
        text.push(match letter {
            '\\' => letters.next().filter(char::is_ascii_punctuation)?,
            _ if "^$.|?*+()[]{}".contains(letter) => return None,
            _ => letter,
        });
    }
    Some(text)
}
