//! What is wrong with a configuration that still loads.

use crate::config::Config;
use crate::event::shown;

pub fn print_warnings(config: &Config, with_shadows: bool) {
    config.warnings(with_shadows).iter().for_each(|warning| eprintln!("{warning}\n"));
}

/// Of the repositories that `config` has been given.
pub fn print_repository_problems(config: &Config) {
    for own in config.repositories() {
        own.problem().iter().for_each(|problem| eprintln!("toolgate: warning: {problem}"));
        own.warnings().iter().for_each(|warning| eprintln!("{warning}\n"));
    }
}

/// For a command that has printed the problems, and has to fail for a broken file.
pub fn ensure_not_broken(config: &Config) -> anyhow::Result<()> {
    let broken = config.repositories().iter().find(|own| own.is_broken());
    broken.map_or(Ok(()), |own| Err(anyhow::anyhow!("mend {}", shown(&own.path))))
}

pub fn not_in_force(problem: &str) -> String {
    let problem = problem.lines().map(shown).collect::<Vec<_>>().join("\n");
    format!("the gateway's configuration or policy is broken, so it keeps to the last good one: {problem}")
}
