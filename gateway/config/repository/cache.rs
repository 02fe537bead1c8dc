//! What is kept about repositories from one request to the next. It ends with its configuration.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;

use super::file::{RepositoryFile, Root};
use super::set::Repositories;
use crate::config::policy::Scoping;
use crate::policy::hashing::PartHasher;

const MAX_FOLDERS: usize = 256;
const MAX_POLICIES: usize = 64;
/// Files are read at each request. Only a repository that is newly made around a folder is seen this much later.
const ROOTS_LAST: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct RepositoryCache {
    roots: Cache<String, (Instant, Arc<[Root]>)>,
    policies: Cache<Key, Arc<Repositories>>,
}

/// A digest of some files and of the trust in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Default for RepositoryCache {
    fn default() -> Self {
        Self { roots: Cache::new(MAX_FOLDERS), policies: Cache::new(MAX_POLICIES) }
    }
}

impl RepositoryCache {
    pub fn roots_of(&self, folder: &str, search: impl FnOnce() -> Vec<Root>) -> Arc<[Root]> {
        let known = self.roots.get(folder).filter(|(since, _)| since.elapsed() < ROOTS_LAST);
        known.map(|(_, roots)| roots).unwrap_or_else(|| {
            let roots: Arc<[Root]> = search().into();
            self.roots.insert(folder.to_owned(), (Instant::now(), Arc::clone(&roots)));
            roots
        })
    }

    /// The error is what `compile` needs.
    pub fn get(&self, files: &[RepositoryFile]) -> Result<Arc<Repositories>, Key> {
        let key = Key(files.iter().fold(PartHasher::default(), |hasher, file| file.add_to(hasher)).finish());
        self.policies.get(&key).ok_or(key)
    }

    /// Too costly for an I/O thread.
    pub fn compile(&self, key: Key, files: &[RepositoryFile], scoping: &Scoping) -> Arc<Repositories> {
        let compiled = Arc::new(Repositories::new(files, scoping));
        self.policies.insert(key, Arc::clone(&compiled));
        compiled
    }
}
