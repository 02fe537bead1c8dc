//! Reading an agent's own settings. They are never written.

use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use regex::Regex;
use serde_json::Value;

use crate::agents::launch::{Launch, Overlay};
use crate::sandbox::paths::{expand, expand_path, real, variable};

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^\s*(?:export\s+)?(\w[\w-]*)(?:\s*=|:[ \t])[ \t]*["'`]?([^\s"'`]*)"#)
        .expect("the expression is valid")
});

/// The origin of settings that are given as arguments.
pub const ARGUMENTS: &str = "an argument";

#[derive(Default)]
pub struct Settings {
    /// Later ones win.
    pub layers: Vec<Layer>,
    /// The user's own, for the agent.
    pub arguments: Vec<OsString>,
}

pub struct Layer {
    /// The file, variable or flag that it comes from.
    pub origin: String,
    pub values: Value,
    pub source: Source,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    User,
    /// The agent may ignore it, as when the folder is not trusted.
    Project,
    /// No overlay wins over it.
    Managed,
}

impl Settings {
    pub fn read(launch: &Launch, arguments: &[OsString]) -> Result<Self> {
        let cwd = std::env::current_dir().context("cannot tell the current folder")?;
        let named = arguments.iter().filter(|_| launch.takes_folder).flat_map(|word| folders_in(word));
        let starts: Vec<_> = [cwd].into_iter().chain(named).collect();
        let mut layers = Vec::new();
        let chosen = launch.profile.iter().flat_map(|profile| {
            flag_values(arguments, &profile.flags)
                .into_iter()
                .map(|(_, name)| profile.file.replace("{name}", &name))
        });
        let names: Vec<_> = launch.settings.iter().cloned().chain(chosen).collect();
        for path in names.iter().filter(|name| !expand(name).is_empty()).map(|name| expand_path(name)) {
            let mut places: Vec<_> = starts
                .iter()
                .rev()
                .flat_map(|start| start.ancestors())
                .map(|folder| folder.join(&path))
                .collect();
            places.dedup();
            let source = if path.is_absolute() { Source::User } else { Source::Project };
            for file in places.into_iter().rev().filter(|file| file.is_file()) {
                layers.push(Layer::of_file(&file, source)?);
            }
        }
        layers.extend(overlay_layers(launch, arguments)?);
        layers.extend(Self::of_administrator(launch)?.layers);
        Ok(Self { layers, arguments: arguments.to_vec() })
    }

    pub fn of_administrator(launch: &Launch) -> Result<Self> {
        let files = launch.managed.iter().flat_map(|name| files_at(expand_path(name)));
        let layers = files.map(|file| Layer::of_file(&file, Source::Managed)).collect::<Result<_>>()?;
        Ok(Self { layers, arguments: Vec::new() })
    }

    /// The text of a setting, and the layer that it comes from.
    pub fn get(&self, keys: &[&str]) -> Option<(String, &Layer)> {
        let last = self.layers.iter().rev().find_map(|layer| Some((layer.text(keys)?, layer)));
        last.filter(|(text, _)| !text.is_empty())
    }

    /// Each text that a setting may have, since a project's files may or may not be in force.
    pub fn candidates(&self, keys: &[&str]) -> Vec<(String, &Layer)> {
        let mut found = Vec::new();
        for (text, layer) in self.layers.iter().rev().filter_map(|layer| Some((layer.text(keys)?, layer))) {
            found.extend((!text.is_empty()).then_some((text, layer)));
            if layer.source != Source::Project {
                break;
            }
        }
        found
    }

    /// Each text that a setting has, the one in force first, with no variable filled in.
    pub fn written<'s>(&'s self, keys: &[&str]) -> impl Iterator<Item = (String, &'s Layer)> {
        self.layers.iter().rev().filter_map(move |layer| match lookup(&layer.values, keys) {
            Value::Null => None,
            value => Some((value.as_str().map_or_else(|| value.to_string(), str::to_owned), layer)),
        })
    }

    /// Whether a repository may have brought this file. The user's own is also found above a project in the home folder.
    pub fn is_of_project(&self, origin: &str) -> bool {
        let is_same = |layer: &&Layer| real(Path::new(&layer.origin)) == real(Path::new(origin));
        let mut sources = self.layers.iter().filter(is_same).map(|layer| layer.source).peekable();
        sources.peek().is_some() && sources.all(|source| source == Source::Project)
    }

    /// The keys of a table, in any layer.
    pub fn names_in(&self, keys: &[&str]) -> std::collections::BTreeSet<String> {
        self.layers
            .iter()
            .filter_map(|layer| lookup(&layer.values, keys).as_object())
            .flat_map(|table| table.keys().cloned())
            .collect()
    }
}

impl Layer {
    fn of_file(file: &Path, source: Source) -> Result<Self> {
        let values = read_file(file)
            .with_context(|| format!("cannot read the agent's settings in {}", file.display()))?;
        Ok(Self { origin: file.display().to_string(), values, source })
    }

