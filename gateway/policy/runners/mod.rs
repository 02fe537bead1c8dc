//! What a task runner would run for the targets that it is given. Only those and what they depend on count.

pub mod git_alias;
pub mod just;
pub mod make;
pub mod package;
mod recipe;
#[cfg(test)]
mod tests;

pub use recipe::Recipe;
