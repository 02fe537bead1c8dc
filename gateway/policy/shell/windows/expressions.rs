//! The values of PowerShell's expressions, and assignments.

use std::rc::Rc;

use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::shell::destinations::SUBSTITUTED;
use crate::policy::shell::{Limited, STRING_BYTES};
use crate::policy::traffic::Purpose;
use crate::policy::windows::powershell::{Expression, Statement, Step};
use crate::policy::word::COMPUTED;

/// A cast to one of these leaves what is known of a value.
const KEEPING_TYPES: [&str; 12] = [
    "string",
    "array",
    "object",
    "ordered",
    "hashtable",
    "pscustomobject",
    "psobject",
    "uri",
    "scriptblock",
    "collections.arraylist",
    "collections.generic.list",
    "ref",
];

impl PowerShell<'_, '_> {
    pub fn expression(&mut self, expression: &Expression) -> Limited<Value> {
        let value = self.nested(|this| this.value_of(expression))?;
        self.shell.spend(value.size())?;
        Ok(value)
    }

    pub fn expressions(&mut self, expressions: &[Expression]) -> Limited<Vec<Value>> {
        expressions.iter().map(|expression| self.expression(expression)).collect()
    }

    fn value_of(&mut self, expression: &Expression) -> Limited<Value> {
        match expression {
            Expression::Text(text) => {
                // An outer shell has put an unknown value there.
                self.checks.has_unchecked |= text.starts_with(COMPUTED);
                self.shell.keep(STRING_BYTES + text.len()).map(|()| Datum::of(text).into())
            }
            Expression::Variable(name) => self.variable(name),
            Expression::Joined(pieces) => {
                let pieces: Vec<_> =
                    self.expressions(pieces)?.into_iter().map(Value::without_empty).collect();
                self.for_each_of(&pieces, |_, data| {
                    Ok(Datum::of(&data.iter().map(|datum| datum.text()).collect::<String>()).into())
                })
            }
            Expression::List(items) => self.expressions(items).and_then(|items| self.list_of(&items)),
            Expression::Table(fields) => self.table(fields),
            Expression::Block(block) => {
                self.shell.keep(STRING_BYTES)?;
                self.deferred.push(Rc::clone(block));
                Ok(Datum::Block(Rc::clone(block)).into())
            }
            Expression::Statements { statements, is_list } => {
                let first = self.shell.actions.len();
                let output = match statements.as_slice() {
                    [only] => self.statement(only)?,
                    _ => self.sequence(statements)?,
                };
                self.shell.note_output(first..self.shell.actions.len(), SUBSTITUTED)?;
                if *is_list { self.list_of(&[output]) } else { Ok(output) }
            }
            Expression::Type(_) => Ok(Value::unknown()),
            Expression::Cast(name, operand) => {
                self.expression(operand).and_then(|value| self.cast(name, value))
            }
            Expression::Unary(operator, operand) => self.unary(operator, operand),
            Expression::Chain(first, rest) => self.chain(first, rest),
            Expression::Access(value, steps) => self.access(value, steps),
        }
    }

    pub fn list_of(&mut self, values: &[Value]) -> Limited<Value> {
        self.for_each_of(values, |_, data| {
            Ok(Datum::List(data.iter().flat_map(|datum| datum.items()).cloned().collect()).into())
        })
    }

    fn table(&mut self, fields: &[(Expression, Statement)]) -> Limited<Value> {
        let mut values = Vec::new();
        for (key, value) in fields {
            values.extend([self.expression(key)?, self.statement(value)?]);
        }
        self.for_each_of(&values, |_, data| {
            Ok(Datum::Table(data.chunks(2).map(|pair| (pair[0].text(), pair[1].without_tables())).collect())
                .into())
        })
    }

    fn cast(&mut self, name: &str, value: Value) -> Limited<Value> {
        match name {
            "void" => Ok(Value::null()),
            _ if KEEPING_TYPES.contains(&name) => Ok(value),
            "io.fileinfo" | "io.directoryinfo" => {
                self.for_each_of(&[value], |_, data| Ok(Datum::File(data[0].text().into()).into()))
            }
            _ => Ok(Value::unknown()),
        }
    }

