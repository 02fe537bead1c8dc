//! A parser for bash, which keeps only what tells a script's commands and their words.
//!
//! It descends recursively to a bounded depth, and charges the call's budget for each node and for
//! each byte that it looks at. Where shells, or two passes of one shell, disagree on what some text
//! means, that text is unreadable.

mod commands;
mod compound;
mod expansions;
mod parser;
mod redirects;
mod reparse;
#[cfg(test)]
mod tests;
mod tree;
mod words;

pub(super) use parser::{DOES_NOT_PARSE, is_name, parse, parse_file};
pub use reparse::{parse_expanded, parse_posix, parse_subscripts};
pub(super) use tree::{
    Assignment, Command, Compound, Function, Operand, Part, Redirect, RedirectTarget, Script, Simple, Stage,
    Statement, Value, Word,
};
