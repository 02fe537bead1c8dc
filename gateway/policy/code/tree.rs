//! The one form into which all languages are parsed. A statement is a node like any other.

use std::cell::Cell;
use std::rc::Rc;

use super::meaning::Meaning;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::word::COMPUTED;

/// Stands for an unknown value in source text. Each language takes it for a letter of a name.
pub const PLACEHOLDER: char = '\u{a66e}';
/// Bounds the depth of a tree. What lies deeper is an unknown value.
const MAX_DEPTH: usize = 96;
/// The variable that holds a method's object.
pub const THIS: &str = "this";
/// The variable that holds the subject of a `switch`.
pub const SUBJECT: &str = "<subject>";

pub type Name = Rc<str>;

#[derive(Debug, Default)]
pub enum Node {
    #[default]
    Unknown,
    Nothing,
    Truth(bool),
    Number(i64),
    Text(Name),
    Builtin(Meaning),
    Name(Name),
    /// The texts of the parts, one after another.
    Join(Vec<Node>),
    List(Vec<Node>),
    Spread(Box<Node>),
    /// Keys and values. A value that is a `Spread` needs no key.
    Map(Vec<(Node, Node)>),
    /// An object and a key.
    Member(Box<[Node; 2]>),
    Call(Box<Call>),
    /// Worked out from left to right.
    Chain(Box<Node>, Vec<(Operator, Node)>),
    Not(Box<Node>),
    /// A target and a value. A `List` or a `Map` of targets takes the value apart.
    Assign(Box<[Node; 2]>, Binding),
    /// As in `a += b`.
    Update(Box<[Node; 2]>, Operator),
    /// A target, and its value if it is given none.
    Default(Box<[Node; 2]>),
    /// The name means the variable outside the current function.
    Outer(Name),
    /// Its value is that of the last.
    Block(Vec<Node>),
    /// A block with variables of its own.
    Scope(Vec<Node>),
    /// Conditions, and what follows from the first that holds.
    Choice(Vec<(Node, Node)>),
    /// A target, its items and a body. Its value is a list of the body's values.
    Loop(Box<[Node; 3]>, Binding),
    /// A body, a `Choice` of handlers, and what runs in any case.
    Try(Box<[Node; 3]>),
    Jump(Jump, Box<Node>),
    Function(Rc<Function>),
    /// Its base and its body.
    Class(Box<[Node; 2]>),
}

#[derive(Debug)]
pub struct Call {
    pub callee: Node,
    pub arguments: Vec<Node>,
    /// A value that is a `Spread` needs no name.
    pub named: Vec<(Name, Node)>,
    /// From 0.
    pub line: usize,
}

#[derive(Debug, Default)]
pub struct Function {
    /// Targets. A `Spread` takes the remaining arguments.
    pub parameters: Vec<Node>,
    /// It takes the named arguments that no parameter does.
    pub named_rest: Option<Name>,
    /// Its value is returned too.
    pub body: Node,
    /// Naming it calls it.
    pub is_getter: bool,
    /// It is a fixture that a runner of tests calls unasked.
    pub runs_with_each_test: bool,
    pub usage: Cell<Usage>,
}

/// How a function has been read so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub open_calls: usize,
    /// The most that a call has taken.
    pub steps: usize,
    pub is_read: bool,
    pub is_read_coarsely: bool,
}

/// Where an assignment puts a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    Block,
    Function,
    /// Where it is already, or else in the function.
    Existing,
}

/// Ordered by how much is left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Jump {
    /// It gives an item of the function's result, and goes on.
    Yield,
    Continue,
    Break,
    Return,
    /// An exception too.
    Exit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Add,
    Concatenate,
    Divide,
    Modulo,
    Append,
    Equal,
    NotEqual,
    Less,
    NotLess,
    Greater,
    NotGreater,
    In,
    NotIn,
    And,
    Or,
    Other,
}

/// Source text, and how to take it.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub text: &'a str,
    /// It is not all of a program, so it need not parse.
    pub has_gaps: bool,
    pub budget: &'a Budget,
    /// Counts the tokens, for the size of the tree.
    pub tokens: &'a Cell<usize>,
    pub depth: &'a Depth,
}

