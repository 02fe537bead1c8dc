//! Walking the statements and expressions of a file.

use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;

use ruff_python_ast::{
    self as ast, BoolOp, Comprehension, Expr, FStringPart, InterpolatedStringElement, Operator, Stmt, UnaryOp,
};
use ruff_text_size::Ranged;
use serde_json::{Map, Value as Json};

use super::value::{MAX_STEPS, Value, compare, item_of, method, sum, to_json};
use crate::config::source::{Invalid, Source, suggest_or_list};
use crate::policy::with_python_tree;

const MAX_DEPTH: usize = 100;

/// A function that the file may call, with its parameters.
pub type Builtin = (&'static str, &'static [&'static str]);

pub struct Call {
    pub function: &'static str,
    pub arguments: Map<String, Json>,
    /// Inside a function of the file's own, that of the call to it.
    pub span: Range<usize>,
}

enum Flow<'t> {
    Next,
    Continue,
    Break,
    Return(Value<'t>),
}

type Scope<'t> = HashMap<&'t str, Value<'t>>;
type Named<'t> = Vec<(String, Value<'t>)>;
type Run<T> = Result<T, Invalid>;

struct Interpreter<'t> {
    source: &'t Source,
    builtins: &'t [Builtin],
    globals: Scope<'t>,
    /// For each function that is running, its variables and its call.
    frames: Vec<(Scope<'t>, Range<usize>)>,
    calls: Vec<Call>,
    steps: usize,
    depth: usize,
}

pub fn calls_of(source: &Source, builtins: &[Builtin]) -> Run<Vec<Call>> {
    let calls = with_python_tree(&source.text, |parsed| {
        if let Some(error) = parsed.errors().first() {
            return Err(
                source.error(span_of(&error.location), &format!("this is not Starlark: {}", error.error))
            );
        }
        let (globals, frames, calls) = (Scope::new(), Vec::new(), Vec::new());
        let mut interpreter = Interpreter { source, builtins, globals, frames, calls, steps: 0, depth: 0 };
        interpreter.block(&parsed.syntax().body)?;
        Ok(interpreter.calls)
    });
    calls.unwrap_or_else(|| Err(source.error(0..1, "the file is nested too deeply")))
}

fn span_of(node: &impl Ranged) -> Range<usize> {
    node.start().to_usize()..node.end().to_usize()
}

impl<'t> Interpreter<'t> {
    fn block(&mut self, statements: &'t [Stmt]) -> Run<Flow<'t>> {
        for statement in statements {
            match self.nested(statement, |own| own.statement(statement))? {
                Flow::Next => {}
                flow => return Ok(flow),
            }
        }
        Ok(Flow::Next)
    }

    fn statement(&mut self, statement: &'t Stmt) -> Run<Flow<'t>> {
        match statement {
            Stmt::Expr(own) => drop(self.value(&own.value)?),
            Stmt::Assign(own) => {
                let value = self.value(&own.value)?;
                own.targets.iter().try_for_each(|target| self.assign(target, value.clone()))?;
            }
            Stmt::AugAssign(own) if own.op == Operator::Add => {
                match (self.value(&own.target)?, self.value(&own.value)?) {
                    (Value::List(items), more) => {
                        let more = self.items(&more, &own.value)?;
                        items.borrow_mut().extend(more);
                    }
                    (left, right) => {
                        let sum = sum(&left, &right).ok_or_else(|| self.unsupported(own))?;
                        self.assign(&own.target, sum)?;
                    }
                }
            }
            Stmt::FunctionDef(own) if self.frames.is_empty() && own.decorator_list.is_empty() => {
                self.globals.insert(own.name.as_str(), Value::Function(own));
            }
            Stmt::For(own) if own.orelse.is_empty() => {
                let all = self.value(&own.iter)?;
                for item in self.items(&all, &own.iter)? {
                    self.assign(&own.target, item)?;
                    match self.block(&own.body)? {
                        Flow::Next | Flow::Continue => {}
                        Flow::Break => break,
                        flow @ Flow::Return(_) => return Ok(flow),
                    }
                }
            }
            Stmt::If(own) => {
                let others =
                    own.elif_else_clauses.iter().map(|clause| (clause.test.as_ref(), &clause.body[..]));
                for (test, body) in [(Some(&*own.test), &own.body[..])].into_iter().chain(others) {
                    if test.map(|test| self.value(test)).transpose()?.is_none_or(|value| value.is_true()) {
                        return self.block(body);
                    }
                }
            }
            Stmt::Return(own) if !self.frames.is_empty() => {
                let value = own.value.as_ref().map(|value| self.value(value)).transpose()?;
                return Ok(Flow::Return(value.unwrap_or_else(|| Value::plain(()))));
            }
            Stmt::Continue(_) if self.depth > 1 => return Ok(Flow::Continue),
            Stmt::Break(_) if self.depth > 1 => return Ok(Flow::Break),
            Stmt::Pass(_) => {}
            _ => return Err(self.unsupported(statement)),
        }
        Ok(Flow::Next)
    }

    fn assign(&mut self, target: &'t Expr, value: Value<'t>) -> Run<()> {
        match (target, value.items().filter(|_| target.is_tuple_expr())) {
            (Expr::Name(name), _) => drop(self.scope().insert(name.id.as_str(), value)),
            (Expr::Tuple(targets), Some(items)) if items.len() == targets.elts.len() => {
                targets.elts.iter().zip(items).try_for_each(|(target, item)| self.assign(target, item))?;
            }
            _ => return Err(self.unsupported(target)),
        }
        Ok(())
    }

    fn value(&mut self, expression: &'t Expr) -> Run<Value<'t>> {
        let value = self.nested(expression, |own| own.evaluate(expression))?;
        let value = value.ok_or_else(|| self.unsupported(expression))?;
        self.spend(value.size(), expression)?;
        Ok(value)
    }

    /// `None` for what is not supported.
    fn evaluate(&mut self, expression: &'t Expr) -> Run<Option<Value<'t>>> {
        Ok(match expression {
            // Two strings without a comma between them are an error in Starlark.
            Expr::StringLiteral(own) => {
                (!own.value.is_implicit_concatenated()).then(|| Value::plain(own.value.to_str()))
            }
            Expr::BooleanLiteral(own) => Some(Value::plain(own.value)),
            Expr::NoneLiteral(_) => Some(Value::plain(())),
            Expr::NumberLiteral(own) => own.value.as_int().and_then(ast::Int::as_u64).map(Value::plain),
            Expr::Name(name) => Some(self.variable(name)?),
            Expr::List(ast::ExprList { elts, .. }) | Expr::Tuple(ast::ExprTuple { elts, .. }) => {
                Some(Value::list(elts.iter().map(|item| self.value(item)).collect::<Run<_>>()?))
            }
            Expr::Dict(own) => {
                let mut entries = Vec::new();
                for item in &own.items {
                    let key = item.key.as_ref().map(|key| self.value(key)).transpose()?;
                    let Some(key) = key.as_ref().and_then(Value::text) else { return Ok(None) };
                    entries.push((key.to_owned(), self.value(&item.value)?));
                }
                Some(Value::Dict(Rc::new(entries)))
            }
            Expr::ListComp(own) => {
                let (outer, mut items) = (self.scope().clone(), Vec::new());
                self.spend(outer.len(), own)?;
                self.comprehension(&own.generators, &own.elt, &mut items)?;
                *self.scope() = outer;
                Some(Value::list(items))
            }
            Expr::FString(own) => self.formatted(own)?,
            Expr::BinOp(own) if own.op == Operator::Add => {
                sum(&self.value(&own.left)?, &self.value(&own.right)?)
            }
            Expr::UnaryOp(own) if own.op == UnaryOp::Not => {
                Some(Value::plain(!self.value(&own.operand)?.is_true()))
            }
            Expr::BoolOp(own) => {
                let mut last = None;
                for operand in &own.values {
                    if last.insert(self.value(operand)?).is_true() == (own.op == BoolOp::Or) {
                        break;
                    }
                }
                last
            }
            Expr::If(own) => {
                let chosen = if self.value(&own.test)?.is_true() { &own.body } else { &own.orelse };
                Some(self.value(chosen)?)
            }
            Expr::Compare(own) if own.ops.len() == 1 => {
                compare(own.ops[0], &self.value(&own.left)?, &self.value(&own.comparators[0])?)
                    .map(Value::plain)
            }
            Expr::Subscript(own) => item_of(&self.value(&own.value)?, &self.value(&own.slice)?),
            Expr::Call(own) => self.call(own)?,
            _ => None,
        })
    }

    fn variable(&self, name: &ast::ExprName) -> Run<Value<'t>> {
        let local = self.frames.last().and_then(|(scope, _)| scope.get(name.id.as_str()));
        local.or_else(|| self.globals.get(name.id.as_str())).cloned().ok_or_else(|| {
            self.source.error_with(
                span_of(name),
                &format!("`{}` is not defined", name.id),
                "a text needs quotes",
            )
        })
    }

    fn comprehension(
        &mut self,
        loops: &'t [Comprehension],
        item: &'t Expr,
        made: &mut Vec<Value<'t>>,
    ) -> Run<()> {
        let Some((first, inner)) = loops.split_first() else {
            made.push(self.value(item)?);
            return Ok(());
        };
        let all = self.value(&first.iter)?;
        'items: for value in self.items(&all, &first.iter)? {
            self.assign(&first.target, value)?;
            for test in &first.ifs {
                if !self.value(test)?.is_true() {
                    continue 'items;
                }
            }
            self.nested(first, |own| own.comprehension(inner, item, made))?;
        }
        Ok(())
    }

    fn formatted(&mut self, string: &'t ast::ExprFString) -> Run<Option<Value<'t>>> {
        let [FStringPart::FString(only)] = string.value.as_slice() else { return Ok(None) };
        let mut text = String::new();
        for element in only.elements.iter() {
            match element {
                InterpolatedStringElement::Literal(own) => text.push_str(&own.value),
                InterpolatedStringElement::Interpolation(own) => match self.value(&own.expression)?.text() {
                    Some(value) if own.format_spec.is_none() => text.push_str(value),
                    _ => return Ok(None),
                },
            }
        }
        Ok(Some(Value::plain(text)))
    }

    fn call(&mut self, call: &'t ast::ExprCall) -> Run<Option<Value<'t>>> {
        let (mut listed, mut named) = (Vec::new(), Named::new());
        for argument in &call.arguments.args {
            listed.push(self.value(argument)?);
        }
        for keyword in &call.arguments.keywords {
            match (&keyword.arg, self.value(&keyword.value)?) {
                (Some(name), value) => named.push((name.to_string(), value)),
                (None, Value::Dict(entries)) => named.extend(entries.iter().cloned()),
                (None, _) => return Ok(None),
            }
        }
        let name = match &*call.func {
            Expr::Name(name) => name,
            Expr::Attribute(own) if named.is_empty() => {
                let holder = self.value(&own.value)?;
                // What a method makes may be as large as the product of what it is given.
                self.spend(holder.size().saturating_mul(listed.iter().map(Value::size).sum()), call)?;
                return Ok(method(&holder, own.attr.as_str(), &listed));
            }
            _ => return Ok(None),
        };
        if let Ok(Value::Function(function)) = self.variable(name) {
            return self.call_own(function, listed, named, span_of(name));
        }
        let Some(&(function, parameters)) = self.builtins.iter().find(|(own, _)| *own == name.id.as_str())
        else {
            let known: Vec<_> = self.builtins.iter().map(|(own, _)| *own).collect();
            let message = format!("toolgate does not know the function `{}`", name.id);
            return Err(self.source.error_with(
                span_of(name),
                &message,
                &suggest_or_list(name.id.as_str(), &known),
            ));
        };
        let fault = |message: String| self.source.error(span_of(name), &message);
        if listed.len() > parameters.len() {
            return Err(fault(format!("`{function}` has too many arguments")));
        }
        let mut arguments = Map::new();
        let mut steps = self.steps;
        for (key, value) in parameters.iter().map(|own| (*own).to_owned()).zip(listed).chain(named) {
            if !parameters.contains(&key.as_str()) {
                let remedy = suggest_or_list(&key, parameters);
                return Err(self.source.error_with(
                    span_of(name),
                    &format!("unknown argument `{key}`"),
                    &remedy,
                ));
            }
            let json =
                to_json(&value, 3, &mut steps).ok_or_else(|| fault(format!("`{key}` is not valid")))?;
            if arguments.insert(key.clone(), json).is_some() {
                return Err(fault(format!("`{key}` is given twice")));
            }
        }
        self.steps = steps + 32;
        let span = self.frames.first().map_or_else(|| span_of(name), |(_, span)| span.clone());
        self.calls.push(Call { function, arguments, span });
        Ok(Some(Value::plain(())))
    }

    fn call_own(
        &mut self,
        function: &'t ast::StmtFunctionDef,
        listed: Vec<Value<'t>>,
        mut named: Named<'t>,
        span: Range<usize>,
    ) -> Run<Option<Value<'t>>> {
        let (parameters, mut listed, mut scope) = (&function.parameters, listed.into_iter(), Scope::new());
        let by_position = parameters.posonlyargs.len() + parameters.args.len();
        for (at, parameter) in parameters.iter_non_variadic_params().enumerate() {
            let name = parameter.parameter.name.as_str();
            let given = if at < by_position { listed.next() } else { None };
            let given =
                given.or_else(|| Some(named.remove(named.iter().position(|(own, _)| own == name)?).1));
            match (given, &parameter.default) {
                (Some(value), _) => scope.insert(name, value),
                (None, Some(default)) => scope.insert(name, self.value(default)?),
                (None, None) => return Err(self.source.error(span, &format!("`{name}` is missing"))),
            };
        }
        if (listed.len() > 0 && parameters.vararg.is_none())
            || (!named.is_empty() && parameters.kwarg.is_none())
        {
            return Err(self.source.error(span, &format!("`{}` has too many arguments", function.name)));
        }
        scope.extend(
            parameters.vararg.as_ref().map(|rest| (rest.name.as_str(), Value::list(listed.collect()))),
        );
        scope.extend(parameters.kwarg.as_ref().map(|rest| (rest.name.as_str(), Value::Dict(Rc::new(named)))));
        self.frames.push((scope, span));
        let flow = self.block(&function.body)?;
        self.frames.pop();
        Ok(Some(if let Flow::Return(value) = flow { value } else { Value::plain(()) }))
    }

    fn scope(&mut self) -> &mut Scope<'t> {
        self.frames.last_mut().map_or(&mut self.globals, |(scope, _)| scope)
    }

    fn items(&self, value: &Value<'t>, node: &Expr) -> Run<Vec<Value<'t>>> {
        value.items().ok_or_else(|| self.source.error(span_of(node), "a list has to stand here"))
    }

    fn nested<T>(&mut self, node: &impl Ranged, run: impl FnOnce(&mut Self) -> Run<T>) -> Run<T> {
        self.spend(if self.depth == MAX_DEPTH { MAX_STEPS } else { 1 }, node)?;
        self.depth += 1;
        let result = run(self);
        self.depth -= 1;
        result
    }

    fn spend(&mut self, steps: usize, node: &impl Ranged) -> Run<()> {
        self.steps = self.steps.saturating_add(steps);
        let start = node.start().to_usize();
        let is_within = self.steps <= MAX_STEPS;
        is_within
            .then_some(())
            .ok_or_else(|| self.source.error(start..start + 1, "the file takes too many steps to run"))
    }

    fn unsupported(&self, node: &impl Ranged) -> Invalid {
        let span = span_of(node);
        let first_line = self.source.text[span.clone()].lines().next().unwrap_or_default();
        let remedy = "write the rules out, with plain texts and lists";
        self.source.error_with(
            span.start..span.start + first_line.len(),
            "toolgate cannot work this out",
            remedy,
        )
    }
}
