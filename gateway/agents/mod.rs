//! Who is calling, and which actions a call holds. No I/O.
//!
//! Everything particular to one agent is in its profile, a data file in `policies/agents`.

mod aside;
mod caller;
pub mod launch;
mod profile;
mod reading;
mod tools;

pub use aside::Aside;
pub use caller::Caller;
pub use profile::{Profile, Profiles};
pub use reading::{CallReading, EarlierCall, NativeCall, Scene};
