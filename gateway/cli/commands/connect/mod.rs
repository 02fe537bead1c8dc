//! `toolgate connect`: what to set so that an agent always goes through the gateway.

mod clouds;
mod managed;
mod service;
mod steps;

use std::io::{self, Write};

use anyhow::{Context, Result};

use self::service::Service;
use self::steps::Steps;
use crate::agents::BUILT_IN_NAMES;
use crate::cli::client::{Connector, Destination};
use crate::cli::launch::{Settings, find_base_urls};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = format!("{BUILT_IN_NAMES}, a profile of your own, or `other`"))]
    agent: String,
    /// Print its system-wide settings, which a user cannot override, for a device-management tool
    #[arg(long)]
    managed: bool,
    /// The kind of service to print
    #[arg(long, value_enum, default_value = if cfg!(target_os = "macos") { "launchd" } else { "systemd" })]
    service: Service,
}

pub async fn run(connector: &Connector, Arguments { agent, managed, service }: &Arguments) -> Result<()> {
    let (location, remote) = (&connector.location, connector.destination().await?);
    let config = Config::load(location)?;
    let profiles = &config.profiles;
    let profile =
        profiles.named(agent).or((agent == "other").then(|| profiles.unknown())).with_context(|| {
            let names: Vec<_> = profiles.iter().map(|profile| profile.name.as_str()).collect();
            format!("there is no agent `{agent}`; use {}, or `other`", names.join(", "))
        })?;
    let mut out = io::stdout().lock();
    let mut gateway = remote.unwrap_or_else(|| Destination::local(&config, config.fixed.listen));
    gateway.url = gateway.about.public_url.clone().unwrap_or(gateway.url);
    if *managed {
        return managed::print(profile, &gateway);
    }
    let settings = Settings::read(&profile.launch, &[]).unwrap_or_default();
    let bases = find_base_urls(&profile.launch, &settings);
    for elsewhere in bases
        .iter()
        .filter(|base| base.cloud().is_none())
        .filter_map(|base| base.path_on_gateway(&gateway).err())
        .filter(|_| gateway.about.principal.is_some())
    {
        writeln!(out, "Do this first. {elsewhere}\n")?;
    }
    let steps = Steps::new(connector, (&profile.launch, &bases), &gateway, *service)?;
    writeln!(out, "{}1. Point the agent at the gateway.\n\n{}", steps.before, steps.settings)?;
    if let Some(relay) = steps.relay {
        gateway.move_to(relay);
    }
    let (texts, mut environment) =
        clouds::instructions(&profile.launch, (&bases, &settings), (&gateway, &config)).await;
    for text in texts.iter().filter(|_| !steps.has_helper) {
        writeln!(out, "{text}")?;
    }
    write!(out, "{}", steps.after)?;
    if let Some(url) = &connector.url {
        return Ok(writeln!(out, "2. Check it with `toolgate doctor --gateway {url}`.")?);
    }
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
    // So that hooks find the programs that they find now.
    environment.insert("PATH", std::env::var("PATH").unwrap_or_default());
    let service = service.instructions("toolgate", &command, &environment);
    Ok(writeln!(out, "2. Keep the gateway running.\n\n{service}\n3. Check it all with `toolgate doctor`.")?)
}
