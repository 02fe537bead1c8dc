//! Conversations: the index of a history, its turns and steps, and restoring what the provider saw. No I/O.

mod compaction;
mod continuation;
mod exchange;
mod expand;
mod fingerprint;
#[cfg(test)]
#[path = "../../tests/fuzz/history.rs"]
mod fuzz;
mod history;
mod index;
mod key;
pub mod notice;
mod prompts;
pub mod provenance;
pub mod questions;
mod records;
mod restore;
mod results;
pub mod retention;
pub mod secrets;
mod signer;
mod step_keys;
mod steps;
pub mod summary;
#[cfg(test)]
mod tests;
mod turns;
mod writes;

pub use compaction::without_new_calls;
pub use continuation::Continuation;
pub use exchange::{CallOutcome, Exchange};
pub use fingerprint::ReplyKeys;
pub use history::{HiddenRound, History};
pub use index::Index;
pub use key::{Key, StateValues};
pub use prompts::{PromptRecords, PromptReview};
pub use records::{RecordKeys, Records, halt_key, reasoning_mark, take_record};
pub use results::{Review, SentResult, context_key, earlier_calls};
pub use signer::{Signer, looks_failed};
pub use turns::MAX_DENIED_ROUNDS;
pub use writes::{LoggedWrites, changes_of, earlier_changes, logged_files, logged_input};
