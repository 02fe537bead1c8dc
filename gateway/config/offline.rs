//! Loading a configuration for the commands that only judge calls. They also run where a gateway could not, as in CI.

use toml::Spanned;

use super::location::{FileReader, Location};
use super::policy::{REDACTION, is_pack};
use super::schema::{ConfigFile, Listed, Listing};
use super::snapshot::Config;
use super::source::{Invalid, Source};

/// All of it, but the variable with the store's URL need not be set.
pub fn whole(location: &Location) -> Result<Config, Invalid> {
    let (mut file, source) = location.read::<ConfigFile>()?;
    if file.store.url.is_none() {
        file.store.url_env.take_if(|name| std::env::var_os(name).is_none_or(|url| url.is_empty()));
    }
    Config::build(file, reader(location, &source, &mut |_| {}))
}

/// With `policies` in place of the listed ones, if it has any. Overrides for other rules are then left out.
pub fn with_policies(location: &Location, policies: &[String]) -> Result<Config, Invalid> {
    if policies.is_empty() {
        return load_rules(location, policies, &|_| true, false);
    }
    let unchanged = load_rules(location, policies, &|_| false, false)?;
    let ids = || unchanged.scoping.layers.iter().flat_map(|layer| &layer.rule_ids);
    load_rules(location, policies, &|id| id == REDACTION || ids().any(|own| own == id), false)
}

/// The same without any override, and with the examples of the packs.
pub fn as_written(location: &Location, policies: &[String]) -> Result<Config, Invalid> {
    load_rules(location, policies, &|_| false, true)
}

fn load_rules(
    location: &Location,
    policies: &[String],
    keeps_override: &dyn Fn(&str) -> bool,
    is_tested: bool,
) -> Result<Config, Invalid> {
    let (mut file, source) = location.read::<ConfigFile>()?;
    // No verdict depends on these, and they name files and variables of the gateway's machine.
    (file.store, file.extra_ca) = Default::default();
    file.overrides.retain(|id, _| keeps_override(id.get_ref()));
    let is_partial = !policies.is_empty();
    if is_partial {
        let listed = file.policies.take().unwrap_or_default();
        file.policies = Some(policies.iter().flat_map(|name| entries_for(name, &listed, location)).collect());
    }
    Config::build(file, FileReader { is_tested, is_partial, ..reader(location, &source, &mut |_| {}) })
}

/// A file that the configuration lists keeps its dialect, and the callers that it is for.
fn entries_for(name: &str, listed: &[Spanned<Listed>], location: &Location) -> Vec<Spanned<Listed>> {
    let real = |name: &str| location.resolve(name).canonicalize().ok();
    let is_same =
        |own: &Listing| !is_pack(name) && real(name).is_some_and(|path| Some(path) == real(&own.file));
    let same = listed.iter().filter(|entry| is_same(&entry.get_ref().0));
    let mut entries: Vec<_> =
        same.map(|entry| Spanned::new(entry.span(), Listed(entry.get_ref().0.clone()))).collect();
    if entries.is_empty() {
        entries.push(Spanned::new(0..0, Listed::named(name)));
    }
    entries
}

fn reader<'a>(
    location: &'a Location,
    config: &'a Source,
    before_read: &'a mut dyn FnMut(&std::path::Path),
) -> FileReader<'a> {
    FileReader { location, config, before_read, is_tested: false, is_partial: false }
}
