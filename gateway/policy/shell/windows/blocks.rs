//! Running a script, a file, a function or a block of PowerShell.

use std::rc::Rc;

use super::binding::Given;
use super::session::{PowerShell, Scope};
use super::value::{Datum, Value};
use crate::policy::action::Location;
use crate::policy::budget::STEP;
use crate::policy::shell::run_files::FileRun;
use crate::policy::shell::{Interpreter, Limited, Stream, syntax};
use crate::policy::windows::powershell::{self, Block};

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
            self.note_filled(&parameter.name)?;
            parameter.checks.iter().try_for_each(|check| self.expression(check).map(drop))?;
        }
        if !given.is_empty() {
            let rest = unnamed.flat_map(|datum| datum.items().to_vec());
            self.set("args", Datum::List(rest.collect()).into())?;
        }
        Ok(())
    }
}
