//! Finding the commands that a program in Python, JavaScript, Perl or Ruby starts, and the files and
//! hosts that it uses.
//!
//! Nothing is executed. Each language's folder turns source into one small `tree`, and says what the
//! names of its libraries mean. The other files are one `Reader` that walks such a tree, and tells a
//! [`Host`] what it finds.
//!
//! Unlike `script`, which has to find every call or give up, this finds what it can: whatever is not
//! followed is an unknown value, and the reading goes on.

mod arguments;
mod assignments;
mod calls;
mod command_line;
mod downloads;
mod drivers;
mod effects;
mod flow;
mod heap;
mod host;
mod javascript;
mod library;
mod lists;
mod meaning;
mod members;
mod modules;
mod network;
mod operators;
mod paths;
mod peers;
mod perl_ruby;
mod python;
mod requests;
mod test_functions;
#[cfg(test)]
mod tests;
mod texts;
mod tree;
mod urls;
mod value;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use ruff_python_ast::{ModModule, PySourceType};
use ruff_python_parser::Parsed;

use super::budget::{Budget, Reservation, STEP};
use command_line::Declared;
use effects::Output;
use heap::{Closure, Kind, List, Table};
pub use host::{Contact, EarlierCode, Effect, FileUse, Host, Program, Site, Stopped, Transfer};
pub use meaning::Language;
use modules::{Lines, Source};
use peers::Peer;
use requests::Request;
use tree::{Jump, Name, Node};
use value::Value;

/// Bounds the stack. What lies deeper is an unknown value.
const MAX_NESTING: usize = 192;
/// Past this many steps, loops and costly functions are read only once more.
const THOROUGH_STEPS: usize = 150_000;
/// Making this many bytes counts as a step.
const BYTES_PER_STEP: usize = 128;
/// The limits of the parsers assume this much stack, which code inside code may have used up.
const STACK_BYTES: usize = 48 << 20;

type Read<T = ()> = Result<T, Stopped>;

struct Reader<'a> {
    host: &'a mut dyn Host,
    budget: &'a Budget,
    language: Language,
    /// The memory of all below, and how much of it is not used yet.
    reserved: (Vec<Reservation<'a>>, usize),
    steps: usize,
    nesting: usize,

    /// The value of each variable and field.
    slots: Vec<Value>,
    tables: Vec<Table>,
    lists: Vec<List>,
    closures: Vec<Closure>,
    /// What the slots held before the code that may not run.
    trail: Vec<(usize, Value)>,
    /// Within code that may not run, the first list that it has made itself.
    first_own_list: Option<usize>,

    scope: usize,
    source: Rc<Source>,
    line: Option<usize>,
    /// Set while the rest of a loop, a function or the program is skipped.
    jump: Option<Jump>,
    /// What the current function may return.
    returned: Vec<Value>,
    /// Functions that were handed to unknown code, which may also call them later.
    callbacks: Vec<Value>,
    /// Within a loop over a folder's files, whether a condition has picked some of them.
    is_filtered: Option<bool>,

    /// The words that the program is given, as its language lists them.
    command_line: Value,
    words: &'a [String],
    declared: Vec<Declared>,
    /// By their paths, and in Python also by their names.
    modules: BTreeMap<Name, Value>,
    module_folders: Vec<Name>,
    /// Modules all of whose names have been imported.
    wildcards: Vec<Value>,
    outputs: Vec<Output>,
    /// The outputs with text that the host has not been told.
    unflushed: Vec<usize>,
    reported: HashSet<(Effect, Option<usize>)>,
    last_started: Option<Effect>,

    peers: Vec<Peer>,
    /// What a library adds to each request that has no client.
    defaults: Request,
    /// Those that messages have been addressed to.
    recipients: Vec<Value>,
    has_fetched: bool,
    files_run: BTreeSet<String>,
    /// Of the main program, only a part is known.
    is_partial: bool,
    is_test: bool,
    /// The code at hand has run before.
    is_past: bool,
    /// Some code has been left unread, for its depth or its cost.
    has_skipped: bool,
}

