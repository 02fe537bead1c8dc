//! Rewriting a condition at load, so that it charges for its work and repeats none of it.
//!
//! A command with 3,000 files is 3,000 actions, and each has the same 3,000 arguments. So whatever does not depend on
//! the file becomes a subexpression of its own, which is worked out once for the command. The same goes for what does
//! not depend on the command, or on the variable of a loop that it stands in.

use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};

use super::functions::{Author, COMPUTED_MATCHES, EXPAND, LOOP, READ, UNTRUSTED_MATCHES};
use super::types::VARIABLES;

/// A subexpression is known by this mark and its position. No name in CEL starts with it.
pub(super) const SUBEXPRESSION: char = '#';
/// A field of `action` is a variable of its own, under its name after this.
pub(super) const ACTION_FIELD: &str = "action.";

/// How long a value stays the same, from the longest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lifetime {
    Constant,
    Part,
    Command,
    Action,
}

#[derive(Debug)]
pub(super) struct Subexpression {
    pub expression: IdedExpr,
    pub lifetime: Lifetime,
    pub nodes: usize,
}

#[derive(Clone, Copy)]
struct Dependence {
    lifetime: Lifetime,
    /// The outermost variable of a loop that it reads from outside itself, by position among the locals.
    local: Option<usize>,
    nodes: usize,
}

struct Compiler {
    author: Author,
    subexpressions: Vec<Subexpression>,
    locals: Vec<String>,
}

/// The last of the subexpressions is the whole.
pub(super) fn compile(mut expression: IdedExpr, author: Author) -> Vec<Subexpression> {
    let mut compiler = Compiler { author, subexpressions: Vec::new(), locals: Vec::new() };
    let Dependence { lifetime, nodes, .. } = compiler.value(&mut expression);
    compiler.subexpressions.push(Subexpression { expression, lifetime, nodes });
    compiler.subexpressions
}

pub(super) fn lifetime_of_field(name: &str) -> Lifetime {
    if matches!(name, "kind" | "path" | "computed" | "unchecked" | "output" | "change" | "on_disk")
        || ["destinations", "sends", "tool_effect", "requested", "outside_names", "dictated"].contains(&name)
    {
        Lifetime::Action
    } else {
        Lifetime::Command
    }
}

impl Compiler {
    /// For a node whose whole value may be looked at, which costs by its size.
    fn value(&mut self, node: &mut IdedExpr) -> Dependence {
        let own = self.rewrite(node);
        if is_path(node)
            && !is_accumulator(node)
            && (own.lifetime > Lifetime::Constant || own.local.is_some())
        {
            *node = call(READ, vec![take(node)]);
        }
        own
    }

