//! `toolgate check`: the rules' verdict on calls, with no gateway and no hooks.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::cli::output::{
    ensure_not_broken, json_line, print_repository_problems, print_warnings, trail_facts,
};
use crate::config::{Config, Location, home, offline};
use crate::engine::{Disk, config_here, config_in};
use crate::event::shown;
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::replay::{Described, Sample, Trial, try_call};
use crate::server::DataDir;

const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_TOLD_PROBLEMS: usize = 100;
const BATCH_BYTES: usize = 1 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    sample: Described,
    /// Read lines of {"agent"?, "tool", "input", "cwd"}, and print one of {"effect", "rule", "reason"} for each
    #[arg(long, conflicts_with = "call")]
    json: bool,
}

pub fn run(location: &Location, arguments: Arguments) -> Result<()> {
    let config = offline::whole(location)?;
    let ports = DataDir::at(config.fixed.data_dir.clone()).ports();
    let config = config.listening_on(&ports);
    print_warnings(&config, !arguments.json);
    if arguments.json {
        return check_lines(&config);
    }
    let here = config_here(&config);
    print_repository_problems(&here);
    let Some(sample) = arguments.sample.read(&config)? else {
        ensure_not_broken(&here)?;
        ensure!(
            config.missing_scripts().is_empty(),
            "a hook's script is missing; put it back, or correct the hook's command"
        );
        let mut summaries =
            [config.summary()].into_iter().chain(here.repositories().iter().map(|own| own.summary()));
        return Ok(summaries.try_for_each(|line| writeln!(io::stdout(), "{line}"))?);
    };
    let lines = explain(try_call(&config, &sample), location);
    Ok(lines.iter().try_for_each(|line| writeln!(io::stdout(), "{}", shown(line)))?)
}

/// The verdict, then each action with what decided it, then the way out of a false alarm.
fn explain(verdict: Trial, location: &Location) -> Vec<String> {
    let way_out = way_out(&verdict, location);
    let reason = verdict.reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
    let rule = verdict.rule.as_ref().map(|rule| format!(" (rule {rule})")).unwrap_or_default();
    let mut lines = vec![format!("{}{reason}{rule}", verdict.effect), String::new()];
    for tried in verdict.actions {
        let effect = tried.effect.map_or_else(|| "-".to_owned(), |effect| effect.to_string());
        lines.push(format!("  {effect:<5}  {:<8}  {}", tried.action, tried.what).trim_end().to_owned());
        lines.extend(tried.why.map(|why| format!("{:19}^ {why}", "")));
    }
    lines.extend((!verdict.trail.is_empty()).then(String::new));
    lines.extend(trail_facts(&verdict.trail).map(|(label, text)| format!("  {label:<9}{text}")));
    lines.extend(way_out);
    lines
}

/// What is to be pasted comes last.
fn way_out(verdict: &Trial, location: &Location) -> Vec<String> {
    if let Some(file) = &verdict.repository_file {
        return vec![
            String::new(),
            format!("The rule is the repository's own. If this is a false alarm, change {file}."),
        ];
    }
    let (rule, file) =
        (verdict.rule.as_ref().filter(|_| verdict.effect > Effect::Allow), location.path.display());
    let mut lines = Vec::new();
    if rule.is_some_and(|id| id.starts_with("unvouched-")) {
        let advice = "If the place is yours, name it in the prompt, or add it to `trusted_hosts` under [sources] in a policy.";
        lines.extend([String::new(), advice.to_owned()]);
    }
    let overriding = rule.map(|id| {
        let is_bare = id.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        let key = if is_bare { id.clone() } else { toml::Value::from(id.as_str()).to_string() };
        (
            format!(r#"{key} = "off""#),
            if verdict.effect > Effect::Ask { r#""observe", or "ask""# } else { r#""observe""# },
        )
    });
    match overriding {
        Some((entry, others)) if verdict.exceptions.is_empty() => lines.extend([
            String::new(),
            "No exception can cover this call, as when part of it is computed or cannot be read.".to_owned(),
            format!("If this is a false alarm, add this to {file}:"),
            String::new(),
            "  [overrides]".to_owned(),
            format!("  {entry}    # or {others}"),
        ]),
        Some((entry, others)) => lines.extend([
            String::new(),
            format!("To change the whole rule, put {entry} (or {others}) under [overrides]."),
            format!("If only this is a false alarm, add this to the end of {file}:"),
        ]),
        None if verdict.exceptions.is_empty() => {}
        None => lines.extend([String::new(), format!("To allow just this, add this to the end of {file}:")]),
    }
    for exception in &verdict.exceptions {
        lines.extend([String::new()].into_iter().chain(exception.iter().map(|line| format!("  {line}"))));
    }
    lines
}

fn check_lines(config: &Config) -> Result<()> {
    let (mut stdin, mut stdout) =
        (BufReader::with_capacity(BATCH_BYTES, io::stdin().lock()), BufWriter::new(io::stdout().lock()));
    let (home, mut disk, mut told) = (home(), Disk::default(), HashSet::new());
    for number in 1.. {
        // The caller may wait for the answers so far, and change files before its next line.
        if !stdin.buffer().contains(&b'\n') {
            stdout.flush()?;
            disk = Disk::default();
        }
        let mut line = Vec::new();
        if stdin.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") && line.len() > MAX_LINE_BYTES {
            stdin.skip_until(b'\n')?;
        }
        let answer = match read_line(&line) {
            Ok(None) => continue,
            Ok(Some(sample)) => {
                let place = Place::new(
                    None,
                    sample.cwd.as_deref(),
                    home.as_deref().filter(|_| sample.identity.is_local()),
                );
                let config = &config_in(config, &sample.identity, &place);
                for problem in config.repositories().iter().filter_map(|own| own.problem()) {
                    if told.len() < MAX_TOLD_PROBLEMS && told.insert(problem.clone()) {
                        eprintln!("toolgate: warning: {problem}");
                    }
                }
                let verdict =
                    sample.engine(config, &place).verdict(sample.call(), &mut disk, &Budget::full());
                let mut answer =
                    json!({"effect": verdict.effect, "rule": verdict.rule, "reason": verdict.reason});
                if !verdict.found_trail().is_empty() {
                    answer["trail"] = json!(sample.trail(config, &verdict));
                }
                answer
            }
            // Each call still gets its line, so that the answers stay in step.
            Err(error) => {
                let reason = format!("line {number}: {error:#}");
                eprintln!("toolgate: {}", shown(&reason));
                json!({"effect": "deny", "rule": null, "reason": reason, "error": true})
            }
        };
        writeln!(stdout, "{}", json_line(&answer)?)?;
    }
    Ok(stdout.flush()?)
}

fn read_line(line: &[u8]) -> Result<Option<Sample>> {
    ensure!(line.len() <= MAX_LINE_BYTES, "it is past the limit of 64 MiB");
    let line = str::from_utf8(line).context("it is not UTF-8")?.trim_start_matches('\u{feff}').trim();
    (!line.is_empty()).then(|| Sample::from_json(line)).transpose()
}
