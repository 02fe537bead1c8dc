//! The syntax of PowerShell and `cmd`, and what their commands make of their arguments.
//!
//! `shell/windows` walks the trees.

pub(super) mod batch;
pub(super) mod command_line;
mod cursor;
pub(super) mod powershell;
pub(super) mod table;
#[cfg(test)]
mod tests;

pub(super) use cursor::Limit;
