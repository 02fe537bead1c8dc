//! What the commands print. Text from a model or a user passes through `shown`, so that it cannot control a terminal.

mod events;
mod json;
mod progress;
mod question;
mod table;
mod time;
mod warnings;

pub use events::{EventWriter, Format, FormatOptions, summary};
pub use json::{Output, json_line};
pub use progress::Progress;
pub use question::{describe_question, trail_facts};
pub use table::write_table;
pub use time::local_time;
pub use warnings::{ensure_not_broken, not_in_force, print_repository_problems, print_warnings};
