//! Exceptions: each lifts one rule for some actions, and leaves the rest of the call to the rules.

mod asked;
mod configured;
mod narrowest;
mod projects;
mod search;
mod terms;

pub use asked::AskedAction;
pub(super) use asked::AskedActions;
pub use configured::{Exception, ExceptionUse, Lifts};
pub use narrowest::narrowest_terms;
pub use projects::FollowLinks;
pub use search::Exceptions;
pub(super) use search::Search;
pub use terms::{DEFAULT_RULE, Terms};
