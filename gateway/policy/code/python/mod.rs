//! Python, as Ruff's parser reads it.

mod expressions;
mod library;
mod size;
mod statements;

pub(super) use library::{is_common_module, meaning};
pub(super) use size::is_shallow;
pub(super) use statements::parse;
