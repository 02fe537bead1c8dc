//! Fuzzing the readers: valid inputs from `seeds/` are mutated, and each target checks what must hold for any input.
//!
//! A run is the same every time. FUZZ_CASES makes it longer, and FUZZ_SEED makes it another.

mod binary;
mod calls;
mod mutate;
mod responses;
mod shell;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::config::{Config, Location};
use mutate::Mutator;

const QUICK_CASES: u64 = 1500;
/// As the program's threads have.
const STACK_BYTES: usize = 64 << 20;

/// The inputs in a file of `seeds/`, where lines of `%%` part them.
pub fn seeds(name: &str) -> Vec<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/seeds").join(format!("{name}.txt"));
    std::fs::read_to_string(path).unwrap().split("\n%%\n").map(str::to_owned).collect()
}

/// With the baseline, and a rule against the program `forbidden` and the file `secret.txt`.
pub fn config() -> Config {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fuzz/toolgate.toml");
    Config::load(&Location::find(Some(path)).unwrap()).unwrap()
}

/// `target` returns whether the reader took the input, so that a run which only meets refusals fails.
pub fn run(seeds: &[String], target: impl Fn(&str) -> bool + Sync) {
    let setting = |name, usual| std::env::var(name).map_or(usual, |value| value.parse().unwrap());
    let cases = setting("FUZZ_CASES", QUICK_CASES);
    let fuzz = || {
        let mut mutator = Mutator::new(setting("FUZZ_SEED", 1), seeds);
        let is_taken = |input: &String| {
            let outcome = catch_unwind(AssertUnwindSafe(|| target(input)));
            assert!(outcome.is_ok(), "the input was {input:?}");
            outcome.unwrap()
        };
        let taken = seeds.iter().cloned().chain((0..cases).map(|_| mutator.input())).filter(is_taken).count();
        assert!(taken as u64 > cases / 20, "the reader took only {taken} of {cases} inputs");
    };
    std::thread::scope(|scope| {
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, fuzz)
            .unwrap()
            .join()
            .unwrap();
    });
}
