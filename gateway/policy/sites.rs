//! The table `policies/sources.toml`, whose keys are explained there.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    toml::from_str(include_str!("../../policies/sources.toml")).expect("the built-in table is valid")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Table {
    pub searches: WordList,
    pub bookkeeping: WordList,
    pub closed_provider_tools: WordList,
    pub setup_files: WordList,
    pub vendor_folders: WordList,
    pub file_endings: WordList,
    pub usual_in_links: WordList,
    public_sites: WordList,
    forges: BTreeMap<String, Vec<String>>,
    shared_hosts: BTreeMap<String, usize>,
}

#[derive(Default, Deserialize)]
pub struct WordList(pub Vec<String>);

impl WordList {
    /// In any letter case.
    pub fn has(&self, word: &str) -> bool {
        self.0.iter().any(|own| own.eq_ignore_ascii_case(word))
    }
}

impl Table {
    pub fn is_public_site(&self, host: &str) -> bool {
        domains(host).any(|domain| self.public_sites.has(domain))
    }

    /// The forge that an address is on, with how many segments of its path come before the repository's name.
    pub fn forge(&self, host: &str, segments: &[&str]) -> Option<(&str, usize)> {
        let starts =
            self.forges.iter().flat_map(|(forge, starts)| starts.iter().map(move |own| (forge, own)));
        let fitting = starts.filter_map(|(forge, start)| {
            let mut start = start.split('/');
            let fits = start.next() == Some(host)
                && start.clone().eq(segments.iter().copied().take(start.clone().count()));
            fits.then(|| (forge.as_str(), start.count()))
        });
        fitting.max_by_key(|(_, skipped)| *skipped)
    }

    /// How many segments of a path name a place on the host. None do where the host is one party's.
    pub fn shared_segments(&self, host: &str) -> usize {
        let is_regional_s3 = host.starts_with("s3.") && host.ends_with(".amazonaws.com");
        let of_forge = if self.forges.contains_key(host) { 2 } else { usize::from(is_regional_s3) };
        self.shared_hosts.get(host).copied().unwrap_or(of_forge)
    }
}

/// The host, and each domain above it but the topmost.
pub fn domains(host: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(host), |name| {
        name.split_once('.').map(|(_, rest)| rest).filter(|rest| rest.contains('.'))
    })
}
