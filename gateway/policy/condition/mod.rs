//! A rule's `when`: an expression in CEL over the caller, the call and the action.

mod compile;
mod facts;
mod functions;
mod provenance;
mod types;

use std::sync::OnceLock;

use compile::Subexpression;
use functions::{Author, ENV};

pub use facts::{Facts, Requester};
pub use types::{InvalidCondition, Remedy};

const MAX_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub struct Condition {
    pub text: String,
    /// `None` if a deferred condition turns out to be invalid.
    compiled: OnceLock<Option<Compiled>>,
}

#[derive(Debug)]
struct Compiled {
    /// The last is the whole condition.
    subexpressions: Vec<Subexpression>,
    reads_input: bool,
}

impl Condition {
    pub fn new(text: &str) -> Result<Self, InvalidCondition> {
        Ok(Self { text: text.to_owned(), compiled: Some(Compiled::new(text, Author::Trusted)?).into() })
    }

    /// Its regular expressions have to be small, and are charged as if they were as slow as their size allows.
    pub fn untrusted(text: &str) -> Result<Self, InvalidCondition> {
        Ok(Self { text: text.to_owned(), compiled: Some(Compiled::new(text, Author::Untrusted)?).into() })
    }

    /// For a built-in rule, which most gateways never meet. It is compiled when a call first does.
    pub fn deferred(text: &str) -> Self {
        Self { text: text.to_owned(), compiled: OnceLock::new() }
    }

    pub fn needs_ledger(&self) -> bool {
        ["files_read", "outside_sources"].iter().any(|name| self.text.contains(name))
    }

    fn compiled(&self) -> Option<&Compiled> {
        self.compiled.get_or_init(|| Compiled::new(&self.text, Author::Trusted).ok()).as_ref()
    }
}

impl Compiled {
    fn new(text: &str, author: Author) -> Result<Self, InvalidCondition> {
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
        let reads_input = types::check(&program, text, author.max_expression_bytes())?.contains("input");
        Ok(Self { subexpressions: compile::compile(program.expression().clone(), author), reads_input })
    }
}
