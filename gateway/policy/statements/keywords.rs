//! The words of SQL that tell what a statement is.

/// A text that starts with none of these and no word of a block is no SQL, but a name or a sentence.
pub(super) const VERBS: [&str; 26] = [
    "select", "insert", "update", "delete", "merge", "replace", "truncate", "drop", "create", "alter",
    "grant", "revoke", "explain", "describe", "show", "copy", "call", "do", "execute", "exec", "prepare",
    "set", "use", "vacuum", "pragma", "comment",
];
pub(super) const BLOCK_WORDS: [&str; 16] = [
    "start",
    "commit",
    "with",
    "begin",
    "declare",
    "if",
    "elsif",
    "else",
    "for",
    "foreach",
    "while",
    "loop",
    "end",
    "exception",
    "print",
    "(",
];
/// Where a statement without `;` ends.
pub(super) const NEXT_CLAUSES: [&str; 11] = [
    "delete",
    "update",
    "select",
    "insert",
    "drop",
    "truncate",
    "alter",
    "create",
    "commit",
    "returning",
    "order",
];
/// After these, a verb names an event or a lock, as in `ON DELETE CASCADE`.
pub(super) const NO_STATEMENT_AFTER: [&str; 7] = ["on", "for", "key", "do", "as", ".", ","];
pub(super) const ROUTINES: [&str; 7] =
    ["function", "procedure", "proc", "trigger", "event", "rule", "policy"];
pub(super) const EXECUTES: [&str; 5] = ["execute", "exec", "prepare", "sp_executesql", "sp_msforeachtable"];
/// What `ALTER TABLE … DROP` may name in place of a column.
pub(super) const PARTS_OF_TABLES: [&str; 12] = [
    "constraint",
    "index",
    "key",
    "primary",
    "foreign",
    "check",
    "default",
    "not",
    "identity",
    "expression",
    "partition",
    "trigger",
];
