//! Scripts, blocks, statements and pipelines of PowerShell.

use std::rc::Rc;

use super::binding::Given;
use super::equivalents::lines;
use super::session::{PowerShell, Scope};
use super::value::{Datum, Value};
use crate::policy::action::Location;
use crate::policy::budget::STEP;
use crate::policy::shell::run_files::FileRun;
use crate::policy::shell::{Interpreter, Limited, STRING_BYTES, Stream, syntax};
use crate::policy::windows::powershell::{self, Block, Branch, Element, Kind, Stage, Statement};
use crate::policy::word::is_computed;

pub const NOT_POWERSHELL: &str = "the script does not parse as PowerShell";

impl Interpreter<'_> {
    /// Reads the script of a new process.
    pub(in crate::policy::shell) fn run_powershell(&mut self, script: &str, input: &Stream) -> Limited {
        let mut session = PowerShell::new(self, Scope::default(), input.clone());
        session.evaluate(script)?;
        session.read_deferred()
    }

    /// For a shell that is most likely PowerShell. What only bash can parse was written for bash.
    pub(in crate::policy::shell) fn run_powershell_or_bash(&mut self, script: &str) -> Limited {
        let budget = self.budget;
        let is_bash = budget.temporarily(|| -> Limited<bool> {
            Ok(!powershell::parse(script, None, budget)?.is_complete
                && syntax::parse(script, budget)?.is_complete)
        })?;
        if !is_bash {
            return self.run_powershell(script, &Stream::Nothing);
        }
        self.further_reading(|shell| shell.run_powershell(script, &Stream::Nothing))?;
        self.whole_script(script, &Stream::Nothing).map(drop)
    }

    pub(super) fn run_powershell_file(&mut self, run: FileRun<'_>, text: &str, start: &Location) -> Limited {
        let scope = self.sourcing.take().filter(|_| run.is_sourced).unwrap_or_default();
        let mut session = PowerShell::new(self, scope, Stream::Unknown);
        let given: Vec<_> = run.arguments.iter().map(|word| Given::of_word(word)).collect();
        let script = powershell::parse(text, Some(start), session.shell.budget)?;
        session.in_inner_script(|this| this.call(&script.body, &given, None))?;
        // A part may start or end in the middle of a block.
        for line in text.lines().filter(|_| !script.is_complete && start.line.is_none()) {
            session.evaluate(line.trim().trim_start_matches('}').trim_end_matches('{'))?;
        }
        // A function that the file never calls does not run.
        session.shell.spend(STEP * session.scope.functions.len())?;
        session.scope.functions.values().for_each(|function| function.is_read.set(true));
        session.read_deferred()?;
        self.sourcing = run.is_sourced.then_some(session.scope);
        Ok(())
    }
}

impl PowerShell<'_, '_> {
    /// Parses and reads a text in the current scope.
    pub fn evaluate(&mut self, text: &str) -> Limited<Value> {
        let script = powershell::parse(text, None, self.shell.budget)?;
        let output = self.in_inner_script(|this| this.call(&script.body, &[], None))?;
        if !script.is_complete {
            self.shell.unreadable(NOT_POWERSHELL)?;
        }
        Ok(output)
    }

    fn read_deferred(&mut self) -> Limited {
        while let Some(block) = self.deferred.pop() {
            if !block.is_read.get() {
                self.maybe(|this| this.in_own_scope(|this| this.call(&block, &[], Some(&Datum::unknown()))))?;
            }
        }
        Ok(())
    }

    /// Runs a block in the current scope, and returns its output.
    pub fn call(&mut self, block: &Rc<Block>, given: &[Given], input: Option<&Datum>) -> Limited<Value> {
        if self.calls.contains(block) {
            return Ok(Value::unknown());
        }
        block.is_read.set(true);
        self.calls.push(Rc::clone(block));
        let outer = (std::mem::take(&mut self.returned), self.may_have_jumped);
        let item = input.map(|input| self.shell.one_of(input.items())).transpose()?;
        self.bind_parameters(block, given, item.as_ref())?;
        let output = match input.zip(item) {
            Some((input, item)) => {
                self.set("input", input.clone().into())?;
                self.with_item(item, |this| this.sequence(&block.statements))?
            }
            None => self.sequence(&block.statements)?,
        };
        self.calls.pop();
        self.may_have_jumped = outer.1;
        let mut outputs = std::mem::replace(&mut self.returned, outer.0);
        outputs.extend((!output.is_null()).then_some(output));
        self.shell.union(&outputs)
    }

    /// A parameter that gets nothing is unknown, as a caller may be asked for it.
    fn bind_parameters(&mut self, block: &Block, given: &[Given], item: Option<&Value>) -> Limited {
        let parameters = &block.parameters;
        let (mut bound, mut unnamed) = (vec![None; parameters.len()], Vec::new());
        let mut arguments = given.iter().peekable();
        while let Some(argument) = arguments.next() {
            let (Given::Name(spelt) | Given::Named(spelt, _)) = argument else {
                unnamed.extend(argument.datum().cloned());
                continue;
            };
            self.shell.spend(STEP + parameters.len() * (STEP + spelt.len()))?;
            let name = spelt.trim_end_matches(':').to_lowercase();
            let whole = parameters.iter().position(|own| own.name == name);
            let Some(at) = whole.or_else(|| parameters.iter().position(|own| own.name.starts_with(&name)))
            else {
                unnamed.push(Datum::of(&format!("-{spelt}")));
                unnamed.extend(argument.datum().cloned());
                continue;
            };
            let takes_next = argument.datum().is_none() && !parameters[at].is_switch;
            let value = arguments
                .next_if(|next| takes_next && matches!(next, Given::Value(..)))
                .unwrap_or(argument)
                .datum();
            bound[at] = Some(value.cloned().unwrap_or_else(|| Datum::of("True")));
        }
        let mut unnamed = unnamed.into_iter();
        for (parameter, datum) in parameters.iter().zip(bound) {
            let piped = item.filter(|_| parameter.is_piped);
            let is_positional = !parameter.is_switch && piped.is_none();
            let value =
                match (datum.or_else(|| is_positional.then(|| unnamed.next())?), piped, &parameter.default) {
                    (Some(datum), ..) => datum.into(),
                    (_, Some(item), _) => item.clone(),
                    (.., Some(default)) => self.expression(default)?,
                    _ => Value::unknown(),
                };
            self.set(&parameter.name, value)?;
            parameter.checks.iter().try_for_each(|check| self.expression(check).map(drop))?;
        }
        if !given.is_empty() {
            let rest = unnamed.flat_map(|datum| datum.items().to_vec());
            self.set("args", Datum::List(rest.collect()).into())?;
        }
        Ok(())
    }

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
        let mut outputs = Vec::new();
        for Branch { condition, body } in branches {
            condition.iter().try_for_each(|condition| self.statement(condition).map(drop))?;
            outputs.push(self.maybe(|this| this.sequence(body))?.0);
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
        let start = self.shell.start_pipeline();
        let (mut flow, mut bounds) = (None, Vec::new());
        for stage in stages {
            bounds.push(self.shell.actions.len());
            self.shell.pipeline_text.extend(flow.is_some().then(|| "|".to_owned()));
            flow = Some(self.stage(stage, flow.as_ref())?);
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
                this.shell
                    .redirect_to(&data[0].text(), redirect.appends, text.as_deref(), start)
                    .map(|()| Value::null())
            })?;
        }
        Ok(output)
    }
}
