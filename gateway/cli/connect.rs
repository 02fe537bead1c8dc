//! `toolgate connect`: what to set so that an agent always goes through the gateway.

use std::io::{self, Write};

use anyhow::{Context, Result};

use super::launch::settings::Settings;
use super::launch::survey::survey;
use crate::config::{Config, Location};

#[derive(clap::Args)]
pub struct Arguments {
    /// claude-code, codex, crush, dsh, gemini-cli, opencode, or `other`
    agent: String,
    /// The kind of service to print
    #[arg(long, value_enum, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
    service: Service,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Service {
    Systemd,
    Launchd,
}

pub fn connect(location: &Location, Arguments { agent, service }: &Arguments) -> Result<()> {
    let config = Config::load(location)?;
    let profiles = &config.profiles;
    let by_program = Some(profiles.for_program(agent))
        .filter(|profile| agent == "other" || !profile.launch.programs.is_empty());
    let profile = profiles.named(agent).or(by_program).with_context(|| {
        let names: Vec<_> = profiles.iter().map(|profile| profile.name.as_str()).collect();
        format!("there is no agent `{agent}`; use {}, or `other`", names.join(", "))
    })?;
    let mut out = io::stdout().lock();
    let gateway = config.fixed.listen;
    let bases = Settings::read(&profile.launch, &[])
        .map(|settings| survey(&profile.launch, &settings))
        .unwrap_or_default();
    for elsewhere in bases.iter().filter_map(|base| base.path_on_gateway(&config, gateway).err()) {
        writeln!(out, "Do this first. {elsewhere}\n")?;
    }
    writeln!(
        out,
        "1. Point the agent at the gateway.\n\n{}",
        profile.launch.instructions.replace("{gateway}", &format!("http://{gateway}"))
    )?;
    let mut command = vec![std::env::current_exe()?.display().to_string(), "serve".to_owned()];
    // A service does not have the variables by which this command found the file.
    command.extend(
        location
            .path
            .exists()
            .then(|| ["--config".to_owned(), location.path.display().to_string()])
            .into_iter()
            .flatten(),
    );
    let path = std::env::var("PATH").unwrap_or_default();
    let service = match service {
        Service::Systemd => systemd(&command, &path),
        Service::Launchd => launchd(&command, &path),
    };
    Ok(writeln!(out, "2. Keep the gateway running.\n\n{service}\n3. Check it all with `toolgate doctor`.")?)
}

/// `path` is passed on so that hooks find the programs that they find now.
fn systemd(command: &[String], path: &str) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
        )
    };
    let command: Vec<_> = command.iter().map(|word| quoted(word).replace('$', "$$")).collect();
    format!(
        include_str!("services/systemd.txt"),
        command = command.join(" "),
        path = quoted(&format!("PATH={path}"))
    )
}

fn launchd(command: &[String], path: &str) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    format!(
        include_str!("services/launchd.txt"),
        command = command.iter().map(|word| string(word)).collect::<String>(),
        path = string(path)
    )
}
