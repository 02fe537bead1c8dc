//! Checking the names in `[compaction]` tables. A misspelt one would leave compaction off without a word.

use std::collections::BTreeMap;

use super::source::{Invalid, Source, suggest_or_list};
use super::upstreams::Upstream;
use crate::agents::Profiles;
use crate::policy::compaction::CompactionTable;

pub(super) fn check_names(
    general: Option<&CompactionTable>,
    upstreams: &BTreeMap<String, Upstream>,
    profiles: &Profiles,
    source: &Source,
) -> Result<(), Invalid> {
    let of_upstreams = upstreams
        .iter()
        .filter_map(|(name, own)| Some((format!("[upstreams.{name}.compaction]"), own.compaction.as_ref()?)));
    let of_profiles = profiles.iter().filter_map(|own| {
        Some((format!("[compaction] of the profile `{}`", own.name), own.compaction.as_ref()?))
    });
    let general = general.map(|table| ("[compaction]".to_owned(), table));
    for (place, table) in general.into_iter().chain(of_upstreams).chain(of_profiles) {
        let all_profiles = profiles.iter().chain([profiles.unknown()]);
        let lists: [(_, _, Vec<_>); 2] = [
            ("upstream", &table.upstreams, upstreams.keys().map(String::as_str).collect()),
            ("profile", &table.profiles, all_profiles.map(|own| own.name.as_str()).collect()),
        ];
        for (kind, listed, known) in lists {
            let is_known = |name: &str| known.iter().any(|own| own.eq_ignore_ascii_case(name.trim()));
            if let Some(name) = listed.iter().flatten().find(|name| !is_known(name)) {
                let (file, remedy) = (source.name(), suggest_or_list(name, &known));
                return Err(Invalid(format!("{file}: {place} names `{name}`, which is no {kind}; {remedy}")));
            }
        }
    }
    Ok(())
}
