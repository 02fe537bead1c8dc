//! `toolgate connect`: what to set so that an agent always goes through the gateway.

mod clouds;

use std::io::{self, Write};

use anyhow::{Context, Result};

use self::clouds::Variables;
use crate::agents::BUILT_IN_NAMES;
use crate::cli::client::{Connector, Destination};
use crate::cli::launch::{Settings, find_base_urls};
use crate::config::Config;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = format!("{BUILT_IN_NAMES}, a profile of your own, or `other`"))]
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

pub async fn run(connector: &Connector, Arguments { agent, service }: &Arguments) -> Result<()> {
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
    writeln!(
        out,
        "1. Point the agent at the gateway.\n\n{}",
        profile.launch.instructions.replace("{gateway}", &gateway.url)
    )?;
    let (texts, mut environment) =
        clouds::instructions(&profile.launch, (&bases, &settings), (&gateway, &config)).await;
    for text in texts {
        writeln!(out, "{text}")?;
    }
    if gateway.about.needs_identity {
        let variables: Vec<_> =
            profile.launch.endpoints.iter().filter_map(|own| own.keys.first().cloned()).collect();
        let header = profile.launch.header_variable.iter().map(|holder| format!(", through {}", holder.name));
        writeln!(
            out,
            "The gateway has to know who you are. Where it holds the provider's key, give your toolgate key in that one's\n\
             place ({}). Otherwise send it in the header x-toolgate-key{}.\n",
            variables.join(", "),
            header.collect::<String>()
        )?;
    }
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
    let service = match service {
        Service::Systemd => systemd(&command, &environment),
        Service::Launchd => launchd(&command, &environment),
    };
    Ok(writeln!(out, "2. Keep the gateway running.\n\n{service}\n3. Check it all with `toolgate doctor`.")?)
}

fn systemd(command: &[String], environment: &Variables) -> String {
    let quoted = |text: &str| {
        format!(
            "\"{}\"",
            text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%")
        )
    };
    let command: Vec<_> = command.iter().map(|word| quoted(word).replace('$', "$$")).collect();
    let variables: Vec<_> =
        environment.iter().map(|(name, value)| quoted(&format!("{name}={value}"))).collect();
    format!(
        include_str!("systemd.txt"),
        command = command.join(" "),
        variables = variables.join("\nEnvironment=")
    )
}

fn launchd(command: &[String], environment: &Variables) -> String {
    let string = |text: &str| {
        format!("<string>{}</string>", text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"))
    };
    let variables: Vec<_> =
        environment.iter().map(|(name, value)| format!("<key>{name}</key>{}", string(value))).collect();
    format!(
        include_str!("launchd.txt"),
        command = command.iter().map(|word| string(word)).collect::<String>(),
        variables = variables.concat()
    )
}
