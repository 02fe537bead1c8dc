//! The functions that are added to CEL: `matches`, and those by which a compiled condition charges the call's budget.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelInt, CelList, CelMap, CelString};
use cel::common::value::{CowVal, Val};
use cel::{Context, Env, ExecutionError, FunctionContext};
use regex::{Regex, RegexBuilder};

use crate::policy::budget::{Budget, OverBudget, STEP};

/// `(value)`, for a value that is about to be looked at.
pub(super) const READ: &str = "@read";
/// `(range, nodes)`, for a loop with that many nodes in its body.
pub(super) const LOOP: &str = "@loop";
/// `(target, arguments…)`, for a `split`, a `replace` or a `join`, whose result may be far larger than its input.
pub(super) const EXPAND: &str = "@expand";
/// `matches` with an expression that is no literal, and so may be the model's.
pub(super) const COMPUTED_MATCHES: &str = "@matches";
/// `matches` in a condition whose author is not trusted.
pub(super) const UNTRUSTED_MATCHES: &str = "@untrusted_matches";
/// The work of evaluating one node of a condition.
pub(super) const NODE_WORK: usize = 2 * STEP;
/// The memory of a value without its text.
pub(super) const VALUE_BYTES: usize = 2 * STEP;

const MAX_CACHED_EXPRESSIONS: usize = 256;
/// Compiling costs by the size of the result, so these limits are tried in turn.
const EXPRESSION_BYTES: [usize; 3] = [16 << 10, 512 << 10, 10 << 20];

/// At worst each byte of a text visits every state of an expression, and a state takes about this much.
const STATE_BYTES: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    Trusted,
    Untrusted,
}

impl Author {
    pub fn max_expression_bytes(self) -> usize {
        EXPRESSION_BYTES[if self == Self::Trusted { 2 } else { 1 }]
    }
}

pub(super) static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the extension is added once");
    Arc::new(env)
});

pub(super) static FUNCTIONS: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let functions: [(&str, Function); 6] = [
        (READ, Box::new(read)),
        (LOOP, Box::new(start_loop)),
        (EXPAND, Box::new(expand)),
        ("matches", Box::new(matches)),
        (COMPUTED_MATCHES, Box::new(matches)),
        (UNTRUSTED_MATCHES, Box::new(matches)),
    ];
    let mut context = Context::with_env(Arc::clone(&ENV));
    for (name, function) in functions {
        context.add_function(name, function).expect("the library's own `matches` is switched off");
    }
    context
});

thread_local! {
    /// The library's functions can borrow nothing, so the budget is here while a condition runs.
    static BUDGET: Budget = const { Budget::new(0, 0) };
    /// The computed expressions whose compiling has been paid for.
    static PAID: RefCell<HashSet<String>> = RefCell::default();
    /// Each with the limit of size that it took.
    static EXPRESSIONS: RefCell<HashMap<String, (Regex, usize)>> = RefCell::default();
}

type Returned<'a, 'v> = Result<CowVal<'a, 'v>, ExecutionError>;
type Function = Box<dyn for<'a, 'v> Fn(&mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> + Send + Sync>;

/// Runs `work` with its charges going to `budget`. `paid` lasts from one condition to the next.
pub(super) fn metered<T>(budget: &Budget, paid: &mut HashSet<String>, work: impl FnOnce() -> T) -> T {
    let mut swap = || {
        BUDGET.with(|own| own.swap(budget));
        PAID.with_borrow_mut(|own| std::mem::swap(own, paid));
    };
    swap();
    let result = work();
    swap();
    result
}

pub(super) fn spend(work: usize) -> Result<(), OverBudget> {
    BUDGET.with(|budget| budget.spend(work))
}

/// For work whose memory is given back when it is done.
pub(super) fn with_budget<T>(work: impl FnOnce(&Budget) -> T) -> T {
    BUDGET.with(|budget| budget.temporarily(|| work(budget)))
}

/// For values that are made, and dropped before the next part is judged.
pub(super) fn allocate(bytes: usize) -> Result<(), OverBudget> {
    BUDGET.with(|budget| budget.reserve(bytes).and_then(|_| budget.spend(bytes.saturating_mul(4))))
}

fn stopped(error: OverBudget) -> ExecutionError {
    ExecutionError::function_error("budget", error)
}

fn first<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
    call.args.drain(..).next().ok_or_else(|| ExecutionError::function_error(call.name, "it has no argument"))
}

