//! A rule's `when`: an expression in CEL over the caller, the call and the action.

mod facts;
mod types;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use cel::extractors::This;
use cel::{Context, Env, ExecutionError, Program};
use regex::Regex;

pub use facts::{Facts, Speaker};

const MAX_BYTES: usize = 8 << 10;
const MAX_CACHED_EXPRESSIONS: usize = 256;

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    env.add_extension(cel::extensions::strings).expect("the extension is added once");
    Arc::new(env)
});

thread_local! {
    static EXPRESSIONS: RefCell<HashMap<Arc<String>, Regex>> = RefCell::default();
}

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    program: Program,
    /// The variables that it reads, and the fields of `action`.
    reads: BTreeSet<&'static str>,
}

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

impl Condition {
    pub fn new(text: &str) -> Result<Self, InvalidCondition> {
        if text.len() > MAX_BYTES {
            let message = "the condition is past the limit of 8 KiB".to_owned();
            return Err(InvalidCondition { message, remedy: Remedy::Text("split the rule"), span: None });
        }
        let program = ENV.compile(text).map_err(|errors| {
            let first = errors.errors.first();
            let offset = first.and_then(|error| {
                let (line, column) =
                    (usize::try_from(error.pos.0 - 1).ok()?, usize::try_from(error.pos.1 - 1).ok()?);
                Some(text.split_inclusive('\n').take(line).map(str::len).sum::<usize>() + column)
            });
            let cause = first.map_or("", |error| error.msg.split(" expecting ").next().unwrap_or_default());
            InvalidCondition {
                message: format!(
                    "the condition is not valid CEL: {}",
                    cause.trim_start_matches("Syntax error: ")
                ),
                remedy: Remedy::Text(
                    r#"a condition looks like agent == "codex" && "--force" in action.options"#,
                ),
                span: offset.map(|offset| offset..offset + 1),
            }
        })?;
        Ok(Self { text: text.to_owned(), reads: types::check(&program, text)?, program })
    }
}

fn new_context() -> Context<'static, 'static> {
    let mut context = Context::with_env(Arc::clone(&ENV));
    context.add_function("matches", matches).expect("the library's own `matches` is switched off");
    context
}

/// In place of the library's, which compiles its expression on every call.
fn matches(This(text): This<Arc<String>>, expression: Arc<String>) -> Result<bool, ExecutionError> {
    EXPRESSIONS.with_borrow_mut(|cache| {
        if let Some(known) = cache.get(&expression) {
            return Ok(known.is_match(&text));
        }
        let compiled = Regex::new(&expression)
            .map_err(|_| ExecutionError::function_error("matches", "the expression is not valid"))?;
        if cache.len() == MAX_CACHED_EXPRESSIONS {
            cache.clear();
        }
        Ok(cache.entry(expression).or_insert(compiled).is_match(&text))
    })
}
