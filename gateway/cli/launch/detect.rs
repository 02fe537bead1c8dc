//! Detecting a profile's indicators in an agent's variables, arguments, settings and files.

use std::io::Read;
use std::path::Path;

use super::settings::{Settings, flag_values};
use crate::agents::launch::{Indicator, Place};
use crate::event::shown;
use crate::sandbox::paths::{expand_path, variable};

const MAX_FILE_BYTES: u64 = 4 << 20;

pub struct Found {
    /// The first group of the indicator's expression, or else all that it matched.
    pub value: String,
    /// A clause that tells a person where it is, such as "X is set".
    pub cause: String,
}

pub fn detect(settings: &Settings, indicators: &[Indicator]) -> Vec<Found> {
    let mut found = Vec::new();
    for indicator in indicators
        .iter()
        .filter(|indicator| flag_values(&settings.arguments, &indicator.overridden_by).is_empty())
    {
        for place in look_in(settings, &indicator.place) {
            let values = match &indicator.matches {
                Some(expression) => expression
                    .captures_iter(&place.value)
                    .filter_map(|groups| Some(groups.get(1).or(groups.get(0))?.as_str()))
                    .collect(),
                None => vec![place.value.as_str()],
            };
            let counts = |value: &&str| indicator.except.as_ref().is_none_or(|own| !own.is_match(value));
            let with_cause = |value: &str| Found { value: value.to_owned(), cause: place.cause.clone() };
            found.extend(values.into_iter().filter(counts).map(with_cause));
        }
    }
    found
}

/// What the first of `indicators` has in force. An `env` table wins over the shell, and that over a `.env` file.
pub fn first_value(settings: &Settings, indicators: &[Indicator]) -> Option<Found> {
    indicators.iter().find_map(|indicator| {
        let Place::Variable(name) = &indicator.place else {
            return detect(settings, std::slice::from_ref(indicator)).into_iter().next();
        };
        let in_files = |keys: &[&str]| {
            let (value, layer) = settings.written(keys).next()?;
            Some(Found { value, cause: format!("{name} is set in {}", layer.origin) })
        };
        let in_shell = || variable(name).map(|value| Found { value, cause: format!("{name} is set") });
        let found = in_files(&["env", name]).or_else(in_shell).or_else(|| in_files(&[name]));
        found.filter(|found| !found.value.trim().is_empty())
    })
}

/// Where a variable is switched on. Agents differ in whether their settings or the shell win, so either counts.
pub fn switched_on(settings: &Settings, name: &str) -> Vec<Found> {
    let in_shell = variable(name).map(|value| Found { value, cause: format!("{name} is set") });
    let in_files = [settings.candidates(&["env", name]), settings.candidates(&[name])].into_iter().flatten();
    let in_files =
        in_files.map(|(value, layer)| Found { value, cause: format!("{name} is set in {}", layer.origin) });
    let is_on =
        |own: &Found| !matches!(own.value.trim().to_lowercase().as_str(), "0" | "false" | "no" | "off");
    in_shell.into_iter().chain(in_files).filter(is_on).collect()
}

fn look_in(settings: &Settings, place: &Place) -> Vec<Found> {
    let values_of = |flag: &String| flag_values(&settings.arguments, std::slice::from_ref(flag));
    match place {
        Place::Variable(name) => switched_on(settings, name),
        Place::Flag(flag) => {
            let is_given =
                settings.arguments.iter().take_while(|word| *word != "--").any(|word| word == &**flag);
            let value = values_of(flag).pop().map(|(_, value)| value).or(is_given.then(String::new));
            value.map(|value| Found { value, cause: format!("{flag} is given") }).into_iter().collect()
        }
        Place::Subcommand(name) => {
            let words: Vec<_> = settings.arguments.iter().map(|word| word.to_string_lossy()).collect();
            // A word after a flag may be that flag's value, so the search goes on past it.
            let is_flag = |at: usize| words[at].starts_with('-');
            let last = (0..words.len()).find(|at| !is_flag(*at) && (*at == 0 || !is_flag(at - 1)));
            let is_given = words.iter().take(last.map_or(usize::MAX, |at| at + 1)).any(|word| word == name);
            let found = Found { value: String::new(), cause: format!("its command is `{name}`") };
            is_given.then_some(found).into_iter().collect()
        }
        Place::Setting(name) => {
            let found = settings.candidates(&name.split('.').collect::<Vec<_>>()).into_iter();
            found
                .map(|(value, layer)| Found {
                    cause: format!("{} sets {name} to {}", layer.origin, shown(&value)),
                    value,
                })
                .collect()
        }
        Place::File(name) => read(&expand_path(name)).into_iter().collect(),
        Place::FileOfFlag(flag) => {
            values_of(flag).into_iter().filter_map(|(_, name)| read(Path::new(&name))).collect()
        }
    }
}

/// The file without its lines of comment.
fn read(path: &Path) -> Option<Found> {
    let mut bytes = Vec::new();
    // Reading a pipe would take its contents from the agent.
    let file = std::fs::File::open(Some(path).filter(|path| path.is_file())?).ok()?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    Some(Found { value: lines.join("\n"), cause: format!("{} says so", path.display()) })
}
