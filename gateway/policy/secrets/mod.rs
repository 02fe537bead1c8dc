//! Recognising secrets, the placeholders that stand in for them, and what a call does with either.

pub mod assignments;
pub mod bodies;
mod commands;
mod environment;
mod known;
pub mod looks;
mod mentions;
mod pairs;
pub mod placeholder;
mod printed;
pub mod quoting;
mod sent_files;
mod shapes;
mod shell_spot;
mod table;
mod urls;
mod uses;

pub use known::{Fingerprint, KnownValues};
pub use mentions::{Mentions, Origin};
pub use printed::Printed;
pub use sent_files::{may_hand_over_file, sent_files};
pub use shapes::{Found, Handling, Scanner, Secrets, Shape};
pub use table::pack_rules;
pub use urls::host_around;
pub use uses::placements;
