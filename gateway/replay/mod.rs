//! Going over the past again: recorded calls under another policy, and a captured request sent anew.

mod backtest;
mod fork;

pub use backtest::Backtest;
pub use fork::{Fork, fork};
