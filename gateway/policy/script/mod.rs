//! Finding the calls that a JavaScript program makes on `tools`, with their arguments.
//!
//! Nothing is executed. Every branch is read, and a value is known only if it can never be another.
//! Whatever the program assigns to, changes or hands to unknown code is unknown from its start: the
//! program is read again until no more of that turns up.

mod call;
mod expression;
mod library;
mod scope;
mod size;
mod statement;
mod value;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use oxc_allocator::Allocator;
use oxc_ast::ast::Program;
use oxc_parser::{ParseOptions, Parser};
use oxc_span::{SourceType, Span};

use super::shell::{MAX_SCRIPT_BYTES, PastLimit};
use scope::Scope;
use value::{Closure, Value};

const MAX_NESTING: usize = 128;
const MAX_ROUNDS: usize = 16;
/// In bytes of text made, with a charge for each step.
const WORK_BUDGET: usize = 64 * MAX_SCRIPT_BYTES;
const STEP: usize = 64;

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
    /// What is not known is the text [`super::word::COMPUTED`].
    pub input: serde_json::Value,
    /// Where the argument stands, if it gives this one input and nothing else.
    pub argument: Option<Range<usize>>,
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

#[derive(Default)]
struct Reader<'a> {
    learnt: Learnt<'a>,
    found: ProgramReading,
    scopes: Vec<Scope<'a>>,
    scope: usize,
    closures: Vec<Rc<Closure<'a>>>,
    /// The functions being read, each with what it may return.
    frames: Vec<(Span, Vec<Value<'a>>)>,
    nesting: usize,
    work: usize,
}

pub fn read_program(source: &str) -> Result<ProgramReading, PastLimit> {
    if source.len() > MAX_SCRIPT_BYTES {
        return Err(PastLimit::Size);
    }
    let size = size::measure(source).ok_or(PastLimit::Program)?;
    let allocator = Allocator::default();
    let options = ParseOptions {
        allow_return_outside_function: true,
        preserve_parens: false,
        ..ParseOptions::default()
    };
    let parse = |kind: SourceType| {
        let parsed = Parser::new(&allocator, source, kind).with_options(options).parse();
        (!parsed.panicked && parsed.diagnostics.is_empty()).then_some(parsed.program)
    };
    let as_typescript =
        || size.suits_typescript().then(|| parse(SourceType::ts().with_module(true))).flatten();
    match parse(SourceType::mjs()).or_else(as_typescript) {
        Some(program) => read_rounds(&program),
        None => Ok(ProgramReading {
            calls: Vec::new(),
            unreadable: Some("the program does not parse as JavaScript".to_owned()),
        }),
    }
}

fn read_rounds<'a>(program: &'a Program<'a>) -> Read<ProgramReading> {
    let mut reader = Reader::default();
    for _ in 0..MAX_ROUNDS {
        let known = reader.learnt.count;
        reader = Reader {
            learnt: reader.learnt,
            work: reader.work,
            scopes: vec![Scope::default()],
            ..Reader::default()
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
            return Ok(reader.finish());
        }
    }
    Err(PastLimit::Work)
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

    fn spend(&mut self, work: usize) -> Read {
        self.work = self.work.saturating_add(work);
        if self.work > WORK_BUDGET { Err(PastLimit::Work) } else { Ok(()) }
    }
}
