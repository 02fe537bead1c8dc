//! A parser's place in the text, its limits and its charges.

use std::ops::Range;
use std::rc::Rc;

use crate::policy::action::Location;
use crate::policy::budget::{Budget, OverBudget, STEP};

/// Bounds the stack, and the depth of a tree.
const MAX_DEPTH: usize = 128;
/// The work of the few looks at a byte.
const BYTE_WORK: usize = 12;
/// A node of a tree, with its share of a list's spare room.
const NODE_BYTES: usize = 5 * STEP;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Depth,
    Budget(OverBudget),
}

#[derive(Debug)]
pub enum Error {
    Syntax,
    Limit(Limit),
}

pub type Parsed<T = ()> = Result<T, Error>;

/// A stretch of a script. Nested stretches share the text.
#[derive(Clone, Debug)]
pub struct Source {
    script: Rc<str>,
    range: Range<usize>,
}

pub struct Cursor<'a> {
    text: &'a str,
    shared: Rc<str>,
    /// A byte offset.
    pub at: usize,
    budget: &'a Budget,
    depth: usize,
    /// Where the text starts in its file, and the offset of each line's end.
    file: Option<(Location, Vec<usize>)>,
}

impl From<OverBudget> for Limit {
    fn from(overrun: OverBudget) -> Self {
        Self::Budget(overrun)
    }
}

impl From<OverBudget> for Error {
    fn from(overrun: OverBudget) -> Self {
        Self::Limit(overrun.into())
    }
}

impl Source {
    pub fn text(&self) -> &str {
        &self.script[self.range.clone()]
    }
}

/// `None` for a syntax error.
pub fn within_limits<T>(parsed: Parsed<T>) -> Result<Option<T>, Limit> {
    match parsed {
        Ok(node) => Ok(Some(node)),
        Err(Error::Syntax) => Ok(None),
        Err(Error::Limit(limit)) => Err(limit),
    }
}

impl<'a> Cursor<'a> {
    /// Pays for one pass over the text, and for the copies of it in a tree.
    pub fn new(text: &'a str, start: Option<&Location>, budget: &'a Budget) -> Result<Self, Limit> {
        budget.spend(STEP + BYTE_WORK * text.len())?;
        budget.keep(NODE_BYTES + 4 * text.len())?;
        let file = start.map(|start| (start.clone(), memchr::memchr_iter(b'\n', text.as_bytes()).collect()));
        budget.keep(file.as_ref().map_or(0, |(_, ends): &(_, Vec<_>)| 2 * size_of_val(&**ends)))?;
        Ok(Self { text, shared: text.into(), at: 0, budget, depth: 0, file })
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    pub fn source(&self, range: Range<usize>) -> Source {
        Source { script: Rc::clone(&self.shared), range }
    }

    pub fn location(&self) -> Option<Location> {
        let (start, line_ends) = self.file.as_ref()?;
        let line = start.line.map(|first| first + line_ends.partition_point(|end| *end < self.at));
        Some(Location { line, ..start.clone() })
    }

    pub fn peek(&self) -> Option<char> {
        self.rest().chars().next()
    }

    pub fn second(&self) -> Option<char> {
        self.rest().chars().nth(1)
    }

    pub fn take(&mut self) -> Option<char> {
        self.take_if(|_| true)
    }

    pub fn take_if(&mut self, is_wanted: impl Fn(char) -> bool) -> Option<char> {
        let letter = self.peek().filter(|letter| is_wanted(*letter))?;
        self.at += letter.len_utf8();
        Some(letter)
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(char) -> bool) -> &'a str {
        let start = self.at;
        self.at = self.text.len() - self.rest().trim_start_matches(is_wanted).len();
        self.since(start)
    }

    /// In any letter case.
    pub fn sees(&self, wanted: &str) -> bool {
        self.rest().get(..wanted.len()).is_some_and(|own| own.eq_ignore_ascii_case(wanted))
    }

    pub fn eat(&mut self, wanted: &str) -> bool {
        let is_there = self.sees(wanted);
        self.at += if is_there { wanted.len() } else { 0 };
        is_there
    }

    pub fn expect(&mut self, wanted: &str) -> Parsed {
        if self.eat(wanted) { Ok(()) } else { Err(Error::Syntax) }
    }

    /// The text from `start` on is read again, and paid for again.
    pub fn go_back(&mut self, start: usize) -> Parsed {
        self.budget.spend(BYTE_WORK * (self.at - start))?;
        self.at = start;
        Ok(())
    }

    pub fn charge_node(&self) -> Parsed {
        self.budget.spend(2 * STEP)?;
        Ok(self.budget.keep(NODE_BYTES)?)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            return Err(Error::Limit(Limit::Depth));
        }
        self.charge_node()?;
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }
}
