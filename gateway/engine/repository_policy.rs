//! Finding the policies of the repositories that a local agent works in.

use std::borrow::Cow;
use std::path::Path;

use super::repository::repository_tops;
use crate::config::repository::{RepositoryFile, Root};
use crate::config::{Config, Identity, home};
use crate::policy::path::{Place, below};
use crate::sandbox::paths::real;

/// The kernel's own limit.
const MAX_PATH_BYTES: usize = 4096;

/// The configuration as it holds for a caller in a place. It may compile a policy, so it is not for an I/O thread.
pub fn config_in<'c>(config: &'c Config, identity: &Identity, place: &Place) -> Cow<'c, Config> {
    with_repositories(config.for_caller(identity), identity, place)
}

/// For the user of a command, in its current folder.
pub fn config_here(config: &Config) -> Cow<'_, Config> {
    let folder = std::env::current_dir().unwrap_or_default();
    let place = Place::new(None, Some(&folder.to_string_lossy()), None);
    with_repositories(Cow::Borrowed(config), &Identity::local(), &place)
}

fn with_repositories<'c>(mut config: Cow<'c, Config>, identity: &Identity, place: &Place) -> Cow<'c, Config> {
    let files = repository_files(&config, identity, place);
    if !files.is_empty() {
        let cache = &config.repository_cache;
        let found = cache.get(&files).unwrap_or_else(|key| cache.compile(key, &files, &config.scoping));
        config.to_mut().add_repositories(found);
    }
    config
}

/// Those of the project, and of the folder that the agent has moved to. Another principal's folders are on another
/// machine, so nothing is looked up for them.
pub fn repository_files(config: &Config, identity: &Identity, place: &Place) -> Vec<RepositoryFile> {
    let mut files: Vec<RepositoryFile> = Vec::new();
    let project = place.root.as_ref().or(place.stated_roots.first());
    let moved_to = place.cwd.as_ref().filter(|cwd| Some(*cwd) != project);
    for folder in project
        .into_iter()
        .chain(moved_to)
        .filter(|folder| identity.is_local() && folder.len() <= MAX_PATH_BYTES)
    {
        for root in config.repository_cache.roots_of(folder, || policy_roots(folder)).iter() {
            if files.iter().all(|file| file.root.start != root.start) {
                files.extend(RepositoryFile::read(root, &config.fixed.data_dir));
            }
        }
    }
    files
}

/// The folders whose file holds in `folder`, the nearest first. One that is in no repository is its own root.
pub fn policy_roots(folder: &str) -> Vec<Root> {
    let resolved = |path: &str| real(Path::new(path)).to_string_lossy().into_owned();
    let (own, home) = (resolved(folder), home().map(|home| resolved(&home)).unwrap_or_default());
    let mut tops = repository_tops(&own, &home);
    if tops.is_empty() && below(&home, &own).is_none() {
        tops.push((own.clone(), None));
    }
    // The agent may know a root by a link that lies above it.
    let spelt = |top: &str| {
        let start = folder.strip_suffix(below(&own, top)?)?.trim_end_matches('/');
        (start == top || resolved(start) == top).then(|| start.to_owned())
    };
    let root = |(top, main): &(String, Option<String>)| Root {
        folder: top.clone(),
        start: spelt(top).unwrap_or_else(|| top.clone()),
        main: main.clone().filter(|main| *main != home && tops.iter().all(|(other, _)| other != main)),
    };
    tops.iter().map(root).collect()
}
