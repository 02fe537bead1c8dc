//! Finding what a script of PowerShell or `cmd` would do.
//!
//! Each command is an action as it is written. One that has a Unix equivalent is also read as that,
//! so the same rules hold, and its files and hosts are found in the same way. Programs go to the
//! interpreter of bash, whose working directory and environment these shells share.

mod batch;
mod binding;
mod blocks;
mod builtins;
mod cmdlets;
mod commands;
mod environment;
mod equivalents;
mod expressions;
mod filters;
mod launchers;
mod members;
mod operators;
mod percents;
mod pipelines;
mod session;
mod statements;
mod traffic;
mod value;

pub(super) use session::Scope;
