//! A profile that is written as its differences from a built-in one, as for a fork of an agent.

use std::collections::BTreeMap;

use serde::Deserialize;
use toml::{Table, Value};

/// The lists to which a profile adds. Its own entries come first, and so win.
const EXTENDED_LISTS: [&str; 2] = ["tools", "refusals"];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Extends {
    profile: String,
    /// Words to replace in all of that profile's text, such as the agent's name in its paths and variables.
    #[serde(default)]
    renames: BTreeMap<String, String>,
}

#[derive(Debug, thiserror::Error)]
pub enum InvalidProfile {
    #[error("there is no built-in profile `{0}` to extend")]
    NoBase(String),
    #[error("with the profile that it extends: {}", .0.message())]
    Malformed(#[from] toml::de::Error),
}

/// The profile with all that it takes from another. `built_in` finds a built-in profile's text by its name.
pub(super) fn flattened(
    text: &str,
    built_in: fn(&str) -> Option<&'static str>,
) -> Result<Table, InvalidProfile> {
    let mut own: Table = text.parse()?;
    let Some(extends) = own.remove("extends") else { return Ok(own) };
    let Extends { profile, renames } = extends.try_into()?;
    let base = built_in(&profile).ok_or(InvalidProfile::NoBase(profile))?;
    let mut base = Value::Table(flattened(base, built_in)?);
    renames.iter().for_each(|(old, new)| rename(&mut base, old, new));
    let mut base: Table = base.try_into()?;
    base.remove("aliases");
    // Added up, these would take the other agent's requests too.
    base.retain(|key, _| !(key == "recognise" && own.contains_key(key)));
    merge(&mut base, own);
    Ok(base)
}

fn rename(value: &mut Value, old: &str, new: &str) {
    match value {
        Value::String(text) => *text = text.replace(old, new),
        Value::Array(items) => items.iter_mut().for_each(|item| rename(item, old, new)),
        Value::Table(table) => {
            *table =
                std::mem::take(table).into_iter().map(|(key, item)| (key.replace(old, new), item)).collect();
            table.iter_mut().for_each(|(_, item)| rename(item, old, new));
        }
        _ => {}
    }
}

fn merge(base: &mut Table, own: Table) {
    for (key, value) in own {
        match (base.get_mut(&key), value) {
            // An overlay is one choice among several.
            (Some(Value::Table(base)), Value::Table(own)) if key != "overlay" => merge(base, own),
            (Some(Value::Array(base)), Value::Array(own)) if EXTENDED_LISTS.contains(&key.as_str()) => {
                base.splice(0..0, own);
            }
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
