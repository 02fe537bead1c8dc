//! Who is calling, and which actions a call holds. No I/O.
//!
//! Everything particular to one agent is in its profile, a data file in `policies/agents`.

mod caller;
pub mod cloud_service;
mod extends;
mod guards;
mod guesses;
pub mod launch;
pub mod managed;
mod mcp;
mod pattern;
mod profile;
mod profiles;
mod question_tool;
mod reading;
mod side_request;
pub mod stated_roots;
pub mod stated_run;
mod text_calls;
mod tools;

pub use caller::Caller;
pub use guards::Guards;
pub use pattern::Pattern;
pub use profile::{BUILT_IN_NAMES, Profile};
pub use profiles::Profiles;
pub use question_tool::{QuestionTool, Received, Returned};
pub use reading::{CallReading, EarlierCall, History, NativeCall, Refused, read_call, read_call_after};
pub use side_request::SideRequest;
