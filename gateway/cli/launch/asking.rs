//! The settings by which an agent shows the gateway's questions, and does not prompt again for a call that has just had a yes.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use serde_json::Value;

use super::base_urls::keys;
use super::settings::{ARGUMENTS, Settings, lookup};
use crate::agents::{Pattern, Profile};
use crate::cli::client::Destination;
use crate::config::Location;
use crate::policy::hashing::digest;
use crate::policy::shell::join_quoted;

/// Each setting's name, and its value.
type Named = Vec<(String, Value)>;

/// Those that switch on a question tool. Without a terminal, nobody would see it.
pub(super) fn question_settings(profile: &Profile) -> Named {
    profile.launch.question_settings.clone().into_iter().filter(|_| io::stdin().is_terminal()).collect()
}

pub(super) fn hook_settings(
    profile: &Profile,
    own: &Settings,
    gateway: &Destination,
    location: &Location,
) -> Result<Named> {
    let hook = profile.launch.approval_hook.as_ref();
    let Some(hook) = hook.filter(|hook| !hook.needs_terminal || io::stdin().is_terminal()) else {
        return Ok(Vec::new());
    };
    let program = std::env::current_exe().context("cannot tell where toolgate is")?;
    let (program, config) = (program.to_string_lossy(), location.path.to_string_lossy());
    let mut words = vec![&*program, "--gateway", &gateway.url];
    // It may name the authority of the gateway's certificate.
    words.extend(location.is_named.then_some(["--config", &*config]).into_iter().flatten());
    words.extend(["approval-hook", &profile.name]);
    let command = ("{command}", Value::from(join_quoted(&words)));
    let given = |name: &str| {
        let mut layers = own.layers.iter().filter(|layer| layer.origin == ARGUMENTS);
        layers.next_back().map(|layer| lookup(&layer.values, &keys(name, "")).clone()).unwrap_or_default()
    };
    let trusted = match &hook.digest_of {
        // The agent trusts a hook by its place in the list, where the user's own would be.
        Some(_)
            if own
                .layers
                .iter()
                .any(|layer| layer.origin == ARGUMENTS && !layer.values["hooks"].is_null()) =>
        {
            return Ok(Vec::new());
        }
        Some(pattern) => {
            let mut identity = pattern.filled(std::slice::from_ref(&command));
            identity.sort_all_objects();
            digest(identity.to_string())
        }
        None => String::new(),
    };
    let values = [("{digest}", trusted.into()), command];
    let setting = |(name, pattern): (&String, &Pattern)| match (given(name), pattern.filled(&values)) {
        (Value::Array(users), Value::Array(added)) => {
            (name.clone(), users.into_iter().chain(added).collect())
        }
        (_, value) => (name.clone(), value),
    };
    Ok(hook.settings.iter().map(setting).collect())
}
