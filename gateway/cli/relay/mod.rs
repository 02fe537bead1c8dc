//! The relay on this machine that adds an agent's credential to its requests, so that the agent never holds it.

mod address;
mod forward;
mod listener;
mod pass;

pub use address::RelayAddress;
pub use forward::CredentialRelay;
pub use listener::serve;
pub use pass::Pass;
