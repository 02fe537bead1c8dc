//! Calls that an agent finds in the model's text. A profile declares their forms, and each reader here accepts what
//! the parsers of such agents do.

mod chat_files;
mod declared;
mod diffs;
mod form;
mod invoke;
mod json;
mod lines;
mod python;
mod search_replace;
mod syntax;
#[cfg(test)]
mod tests;
mod whole_files;

pub(super) use declared::TextCalls;
pub(super) use syntax::Syntax;
