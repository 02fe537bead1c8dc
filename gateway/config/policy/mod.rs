//! Adding packs and policy files up to the layers that calls are judged by.

mod client_packs;
mod exceptions;
mod files;
mod layers;
mod load;
mod packs;
mod toml_exception;
mod toml_file;
mod toml_hook;
mod toml_tools;
mod warnings;

pub use exceptions::AlwaysAllow;
pub use layers::REDACTION;
pub use load::{Policies, Scoping, load};
pub use packs::is_pack;
