//! Statements and pipelines of PowerShell.

use std::rc::Rc;

use super::equivalents::lines;
use super::session::PowerShell;
use super::value::{Datum, Value};
use crate::policy::shell::{Limited, STRING_BYTES, Stream};
use crate::policy::windows::powershell::{Branch, Element, Expression, Kind, Stage, Statement};
use crate::policy::word::is_computed;

impl PowerShell<'_, '_> {
    /// Returns the output of all of them.
    pub fn sequence(&mut self, statements: &[Statement]) -> Limited<Value> {
        let mut outputs = Vec::new();
        for statement in statements {
            let output = self.statement(statement)?;
            outputs.extend((!matches!(statement.kind, Kind::Assignment { .. })).then_some(output));
        }
        self.output_of(outputs)
    }

    pub fn output_of(&mut self, mut outputs: Vec<Value>) -> Limited<Value> {
        outputs.retain(|output| !output.is_null());
        outputs.dedup();
        if outputs.len() < 2 {
            return Ok(outputs.pop().unwrap_or_else(Value::null));
        }
        self.for_each_of(&outputs, |_, data| {
            Ok(Datum::of_items(data.iter().flat_map(|datum| datum.items()).cloned().collect()).into())
        })
    }

    pub fn statement(&mut self, statement: &Statement) -> Limited<Value> {
        let outer = self.shell.location.clone();
        self.shell.location = statement.location.clone().or(self.shell.location.take());
        let output = self.nested(|this| this.statement_kind(&statement.kind));
        self.shell.location = outer;
        output
    }

    fn statement_kind(&mut self, kind: &Kind) -> Limited<Value> {
        match kind {
            Kind::Pipelines(pipelines) => self.pipelines(pipelines),
            Kind::Assignment { target, operator, value } => self.assignment(target, operator, value),
            Kind::Branches(branches) => self.branches(branches),
            Kind::Group(statements) => self.sequence(statements),
            Kind::Loop(body) => self.in_loop(|this| {
                // The second time, it sees what the first has changed.
                if this.maybe(|this| this.sequence(body))?.1 {
                    this.maybe(|this| this.sequence(body))?;
                }
                Ok(Value::unknown())
            }),
            Kind::ForEach { variable, items, body } => self.for_each(variable, items, body),
            Kind::Function(name, body) => {
                self.shell.keep(3 * STRING_BYTES + name.len())?;
                self.scope.functions.insert(name.clone(), Rc::clone(body));
                self.deferred.push(Rc::clone(body));
                Ok(Value::null())
            }
            Kind::Jump { value, is_exit } => {
                let value = value.as_ref().map(|value| self.statement(value)).transpose()?;
                self.returned.extend(value.filter(|_| !is_exit));
                self.shell.may_have_exited |= is_exit;
                self.may_have_jumped |= !is_exit;
                Ok(Value::null())
            }
        }
    }

    fn in_loop(&mut self, read: impl FnOnce(&mut Self) -> Limited<Value>) -> Limited<Value> {
        let (had_jumped, returns) = (self.may_have_jumped, self.returned.len());
        let output = read(self)?;
        self.may_have_jumped = had_jumped || self.returned.len() > returns;
        Ok(output)
    }

    fn for_each(&mut self, variable: &str, items: &Statement, body: &[Statement]) -> Limited<Value> {
        let items = self.statement(items)?;
        self.note_filled(variable)?;
        self.in_loop(|this| {
            this.for_each_item(&items, |this, item| match variable {
                "_" => this.with_item(item, |this| this.sequence(body)),
                // PowerShell refuses the loop.
                "home" => this.sequence(body),
                _ => this.set(variable, item).and_then(|()| this.sequence(body)),
            })
        })
    }

    /// A list that seems empty may have been filled in a way that is not followed.
    pub fn for_each_item(
        &mut self,
        items: &Value,
        mut read: impl FnMut(&mut Self, Value) -> Limited<Value>,
    ) -> Limited<Value> {
        let mut items = match items.alternatives() {
            _ if items.is_null() => vec![Datum::unknown()],
            [only] => only.items().to_vec(),
            several => self.shell.one_of(several.iter().flat_map(Datum::items))?.alternatives().to_vec(),
        };
        // Nested loops multiply, and an item that is much like the one before adds nothing.
        items.dedup_by(|item, before| item == before && is_computed(&item.text()));
        let outputs = |this: &mut Self| items.into_iter().map(|item| read(this, item.into())).collect();
        let outputs = self.maybe(outputs)?.0;
        self.output_of(outputs)
    }

