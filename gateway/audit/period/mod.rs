//! The export of a period: its events between a first line that names the period, and a last one that signs for all
//! that came before. docs/audit-format.md has the format.

mod export;
mod seal;
mod verify;

pub use export::{ExportError, PeriodExport};
pub use seal::{Period, Statement};
pub use verify::PeriodVerifier;
