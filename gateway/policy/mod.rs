//! What a call would do, and what the rules say to that. No I/O.

pub mod action;
pub mod address;
pub mod budget;
mod code;
pub mod condition;
pub mod ecosystems;
mod effect;
mod escapes;
pub mod file_denies;
pub mod hashing;
mod layers;
pub mod lazy_regex;
pub mod loops;
pub mod patch;
pub mod path;
pub mod pattern;
mod programs;
pub mod roots;
mod rules;
mod ruling;
mod runners;
pub mod script;
pub mod secrets;
pub mod shell;
mod statements;
pub mod wildcard;
mod windows;
mod windows_path;
pub mod word;
pub mod written;

pub use effect::Effect;
pub use layers::Layers;
pub use rules::{Fallbacks, Policy, Query};
pub use ruling::{AskOrigin, Cause, Match, Rule, Ruling};
