//! Audit events: a type for each kind, and their one way into JSON, with secrets masked. No I/O.
//!
//! A [`Stamp`] makes an [`Event`] of a [`Kind`]. That is serialised once, into a [`LogEntry`], which keeps the typed
//! fields beside the JSON for the store's columns and for the metrics.
//! docs/audit-event.schema.json describes every field.

mod administration;
mod budget;
mod entry;
mod header;
mod id;
mod id_start;
mod kind;
mod masking;
mod stamp;
mod text;
mod time;
mod tools;
mod traffic;

pub use administration::{
    Backup, Checkpoint, ExceptionDetails, Fork, Head, KeyDetails, Purge, Read, Reload, Restore, Revocation,
    SandboxNote, Start,
};
pub use budget::{BudgetUnit, BudgetWarning};
pub use entry::LogEntry;
pub use header::{Access, ERASED_NAME, Header, LOCAL_PRINCIPAL, TraceIds, Who};
pub use id::Id;
pub use id_start::{AmbiguousId, EmptyId, IdStart};
pub use kind::Kind;
pub use stamp::{Event, Stamp};
pub use text::{as_cell, dollars, is_hidden, is_layout_control, printable_line, shortened, shown};
pub use time::{now, parse_timestamp, timestamp};
pub use tools::{ToolDefinition, ToolsWithheld};
pub use traffic::{
    Answer, Compaction, CompactionCause, Decider, Edit, Estimate, Fallback, Halt, HaltCause, Hook,
    ProviderTool, Question, QuestionRetry, Redaction, Refusal, Request, RuleCopy, SentBack, ToolResult,
    Verdict,
};