    fn rewrite(&mut self, node: &mut IdedExpr) -> Dependence {
        match &mut node.expr {
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => match &select.operand.expr {
                Expr::Ident(name) if name == "action" && !select.test && !self.locals.contains(name) => {
                    let lifetime = lifetime_of_field(&select.field);
                    node.expr = Expr::Ident(format!("{ACTION_FIELD}{}", select.field));
                    Dependence { lifetime, ..Dependence::CONSTANT }
                }
                _ => self.rewrite(&mut select.operand),
            },
            Expr::Call(own) => self.call(own),
            Expr::List(list) => self.children(list.elements.iter_mut().collect()),
            Expr::Map(map) => {
                let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                    EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                    EntryExpr::StructField(_) => None,
                });
                self.children(entries.flatten().collect())
            }
            Expr::Comprehension(each) => self.comprehension(each),
            Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Dependence::CONSTANT,
        }
    }

    fn variable(&self, name: &str) -> Dependence {
        let local = self.locals.iter().rposition(|own| own == name);
        let lifetime = match name {
            _ if local.is_some() => Lifetime::Constant,
            "action" => Lifetime::Action,
            _ if VARIABLES.iter().any(|(own, _)| *own == name) => Lifetime::Part,
            _ => Lifetime::Constant,
        };
        Dependence { lifetime, local, nodes: 1 }
    }

    fn call(&mut self, own: &mut CallExpr) -> Dependence {
        if let (operators::INDEX, [holder, key]) = (own.func_name.as_str(), own.args.as_mut_slice()) {
            return self.rewrite(holder).and(self.value(key));
        }
        // The library builds the list of a `map` or a `filter` in place only if this keeps its shape.
        if let (operators::ADD, [sum, more]) = (own.func_name.as_str(), own.args.as_mut_slice())
            && is_accumulator(sum)
        {
            return self.rewrite(sum).and(self.rewrite(more));
        }
        let is_literal = own.args.last().is_some_and(|last| matches!(last.expr, Expr::Literal(_)));
        let whole = self.children(own.target.as_deref_mut().into_iter().chain(&mut own.args).collect());
        match (own.func_name.as_str(), own.target.as_deref_mut()) {
            ("matches", _) if self.author == Author::Untrusted => {
                UNTRUSTED_MATCHES.clone_into(&mut own.func_name)
            }
            ("matches", _) if !is_literal => COMPUTED_MATCHES.clone_into(&mut own.func_name),
            ("split" | "replace" | "join", Some(target)) => {
                *target = call(EXPAND, [take(target)].into_iter().chain(own.args.iter().cloned()).collect());
            }
            _ => {}
        }
        whole
    }

    fn children(&mut self, mut children: Vec<&mut IdedExpr>) -> Dependence {
        let each: Vec<_> = children.iter_mut().map(|child| self.value(child)).collect();
        let whole = each.iter().fold(Dependence::CONSTANT, |whole, own| whole.and(*own));
        children.into_iter().zip(each).for_each(|(child, own)| self.extract(child, own, whole));
        whole
    }

    fn comprehension(&mut self, each: &mut ComprehensionExpr) -> Dependence {
        let (range, outer) = (self.value(&mut each.iter_range), self.locals.len());
        self.locals.extend([each.accu_var.clone(), each.iter_var.clone()]);
        let step = self.value(&mut each.loop_step);
        self.locals.truncate(outer);
        let whole = range.and(Dependence { local: step.local.filter(|local| *local < outer), ..step });
        self.extract(&mut each.iter_range, range, whole);
        let nodes = LiteralValue::Int(i64::try_from(step.nodes).unwrap_or(i64::MAX).into());
        each.iter_range =
            call(LOOP, vec![take(&mut each.iter_range), IdedExpr { id: 0, expr: Expr::Literal(nodes) }]);
        whole
    }

    /// Makes a subexpression of the node, if it changes less often than the `whole` that it is part of.
    fn extract(&mut self, node: &mut IdedExpr, own: Dependence, whole: Dependence) {
        let is_worked_out = match &node.expr {
            // A type is no value that could be kept.
            Expr::Call(call) => ![READ, "type"].contains(&call.func_name.as_str()),
            other => matches!(other, Expr::Comprehension(_) | Expr::List(_)),
        };
        let is_repeated = own.local.is_none() && (own.lifetime < whole.lifetime || whole.local.is_some());
        if is_worked_out && is_repeated && own.lifetime > Lifetime::Constant {
            let name = IdedExpr {
                id: 0,
                expr: Expr::Ident(format!("{SUBEXPRESSION}{}", self.subexpressions.len())),
            };
            let expression = std::mem::replace(node, call(READ, vec![name]));
            self.subexpressions.push(Subexpression { expression, lifetime: own.lifetime, nodes: own.nodes });
        }
    }
}

impl Dependence {
    const CONSTANT: Self = Self { lifetime: Lifetime::Constant, local: None, nodes: 1 };

    fn and(self, other: Self) -> Self {
        Self {
            lifetime: self.lifetime.max(other.lifetime),
            local: self.local.into_iter().chain(other.local).min(),
            nodes: self.nodes + other.nodes,
        }
    }
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Call(CallExpr { func_name: function.to_owned(), target: None, args }) }
}

/// A variable, or something inside one.
fn is_path(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Ident(_) => true,
        Expr::Select(select) => !select.test,
        Expr::Call(call) => call.func_name == operators::INDEX,
        _ => false,
    }
}

/// The variable in which the library gathers a loop's result.
fn is_accumulator(node: &IdedExpr) -> bool {
    matches!(&node.expr, Expr::Ident(name) if name.starts_with('@'))
}
