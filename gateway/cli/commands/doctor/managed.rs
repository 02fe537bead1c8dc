//! Whether an administrator's settings pin the agents on this machine to the gateway.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;

use super::agents::is_installed;
use super::report::{Finding, Report};
use crate::agents::Profile;
use crate::agents::managed::ManagedSettings;
use crate::cli::client::Destination;
use crate::cli::launch::{ConfiguredUrl, Settings, helper_for, keys, lookup, uses_credential_helper};
use crate::config::Config;
use crate::event::shown;
use crate::sandbox::paths::variable;

const OTHERS_MAY_WRITE: u32 = 0o022;

/// With `are_required`, whatever is no pin fails.
pub fn check_managed(config: &Config, gateway: &Destination, are_required: bool, report: &mut Report) {
    let has_team = are_required || gateway.about.needs_identity || !gateway.is_local;
    for profile in config.profiles.iter() {
        let subject = format!("managed settings of {}", profile.name);
        let Some(managed) = &profile.launch.managed_settings else {
            if are_required && is_installed(profile) {
                let advice = "it cannot be pinned, so block the providers' hosts at the network";
                report.add(&subject, Ok(Finding::Warning(advice.to_owned())));
            }
            continue;
        };
        let is_relevant = Path::new(managed.path_here()).exists() || (has_team && is_installed(profile));
        if !is_relevant {
            continue;
        }
        let finding = match Settings::of_administrator(&profile.launch) {
            // The file is for something else.
            Ok(settings) if !has_team && !sets_address(managed, &settings) => continue,
            settings => settings.and_then(|settings| check_pins((profile, managed), &settings, gateway)),
        };
        if let Ok(Finding::Fine(_)) = finding
            && gateway.needs_credential()
            && helper_for(&profile.launch, gateway).is_none()
        {
            let text = "it is pinned and can use no credential helper, so its commands can read its key, and a token is not renewed";
            report.add(&format!("credential of {}", profile.name), Ok(Finding::Warning(text.to_owned())));
        }
        match finding {
            Ok(Finding::Warning(text)) if are_required => report.add(&subject, Err(anyhow::Error::msg(text))),
            finding => report.add(&subject, finding),
        }
    }
}

fn sets_address(managed: &ManagedSettings, settings: &Settings) -> bool {
    let mut texts = managed.pins.keys().filter_map(|name| settings.get(&keys(name, "")));
    texts.any(|(text, _)| text.contains("://"))
}

fn check_pins(
    (profile, managed): (&Profile, &ManagedSettings),
    settings: &Settings,
    gateway: &Destination,
) -> Result<Finding> {
    let remedy = format!("`toolgate connect --managed {}` prints the file", profile.name);
    let values = [("{gateway}", Value::from(gateway.url.clone()))];
    let (mut wrong, mut missing) = (Vec::new(), Vec::new());
    for (name, pattern) in &managed.pins {
        let (keys, wanted) = (keys(name, ""), pattern.filled(&values));
        match settings.written(&keys).next().map(|(_, layer)| (lookup(&layer.values, &keys), &layer.origin)) {
            Some((found, _)) if pins(found, &wanted, gateway) => {}
            Some((found, origin)) => {
                wrong.push(format!("{origin} sets {name} to {}, not {wanted}", described(found)))
            }
            None => missing.push(name.as_str()),
        }
    }
    ensure!(wrong.is_empty(), "{}; {remedy}", shown(&wrong.join("; ")));
    let path = managed.path_here();
    if !missing.is_empty() {
        let state = if settings.layers.is_empty() {
            "is missing".to_owned()
        } else {
            format!("does not set {}", missing.join(", "))
        };
        return Ok(Finding::Warning(format!(
            "{path} {state}, so a user can lead the agent elsewhere; {remedy}"
        )));
    }
    if let Some(name) = managed.escapes.iter().find(|name| variable(name).is_some()) {
        bail!("{name} is set, so the agent leaves {path} out; unset it");
    }
    let mut files = settings.layers.iter().flat_map(|layer| Path::new(&layer.origin).ancestors().take(2));
    let is_open =
        |path: &&Path| path.metadata().is_ok_and(|own| own.uid() != 0 || own.mode() & OTHERS_MAY_WRITE != 0);
    if let Some(open) = files.find(is_open) {
        let open = open.display();
        return Ok(Finding::Warning(format!(
            "others than root can change {open}; give it to root, and run `chmod go-w` on it"
        )));
    }
    if helper_for(&profile.launch, gateway).is_some() && !uses_credential_helper(&profile.launch, settings) {
        return Ok(Finding::Warning(format!(
            "{path} names no credential helper, so the agent needs a key that its commands can read; {remedy}"
        )));
    }
    for name in managed.with_helper.keys() {
        let keys = keys(name, "");
        if let Some((_, layer)) = settings.written(&keys).next() {
            check_helper(lookup(&layer.values, &keys), gateway)
                .map_err(|why| anyhow!("{}: {}; {remedy}", layer.origin, shown(&why)))?;
        }
    }
    let unless: String = managed.escapes.iter().map(|name| format!(", unless a user sets {name}")).collect();
    Ok(Finding::Fine(format!("{path} pins it to the gateway{unless}")))
}

/// The setting is a command line, or has a `command` and `args`. It comes from the administrator's own machine, where
/// toolgate may be elsewhere.
fn check_helper(setting: &Value, gateway: &Destination) -> Result<(), String> {
    let first_word = |line: &str| match line.strip_prefix('\'') {
        Some(quoted) => quoted.split('\'').next().map(str::to_owned),
        None => line.split_whitespace().next().map(str::to_owned),
    };
    let program =
        setting.as_str().and_then(first_word).or_else(|| Some(setting["command"].as_str()?.to_owned()));
    if let Some(program) = program.filter(|own| own.starts_with('/') && !Path::new(own).is_file()) {
        return Err(format!("its credential helper is {program}, which this machine does not have"));
    }
    let text = setting.to_string();
    let mut words = text
        .split([' ', '"', '\'', ','])
        .filter(|word| !word.is_empty())
        .skip_while(|word| *word != "--gateway");
    match words.nth(1).filter(|url| as_url(&format!("{url}/")).path_on(gateway).is_none()) {
        Some(url) => Err(format!("its credential helper is for the gateway {url}")),
        None => Ok(()),
    }
}

/// An administrator may choose another upstream, and shorten a list of what is allowed.
fn pins(found: &Value, wanted: &Value, gateway: &Destination) -> bool {
    match (found, wanted) {
        (Value::String(url), Value::String(usual)) if usual.starts_with(&gateway.url) => {
            as_url(url).path_on(gateway).is_some()
        }
        (Value::Array(found), Value::Array(allowed)) => found.iter().all(|item| allowed.contains(item)),
        _ => found == wanted,
    }
}

fn described(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| format!("\"{}\"", as_url(text).without_secrets()))
}

fn as_url(text: &str) -> ConfiguredUrl {
    ConfiguredUrl { url: text.to_owned(), origin: String::new(), is_managed: true }
}
