//! A parsed script. Names of variables, types and operators are in lower case.

use std::cell::Cell;
use std::rc::Rc;

use crate::policy::action::Location;
use crate::policy::windows::cursor::Source;

pub struct Script {
    /// After a syntax error, it has the statements before that.
    pub body: Rc<Block>,
    pub is_complete: bool,
}

#[derive(Debug)]
pub struct Block {
    pub parameters: Vec<Parameter>,
    pub statements: Vec<Statement>,
    /// Without the braces.
    pub source: Source,
    pub is_read: Cell<bool>,
}

impl PartialEq for Block {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub is_switch: bool,
    pub is_piped: bool,
    /// The arguments of its attributes, among which a block may check the value.
    pub checks: Vec<Expression>,
    pub default: Option<Expression>,
}

#[derive(Debug)]
pub struct Statement {
    pub kind: Kind,
    pub location: Option<Location>,
}

#[derive(Debug)]
pub enum Kind {
    /// Joined by `&&` or `||`.
    Pipelines(Vec<Vec<Stage>>),
    /// The operator is without its `=`.
    Assignment {
        target: Expression,
        operator: &'static str,
        value: Box<Statement>,
    },
    /// Those of `if`, `switch` and `try`.
    Branches(Vec<Branch>),
    /// Its condition, body and step.
    Loop(Vec<Statement>),
    ForEach {
        variable: String,
        items: Box<Statement>,
        body: Vec<Statement>,
    },
    Group(Vec<Statement>),
    Function(String, Rc<Block>),
    /// `return`, `break` and their like.
    Jump {
        value: Option<Box<Statement>>,
        is_exit: bool,
    },
}

#[derive(Debug)]
pub struct Branch {
    pub condition: Option<Statement>,
    pub body: Vec<Statement>,
}

#[derive(Debug)]
pub struct Stage {
    pub element: Element,
    pub redirects: Vec<Redirect>,
}

#[derive(Debug)]
pub enum Element {
    Expression(Expression),
    Command(Command),
}

#[derive(Debug)]
pub struct Redirect {
    /// It takes the output, and not only errors or warnings.
    pub is_output: bool,
    pub appends: bool,
    pub target: Expression,
}

#[derive(Debug)]
pub struct Command {
    pub name: Expression,
    /// It follows the dot operator.
    pub is_sourced: bool,
    pub arguments: Vec<Argument>,
    pub spelt: Source,
}

#[derive(Debug)]
pub enum Argument {
    /// `-Name`
    Name(String),
    /// `-Name:value`. The name has its colon, if there is one.
    Named(String, Expression),
    Value(Expression, Form),
    /// `@name`
    Splat(Expression),
    /// The rest of the line after `--%`.
    Verbatim(String),
}

/// How an argument is written, which matters to a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Bare,
    /// A bare word with no space before it, as the second in `$(pwd)\a`.
    Attached,
    /// `a,b` without a space, which a program gets as one word.
    Commas,
    Other,
}

#[derive(Debug)]
pub enum Expression {
    Text(String),
    /// A string with variables in it.
    Joined(Vec<Self>),
    Variable(String),
    List(Vec<Self>),
    Table(Vec<(Self, Statement)>),
    Block(Rc<Block>),
    /// In `(…)`, `$(…)` or, as a list, `@(…)`.
    Statements {
        statements: Vec<Statement>,
        is_list: bool,
    },
    Type(String),
    Cast(String, Box<Self>),
    Unary(String, Box<Self>),
    /// Binary operators as they stand, so that a long chain makes no deep tree.
    Chain(Box<Self>, Vec<(String, Self)>),
    Access(Box<Self>, Vec<Step>),
}

#[derive(Debug)]
pub enum Step {
    Property(Expression),
    Method(Expression, Vec<Expression>),
    Index(Expression),
}
