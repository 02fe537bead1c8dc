//! `toolgate policy`: testing rules by their examples, and the schemas of the files.

use std::borrow::Cow;
use std::io::{self, Write};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::agents::read_call;
use crate::cli::output::{ensure_not_broken, print_repository_problems, print_warnings};
use crate::config::{Config, Location, is_pack, schemas};
use crate::engine::config_here;
use crate::event::shown;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::provenance::assess;
use crate::policy::roots::Roots;
use crate::policy::{Cause, Effect, Fallbacks, Policy, Query, Rule};
use crate::replay::Sample;

/// Where examples are taken to be made, so that they mean the same on every machine.
const EXAMPLE_FOLDER: &str = "/home/dev/project";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Hold each rule against its examples. Exits with 1 if one fails
    Test {
        /// Policy files or packs [default: those of the configuration, and this repository's]
        policies: Vec<String>,
    },
    /// Print a JSON Schema, for an editor
    Schema {
        #[arg(value_enum, default_value = "policy")]
        of: Format,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Config,
    Policy,
}

pub fn run(location: &Location, command: Command) -> Result<ExitCode> {
    match command {
        Command::Test { policies } => test(location, &policies),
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

fn test(location: &Location, policies: &[String]) -> Result<ExitCode> {
    let config = Config::load_with(location, &listed(policies)?, true)?;
    print_warnings(&config, true);
    let (mut out, mut count, mut failures, mut untested) = (io::stdout().lock(), 0, 0, 0);
    let here = if policies.is_empty() { config_here(&config) } else { Cow::Borrowed(&config) };
    print_repository_problems(&here);
    ensure_not_broken(&here)?;
    let listed =
        config.scoping.layers.iter().flat_map(|layer| layer.policy.rules.iter().zip(&layer.sources.of_rules));
    // A repository's paths start at its root, so its examples are made there.
    let of_repositories = here
        .repositories()
        .iter()
        .flat_map(|own| own.written_rules().map(|rule| (rule, own.root.start.as_str())));
    for ((rule, writing), folder) in listed.map(|rule| (rule, EXAMPLE_FOLDER)).chain(of_repositories) {
        count += writing.examples.len();
        untested += usize::from(writing.examples.is_empty());
        for example in &writing.examples {
            let (message, label) = match try_example(&config, rule, &example.call, folder) {
                Ok((matches, _)) if matches == example.must_match => continue,
                Ok((true, why)) => (format!("the rule {} matches an example that it must not", rule.id), why),
                Ok((false, why)) => {
                    (format!("the rule {} misses an example that it must match", rule.id), why)
                }
                Err(error) => ("the example is no call".to_owned(), format!("{error:#}")),
            };
            failures += 1;
            let complaint = writing.complain(example, &message, &label).to_string();
            writeln!(out, "FAIL: {}\n", complaint.lines().map(shown).collect::<Vec<_>>().join("\n"))?;
        }
    }
    writeln!(
        out,
        "Examples: {} passed, {failures} failed. Rules without examples: {untested}.",
        count - failures
    )?;
    Ok(if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Whether the rule alone gives the call its effect, and what there is to say of that.
fn try_example(config: &Config, rule: &Arc<Rule>, call: &Value, folder: &str) -> Result<(bool, String)> {
    let mut sample = call
        .as_str()
        .map_or_else(|| Sample::from_json(&call.to_string()), |text| Ok(Sample::from_text(text)))?;
    sample.recall(None, rule.after_outside.then_some(""));
    let place = Place::new(None, Some(sample.cwd.as_deref().unwrap_or(folder)), None);
    let (engine, budget) = (sample.engine(config, &place), Budget::full());
    let otherwise = if rule.effect == Effect::Allow { Effect::Deny } else { Effect::Allow };
    let policy = Policy::new(
        vec![Arc::clone(rule)],
        Fallbacks { default: otherwise, unreadable: otherwise },
        Vec::new(),
    );
    let mut parts = read_call(engine.profile, sample.call(), &place, &budget)?.parts;
    engine.add_secrets(sample.call(), &mut parts, &budget)?;
    engine.mark_gateway(&mut parts, &budget)?;
    assess(&mut parts, engine.provenance, &config.sources, &place, &budget)?;
    let mut roots = Roots::unseen(&place);
    roots.add_worktrees(&parts, &place, &budget)?;
    let query = |part| Query {
        part,
        requester: engine.requester(),
        place: &place,
        roots: &roots,
        provenance: engine.provenance,
        declared: None,
        is_hooked: false,
        exceptions: Default::default(),
    };
    let rulings: Vec<_> =
        parts.iter().map(|part| policy.judge(query(part), &budget)).collect::<Result<_, _>>()?;
    let found = rulings
        .iter()
        .find_map(|ruling| if let Cause::Rule(found) = &ruling.cause { Some(found) } else { None });
    if let Some(found) =
        found.filter(|_| rulings.iter().map(|ruling| ruling.effect).max() == Some(rule.effect))
    {
        let fault = found
            .fault
            .as_ref()
            .map(|fault| format!(", since its condition fails: {fault}"))
            .unwrap_or_default();
        return Ok((true, format!("by {}{fault}", found.pattern())));
    }
    let actions = parts.iter().flat_map(|part| part.actions.iter().map(move |action| action.describe(part)));
    let actions: Vec<_> = actions.take(8).map(|scope| format!("{} {}", scope.action, scope.path)).collect();
    Ok((false, format!("it would {}", actions.join(", "))))
}
