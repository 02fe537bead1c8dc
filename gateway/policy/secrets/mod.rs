//! Recognising secrets, the placeholders that stand in for them, and what a call does with either.

pub mod assignments;
pub mod bodies;
mod commands;
mod known;
mod mentions;
pub mod placeholder;
pub mod quoting;
mod shapes;
mod shell_spot;
mod table;
mod urls;
mod uses;

pub use commands::sent_files;
pub use known::{Fingerprint, KnownValues};
pub use mentions::{Mentions, Origin};
pub use shapes::{Found, Handling, Scanner, Secrets, Shape};
pub use table::pack_rules;
pub use urls::host_around;
pub use uses::placements;
