//! Perl and Ruby, which only their own interpreters can parse for certain.
//!
//! This parser knows their usual forms. It takes what it does not know for an unknown value and goes on, so
//! nothing fails to parse. It never goes back, and its depth is bounded.

mod library;
mod parser;
mod perl;
mod quotes;
mod ruby;
mod tokens;

pub(super) use library::{perl_meaning, ruby_meaning};
pub(super) use parser::parse;
