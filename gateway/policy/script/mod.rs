//! Finding the calls that a JavaScript program makes on `tools`, with their arguments.
//!
//! Nothing is executed. Every branch is read, and a value is known only if it can never be another.
//! Whatever the program assigns to, changes or hands to unknown code is unknown from its start: the
//! program is read again until no more of that turns up.

mod call;
mod certainty;
mod expression;
mod library;
mod scope;
mod speculation;
mod statement;
pub(super) mod syntax;
mod value;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_span::Span;

use super::budget::{Budget, OverBudget, STEP, json_bytes};
use scope::Scope;
use value::{Closure, Value};

const MAX_NESTING: usize = 128;
const MAX_ROUNDS: usize = 16;
const MAX_BYTES: usize = 1 << 20;
/// The work and the memory that parsing takes for each token.
const TOKEN_COST: usize = 4 * STEP;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PastLimit {
    #[error("its script is past the limit of 1 MiB")]
    Size,
    #[error(
        "its script is past the limit of {MAX_NESTING} levels of nesting, or of what the parser can follow"
    )]
    Nesting,
    #[error("its program is past the limit of 30,000 tokens or 128 open brackets, or too ambiguous to parse")]
    Program,
    #[error("its script is past the limit of what can be expanded")]
    Expansion,
    #[error(transparent)]
    Budget(#[from] OverBudget),
}

#[derive(Debug, Default)]
pub struct ProgramReading {
    pub calls: Vec<InnerCall>,
    /// Why there may be more calls than these.
    pub unreadable: Option<String>,
}

#[derive(Debug)]
pub struct InnerCall {
    /// The names after `tools`.
    pub path: Vec<String>,
    /// What is not known, of a value or within a text, is [`super::word::COMPUTED`].
    pub input: serde_json::Value,
    /// Where the argument stands, if it gives this one input and nothing else.
    pub argument: Option<Range<usize>>,
    /// The program makes just this call, unless it fails.
    pub is_certain: bool,
}

type Read<T = ()> = Result<T, PastLimit>;

/// What earlier rounds have found out.
#[derive(Default)]
struct Learnt<'a> {
    /// The declarations and the literals whose values do not stay as they are.
    changing: HashSet<Span>,
    /// The names that `var` declares in the blocks of each function.
    hoisted: HashMap<Span, HashSet<&'a str>>,
    count: usize,
}

struct Reader<'a> {
    budget: &'a Budget,
    learnt: Learnt<'a>,
    found: ProgramReading,
    certain_calls: HashSet<Span>,
    scopes: Vec<Scope<'a>>,
    scope: usize,
    closures: Vec<Rc<Closure<'a>>>,
    /// The functions being read, each with what it may return.
    frames: Vec<(Span, Vec<Value<'a>>)>,
    nesting: usize,
    /// All that [`Self::spend`] has been given.
    made: usize,
}

pub fn read_program(source: &str, budget: &Budget) -> Result<ProgramReading, PastLimit> {
    let reading = budget.temporarily(|| parse_and_read(source, budget))?;
    let bytes = |call: &InnerCall| json_bytes(&call.input) + call.path.iter().map(String::len).sum::<usize>();
    budget.keep(reading.calls.iter().map(bytes).sum())?;
    Ok(reading)
}

fn parse_and_read(source: &str, budget: &Budget) -> Read<ProgramReading> {
    if source.len() > MAX_BYTES {
        return Err(PastLimit::Size);
    }
    budget.spend(16 * source.len())?;
    let size = syntax::measure(source).ok_or(PastLimit::Program)?;
    budget.keep(source.len() + size.tokens * TOKEN_COST)?;
    let allocator = Allocator::default();
    match syntax::parse(&allocator, source, &size, budget)? {
        Some(program) => read_rounds(&program, budget),
        None => Ok(ProgramReading {
            calls: Vec::new(),
            unreadable: Some("the program does not parse as JavaScript".to_owned()),
        }),
    }
}

fn read_rounds<'a>(program: &'a Program<'a>, budget: &'a Budget) -> Read<ProgramReading> {
    let mut learnt = Learnt::default();
    for _ in 0..MAX_ROUNDS {
        let known = learnt.count;
        let mut reader = Reader {
            budget,
            learnt,
            found: ProgramReading::default(),
            certain_calls: certainty::certain_calls(program),
            scopes: vec![Scope::default()],
            scope: 0,
            closures: Vec::new(),
            frames: Vec::new(),
            nesting: 0,
            made: 0,
        };
        let result = reader.in_function(program.span, 0, |reader| reader.body(&program.body))?;
        reader.only_shown(&result)?;
        // A function that is never called by name is read all the same.
        while let Some(closure) = reader.closures.pop() {
            if !closure.is_read.get() {
                reader.escape(&Value::Function(closure))?;
            }
        }
        if reader.learnt.count == known {
            budget.spend(reader.found.calls.len().pow(2))?;
            return Ok(reader.finish());
        }
        learnt = reader.learnt;
    }
    Err(PastLimit::Expansion)
}

impl<'a> Reader<'a> {
    /// An argument that is read several times, or that holds another call, cannot be replaced.
    fn finish(mut self) -> ProgramReading {
        let spans: Vec<_> = self.found.calls.iter().filter_map(|call| call.argument.clone()).collect();
        for call in &mut self.found.calls {
            let is_shared =
                |own: &mut Range<usize>| spans.iter().filter(|other| own.contains(&other.start)).count() > 1;
            call.argument.take_if(is_shared);
        }
        self.found
    }

    fn unreadable(&mut self, why: impl Into<String>) -> Value<'a> {
        self.found.unreadable.get_or_insert_with(|| why.into());
        Value::Unknown
    }

    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Read<T>) -> Read<T> {
        self.spend(STEP)?;
        if self.nesting == MAX_NESTING {
            return Err(PastLimit::Nesting);
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    /// Charges for values that are made, in bytes. Which of them are dropped again is not followed.
    fn spend(&mut self, bytes: usize) -> Read {
        self.made = self.made.saturating_add(bytes);
        Ok(self.budget.keep(bytes.saturating_mul(2))?)
    }

    /// Charges for going over that many bytes or items, where nothing is made.
    fn scan(&self, length: usize) -> Read {
        Ok(self.budget.spend(length.saturating_mul(2))?)
    }

    fn scan_source(&self, span: Span) -> Read {
        self.scan(span.size() as usize)
    }
}
