//! Hooks: which apply, what they are told, running them, and what their replies mean.
//!
//! All that differs between the agents' hook protocols is in the rows of `dialect`.

mod code_search;
mod cursor;
mod dialect;
mod environment;
mod event;
mod hook;
mod http;
mod input;
mod job;
mod matcher;
mod merge;
mod output;
mod pins;
mod process;
mod protocol;
mod reply;
mod runner;
mod scripts;
mod set;
mod tool_event;
mod view;

pub use code_search::code_of;
pub use dialect::Dialect;
pub use environment::is_named_like_a_key;
pub use event::{AgentSandbox, EventKind, HookEvent, RequestInfo, ToolUse};
pub use hook::{Confinement, Handler, Hook, OnError, Origin, Schedule, Workspace};
pub use http::Endpoint;
pub use job::Job;
pub use matcher::Matcher;
pub use merge::MergedReply;
pub use pins::{Pins, open_regular};
pub use reply::Run;
pub use runner::{HookLimiter, Runner};
pub use set::Hooks;
pub use tool_event::ToolEvent;
