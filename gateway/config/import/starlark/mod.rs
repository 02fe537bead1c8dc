//! Running the Starlark of a Codex `.rules` file, for the calls that it makes.
//!
//! It has the parts of the language that lists of rules are built with. Any other part is an error, so no rule is missed.

mod interpreter;
mod value;

pub use interpreter::{Builtin, Call, calls_of};
