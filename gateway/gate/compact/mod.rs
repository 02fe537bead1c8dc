//! The compact phase: where a history outgrows its model, the provider gets a summary in place of the older steps.

mod compactor;
mod size;
mod summariser;

pub(super) use compactor::Compactor;