/// Tells the host what the program does, in the order in which it would.
pub fn read_code(program: &Program<'_>, host: &mut dyn Host, budget: &Budget) -> Result<(), Stopped> {
    let lines = program.first_line.map_or(Lines::At(None), Lines::From);
    let mut reader = Reader {
        host,
        budget,
        language: program.language,
        reserved: (Vec::new(), 0),
        steps: 0,
        nesting: 0,
        slots: vec![Value::text(".")],
        tables: vec![Table::new(Kind::Module("".into()), None), Table::new(Kind::Environment, None)],
        lists: Vec::new(),
        closures: Vec::new(),
        trail: Vec::new(),
        first_own_list: None,
        scope: heap::MAIN,
        source: Rc::new(Source { path: program.path.map(Name::from), lines }),
        line: None,
        jump: None,
        returned: Vec::new(),
        callbacks: Vec::new(),
        is_filtered: None,
        command_line: Value::Unknown,
        words: program.arguments,
        declared: Vec::new(),
        modules: BTreeMap::new(),
        module_folders: Vec::new(),
        wildcards: Vec::new(),
        outputs: Vec::new(),
        unflushed: Vec::new(),
        reported: HashSet::new(),
        last_started: None,
        peers: Vec::new(),
        defaults: Request::default(),
        recipients: Vec::new(),
        has_fetched: false,
        files_run: BTreeSet::new(),
        is_partial: program.first_line.is_none(),
        is_test: program.is_test,
        is_past: false,
        has_skipped: false,
    };
    stacker::maybe_grow(STACK_BYTES, STACK_BYTES + (8 << 20), move || reader.main(program))
}

impl Reader<'_> {
    fn evaluate(&mut self, node: &Node) -> Read<Value> {
        self.nested(|reader| reader.evaluate_here(node))
    }

    fn evaluate_here(&mut self, node: &Node) -> Read<Value> {
        match node {
            Node::Unknown | Node::Default(_) => Ok(Value::Unknown),
            Node::Nothing => Ok(Value::Nothing),
            Node::Truth(holds) => Ok(Value::Truth(*holds)),
            Node::Number(number) => Ok(Value::Number(*number)),
            Node::Text(text) => Ok(Value::Text(Rc::clone(text))),
            Node::Builtin(meaning) => Ok(Value::Builtin(*meaning)),
            Node::Name(name) => self.look_up(name).and_then(|value| self.through_getter(value)),
            Node::Join(parts) => self.interpolate(parts),
            Node::List(items) => self.list_literal(items),
            Node::Spread(inner) => self.evaluate(inner),
            Node::Map(fields) => self.map_literal(fields),
            Node::Member(parts) => self.member_node(parts),
            Node::Call(call) => self.call(call),
            Node::Chain(first, links) => self.chain(first, links),
            Node::Not(inner) => self.evaluate(inner).map(|value| self.negated(&value)),
            Node::Assign(parts, binding) => self.assignment(parts, None, *binding),
            Node::Update(parts, operator) => self.assignment(parts, Some(*operator), tree::Binding::Existing),
            Node::Outer(name) => self.share_outer(name),
            Node::Block(statements) => self.block(statements),
            Node::Scope(statements) => self.in_scope(Kind::Block, self.scope, |own| own.block(statements)),
            Node::Choice(arms) => self.choose(arms),
            Node::Loop(parts, binding) => self.each_pass(parts, *binding),
            Node::Try(parts) => self.try_block(parts),
            Node::Jump(jump, value) => self.leave(*jump, value),
            Node::Function(function) => self.closure(function),
            Node::Class(parts) => self.class(parts),
        }
    }

    fn nested(&mut self, read: impl FnOnce(&mut Self) -> Read<Value>) -> Read<Value> {
        self.spend(BYTES_PER_STEP)?;
        if self.nesting == MAX_NESTING {
            self.has_skipped = true;
            return Ok(Value::Unknown);
        }
        self.nesting += 1;
        let result = read(self);
        self.nesting -= 1;
        result
    }

    fn spend(&mut self, work: usize) -> Read {
        self.steps = self.steps.saturating_add(work / BYTES_PER_STEP);
        Ok(self.budget.spend(work)?)
    }

    /// Charges for memory that stays until the program has been read.
    fn hold(&mut self, bytes: usize) -> Read {
        if bytes > self.reserved.1 {
            let more = bytes.max(1024 * STEP);
            self.reserved.0.push(self.budget.reserve(more)?);
            self.reserved.1 += more;
        }
        self.reserved.1 -= bytes;
        self.spend(bytes)
    }

    /// An ordinary program can take more steps than any budget has, so the reading gets coarser.
    fn is_thorough(&self) -> bool {
        self.steps < THOROUGH_STEPS
    }
}

/// Parses a text in Python's syntax that is no part of a call. `None` if it is nested too deeply.
pub fn with_python_tree<T>(text: &str, read: impl FnOnce(&Parsed<ModModule>) -> T) -> Option<T> {
    let parse = || read(&ruff_python_parser::parse_unchecked_source(text, PySourceType::Python));
    python::is_shallow(text, || Ok(())).ok()?.then(|| stacker::grow(STACK_BYTES, parse))
}
