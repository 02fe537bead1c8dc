//! The tools that Python code calls as functions, where the agent's own interpreter provides them.

use ruff_python_ast::visitor::{Visitor, walk_expr};
use ruff_python_ast::{Expr, ExprCall};
use serde_json::{Map, Value};

use super::reader::{MAX_PARTS, Read, Reader, Refused};
use crate::agents::tools::Tool;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::STEP;
use crate::policy::with_python_tree;

/// Python's own functions whose names sound like those of tools.
const BUILT_IN: [&str; 5] = ["open", "exec", "eval", "print", "dict"];
/// Arguments without a name get those that a tool for commands or for files would have.
const POSITIONS: [&[&str]; 2] = [&["input", "target"], &["content"]];

#[derive(Default)]
struct Calls(Vec<(String, Value)>);

/// What such calls with literal arguments would do as calls of tools. It can only make a verdict stricter.
pub(super) fn inferred_actions(
    reader: &Reader<'_>,
    code: &str,
    read_parts: fn(&Reader<'_>, Option<&Tool>) -> Read<Vec<Part>>,
) -> Read<Vec<Action>> {
    reader.budget.spend(16 * STEP + 24 * code.len())?;
    let _tree = reader.budget.reserve(48 * code.len())?;
    let mut calls = Calls::default();
    with_python_tree(code, |parsed| calls.visit_body(&parsed.syntax().body));
    if calls.0.len() > MAX_PARTS {
        return Err(Refused::TooManyParts);
    }
    let mut actions = Vec::new();
    for (name, input) in &calls.0 {
        let inner = Reader { name, input, ..*reader };
        let has_field = |tool: &Tool| !tool.entries(tool.main_field(), input).is_empty();
        let tool = inner.tool()?.filter(|tool| tool.prelude.is_none() && has_field(tool));
        let found = read_parts(&inner, tool.map(AsRef::as_ref))?.into_iter().flat_map(|part| part.actions);
        let named =
            found.filter(|action| action.text_bytes() > 0 && !matches!(action.target, Target::Call { .. }));
        actions.extend(named.map(|action| Action { inferred: true, unreadable: None, ..action }));
    }
    Ok(actions)
}

impl<'t> Visitor<'t> for Calls {
    fn visit_expr(&mut self, expression: &'t Expr) {
        if let Expr::Call(call) = expression
            && self.0.len() <= MAX_PARTS
        {
            self.0.extend(tool_call(call));
        }
        walk_expr(self, expression);
    }
}

fn tool_call(call: &ExprCall) -> Option<(String, Value)> {
    let name = Some(call.func.as_name_expr()?.id.as_str()).filter(|name| !BUILT_IN.contains(name))?;
    let has_file = name.to_lowercase().contains("file");
    let by_position = POSITIONS.iter().take(if has_file { 2 } else { 1 }).zip(&call.arguments.args);
    let by_position = by_position.flat_map(|(names, value)| names.iter().map(move |name| (*name, value)));
    let by_name =
        call.arguments.keywords.iter().filter_map(|own| Some((own.arg.as_ref()?.as_str(), &own.value)));
    let fields: Map<_, _> = by_position
        .chain(by_name)
        .filter_map(|(name, value)| Some((name.to_owned(), literal(value)?)))
        .collect();
    (!fields.is_empty()).then(|| (name.to_owned(), fields.into()))
}

fn literal(expression: &Expr) -> Option<Value> {
    let text = |own: &Expr| Some(Value::from(own.as_string_literal_expr()?.value.to_str()));
    match expression {
        Expr::List(list) => Some(list.elts.iter().filter_map(text).collect()),
        other => text(other),
    }
}
