//! JSON as slices of the text it arrived in.
//!
//! A document is validated once and then walked lazily, so a history is never built into a tree
//! and whatever is not edited keeps its bytes. Nothing here recurses, so depth costs no stack.

mod fields;
pub mod room;
mod scan;
mod size;
mod split;
mod storage;
mod strict;
#[cfg(test)]
mod tests;
mod value;
mod write;

pub use fields::Fields;
pub use size::{TreeSize, parse_to_compare};
pub use split::{Members, Split, Unchecked};
pub use strict::{Ambiguous, MAX_NESTING, parse_strictly};
pub use value::{Json, JsonBuf, JsonText, Object, ToJson};
pub(crate) use write::object;
