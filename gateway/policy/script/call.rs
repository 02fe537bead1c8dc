//! Calls: of tools, of the program's own functions, and of what is not known.

use std::cell::Cell;
use std::rc::Rc;

use oxc_ast::ast::{
    Argument, ArrowFunctionBody, ArrowFunctionExpression, CallExpression, Expression, FormalParameters,
    Function, MemberExpression, Statement, TaggedTemplateExpression,
};
use oxc_span::{GetSpan, Span};

use super::value::{Body, Closure, Value};
use super::{InnerCall, PastLimit, Read, Reader, STEP};

const MAX_CALLS: usize = 2048;

impl<'a> Reader<'a> {
    pub(super) fn call(&mut self, call: &'a CallExpression<'a>) -> Read<Value<'a>> {
        self.scan_source(call.span)?;
        let callee = call.callee.get_inner_expression();
        if let Some(paths) = self.tool_path(callee)? {
            return self.call_tool(&paths, call);
        }
        if self.lists_tools(call) {
            return Ok(Value::Unknown);
        }
        let Some(member) = callee.as_member_expression() else {
            let callee = self.expression(callee)?;
            let arguments = self.exact_arguments(&call.arguments)?;
            return self.apply(&callee, arguments.as_deref(), call.span);
        };
        let (object, key) = self.member_parts(member)?;
        let arguments = self.exact_arguments(&call.arguments)?;
        self.for_each(&object, |reader, object| {
            let known = key.to_text().zip(arguments.as_deref());
            let result = known
                .map(|(name, arguments)| reader.method(object, &name, arguments, call.span))
                .transpose()?;
            if let Some(result) = result.flatten() {
                return Ok(result);
            }
            let callee = reader.member(object, &key)?;
            if !matches!(object, Value::Global(_)) {
                reader.escape(object)?;
            }
            reader.apply(&callee, arguments.as_deref(), call.span)
        })
    }

    /// `arguments` is `None` if they are not known by position, and have escaped.
    pub(super) fn apply(
        &mut self,
        callee: &Value<'a>,
        arguments: Option<&[Value<'a>]>,
        site: Span,
    ) -> Read<Value<'a>> {
        self.for_each(callee, |reader, callee| match (callee, arguments) {
            (Value::Function(closure), _) if reader.frames.iter().all(|(span, _)| *span != closure.span) => {
                reader.run(closure, arguments)
            }
            (Value::Global(name), Some(arguments)) => reader.call_global(name, arguments, site),
            _ => {
                reader.constructs(callee)?;
                reader.escape_all(arguments.unwrap_or_default())
            }
        })
    }

    /// The value is called in a way that is not followed.
    pub(super) fn constructs(&mut self, callee: &Value<'a>) -> Read {
        let mut own = callee.alternatives().iter().filter(|each| !matches!(each, Value::Global(_)));
        own.try_for_each(|each| self.escape(each).map(drop))
    }

    /// Without `arguments`, it may get any.
    pub(super) fn run(&mut self, closure: &Closure<'a>, arguments: Option<&[Value<'a>]>) -> Read<Value<'a>> {
        closure.is_read.set(true);
        self.scan_source(closure.parameters.span)?;
        let FormalParameters { items, rest, .. } = closure.parameters;
        let result = self.in_function(closure.span, closure.scope, |reader| {
            let patterns =
                items.iter().map(|item| &item.pattern).chain(rest.iter().map(|rest| &rest.rest.argument));
            patterns
                .flat_map(|pattern| pattern.get_binding_identifiers())
                .try_for_each(|name| reader.declare_name(name))?;
            for (position, item) in items.iter().enumerate() {
                let given = arguments
                    .map_or(Value::Unknown, |given| given.get(position).cloned().unwrap_or(Value::Undefined));
                let value = item
                    .initializer
                    .as_ref()
                    .map_or(Ok(given.clone()), |default| reader.or_default(&given, default))?;
                reader.bind(&item.pattern, value)?;
            }
            if let Some(rest) = rest {
                let others = arguments.map(|given| given.get(items.len()..).unwrap_or_default().to_vec());
                let value =
                    others.map_or(Ok(Value::Unknown), |others| reader.list(rest.span, others, true))?;
                reader.bind(&rest.rest.argument, value)?;
            }
            let last = match closure.body {
                Body::Expression(expression) => Some(reader.expression(expression)?),
                Body::Statements(statements) => {
                    reader.body(statements)?;
                    (!matches!(statements.last(), Some(Statement::ReturnStatement(_))))
                        .then_some(Value::Undefined)
                }
            };
            last.into_iter().for_each(|value| reader.returns(value));
            Ok(())
        })?;
        Ok(if closure.is_async { Value::Promise(self.awaited(&result)?.into()) } else { result })
    }

    pub(super) fn arrow(&mut self, arrow: &'a ArrowFunctionExpression<'a>) -> Value<'a> {
        let body = match (&arrow.body, arrow.body.as_expression()) {
            (ArrowFunctionBody::FunctionBody(body), _) => Body::Statements(&body.statements),
            (_, expression) => expression.map_or(Body::Statements(&[]), Body::Expression),
        };
        self.closure(arrow.span, &arrow.params, body, arrow.r#async)
    }

    pub(super) fn function(&mut self, function: &'a Function<'a>) -> Value<'a> {
        if function.generator {
            self.unreadable("the program has a generator");
        }
        let statements = function.body.as_ref().map_or(&[][..], |body| &body.statements);
        self.closure(function.span, &function.params, Body::Statements(statements), function.r#async)
    }

    pub(super) fn function_expression(&mut self, function: &'a Function<'a>) -> Read<Value<'a>> {
        self.in_scope(|reader| {
            let value = reader.function(function);
            if let Some(name) = &function.id {
                reader.declare_name(name)?;
                reader.set(name, value.clone())?;
            }
            Ok(value)
        })
    }

    fn closure(
        &mut self,
        span: Span,
        parameters: &'a FormalParameters<'a>,
        body: Body<'a>,
        is_async: bool,
    ) -> Value<'a> {
        let (is_read, has_escaped) = (Cell::new(false), Cell::new(false));
        let closure =
            Rc::new(Closure { span, parameters, body, scope: self.scope, is_async, is_read, has_escaped });
        self.closures.push(Rc::clone(&closure));
        Value::Function(closure)
    }

    pub(super) fn tagged(&mut self, tagged: &'a TaggedTemplateExpression<'a>) -> Read<Value<'a>> {
        self.scan_source(tagged.span)?;
        let tag = self.expression(&tagged.tag)?;
        if matches!(tag, Value::Global("String.raw")) {
            return self.template(&tagged.quasi, true);
        }
        // A method as a tag gets its object, which nothing here would note.
        if tagged.tag.get_inner_expression().get_member_expr().is_some() {
            return Ok(self.unreadable("the program calls a method with a template"));
        }
        let values =
            tagged.quasi.expressions.iter().map(|each| self.expression(each)).collect::<Read<Vec<_>>>()?;
        self.escape_all(&values).and_then(|_| self.escape(&tag))
    }

    /// The arguments, and whether they are exactly these.
    pub(super) fn arguments(&mut self, arguments: &'a [Argument<'a>]) -> Read<(Vec<Value<'a>>, bool)> {
        let (mut values, mut is_exact) = (Vec::new(), true);
        for argument in arguments {
            match (argument, argument.as_expression()) {
                (Argument::SpreadElement(spread), _) => {
                    is_exact &= self.spread(&spread.argument, &mut values)?
                }
                (_, expression) => {
                    values.extend(expression.map(|expression| self.expression(expression)).transpose()?)
                }
            }
        }
        Ok((values, is_exact))
    }

    fn exact_arguments(&mut self, arguments: &'a [Argument<'a>]) -> Read<Option<Vec<Value<'a>>>> {
        let (values, is_exact) = self.arguments(arguments)?;
        if is_exact { Ok(Some(values)) } else { self.escape_all(&values).map(|_| None) }
    }

    /// For `tools.a.b`, each list of names that it may stand for.
    pub(super) fn tool_path(&mut self, expression: &'a Expression<'a>) -> Read<Option<Vec<Vec<String>>>> {
        let inner =
            |member: &&'a MemberExpression<'a>| member.object().get_inner_expression().as_member_expression();
        let members: Vec<_> =
            std::iter::successors(expression.as_member_expression(), inner).take(3).collect();
        if !members.last().is_some_and(|first| self.is_tools(first.object())) {
            return Ok(None);
        }
        let mut paths = vec![Vec::new()];
        for member in members.into_iter().rev() {
            let names: Option<Vec<_>> =
                self.member_key(member)?.alternatives().iter().map(Value::to_text).collect();
            let Some(names) = names.filter(|names| names.len() * paths.len() <= MAX_CALLS) else {
                self.unreadable("the name of a tool is computed");
                return Ok(Some(Vec::new()));
            };
            let bytes = |length: usize| STEP + length;
            self.spend(paths.len() * names.iter().map(|name| bytes(name.len())).sum::<usize>())?;
            self.spend(
                names.len() * paths.iter().flatten().map(|name: &String| bytes(name.len())).sum::<usize>(),
            )?;
            paths = paths
                .iter()
                .flat_map(|path: &Vec<String>| {
                    names.iter().map(|name| [path.clone(), vec![name.to_string()]].concat())
                })
                .collect();
        }
        Ok(Some(paths))
    }

    fn is_tools(&self, expression: &Expression<'_>) -> bool {
        expression.get_inner_expression().is_specific_id("tools") && !self.is_declared("tools")
    }

    /// `Object.keys(tools)` gives only names.
    fn lists_tools(&self, call: &CallExpression<'_>) -> bool {
        call.callee.is_specific_member_access("Object", "keys")
            && !self.is_declared("Object")
            && matches!(call.arguments.as_slice(), [only] if only.as_expression().is_some_and(|only| self.is_tools(only)))
    }

    fn call_tool(&mut self, paths: &[Vec<String>], call: &'a CallExpression<'a>) -> Read<Value<'a>> {
        let first = match self.exact_arguments(&call.arguments)? {
            Some(arguments) => arguments.into_iter().next().unwrap_or(Value::Undefined),
            None => Value::Unknown,
        };
        let argument = call.arguments.first().and_then(Argument::as_expression).map(GetSpan::span);
        for path in paths {
            let is_inherited = |name: &String| {
                name.starts_with("__")
                    || ["call", "apply", "bind", "valueOf", "constructor", "prototype"]
                        .contains(&name.as_str())
            };
            if path.iter().any(is_inherited) {
                self.unreadable("the program does more with `tools` than call them");
                continue;
            }
            let inputs = self.inputs(&first)?;
            let is_certain = paths.len() == 1 && inputs.len() == 1 && self.certain_calls.contains(&call.span);
            for input in inputs {
                self.spend(STEP + path.iter().map(String::len).sum::<usize>())?;
                let argument = argument.map(|span| span.start as usize..span.end as usize);
                self.found.calls.push(InnerCall { path: path.clone(), input, argument, is_certain });
            }
            if self.found.calls.len() > MAX_CALLS {
                return Err(PastLimit::Expansion);
            }
        }
        Ok(Value::Promise(Value::Unknown.into()))
    }
}