    /// A value that is no string is given as JSON.
    fn text(&self, keys: &[&str]) -> Option<String> {
        match lookup(&self.values, keys) {
            Value::Null => None,
            Value::String(text) => Some(expand(text)),
            other => Some(other.to_string()),
        }
    }
}

/// The settings that the user gives in the way in which toolgate gives its own.
fn overlay_layers(launch: &Launch, arguments: &[OsString]) -> Result<Vec<Layer>> {
    let mut layers = Vec::new();
    match &launch.overlay {
        Some(Overlay::JsonVariable(name)) => {
            let values = variable(name)
                .map(|text| json5::from_str(&text))
                .transpose()
                .with_context(|| format!("{name} is not valid JSON"))?;
            layers.extend(values.map(|values| Layer { origin: name.clone(), values, source: Source::User }));
        }
        Some(Overlay::TomlArguments(flags)) => {
            let given =
                flag_values(arguments, flags).into_iter().filter_map(|(_, text)| read_assignment(&text));
            layers.extend(given.map(|values| Layer {
                origin: ARGUMENTS.to_owned(),
                values,
                source: Source::User,
            }));
        }
        Some(Overlay::JsonArgument(flag)) => {
            for (_, text) in flag_values(arguments, std::slice::from_ref(flag)) {
                let values = if text.trim_start().starts_with('{') {
                    json5::from_str(&text).map_err(Into::into)
                } else {
                    read_file(Path::new(&text))
                };
                layers.push(Layer {
                    origin: ARGUMENTS.to_owned(),
                    values: values.with_context(|| format!("cannot read the value of {flag}"))?,
                    source: Source::User,
                });
            }
        }
        Some(Overlay::FolderVariable(_) | Overlay::LinkedCopy(_)) | None => {}
    }
    Ok(layers)
}

/// The folders that an argument may name, alone or attached to a flag.
fn folders_in(word: &OsStr) -> Vec<PathBuf> {
    let text = word.to_string_lossy();
    let attached =
        text.strip_prefix('-').map(|flag| [flag.split_once('=').map(|(_, value)| value), flag.get(1..)]);
    let names = attached.into_iter().flatten().flatten().map(OsStr::new).chain([word]);
    names.filter_map(|name| std::fs::canonicalize(name).ok()).filter(|path| path.is_dir()).collect()
}

/// The file, or the JSON files in the folder.
fn files_at(path: PathBuf) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.filter(|file| file.extension().is_some_and(|own| own == "json")).collect();
    files.sort();
    files.into_iter().chain([path]).filter(|file| file.is_file()).collect()
}

/// Each value that `arguments` give one of `flags`, however it is attached, and where that stands.
pub fn flag_values(arguments: &[OsString], flags: &[String]) -> Vec<(Range<usize>, String)> {
    let words: Vec<_> =
        arguments.iter().map(|word| word.to_string_lossy()).take_while(|word| word != "--").collect();
    let value = |at: usize, flag: &String| match words[at].strip_prefix(flag.as_str())? {
        "" => Some((at..at + 2, words.get(at + 1)?.to_string())),
        rest => Some((at..at + 1, rest.strip_prefix('=').or((flag.len() == 2).then_some(rest))?.to_owned())),
    };
    (0..words.len()).filter_map(|at| flags.iter().find_map(|flag| value(at, flag))).collect()
}

/// Sets a value, making the tables that lead to it.
pub fn put(settings: &mut Value, keys: &[&str], value: Value) {
    let make =
        |place: &mut Value| *place = place.as_object_mut().map(std::mem::take).unwrap_or_default().into();
    *keys.iter().fold(settings, |place, key| {
        make(place);
        &mut place[key]
    }) = value;
}

pub fn lookup<'v>(values: &'v Value, keys: &[&str]) -> &'v Value {
    keys.iter().fold(values, |value, key| &value[key])
}

fn read_file(path: &Path) -> Result<Value> {
    let bytes = std::fs::read(path)?;
    let text = String::from_utf8_lossy(&bytes);
    let text = text.trim_start_matches('\u{feff}');
    Ok(match path.extension().and_then(|extension| extension.to_str()) {
        _ if text.trim().is_empty() => Value::Null,
        Some("toml") => toml::from_str(text)?,
        Some("json" | "jsonc") => serde_json::from_str(text).or_else(|_| json5::from_str(text))?,
        _ if text.trim_start().starts_with('{') => json5::from_str(text)?,
        _ => ASSIGNMENT.captures_iter(text).map(|found| (found[1].to_owned(), found[2].to_owned())).collect(),
    })
}

/// `key=value`, where a value that is not TOML is a string.
fn read_assignment(text: &str) -> Option<Value> {
    let (key, value) = text.split_once('=')?;
    toml::from_str(text).or_else(|_| toml::from_str(&format!("{key}={}", Value::from(value.trim())))).ok()
}
