//! Checking a condition's names and types at load. CEL itself would find a misspelt field only when
//! a call meets the rule, and takes `tool == 1` for false.

use std::collections::BTreeSet;
use std::ops::Range;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::{IdedExpr, Program};

use crate::policy::secret_use::{State, Usage};

#[derive(Debug)]
pub struct InvalidCondition {
    pub message: String,
    pub remedy: Remedy,
    /// Within the condition's text.
    pub span: Option<Range<usize>>,
}

#[derive(Debug)]
pub enum Remedy {
    Text(&'static str),
    /// The name that was given, and those that there are.
    OneOf(String, Vec<&'static str>),
}

type Fields = &'static [(&'static str, Type)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Type {
    Any,
    Truth,
    Number,
    Text,
    /// A text that is one of these.
    Choice(&'static [&'static str]),
    List(&'static Type),
    Record(Fields),
}

const TEXTS: Type = Type::List(&Type::Text);
const ANY_LIST: Type = Type::List(&Type::Any);
const NEIGHBOUR: Type = Type::Record(&[
    ("program", Type::Text),
    ("args", TEXTS),
    ("options", TEXTS),
    ("operands", TEXTS),
    ("values", TEXTS),
]);
const STATEMENT: Type = Type::Record(&[
    ("verb", Type::Text),
    ("object", Type::Text),
    ("name", Type::Text),
    ("every_row", Type::Truth),
    ("temporary", Type::Truth),
]);
const DESTINATION: Type = Type::Record(&[
    ("kind", Type::Choice(&["host", "repository", "remote", "mail", "account", "channel", "service"])),
    ("name", Type::Text),
    ("purpose", Type::Choice(&["read", "install", "send", "publish"])),
    ("vouched", Type::Truth),
    ("local", Type::Truth),
]);
const SECRET: Type = Type::Record(&[
    ("id", Type::Text),
    ("state", Type::Choice(&State::NAMES)),
    ("use", Type::Choice(&Usage::NAMES)),
]);
const TOOL_EFFECT: Type = Type::Choice(&[
    "none", "read", "change", "send", "publish", "book", "access", "pay", "password", "delete",
]);
pub(super) const ACTION: Fields = &[
    ("kind", Type::Choice(&["execute", "read", "write", "fetch", "delegate", "call"])),
    ("path", Type::Text),
    ("program", Type::Text),
    ("args", TEXTS),
    ("options", TEXTS),
    ("operands", TEXTS),
    ("values", TEXTS),
    ("assignments", TEXTS),
    ("dry_run", Type::Truth),
    ("hides_options", Type::Truth),
    ("unchecked", Type::Truth),
    ("output", Type::Text),
    ("change", Type::Choice(&["delete", "replace", "edit", "none"])),
    ("on_disk", Type::Choice(&["present", "absent", "unknown"])),
    ("stdin", Type::Text),
    ("statements", Type::List(&STATEMENT)),
    ("directory", Type::Text),
    ("computed", Type::Truth),
    ("code_from", TEXTS),
    ("wrappers", TEXTS),
    ("before", Type::List(&NEIGHBOUR)),
    ("after", Type::List(&NEIGHBOUR)),
    ("destinations", Type::List(&DESTINATION)),
    ("sends", Type::Truth),
    ("tool_effect", TOOL_EFFECT),
    ("requested", Type::Truth),
    ("outside_names", TEXTS),
    ("dictated", Type::Truth),
];
pub(super) const VARIABLES: Fields = &[
    ("agent", Type::Text),
    ("principal", Type::Text),
    ("model", Type::Text),
    ("tool", Type::Text),
    ("input", Type::Any),
    ("action", Type::Record(ACTION)),
    ("project", Type::Text),
    ("roots", TEXTS),
    ("home", Type::Text),
    ("outside", Type::Truth),
    ("outside_sources", TEXTS),
    ("files_read", TEXTS),
    ("has_placeholder", Type::Truth),
    ("secrets", Type::List(&SECRET)),
];
const TYPE_NAMES: [&str; 8] = ["string", "int", "uint", "double", "bool", "list", "map", "null_type"];
/// Each with what it is called on, and what it gives.
const FUNCTIONS: [(&str, Type, Type); 21] = [
    ("contains", Type::Text, Type::Truth),
    ("startsWith", Type::Text, Type::Truth),
    ("endsWith", Type::Text, Type::Truth),
    ("matches", Type::Text, Type::Truth),
    ("lowerAscii", Type::Text, Type::Text),
    ("upperAscii", Type::Text, Type::Text),
    ("trim", Type::Text, Type::Text),
    ("replace", Type::Text, Type::Text),
    ("substring", Type::Text, Type::Text),
    ("charAt", Type::Text, Type::Text),
    ("split", Type::Text, TEXTS),
    ("indexOf", Type::Text, Type::Number),
    ("lastIndexOf", Type::Text, Type::Number),
    ("join", ANY_LIST, Type::Text),
    ("size", Type::Any, Type::Number),
    ("int", Type::Any, Type::Number),
    ("uint", Type::Any, Type::Number),
    ("double", Type::Any, Type::Number),
    ("string", Type::Any, Type::Text),
    ("type", Type::Any, Type::Any),
    ("dyn", Type::Any, Type::Any),
];

type Checked = Result<Type, InvalidCondition>;

/// Returns the variables that the program reads, and the fields of `action`.
pub(super) fn check(
    program: &Program,
    text: &str,
    max_expression_bytes: usize,
) -> Result<BTreeSet<&'static str>, InvalidCondition> {
    let mut checker =
        Checker { program, text, max_expression_bytes, locals: Vec::new(), reads: BTreeSet::new() };
    checker.expect(program.expression(), Type::Truth)?;
    Ok(checker.reads)
}

