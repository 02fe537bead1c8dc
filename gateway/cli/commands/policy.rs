//! `toolgate policy`: testing a configuration by examples and cases, and the schemas of the files.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use crate::cli::output::{ensure_not_broken, print_repository_problems, print_warnings};
use crate::config::{Cases, Location, is_pack, offline, schemas};
use crate::engine::config_here;
use crate::event::shown;
use crate::replay::{TestResults, test_cases, test_examples};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hold each rule against its examples, with the overrides and exceptions in force. Exits with 1 if one fails
    Test(Arguments),
    /// Print a JSON Schema, for an editor
    Schema {
        #[arg(value_enum, default_value = "policy")]
        of: Format,
    },
}

#[derive(clap::Args)]
pub struct Arguments {
    /// Policy files or packs [default: those of the configuration, and this repository's]
    policies: Vec<String>,
    /// A file of calls, each with the verdict that all the rules together have to give. It can be repeated
    #[arg(long, value_name = "FILE")]
    cases: Vec<PathBuf>,
    /// Try the rules' examples without overrides and exceptions
    #[arg(long)]
    as_written: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Config,
    Policy,
}

pub fn run(location: &Location, command: Command) -> Result<ExitCode> {
    match command {
        Command::Test(arguments) => test(location, &arguments),
        Command::Schema { of } => {
            writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&schemas()[of as usize])?)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Files and packs from the command line, as a configuration would list them.
pub fn listed(names: &[String]) -> Result<Vec<String>> {
    let listed = |name: &String| {
        ensure!(is_pack(name) || std::fs::exists(name)?, "there is no file {name}");
        Ok(if is_pack(name) {
            name.clone()
        } else {
            std::path::absolute(name)?.to_string_lossy().into_owned()
        })
    };
    names.iter().map(listed).collect()
}

fn test(location: &Location, arguments: &Arguments) -> Result<ExitCode> {
    let policies = listed(&arguments.policies)?;
    let written = offline::as_written(location, &policies)?;
    let in_force = offline::with_policies(location, &policies)?;
    let cases: Vec<_> = arguments.cases.iter().map(|path| Cases::read(path)).collect::<Result<_, _>>()?;
    print_warnings(if arguments.as_written { &written } else { &in_force }, true);
    let here = if policies.is_empty() { config_here(&written) } else { Cow::Borrowed(&written) };
    print_repository_problems(&here);
    ensure_not_broken(&here)?;

    let examples = test_examples(&here, (!arguments.as_written).then_some(&in_force));
    let cases = (!cases.is_empty()).then(|| test_cases(&in_force, &cases));
    let failures: Vec<_> = cases.iter().chain([&examples.results]).flat_map(|own| &own.failures).collect();
    let mut out = io::stdout().lock();
    for failure in &failures {
        writeln!(out, "FAIL: {}\n", failure.to_string().lines().map(shown).collect::<Vec<_>>().join("\n"))?;
    }
    examples.notes.iter().try_for_each(|note| writeln!(out, "{}", shown(note)))?;
    let counts = |own: &TestResults| format!("{} passed, {} failed", own.passed, own.failures.len());
    writeln!(
        out,
        "Examples: {}. Rules without examples: {}.",
        counts(&examples.results),
        examples.untested_rules
    )?;
    cases.iter().try_for_each(|own| writeln!(out, "Cases: {}.", counts(own)))?;
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
