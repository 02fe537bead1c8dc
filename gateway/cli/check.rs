//! `toolgate check`: the rules' verdict on calls, with no gateway and no hooks.

use std::io::{self, BufRead, Read, Write};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::{json_line, shown};
use crate::agents::{NativeCall, Profile};
use crate::config::{Config, Location};
use crate::gate::Verdict;
use crate::policy::path::Place;
use crate::wire::json::Json;
use crate::wire::reply::Input;

const MAX_LINE_BYTES: usize = 64 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// A shell command to judge, as if run in this folder. Without one, the configuration is checked
    #[arg(conflicts_with = "json")]
    command: Option<String>,
    /// Read lines of {"agent"?, "tool", "input", "cwd"}, and print one of {"effect", "rule", "reason"} for each
    #[arg(long)]
    json: bool,
}

pub fn check(location: &Location, arguments: &Arguments) -> Result<()> {
    let config = Config::load(location)?;
    if arguments.json {
        return check_lines(&config);
    }
    let Some(command) = &arguments.command else {
        return Ok(writeln!(io::stdout(), "{}", config.summary())?);
    };
    let cwd = std::env::current_dir().context("cannot tell the current folder")?;
    let input = Input::Json(json!({"command": command}).to_string());
    let verdict = judge(&config, config.profiles.unknown(), "Bash", &input, Some(&cwd.to_string_lossy()));
    let reason = verdict.reason.map(|reason| format!(": {reason}")).unwrap_or_default();
    let rule = verdict.rule.map(|rule| format!(" (rule {rule})")).unwrap_or_default();
    Ok(writeln!(io::stdout(), "{}", shown(&format!("{}{reason}{rule}", verdict.effect)))?)
}

fn check_lines(config: &Config) -> Result<()> {
    let (mut stdin, mut stdout) = (io::stdin().lock(), io::stdout().lock());
    for number in 1.. {
        let mut line = Vec::new();
        if stdin.by_ref().take(MAX_LINE_BYTES as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if !line.ends_with(b"\n") && line.len() > MAX_LINE_BYTES {
            stdin.skip_until(b'\n')?;
        }
        let answer = match check_line(config, &line) {
            Ok(None) => continue,
            Ok(Some(Verdict { effect, rule, reason, .. })) => {
                json!({"effect": effect, "rule": rule, "reason": reason})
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
    Ok(())
}

fn check_line(config: &Config, line: &[u8]) -> Result<Option<Verdict>> {
    ensure!(line.len() <= MAX_LINE_BYTES, "it is past the limit of 64 MiB");
    let line = str::from_utf8(line).context("it is not UTF-8")?.trim_start_matches('\u{feff}').trim();
    if line.is_empty() {
        return Ok(None);
    }
    let [agent, tool, input, cwd] =
        Json::parse(line).context("it is not valid JSON")?.fields(["agent", "tool", "input", "cwd"]);
    ensure!(tool.is_string(), "it needs `tool`, a string");
    ensure!(input.exists(), "it needs `input`, an object or a string");
    let profile = if agent.exists() { config.profiles.named(&agent.text()) } else { None };
    let input =
        if input.is_string() { Input::Text(input.text().into_owned()) } else { Input::from_value(input) };
    Ok(Some(judge(
        config,
        profile.unwrap_or(config.profiles.unknown()),
        &tool.text(),
        &input,
        Some(&*cwd.text()).filter(|cwd| !cwd.is_empty()),
    )))
}

fn judge(config: &Config, profile: &Profile, name: &str, input: &Input, cwd: Option<&str>) -> Verdict {
    Verdict::by_rules(
        config,
        profile,
        NativeCall { name, namespace: "", input },
        &Place::new(None, cwd, super::home().as_deref()),
    )
}