struct Checker<'a> {
    program: &'a Program,
    text: &'a str,
    max_expression_bytes: usize,
    locals: Vec<(&'a str, Type)>,
    reads: BTreeSet<&'static str>,
}

impl<'a> Checker<'a> {
    fn check(&mut self, node: &'a IdedExpr) -> Checked {
        match &node.expr {
            Expr::Literal(LiteralValue::Boolean(_)) => Ok(Type::Truth),
            Expr::Literal(LiteralValue::String(_)) => Ok(Type::Text),
            Expr::Literal(LiteralValue::Int(_) | LiteralValue::UInt(_) | LiteralValue::Double(_)) => {
                Ok(Type::Number)
            }
            Expr::Ident(name) => {
                let found = self.variable(node, name)?;
                if found == Type::Record(ACTION) {
                    self.reads.extend(ACTION.iter().map(|(name, _)| *name));
                }
                Ok(found)
            }
            Expr::Select(select) => {
                let holder = match &select.operand.expr {
                    Expr::Ident(name) => self.variable(&select.operand, name)?,
                    _ => self.check(&select.operand)?,
                };
                let field = self.field(node, holder, &select.field)?;
                Ok(if select.test { Type::Truth } else { field })
            }
            Expr::Call(call) => self.call(node, call),
            Expr::List(list) => {
                let types =
                    list.elements.iter().map(|element| self.check(element)).collect::<Result<Vec<_>, _>>()?;
                Ok(if !types.is_empty() && types.iter().all(|own| *own == Type::Text) {
                    TEXTS
                } else {
                    ANY_LIST
                })
            }
            Expr::Map(map) => {
                for entry in &map.entries {
                    let EntryExpr::MapEntry(entry) = &entry.expr else { continue };
                    self.check(&entry.key).and(self.check(&entry.value))?;
                }
                Ok(Type::Any)
            }
            Expr::Comprehension(each) => {
                let item = match self.check(&each.iter_range)? {
                    Type::List(item) => *item,
                    Type::Any | Type::Record(_) => Type::Any,
                    other => return Err(self.mismatch(&each.iter_range, other, ANY_LIST)),
                };
                let sum = self.check(&each.accu_init)?;
                self.locals.extend([(each.iter_var.as_str(), item), (each.accu_var.as_str(), sum)]);
                self.check(&each.loop_step)?;
                let result = self.check(&each.result);
                self.locals.truncate(self.locals.len() - 2);
                result
            }
            Expr::Struct(_) => Err(self.error(
                node,
                "",
                "a condition has no message types".to_owned(),
                Remedy::Text("use a map"),
            )),
            Expr::Literal(_) | Expr::Unspecified => Ok(Type::Any),
        }
    }