fn text_of<'a>(value: &'a (dyn Val + '_)) -> Option<&'a str> {
    value.downcast_ref::<CelString>().map(CelString::inner)
}

fn length_of(value: &dyn Val) -> usize {
    let entries = || value.downcast_ref::<CelMap>().map(|map| map.inner().len());
    value.downcast_ref::<CelList>().map(|list| list.inner().len()).or_else(entries).unwrap_or_default()
}

/// The work of comparing or copying the value.
fn weight(value: &dyn Val) -> usize {
    if let Some(text) = text_of(value) {
        text.len()
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| STEP / 4 + weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, item)| STEP + weight(key.inner()) + weight(item.as_ref())).sum()
    } else {
        0
    }
}

fn read<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
    // Once the budget has run out, not even the weighing is done.
    spend(0).map_err(stopped)?;
    let value = first(call)?;
    spend(weight(value.as_ref())).map_err(stopped)?;
    Ok(value)
}

fn start_loop<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
    let nodes =
        call.args.last().and_then(|nodes| usize::try_from(*nodes.downcast_ref::<CelInt>()?.inner()).ok());
    let range = first(call)?;
    spend(length_of(range.as_ref()) * nodes.unwrap_or(1) * NODE_WORK).map_err(stopped)?;
    Ok(range)
}

fn expand<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
    let text = |position: usize| call.args.get(position).and_then(|own| text_of(own.as_ref()));
    let bytes = match (text(0), text(1).unwrap_or_default()) {
        (Some(whole), wanted) => whole.matches(wanted).count() * text(2).map_or(VALUE_BYTES, str::len),
        (None, separator) => call.args.first().map_or(0, |list| length_of(list.as_ref())) * separator.len(),
    };
    allocate(bytes).map_err(stopped)?;
    first(call)
}

/// In place of the library's, which compiles its expression on every call.
fn matches<'a, 'v>(call: &mut FunctionContext<'a, 'v>) -> Returned<'a, 'v> {
    let texts: Vec<_> = call.this.iter().chain(&call.args).map(|own| text_of(own.as_ref())).collect();
    let [Some(text), Some(expression)] = texts[..] else {
        return Err(ExecutionError::function_error("matches", "it takes two texts"));
    };
    let author = if call.name == UNTRUSTED_MATCHES { Author::Untrusted } else { Author::Trusted };
    let is_due = call.name != "matches" && !PAID.with_borrow(|paid| paid.contains(expression));
    let pay = |work: usize| if is_due { spend(work).map_err(stopped) } else { Ok(()) };
    pay(4 * STEP * expression.len())?;
    // Outside ASCII, a word boundary takes the library's slow engine.
    let is_slow = expression.contains(r"\b") && !text.is_ascii();
    spend(text.len() * if is_slow { 24 } else { 2 }).map_err(stopped)?;
    let holds = EXPRESSIONS.with_borrow_mut(|cache| {
        for limit in EXPRESSION_BYTES.into_iter().filter(|limit| *limit <= author.max_expression_bytes()) {
            // The charges are the same whether or not the cache has it.
            pay(8 * limit)?;
            if author == Author::Untrusted {
                spend(text.len() * (limit / STATE_BYTES)).map_err(stopped)?;
            }
            match cache.get(expression) {
                Some((known, needed)) if *needed == limit => return Ok(known.is_match(text)),
                Some(_) => continue,
                None => {}
            }
            let Ok(compiled) = RegexBuilder::new(expression).size_limit(limit).build() else { continue };
            if cache.len() == MAX_CACHED_EXPRESSIONS {
                cache.clear();
            }
            return Ok(cache.entry(expression.to_owned()).or_insert((compiled, limit)).0.is_match(text));
        }
        Err(ExecutionError::function_error("matches", "the expression is not valid"))
    })?;
    if is_due {
        PAID.with_borrow_mut(|paid| paid.insert(expression.to_owned()));
    }
    Ok(CowVal::owned(CelBool::from(holds)))
}
