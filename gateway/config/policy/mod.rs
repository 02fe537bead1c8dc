//! Adding packs and policy files up to the layers that calls are judged by.

mod client_packs;
mod digest;
mod exceptions;
mod files;
mod layers;
mod load;
mod packs;
pub(super) mod toml_exception;
pub(super) mod toml_file;
pub(super) mod toml_hook;
mod toml_tools;
mod variables;
mod warnings;

pub use exceptions::AlwaysAllow;
pub use layers::REDACTION;
pub use load::{Policies, Scoping, load};
pub use packs::{is_built_in_id, is_pack};
pub use warnings::Sources;
