//! The policies of all the repositories that an agent works in, such as a submodule and the one around it.

use std::path::PathBuf;
use std::sync::Arc;

use super::file::RepositoryFile;
use super::layer::RepositoryPolicy;
use crate::config::policy::Scoping;
use crate::policy::{Effect, Layers, Policy};

#[derive(Debug)]
pub struct Repositories {
    /// The innermost first.
    pub all: Vec<RepositoryPolicy>,
    /// The layer for everyone with what is trusted of them, if that adds to it.
    shared: Option<Arc<Policy>>,
}

impl Repositories {
    /// It compiles them, and reads the scripts of those that are trusted.
    pub(super) fn new(files: &[RepositoryFile], scoping: &Scoping) -> Self {
        let all: Vec<_> = files.iter().map(|file| RepositoryPolicy::new(file, scoping)).collect();
        let everyone = &scoping.layers[0].policy;
        // An allow lifts only a default, and a repository lifts no deny.
        let allows = all.iter().flat_map(RepositoryPolicy::allows);
        let allows: Vec<_> = allows.filter(|_| everyone.fallbacks.default == Effect::Ask).cloned().collect();
        Self { shared: (!allows.is_empty()).then(|| everyone.with_more(allows).into()), all }
    }

    pub(in crate::config) fn add_to(&self, layers: &mut Layers) {
        if let Some(shared) = &self.shared {
            layers.0[0].1 = Arc::clone(shared);
        }
        layers.0.extend(self.all.iter().map(|own| (own.layer, Arc::clone(&own.policy))));
    }

    /// What a sandbox keeps read-only.
    pub(in crate::config) fn guarded(&self) -> impl Iterator<Item = PathBuf> {
        self.all.iter().flat_map(|own| own.scripts.iter().cloned().chain([PathBuf::from(&own.path)]))
    }
}