/// How deep a parser is, and whether it has left something out.
#[derive(Default)]
pub struct Depth {
    level: Cell<usize>,
    is_cut: Cell<bool>,
}

impl Depth {
    /// `None` at the limit.
    pub fn nested(&self, make: impl FnOnce() -> Node) -> Option<Node> {
        if self.level.get() == MAX_DEPTH {
            self.cut();
            return None;
        }
        self.level.update(|level| level + 1);
        let node = make();
        self.level.update(|level| level - 1);
        Some(node)
    }

    pub fn cut(&self) {
        self.is_cut.set(true);
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.get()
    }
}

impl Input<'_> {
    /// Charges for parsing that many tokens.
    pub fn charge(&self, tokens: usize) -> Result<(), OverBudget> {
        self.tokens.update(|count| count + tokens);
        self.budget.keep(4 * STEP * tokens)
    }
}

/// Where the lines of a text end.
pub struct LineEnds(Vec<usize>);

impl LineEnds {
    pub fn of(text: &str) -> Self {
        Self(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    pub fn line_at(&self, offset: usize) -> usize {
        self.0.partition_point(|end| *end < offset)
    }
}

impl Node {
    pub fn text(text: &str) -> Self {
        Self::Text(text.replace(PLACEHOLDER, &COMPUTED.to_string()).into())
    }

    pub fn name(name: &str) -> Self {
        Self::Name(name.into())
    }

    pub fn member(self, key: Self) -> Self {
        Self::Member(Box::new([self, key]))
    }

    pub fn field(self, name: &str) -> Self {
        self.member(Self::text(name))
    }

    pub fn call(self, arguments: Vec<Self>, line: usize) -> Self {
        Self::Call(Box::new(Call { callee: self, arguments, named: Vec::new(), line }))
    }

    pub fn assign(self, value: Self, binding: Binding) -> Self {
        Self::Assign(Box::new([self, value]), binding)
    }

    pub fn or_default(self, default: Option<Self>) -> Self {
        match default {
            Some(default) => Self::Default(Box::new([self, default])),
            None => self,
        }
    }

    pub fn with(self, operator: Operator, right: Self) -> Self {
        match self {
            Self::Chain(first, mut links) => {
                links.push((operator, right));
                Self::Chain(first, links)
            }
            first => Self::Chain(Box::new(first), vec![(operator, right)]),
        }
    }

    pub fn spread(self) -> Self {
        Self::Spread(Box::new(self))
    }

    pub fn negated(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn jump(jump: Jump, value: Self) -> Self {
        Self::Jump(jump, Box::new(value))
    }

    pub fn function(parameters: Vec<Self>, body: Self) -> Self {
        Self::Function(Rc::new(Function { parameters, body, ..Function::default() }))
    }

    pub fn into_getter(mut self) -> Self {
        if let Self::Function(function) = &mut self
            && let Some(function) = Rc::get_mut(function)
        {
            function.is_getter = true;
        }
        self
    }

    pub fn either(test: Self, then: Self, otherwise: Self) -> Self {
        Self::Choice(vec![(test, then), (Self::Truth(true), otherwise)])
    }

    pub fn each(target: Self, items: Self, body: Self, binding: Binding) -> Self {
        Self::Loop(Box::new([target, items, body]), binding)
    }

    pub fn repeated(test: Self, body: Self) -> Self {
        Self::each(Self::Unknown, Self::Unknown, Self::Choice(vec![(test, body)]), Binding::Block)
    }

    /// What follows it runs even if it returns or fails.
    pub fn catching_jumps(self) -> Self {
        Self::Try(Box::new([self, Self::Choice(vec![(Self::Unknown, Self::Nothing)]), Self::Nothing]))
    }

    /// The parts are read, and the result is not known.
    pub fn unknown_after(mut parts: Vec<Self>) -> Self {
        parts.push(Self::Unknown);
        Self::Block(parts)
    }
}

/// The text without the indentation that all its lines share.
pub fn dedent(text: &str) -> String {
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '\t']).len();
    let least = text.lines().filter(|line| !line.trim().is_empty()).map(indent).min().unwrap_or(0);
    text.split_inclusive('\n').map(|line| &line[least.min(indent(line))..]).collect()
}