    fn unary(&mut self, operator: &str, operand: &Expression) -> Limited<Value> {
        let value = self.expression(operand)?;
        match operator {
            "++" => self.store(operand, Value::unknown()).map(|()| Value::null()),
            "," => self.list_of(&[value]),
            "join" => self.for_each_of(&[value], |_, data| Ok(Datum::of(&data[0].texts().concat()).into())),
            "" => self.for_each_of(&[value], |_, data| Ok(Datum::of(&format!("-{}", data[0].text())).into())),
            // That of `switch -File`.
            "file" => self.for_each_of(&[value], |this, data| {
                this.shell.read_file(&data[0].text()).map(|()| Value::unknown())
            }),
            _ => Ok(Value::unknown()),
        }
    }

    pub fn assignment(&mut self, target: &Expression, operator: &str, value: &Statement) -> Limited<Value> {
        let first = self.shell.actions.len();
        let mut value = self.statement(value)?;
        self.shell.note_output(first..self.shell.actions.len(), SUBSTITUTED)?;
        if !operator.is_empty() {
            let old = self.expression(target)?;
            value = self.binary(old, operator, value)?;
        }
        let start = self.shell.start_pipeline();
        self.store(target, value.clone())?;
        self.shell.end_pipeline(start, Vec::new())?;
        Ok(value)
    }

    fn store(&mut self, target: &Expression, value: Value) -> Limited {
        match target {
            Expression::Variable(name) => self.assign(name, value),
            Expression::Cast(_, target) => self.nested(|this| this.store(target, value)),
            // Which of the items goes to which is not followed.
            Expression::List(targets) => {
                let any = self.shell.one_of(value.alternatives().iter().flat_map(Datum::items))?;
                targets.iter().try_for_each(|target| self.nested(|this| this.store(target, any.clone())))
            }
            Expression::Access(owner, steps) => self.store_member(owner, steps, value),
            _ => self.expression(target).map(drop),
        }
    }

    fn store_member(&mut self, owner: &Expression, steps: &[Step], value: Value) -> Limited {
        let Some((Step::Property(key) | Step::Index(key), before)) = steps.split_last() else {
            return Ok(());
        };
        let (values, is_property) = (
            [self.access(owner, before)?, self.expression(key)?, value],
            matches!(steps.last(), Some(Step::Property(_))),
        );
        self.note_header(steps, &values[2..]);
        let is_harmless =
            matches!(owner, Expression::Type(name) if name == "console" || name == "net.servicepointmanager");
        let changed = self.for_each_of(&values, |this, data| match data[0] {
            Datum::Table(_) | Datum::List(_) => Ok(with_added(data[0], data[1].text(), data[2]).into()),
            _ if !is_property || is_harmless => Ok(data[0].clone().into()),
            // A property such as `IsReadOnly` changes something outside the script.
            _ => {
                let words = vec![format!(".{}=", data[1].text()), data[2].text()];
                this.shell.record_builtin((words, ""), true, |shell| {
                    // What a client sends to an address without a host goes there.
                    if data[1].text().eq_ignore_ascii_case("BaseAddress") {
                        shell.note_address(&data[2].text(), Purpose::Send)?;
                    }
                    Ok(data[0].clone().into())
                })
            }
        })?;
        match owner {
            Expression::Variable(name) if before.is_empty() && changed != values[0] => {
                self.assign(name, changed)
            }
            _ => Ok(()),
        }
    }
}

/// A table with one more field, or a list with one more item.
pub fn with_added(collection: &Datum, key: String, value: &Datum) -> Datum {
    match collection {
        Datum::Table(fields) => {
            let mut fields: Vec<_> =
                fields.iter().filter(|(own, _)| !own.eq_ignore_ascii_case(&key)).cloned().collect();
            fields.push((key, value.without_tables()));
            Datum::Table(fields.into())
        }
        _ => Datum::List(collection.items().iter().chain(value.items()).cloned().collect()),
    }
}
