//! Going over the past again: recorded calls under another policy, and a captured request sent anew.

mod backtest;
mod cases;
mod examples;
mod fork;
mod history;
mod recorded;
mod sample;
mod sessions;
mod suggestions;
mod trial;

pub use backtest::Backtest;
pub use cases::test_cases;
pub use examples::{TestResults, test_examples};
pub use fork::{Fork, fork};
pub use sample::{Described, Sample};
pub use suggestions::{Answers, Suggestion};
pub use trial::{Trial, try_call};