    fn variable(&mut self, node: &IdedExpr, name: &str) -> Checked {
        match self.locals.iter().rev().find(|(own, _)| *own == name) {
            Some((_, found)) => Ok(*found),
            None if TYPE_NAMES.contains(&name) => Ok(Type::Any),
            None => self.one_of(node, VARIABLES, name, "variable"),
        }
    }

    fn field(&mut self, node: &IdedExpr, holder: Type, name: &str) -> Checked {
        match holder {
            Type::Any => Ok(Type::Any),
            Type::Record(fields) => self.one_of(node, fields, name, "field"),
            other => Err(self.error(
                node,
                name,
                format!("{} has no field `{name}`", other.noun()),
                Remedy::Text("use the value itself"),
            )),
        }
    }

    fn one_of(&mut self, node: &IdedExpr, fields: Fields, name: &str, what: &str) -> Checked {
        let Some((own, found)) = fields.iter().find(|(own, _)| *own == name) else {
            let remedy = Remedy::OneOf(name.to_owned(), fields.iter().map(|(own, _)| *own).collect());
            return Err(self.error(node, name, format!("unknown {what} `{name}`"), remedy));
        };
        self.reads.insert(own);
        Ok(*found)
    }

    fn call(&mut self, node: &IdedExpr, call: &'a CallExpr) -> Checked {
        let arguments: Vec<_> = call.target.as_deref().into_iter().chain(&call.args).collect();
        match (call.func_name.as_str(), arguments.as_slice()) {
            (
                operators::LOGICAL_AND
                | operators::LOGICAL_OR
                | operators::LOGICAL_NOT
                | operators::NOT_STRICTLY_FALSE,
                _,
            ) => {
                arguments.iter().try_fold(Type::Truth, |_, argument| self.expect(argument, Type::Truth))?;
                Ok(Type::Truth)
            }
            (operators::CONDITIONAL, [test, one, other]) => {
                self.expect(test, Type::Truth)?;
                let (one, other) = (self.check(one)?, self.check(other)?);
                Ok(if one == other { one } else { Type::Any })
            }
            (operators::IN, [item, list]) => {
                let own = self.check(item)?;
                match (self.check(list)?, &list.expr) {
                    (_, Expr::List(list)) => {
                        list.elements.iter().try_for_each(|each| self.expect(each, own).map(drop))?
                    }
                    (Type::List(wanted), _) => drop(self.expect(item, *wanted)?),
                    (Type::Any | Type::Record(_), _) => {}
                    (other, _) => {
                        let message = format!("`in` looks into a list, and this is {}", other.noun());
                        return Err(self.error(
                            list,
                            "",
                            message,
                            Remedy::Text("for part of a text, use `.contains(…)`"),
                        ));
                    }
                }
                Ok(Type::Truth)
            }
            (operators::INDEX, [holder, key]) => {
                match (self.check(holder)?, self.check(key)?, literal(key)) {
                    (Type::List(item), ..) => Ok(*item),
                    (holder, _, Some(name)) => self.field(key, holder, name),
                    _ => Ok(Type::Any),
                }
            }
            (operator, [one, other]) if operator.starts_with('_') => {
                let own = self.check(one)?;
                self.expect(other, own)?;
                Ok(if operator.contains(['=', '<', '>']) {
                    Type::Truth
                } else if matches!(own, Type::List(_)) {
                    ANY_LIST
                } else {
                    own.widened()
                })
            }
            (operators::NEGATE, [number]) => self.expect(number, Type::Number),
            (name, _) => self.function(node, name, &arguments),
        }
    }

