//! A call and a policy in, a decision out. The gate, `check`, `hooks`, backtests, forks and the console all use
//! [`Engine::judge`].

mod disk;
mod globs;
mod hook_cost;
mod judge;
mod judgement;
mod narrowest;
mod preview;
mod repository;
mod repository_policy;
mod roots;
mod secrets;
mod setup;
#[cfg(test)]
mod tests;
mod verdict;
mod workers;

pub use disk::Disk;
pub use judge::Engine;
pub use judgement::Judgement;
pub use narrowest::{exceptions_needed, narrowest_exceptions};
pub use preview::previews;
pub use repository::repository_roots;
pub use repository_policy::{config_here, config_in, policy_roots, repository_files};
pub use secrets::{FindOrigins, SecretFacts, Survey, mentions_secret, with_texts};
pub use setup::setup_on_disk;
pub use verdict::{Concealed, Decider, Rewrite, Verdict, logged, plain_name};
pub use workers::{Held, WorkQueue, WorkerError, WorkerPool};