    fn branches(&mut self, branches: &[Branch]) -> Limited<Value> {
        let (mut outputs, mut absent_later) = (Vec::new(), None);
        for Branch { condition, body } in branches {
            let mut absent = absent_later.clone();
            if let Some(condition) = condition {
                let outer = std::mem::replace(&mut self.checks.is_in_condition, true);
                self.checks.tested_file = None;
                self.statement(condition)?;
                self.checks.is_in_condition = outer;
                match self.checks.tested_file.take().zip(negation(condition)) {
                    Some((file, true)) => absent = Some(file),
                    Some((file, false)) => absent_later = Some(file),
                    None => {}
                }
            }
            let start = self.shell.actions.len();
            outputs.push(
                self.if_passed(condition.as_ref(), |this| Ok(this.maybe(|this| this.sequence(body))?.0))?,
            );
            self.shell.note_absent(start, absent)?;
        }
        outputs.extend(branches.last().is_some_and(|last| last.condition.is_some()).then(Value::null));
        self.shell.union(&outputs)
    }

    fn pipelines(&mut self, pipelines: &[Vec<Stage>]) -> Limited<Value> {
        let Some((first, rest)) = pipelines.split_first() else { return Ok(Value::null()) };
        let output = self.pipeline(first)?;
        if rest.is_empty() {
            return Ok(output);
        }
        self.maybe(|this| rest.iter().try_for_each(|stages| this.pipeline(stages).map(drop)))?;
        Ok(Value::unknown())
    }

    fn pipeline(&mut self, stages: &[Stage]) -> Limited<Value> {
        let (start, first) = (self.shell.start_pipeline(), self.shell.actions.len());
        let outer = std::mem::take(&mut self.checks.has_unchecked);
        let (mut flow, mut bounds) = (None, Vec::new());
        for stage in stages {
            bounds.push(self.shell.actions.len());
            self.shell.pipeline_text.extend(flow.is_some().then(|| "|".to_owned()));
            flow = Some(self.stage(stage, flow.as_ref())?);
        }
        let is_unchecked = std::mem::replace(&mut self.checks.has_unchecked, outer);
        if first < self.shell.actions.len() {
            self.shell.note_checks(first, is_unchecked)?;
        } else {
            // It is a value in parentheses.
            self.checks.has_unchecked |= is_unchecked;
        }
        self.shell.end_pipeline(start, bounds)?;
        Ok(flow.unwrap_or_else(Value::null))
    }

    fn stage(&mut self, stage: &Stage, input: Option<&Value>) -> Limited<Value> {
        let start = self.shell.actions.len();
        let mut output = match &stage.element {
            Element::Expression(expression) => self.expression(expression)?,
            Element::Command(command) => self.command(command, input)?,
        };
        for redirect in &stage.redirects {
            let printed = if redirect.is_output {
                std::mem::replace(&mut output, Value::null())
            } else {
                Value::unknown()
            };
            let target = self.expression(&redirect.target)?;
            self.for_each_of(&[target, printed], |this, data| {
                let text = if let Stream::Text(text) = lines(&data[1].texts()) { Some(text) } else { None };
                this.shell.redirect_to(&data[0].text(), redirect.appends, text.as_deref(), start)?;
                if redirect.is_output {
                    this.shell.note_destination(&data[0].text(), start)?;
                }
                Ok(Value::null())
            })?;
        }
        Ok(output)
    }
}

/// For a condition that is one command, whether it is negated.
fn negation(statement: &Statement) -> Option<bool> {
    fn of_expression(expression: &Expression) -> Option<bool> {
        match expression {
            Expression::Cast(_, inner) => of_expression(inner),
            Expression::Unary(operator, inner) if operator == "not" || operator == "!" => {
                of_expression(inner).map(|is_negated| !is_negated)
            }
            Expression::Statements { statements, .. } if statements.len() == 1 => negation(&statements[0]),
            _ => None,
        }
    }
    let Kind::Pipelines(pipelines) = &statement.kind else { return None };
    match pipelines.as_slice() {
        [stages] if let [Stage { element, .. }] = stages.as_slice() => match element {
            Element::Command(_) => Some(false),
            Element::Expression(expression) => of_expression(expression),
        },
        _ => None,
    }
}
