//! The inventory: which tools requests declare, how their definitions change, and what people are shown of that.

mod called;
mod changes;
mod definition;
mod diff;
mod invisible;
mod listing;

pub use called::declarations_of;
pub use changes::{Sighting, look_up};
pub use definition::{Definition, name_of};
pub use listing::{Filter, Tool, Version, tools, versions};
