//! Reading one call into parts and actions.

mod call;
mod files;
mod functions;
mod guessed;
mod input;
mod loose_input;
mod mcp;
mod moves;
mod named;
mod parts;
mod processes;
mod program;
mod queries;
mod reader;
mod scripts;
mod writes;

use super::profile::Profile;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::written::Change;
use processes::Processes;
use reader::Process;

pub use call::{CallReading, NativeCall};
pub use processes::{EarlierCall, History};
pub use reader::Refused;

/// Reads a call by itself. Input to an open process is then taken for shell.
pub fn read_call(
    profile: &Profile,
    call: NativeCall<'_>,
    place: &Place,
    budget: &Budget,
) -> Result<CallReading, Refused> {
    CallReading::new(profile, call, place, &|_| Ok(Process::default()), &[], budget)
}

/// Reads the next call of a conversation. `written` is what the earlier ones have done to files.
pub fn read_call_after<'a>(
    history: History<'a>,
    written: &[Change],
    profile: &'a Profile,
    call: NativeCall<'_>,
    place: &'a Place,
    budget: &'a Budget,
) -> Result<CallReading, Refused> {
    let processes = Processes::new(profile, place, history, budget);
    CallReading::new(profile, call, place, &|input| processes.typed_into_by(input), written, budget)
}
