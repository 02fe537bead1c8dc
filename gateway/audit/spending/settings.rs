//! The `[report]` table: which groups and projects the bill is split between.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;

use crate::policy::wildcard::wildcard_matches;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ReportSettings {
    /// The groups that pay, with wildcards. The default is all.
    pub groups: Option<Vec<String>>,
    /// A project's name, and the folders that belong to it, with wildcards.
    pub projects: BTreeMap<String, Vec<String>>,
    /// The metrics have each principal's cost, under their name.
    pub principals_in_metrics: bool,
}

impl ReportSettings {
    /// Those of a caller's groups that share the cost of a request.
    pub fn paying_groups<'g>(&self, groups: &'g [String]) -> BTreeSet<&'g str> {
        let pays = |group: &&str| {
            self.groups.as_ref().is_none_or(|all| all.iter().any(|own| wildcard_matches(own.trim(), group)))
        };
        groups.iter().map(String::as_str).filter(pays).collect()
    }

    /// The name of the project that has this folder, or one above it. The longest pattern wins.
    pub fn project_of(&self, folder: &str) -> Option<&str> {
        let plain = |path: &str| path.trim().replace('\\', "/").trim_end_matches('/').to_owned();
        let folder = plain(folder) + "/";
        let patterns = self.projects.iter().flat_map(|(name, all)| all.iter().map(move |own| (name, own)));
        patterns
            .filter(|(_, pattern)| wildcard_matches(&(plain(pattern) + "/*"), &folder))
            .max_by_key(|(_, pattern)| pattern.len())
            .map(|(name, _)| name.as_str())
    }
}
