//! A parser for PowerShell 5 and 7.
//!
//! The same text is a different token in a command than in an expression, so the grammar asks for
//! each token in turn. It takes a little more than PowerShell does, which would then run nothing.

mod commands;
mod declarations;
mod expressions;
mod statements;
mod tokens;
mod tree;

pub use statements::parse;
pub use tree::*;
