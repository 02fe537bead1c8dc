//! One PowerShell process: its variables and functions, and code that may not run.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::environment::split_name;
use super::value::{Datum, Value};
use crate::policy::budget::STEP;
use crate::policy::shell::{
    Interpreter, Limited, MAX_NESTING, MAX_SCRIPT_DEPTH, PastLimit, STRING_BYTES, Stream,
};
use crate::policy::windows::powershell::Block;
use crate::policy::word::COMPUTED;

/// By their names in lower case.
#[derive(Default)]
pub struct Scope {
    pub variables: BTreeMap<String, Value>,
    pub functions: BTreeMap<String, Rc<Block>>,
    pub aliases: BTreeMap<String, String>,
}

/// The variables that some code has set, each with the value that it had before.
type Frame = BTreeMap<String, Option<Value>>;

pub struct PowerShell<'i, 'p> {
    pub shell: &'i mut Interpreter<'p>,
    pub scope: Scope,
    frames: Vec<Frame>,
    /// Blocks and functions, which are read at the end unless they have been run.
    pub deferred: Vec<Rc<Block>>,
    /// The blocks being read, so that recursion ends.
    pub calls: Vec<Rc<Block>>,
    /// What the current block has given to `return`.
    pub returned: Vec<Value>,
    /// A `break` or `return` may have skipped the current statement.
    pub may_have_jumped: bool,
    /// The process's own input, which its programs inherit.
    pub input: Stream,
    pub checks: Checks,
    /// A client of .NET has been given one.
    pub has_computed_header: bool,
}

/// What the script makes sure of before it acts.
#[derive(Default)]
pub struct Checks {
    /// The variables that it has tested, or that a loop or a caller fills.
    pub filled: BTreeSet<String>,
    pub is_in_condition: bool,
    /// The current pipeline has a value that starts unknown, and may be empty.
    pub has_unchecked: bool,
    /// That of the latest `Test-Path`.
    pub tested_file: Option<String>,
}

