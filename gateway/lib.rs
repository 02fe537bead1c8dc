//! The inside of the `toolgate` program. It is no interface: use the commands, files and routes.
#![doc(hidden)]

mod admin;
#[cfg(test)]
#[path = "../tests/against_bash.rs"]
mod against_bash;
mod agents;
mod approvals;
mod audit;
mod cache;
mod cli;
mod config;
mod conversation;
mod engine;
mod event;
#[cfg(test)]
#[path = "../tests/fuzz/mod.rs"]
mod fuzz;
mod gate;
mod hooks;
mod inventory;
mod json;
mod oidc;
mod policy;
mod proxy;
#[cfg(test)]
#[path = "../tests/recordings.rs"]
mod recordings;
mod replay;
mod sandbox;
mod server;
mod slack;
mod store;
mod telemetry;
mod templates;
mod upstream;
mod wake;
mod wire;

pub use cli::main;

/// Property tests run the same cases every time, and leave no files behind.
#[cfg(test)]
fn seeded_cases(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
