//! Which calls a program makes whenever it runs to its end.

use std::collections::HashSet;

use oxc_ast::ast::{Argument, Expression, Program, Statement};
use oxc_span::Span;

/// Those in its first plain statements, before any that could branch or leave.
pub(super) fn certain_calls(program: &Program<'_>) -> HashSet<Span> {
    let (mut open, mut calls): (Vec<&Expression<'_>>, _) = (Vec::new(), HashSet::new());
    for statement in &program.body {
        match statement {
            Statement::ExpressionStatement(own) => open.push(&own.expression),
            Statement::VariableDeclaration(own) => {
                open.extend(own.declarations.iter().filter_map(|own| own.init.as_ref()))
            }
            _ => break,
        }
    }
    while let Some(expression) = open.pop() {
        match expression {
            Expression::AwaitExpression(own) => open.push(&own.argument),
            Expression::CallExpression(call) if !call.optional => {
                calls.insert(call.span);
                open.extend(call.arguments.iter().filter_map(Argument::as_expression));
            }
            _ => {}
        }
    }
    calls
}
