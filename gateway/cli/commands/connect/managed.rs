//! `toolgate connect --managed`: the file that pins an agent to the gateway on a whole machine.

use std::io::{self, Write};

use anyhow::{Context, Result};
use serde_json::Value;
use url::Url;

use crate::agents::Profile;
use crate::cli::client::{Destination, KEY_HEADER};
use crate::cli::launch::{HelperCommand, helper_for, keys, put};
use crate::config::is_loopback;

const AT_THE_NETWORK: &str = "Let only the gateway hold the providers' keys, and block the providers' hosts at the \
    network for every other machine; docs/managed.md lists them";

/// Only the file goes to standard output.
pub fn print(profile: &Profile, gateway: &Destination) -> Result<()> {
    let managed = profile.launch.managed_settings.as_ref().with_context(|| {
        format!("{} cannot be pinned: toolgate knows of no system-wide setting for its address that a user cannot override. {AT_THE_NETWORK}", profile.name)
    })?;
    let (command, has_helper) =
        (HelperCommand::new(gateway, None)?, helper_for(&profile.launch, gateway).is_some());
    let of_credential = if has_helper { &managed.with_helper } else { &managed.without_helper };
    let (mut settings, values) = (Value::Null, command.values());
    for (name, pattern) in managed.pins.iter().chain(&managed.settings).chain(of_credential) {
        put(&mut settings, &keys(name, ""), pattern.filled(&values));
    }
    let text = match managed.linux.ends_with(".toml") {
        true => toml::to_string(&settings)?,
        false => format!("{settings:#}\n"),
    };
    io::stdout().write_all(text.as_bytes())?;

    eprintln!("\nInstall this so that only an administrator can change it:\n");
    eprintln!("    Linux    {}\n    macOS    {}", managed.linux, managed.macos);
    managed.windows.iter().for_each(|path| eprintln!("    Windows  {path}"));
    let mut advice = vec![managed.advice.trim().to_owned()];
    if has_helper {
        advice.push(format!(
            "Each machine needs toolgate at {}. Each person runs `toolgate login {url}`, or `toolgate --gateway {url} token --save`, once.",
            command.with("token")[0],
            url = gateway.url
        ));
    } else if gateway.needs_credential() {
        advice.push(format!(
            "Warning: no credential helper can be set, since the agent has none or the gateway does not hold the\n\
             provider's key. Each person has to send a key in {KEY_HEADER}, as `toolgate run` does, and the agent's\n\
             commands can read it."
        ));
    }
    if Url::parse(&gateway.url).is_ok_and(|url| url.host_str().is_some_and(is_loopback)) {
        advice.push(format!(
            "Warning: {} is on each machine itself. For a team's gateway, name it with --gateway, or set its `public_url`.",
            gateway.url
        ));
    }
    advice.extend(managed.escapes.iter().map(|name| {
        format!("Warning: this is no full pin. A user who sets {name} makes the agent leave the file out.")
    }));
    advice.push(format!("Check a machine with `toolgate doctor --managed`. A user can still install another program.\n{AT_THE_NETWORK}."));
    advice.iter().filter(|text| !text.is_empty()).for_each(|text| eprintln!("\n{text}"));
    Ok(())
}
