//! Functions, classes and calls.

use std::rc::Rc;

use super::arguments::Arguments;
use super::heap::{Closure, Kind};
use super::meaning::Language;
use super::modules::Lines;
use super::tree::{Binding, Call, Function, Jump, Node, THIS, Usage};
use super::value::Value;
use super::{Read, Reader, STEP};

/// How often a function is read within itself.
const MAX_OPEN_CALLS: usize = 2;
/// A function that takes no more steps is read for each call, however long the program is.
const CHEAP_STEPS: usize = 300;
/// The variable that holds the base of a method's class.
const BASE: &str = "<base>";
const CONSTRUCTORS: [&str; 3] = ["__init__", "constructor", "initialize"];

impl Reader<'_> {
    pub(super) fn closure(&mut self, function: &Rc<Function>) -> Read<Value> {
        self.hold(STEP)?;
        // Only in Ruby does a method see the names of its class.
        let own = &self.tables[self.scope];
        let class = (own.kind == Kind::Class).then_some(self.scope);
        let outer = own.outer.filter(|_| own.kind == Kind::Class && self.language != Language::Ruby);
        let (function, source) = (Rc::clone(function), Rc::clone(&self.source));
        self.closures.push(Closure { function, scope: outer.unwrap_or(self.scope), class, source });
        Ok(Value::Function(self.closures.len() - 1, None))
    }

    pub(super) fn class(&mut self, [base, body]: &[Node; 2]) -> Read<Value> {
        let base = self.evaluate(base)?;
        self.in_scope(Kind::Class, self.scope, |reader| {
            let class = reader.scope;
            reader.tables[class].base = if let Value::Table(base) = base { Some(base) } else { None };
            reader.evaluate(body)?;
            Ok(Value::Table(class))
        })
    }

    pub(super) fn call(&mut self, call: &Call) -> Read<Value> {
        let (callee, key) = match &call.callee {
            Node::Member(parts) => (self.evaluate(&parts[0])?, Some(self.evaluate(&parts[1])?)),
            Node::Name(name) => (self.look_up(name)?, None),
            other => (self.evaluate(other)?, None),
        };
        let arguments = self.arguments(call)?;
        self.line = match self.source.lines {
            Lines::From(first) => Some(first + call.line),
            Lines::At(line) => line,
        };
        self.note_query_change(&call.callee, &arguments)?;
        match key {
            Some(key) => self.for_each_combination(&[callee, key], |reader, parts| {
                reader.call_method(&parts[0], &parts[1].to_text(), &arguments)
            }),
            None => self.apply(&callee, &arguments),
        }
    }

    pub(super) fn apply(&mut self, callee: &Value, arguments: &Arguments) -> Read<Value> {
        self.nested(|reader| reader.for_each(callee, |reader, callee| reader.apply_one(callee, arguments)))
    }

    fn apply_one(&mut self, callee: &Value, arguments: &Arguments) -> Read<Value> {
        self.spend(STEP * (arguments.positional.len() + arguments.named.len()))?;
        match callee {
            Value::Function(closure, this) => self.run(*closure, *this, arguments),
            Value::Builtin(meaning) => self.call_builtin(*meaning, arguments),
            Value::External(name) => self.call_external(name, arguments),
            Value::Peer(own) => self.nested(|reader| reader.call_peer(own, arguments)),
            Value::Partial(bound) => {
                let positional = [&bound.positional[..], &arguments.positional].concat();
                let named = [&arguments.named[..], &bound.named].concat();
                self.apply(&bound.function, &Arguments { positional, named, is_open: arguments.is_open })
            }
            Value::Table(class) if self.tables[*class].kind == Kind::Class => {
                self.construct(*class, arguments)
            }
            Value::Table(object) if self.field(*object, "__call__")?.is_some() => {
                self.call_method(callee, &"__call__".into(), arguments)
            }
            _ => self.guess_request("\0", arguments).and_then(|()| self.call_unknown(arguments)),
        }
    }

    pub(super) fn call_unknown(&mut self, arguments: &Arguments) -> Read<Value> {
        self.hand_over(&arguments.values())?;
        Ok(Value::Unknown)
    }

    /// Unknown code may call a function, now or later, and change a list.
    pub(super) fn hand_over(&mut self, values: &[Value]) -> Read {
        for value in values.iter().flat_map(Value::alternatives) {
            self.spend(STEP)?;
            match value {
                Value::List(list) => self.lists[*list].is_exact = false,
                // As in `serve({ fetch() { … } })`.
                Value::Table(table) if self.is_options(*table) => {
                    let functions =
                        self.fields(*table)?.into_iter().map(|(_, own)| own).filter(Value::is_callable);
                    let functions: Vec<_> = functions.collect();
                    self.hand_over(&functions)?;
                }
                Value::Peer(own) => self.hand_over_peer(own)?,
                Value::Output(output) => self.write_unknown(*output)?,
                Value::Function(..) | Value::Partial(_) => {
                    self.hold(STEP)?;
                    self.callbacks.push(value.clone());
                    self.call_back(value, Vec::new())?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// An object of JavaScript that has no class.
    fn is_options(&self, table: usize) -> bool {
        let own = &self.tables[table];
        self.language == Language::JavaScript && own.kind == Kind::Object && own.base.is_none()
    }

    pub(super) fn call_back(&mut self, function: &Value, known: Vec<Value>) -> Read<Value> {
        let arguments = Arguments::open(known);
        self.repeatedly(|reader| reader.apply(function, &arguments))
    }

    pub(super) fn through_getter(&mut self, value: Value) -> Read<Value> {
        match value {
            Value::Function(closure, _) if self.closures[closure].function.is_getter => {
                self.apply(&value, &Arguments::default())
            }
            other => Ok(other),
        }
    }

    pub(super) fn construct(&mut self, class: usize, arguments: &Arguments) -> Read<Value> {
        let object = self.new_table(Kind::Object, None)?;
        self.tables[object].base = Some(class);
        for name in CONSTRUCTORS {
            if let Some(Value::Function(closure, _)) = self.field(class, name)? {
                self.run(closure, Some(object), arguments)?;
                return Ok(Value::Table(object));
            }
        }
        // As a data class takes them.
        let names =
            self.fields(class)?.into_iter().filter(|(_, value)| !value.is_callable()).map(|(name, _)| name);
        for (name, value) in
            names.zip(arguments.positional.iter().cloned()).chain(arguments.named.iter().cloned())
        {
            self.set_field(object, &name, value)?;
        }
        Ok(Value::Table(object))
    }

    pub(super) fn call_inherited(&mut self, name: &str, arguments: &Arguments) -> Read<Value> {
        if let (Some(Value::Table(base)), Some(Value::Table(this))) =
            (self.variable(BASE)?, self.variable(THIS)?)
            && let Some(Value::Function(closure, _)) = self.field(base, name)?
        {
            return self.run(closure, Some(this), arguments);
        }
        self.call_unknown(arguments)
    }

    fn run(&mut self, closure: usize, this: Option<usize>, arguments: &Arguments) -> Read<Value> {
        let Closure { function, scope, class, source } = self.closures[closure].clone();
        let (usage, is_coarse, start) = (function.usage.get(), !self.is_thorough(), self.steps);
        if usage.open_calls == MAX_OPEN_CALLS || (usage.is_read_coarsely && usage.steps > CHEAP_STEPS) {
            self.has_skipped |= usage.open_calls < MAX_OPEN_CALLS;
            return Ok(Value::Unknown);
        }
        let open_calls = usage.open_calls + 1;
        function.usage.set(Usage { open_calls, is_read: true, is_read_coarsely: is_coarse, ..usage });
        let this = match this {
            // A method is called on the current object unless another is named.
            None if self.language == Language::Ruby && function.is_getter => self.variable(THIS)?,
            this => this.map(Value::Table),
        };
        let outer =
            (std::mem::replace(&mut self.source, source), std::mem::take(&mut self.returned), self.line);
        let result = self.in_scope(Kind::Function, scope, |reader| {
            this.into_iter().try_for_each(|this| reader.set_variable(&THIS.into(), this, Binding::Block))?;
            if let Some(base) = class.and_then(|class| reader.tables[class].base) {
                reader.set_variable(&BASE.into(), Value::Table(base), Binding::Block)?;
            }
            reader.bind(&function, arguments)?;
            let last = reader.evaluate(&function.body)?;
            let mut results = std::mem::take(&mut reader.returned);
            results.extend(reader.jump.is_none().then_some(last));
            reader.either(&results)
        })?;
        (self.source, self.returned, self.line) = outer;
        self.jump.take_if(|jump| *jump != Jump::Exit);
        let steps = self.steps - start;
        function.usage.update(|now| Usage {
            open_calls: usage.open_calls,
            steps: now.steps.max(steps),
            ..now
        });
        Ok(if result == Value::Unset { Value::Nothing } else { result })
    }

    fn bind(&mut self, function: &Function, arguments: &Arguments) -> Read {
        let (mut given, mut named) = (arguments.positional.as_slice(), arguments.named.clone());
        if self.language == Language::Ruby
            && function.is_getter
            && let [others @ .., block @ Value::Function(..)] = given
        {
            self.set_variable(&"yield".into(), block.clone(), Binding::Block)?;
            given = if others.len() < function.parameters.len() { given } else { others };
        }
        for parameter in &function.parameters {
            self.spend(STEP / 4 * named.len())?;
            let target = if let Node::Default(parts) = parameter { &parts[0] } else { parameter };
            let by_name = named.iter().position(|(name, _)| matches!(target, Node::Name(own) if own == name));
            let value = match (parameter, by_name) {
                (Node::Spread(_), _) => {
                    self.new_list(std::mem::take(&mut given).to_vec(), !arguments.is_open)?
                }
                (_, Some(position)) => named.remove(position).1,
                (Node::Map(_), _) if given.is_empty() => Value::Unknown,
                _ => match given.split_off_first() {
                    Some(value) => value.clone(),
                    None if arguments.is_open => Value::Unknown,
                    None => Value::Nothing,
                },
            };
            self.assign(parameter, value, Binding::Block)?;
        }
        let Some(name) = &function.named_rest else { return Ok(()) };
        self.new_object(named).and_then(|rest| self.set_variable(name, rest, Binding::Block))
    }
}