impl<'i, 'p> PowerShell<'i, 'p> {
    pub fn new(shell: &'i mut Interpreter<'p>, scope: Scope, input: Stream) -> Self {
        let (frames, deferred, calls, returned) = Default::default();
        Self {
            shell,
            scope,
            frames,
            deferred,
            calls,
            returned,
            may_have_jumped: false,
            input,
            checks: Checks::default(),
            has_computed_header: false,
        }
    }

    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        self.deeper(|shell| &mut shell.nesting, (MAX_NESTING, PastLimit::Nesting), read)
    }

    pub fn in_inner_script<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        self.deeper(|shell| &mut shell.script_depth, (MAX_SCRIPT_DEPTH, PastLimit::Scripts), read)
    }

    fn deeper<T>(
        &mut self,
        depth: for<'s> fn(&'s mut Interpreter<'p>) -> &'s mut usize,
        (limit, error): (usize, PastLimit),
        read: impl FnOnce(&mut Self) -> Limited<T>,
    ) -> Limited<T> {
        self.shell.spend(3 * STEP)?;
        if *depth(self.shell) == limit {
            return Err(error);
        }
        *depth(self.shell) += 1;
        let result = read(self);
        *depth(self.shell) -= 1;
        result
    }

    /// Reads code that may not run. Also returns whether it has changed a variable that had a value.
    pub fn maybe<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<(T, bool)> {
        let before = self.shell.state.clone();
        self.frames.push(Frame::new());
        let (result, mut has_changed) = (read(self)?, false);
        for (name, old) in self.frames.pop().unwrap_or_default() {
            let values: Vec<_> = old.iter().cloned().chain(self.restore(&name, old.clone())).collect();
            let either = self.shell.union(&values)?;
            has_changed |= old.is_some_and(|old| old != either);
            self.set(&name, either)?;
        }
        self.shell.merge_state(before)?;
        Ok((result, has_changed))
    }

    /// Reads a function, whose variables end with it.
    pub fn in_own_scope<T>(&mut self, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        self.frames.push(Frame::new());
        let result = read(self)?;
        for (name, old) in self.frames.pop().unwrap_or_default() {
            self.restore(&name, old);
        }
        Ok(result)
    }

    /// Reads something with a value for `$_`.
    pub fn with_item<T>(&mut self, item: Value, read: impl FnOnce(&mut Self) -> Limited<T>) -> Limited<T> {
        let outer = self.restore("_", Some(item));
        let result = read(self);
        self.restore("_", outer);
        result
    }

    fn restore(&mut self, name: &str, value: Option<Value>) -> Option<Value> {
        match value {
            Some(value) => self.scope.variables.insert(name.to_owned(), value),
            None => self.scope.variables.remove(name),
        }
    }

    /// Reads something for each combination of the values' alternatives.
    pub fn for_each_of(
        &mut self,
        values: &[Value],
        mut read: impl FnMut(&mut Self, &[&Datum]) -> Limited<Value>,
    ) -> Limited<Value> {
        let choices: Vec<_> = values.iter().map(Value::alternatives).collect();
        let (combinations, mut results) = (self.shell.combinations(&choices)?, Vec::new());
        for data in &combinations {
            // For the few copies that are made of them.
            self.shell.keep(2 * data.iter().map(|datum| datum.size()).sum::<usize>())?;
            if combinations.len() == 1 {
                return read(self, data);
            }
            results.push(self.maybe(|this| read(this, data))?.0);
        }
        self.shell.union(&results)
    }

    pub fn set(&mut self, name: &str, value: Value) -> Limited {
        self.shell.spend(8 * STEP)?;
        self.shell.keep(4 * STRING_BYTES + 2 * name.len())?;
        let old = self.restore(name, Some(value));
        if let Some(frame) = self.frames.last_mut() {
            frame.entry(name.to_owned()).or_insert(old);
        }
        Ok(())
    }

    pub fn assign(&mut self, name: &str, value: Value) -> Limited {
        let (drive, bare) = name.split_once(':').unwrap_or(("", name));
        let with_old = |this: &Self, old: Option<&Value>| {
            this.shell.one_of(old.into_iter().chain([&value]).flat_map(Value::alternatives))
        };
        match (drive, bare) {
            // PowerShell refuses the assignment and goes on, with `$home` still the user's folder.
            (_, "home" | "null" | "true" | "false") if drive != "env" => Ok(()),
            ("env", _) => {
                self.shell.set_environment(bare, value.alternatives().iter().map(Datum::text).collect())
            }
            ("script" | "global", _) => {
                self.shell.spend(STEP * self.frames.len())?;
                for at in 0..self.frames.len() {
                    if let Some(old) = self.frames[at].get(bare) {
                        let either = with_old(self, old.as_ref())?;
                        self.frames[at].insert(bare.to_owned(), Some(either));
                    }
                }
                self.shell.keep(2 * STRING_BYTES + bare.len())?;
                self.restore(bare, Some(with_old(self, self.scope.variables.get(bare))?));
                Ok(())
            }
            _ if drive.len() == 1 => self.shell.redirect_to(name, false, None, self.shell.actions.len()),
            _ if self.may_have_jumped => self.set(bare, with_old(self, self.scope.variables.get(bare))?),
            _ => self.set(bare, value),
        }
    }

    pub fn note_filled(&mut self, name: &str) -> Limited {
        if !self.checks.filled.contains(name) {
            self.shell.keep(2 * STRING_BYTES + name.len())?;
            self.checks.filled.insert(name.to_owned());
        }
        Ok(())
    }

    pub fn variable(&mut self, name: &str) -> Limited<Value> {
        let value = self.value_of_variable(name)?;
        if self.checks.is_in_condition {
            self.note_filled(name)?;
        }
        let starts_unknown = |datum: &Datum| matches!(datum, Datum::Text(text) if text.starts_with(COMPUTED));
        self.checks.has_unchecked |= value.alternatives().iter().any(starts_unknown)
            && !matches!(name, "_" | "psitem")
            && !self.checks.filled.contains(name);
        Ok(value)
    }

    fn value_of_variable(&mut self, name: &str) -> Limited<Value> {
        self.shell.spend(4 * (STEP + name.len()))?;
        let (drive, bare) = name.split_once(':').unwrap_or(("", name));
        if drive == "env" {
            return self.environment(bare);
        }
        // `${C:\a}` is the content of that file.
        if drive.len() == 1 {
            return self.shell.read_file(name).map(|()| Value::unknown());
        }
        let file = self.shell.location.as_ref().map(|location| self.shell.native_path(&location.file));
        let datum = match (self.scope.variables.get(if bare == "psitem" { "_" } else { bare }), bare, file) {
            (Some(value), ..) => return Ok(value.clone()),
            (_, "null", _) => Datum::null(),
            (_, "true", _) => Datum::of("True"),
            (_, "false", _) => Datum::of("False"),
            (_, "home" | "profile", _) => {
                self.shell.usual_variable(bare).map_or_else(Datum::unknown, |path| Datum::File(path.into()))
            }
            (_, "pwd", _) => Datum::File(self.shell.working_directory().into()),
            (_, "psscriptroot", Some(file)) => Datum::of(split_name(&file).0),
            (_, "pscommandpath" | "myinvocation", Some(file)) => Datum::File(file.into()),
            _ => Datum::unknown(),
        };
        self.shell.keep(datum.size())?;
        Ok(datum.into())
    }

    pub fn environment(&self, name: &str) -> Limited<Value> {
        let values: Vec<_> = self.shell.environment(name)?.iter().map(|value| Datum::of(value)).collect();
        if values.is_empty() { Ok(Value::unknown()) } else { self.shell.one_of(&values) }
    }
}
