//! The secrets of a history: those that only their context gives away, and where each was read.

mod learning;
mod origins;
mod quoted;
mod texts;

pub use learning::{KIND, fingerprints, learn, record_key};
pub use origins::origins;
