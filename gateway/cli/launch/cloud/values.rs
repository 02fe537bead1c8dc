//! The values that an agent's address on a cloud depends on, such as its region.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Result, anyhow, ensure};
use regex::Regex;

use crate::agents::cloud_service::is_host_label;
use crate::agents::launch::{CloudEndpoint, Place};
use crate::cli::launch::detect::first_value;
use crate::cli::launch::settings::Settings;
use crate::event::shown;

pub const REGION: &str = "region";

static PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\{([a-z]+)\}").expect("the expression is valid"));

pub struct Values<'a> {
    cloud: &'a CloudEndpoint,
    found: BTreeMap<String, String>,
}

impl<'a> Values<'a> {
    pub fn read(cloud: &'a CloudEndpoint, settings: &Settings) -> Result<Self> {
        let mut values = Self { cloud, found: BTreeMap::new() };
        for (name, places) in &cloud.values {
            if let Some(found) = first_value(settings, places) {
                values
                    .set(name, found.value.trim())
                    .map_err(|error| anyhow!("{}, but {error}", found.cause))?;
            }
        }
        Ok(values)
    }

    /// With its name in capitals for each one that is not set.
    pub fn for_person(cloud: &'a CloudEndpoint, settings: &Settings) -> Self {
        let mut found = Self::read(cloud, settings).map(|own| own.found).unwrap_or_default();
        for name in cloud.values.keys().map(String::as_str).chain([cloud.service.locator()]) {
            found.entry(name.to_owned()).or_insert_with(|| name.to_uppercase());
        }
        Self { cloud, found }
    }

    /// A value becomes part of an address, and may come from a repository's files.
    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let is_valid = match name == self.cloud.service.locator() {
            true => is_host_label(value),
            false => value.split(['.', ':', '_']).all(|part| part.split('-').all(is_host_label)),
        };
        ensure!(is_valid, "`{}` is no {name}", shown(value));
        self.found.insert(name.to_owned(), value.to_owned());
        Ok(())
    }

    /// Whether the user has chosen it.
    pub fn has(&self, name: &str) -> bool {
        self.found.contains_key(name)
    }

    pub fn get(&self, name: &str) -> Result<&str> {
        self.found.get(name).or(self.cloud.defaults.get(name)).map(String::as_str).ok_or_else(|| {
            let places = self.cloud.values.get(name).into_iter().flatten();
            let names = places.filter_map(|own| match &own.place {
                Place::Variable(name) | Place::Setting(name) => Some(name.as_str()),
                _ => None,
            });
            anyhow!(
                "its {name} is not known; set {}",
                names.chain(["its base URL"]).collect::<Vec<_>>().join(" or ")
            )
        })
    }

    /// Replaces each `{name}`. `{key}` stands for `key`.
    pub fn fill(&self, text: &str, key: &str) -> Result<String> {
        PLACEHOLDER.captures_iter(text).try_fold(text.to_owned(), |text, found| {
            Ok(text.replace(&found[0], if &found[1] == "key" { key } else { self.get(&found[1])? }))
        })
    }
}
