//! Where the names in a call came from: the person, the project's set-up, outside content, or nobody.
//!
//! A conversation leaves [`Note`]s, which together are its [`Ledger`]. [`assess`] holds a call's actions against that, and
//! rules see the result through their conditions.

mod assess;
mod ledger;
mod links;
mod names;
mod note;
mod records;
mod server_calls;
mod sources;
mod terms;
#[cfg(test)]
mod tests;
mod tool_words;
mod traces;
mod trail;

pub use super::assessment::{Assessment, Rated, ToolEffect};
pub use assess::{Assessed, Provenance, assess};
pub use ledger::Ledger;
pub use note::{Note, Remotes, Source};
pub use sources::{Sources, is_open_provider_tool, is_setup_file};
pub use traces::Traces;
pub use trail::TrailEntry;