    fn function(&mut self, node: &IdedExpr, name: &str, arguments: &[&'a IdedExpr]) -> Checked {
        let Some((_, target, result)) = FUNCTIONS.iter().find(|(own, ..)| *own == name) else {
            let known =
                FUNCTIONS.iter().map(|(own, ..)| *own).chain(["has", "exists", "all", "filter", "map"]);
            return Err(self.error(
                node,
                name,
                format!("unknown function `{name}`"),
                Remedy::OneOf(name.to_owned(), known.collect()),
            ));
        };
        for (position, argument) in arguments.iter().enumerate() {
            let is_text = *result == Type::Truth;
            self.expect(argument, if position == 0 || is_text { *target } else { Type::Any })?;
        }
        match arguments.get(1).filter(|_| name == "matches").and_then(|own| {
            Some((
                own,
                regex::RegexBuilder::new(literal(own)?)
                    .size_limit(self.max_expression_bytes)
                    .build()
                    .err()?,
            ))
        }) {
            Some((argument, error)) => {
                let cause = error
                    .to_string()
                    .lines()
                    .last()
                    .unwrap_or_default()
                    .trim_start_matches("error: ")
                    .to_owned();
                let remedy = Remedy::Text(r#"in r"…", a backslash needs no second one"#);
                Err(self.error(argument, "", format!("the regular expression is not valid: {cause}"), remedy))
            }
            None => Ok(*result),
        }
    }

    fn expect(&mut self, node: &'a IdedExpr, wanted: Type) -> Checked {
        let found = self.check(node)?;
        match (wanted, literal(node)) {
            (Type::Choice(choices), Some(text)) if !choices.contains(&text) => Err(self.error(
                node,
                text,
                format!("the value is never `{text}`"),
                Remedy::OneOf(text.to_owned(), choices.to_vec()),
            )),
            _ if found.suits(wanted) => Ok(found),
            _ => Err(self.mismatch(node, found, wanted)),
        }
    }

    fn mismatch(&self, node: &IdedExpr, found: Type, wanted: Type) -> InvalidCondition {
        let remedy = match (found, wanted) {
            (_, Type::Truth) => "compare it with something",
            (Type::List(_), _) => r#"look into a list with "x" in list, or list.exists(item, …)"#,
            (_, Type::Text | Type::Choice(_)) => "put a text in quotes",
            _ => "give a value of that kind",
        };
        self.error(
            node,
            "",
            format!("this is {}, where {} is needed", found.noun(), wanted.noun()),
            Remedy::Text(remedy),
        )
    }

    /// The library places a field or a function at its dot or bracket, so `name` is looked for nearby.
    fn error(&self, node: &IdedExpr, name: &str, message: String, remedy: Remedy) -> InvalidCondition {
        let given = self
            .program
            .source_info()
            .offset_for(node.id)
            .map(|(first, last)| first as usize..last as usize + 1);
        let span = given.map(|span| {
            let places = self.text.match_indices(name).map(|(at, _)| at).filter(|_| !name.is_empty());
            let nearest =
                places.min_by_key(|at| at.abs_diff(span.start).min((at + name.len()).abs_diff(span.start)));
            nearest.map_or(span, |at| at..at + name.len())
        });
        InvalidCondition { message, remedy, span }
    }
}

fn literal(node: &IdedExpr) -> Option<&str> {
    if let Expr::Literal(LiteralValue::String(text)) = &node.expr { Some(text.inner()) } else { None }
}

impl Type {
    fn widened(self) -> Self {
        if matches!(self, Self::Choice(_)) { Self::Text } else { self }
    }

    fn suits(self, other: Self) -> bool {
        match (self.widened(), other.widened()) {
            (Self::Any, _) | (_, Self::Any) => true,
            (Self::List(one), Self::List(other)) => one.suits(*other),
            (one, other) => one == other,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Any => "a value",
            Self::Truth => "true or false",
            Self::Number => "a number",
            Self::Text | Self::Choice(_) => "a text",
            Self::List(_) => "a list",
            Self::Record(_) => "a record",
        }
    }
}
