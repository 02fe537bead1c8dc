//! Turning a policy's denies into mounts: what may not be read is hidden, and what may not be edited is read-only.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::mounts::{Access, Mounts, access_at};
use super::paths::real;
use super::search::{Boundaries, Found, Search};
use super::spec::SandboxSpec;
use crate::policy::pattern::FileAccess;

/// bubblewrap takes 9,000 arguments, and a mount needs up to five.
pub(super) const MAX_MOUNTS: usize = 1500;

/// Returns what was found, and the paths that it has closed.
pub(super) fn apply(mounts: &mut Mounts, spec: &SandboxSpec) -> Result<(Found, Vec<PathBuf>)> {
    let own = &spec.denies;
    let placed = own.rules.iter().map(|deny| {
        let unknown =
            || format!("cannot read the gateway's rule {}; use the gateway's version of toolgate", deny.id);
        deny.placed(&own.place, &own.roots).with_context(unknown)
    });
    let denies = placed.collect::<Result<Vec<_>>>()?;
    if denies.is_empty() {
        return Ok(Default::default());
    }
    let before = mounts.clone();
    let writable = || before.iter().filter(|(_, access)| **access == Access::Writable).map(|(path, _)| path);
    let roots = own.roots.known.iter().map(PathBuf::from).chain([spec.folder.clone()]);
    let searched: Vec<_> =
        roots.chain(writable().filter(|path| !own.spared.contains(path)).cloned()).collect();
    let is_exposed = |path: &Path, wanted| {
        let below = before.range(path.to_owned()..).take_while(|(own, _)| own.starts_with(path));
        let mut all = below.map(|(_, access)| access).chain([access_at(&before, path)]);
        all.any(|access| {
            *access == Access::Writable || (*access == Access::ReadOnly && wanted == FileAccess::Read)
        })
    };
    let home = Path::new(own.place.home());
    let mut found = Search { denies: &denies, home, searched: &searched, is_exposed: &is_exposed }.run()?;
    for (deny, boundaries) in denies.iter().zip(&mut found.boundaries) {
        ensure!(
            boundaries.len() <= MAX_MOUNTS,
            "the rule {} names {} files, and a sandbox can guard {MAX_MOUNTS}; name their folders in the rule, or \
             give it `when = \"true\"` to leave it to the gateway",
            deny.id(),
            boundaries.len()
        );
        // A rule about the whole machine leaves the folders that were made writable on purpose.
        if boundaries.remove(Path::new("/")) == Some(true) && holds_at(boundaries, &spec.folder).is_none() {
            boundaries.insert(spec.folder.clone(), true);
        }
        let readable =
            spec.readable.iter().filter(|_| deny.access == FileAccess::Read).map(|path| real(path));
        for path in own.spared.iter().cloned().chain(readable).filter(|path| path.exists()) {
            if !spec.folder.starts_with(&path) {
                boundaries.retain(|own, _| !own.starts_with(&path));
                boundaries.insert(path, false);
            }
        }
    }
    let is_spared = |path: &PathBuf| own.spared.iter().any(|own| path.starts_with(own));
    found.absent.retain(|path| !is_spared(path));
    found.links.retain(|path| !is_spared(path));
    let is_denied = |path: &Path, wanted| {
        let mut pairs = denies.iter().zip(&found.boundaries);
        pairs.any(|(deny, boundaries)| deny.access == wanted && holds_at(boundaries, path) == Some(true))
    };
    let paths: BTreeSet<_> =
        found.boundaries.iter().flat_map(|own| own.keys()).chain(before.keys()).collect();
    let mut closed = Vec::new();
    for path in paths {
        let usual = access_at(&before, path);
        let access = match usual {
            Access::ReadOnly | Access::Writable if is_denied(path, FileAccess::Read) => Access::Hidden,
            Access::Writable if is_denied(path, FileAccess::Edit) => Access::ReadOnly,
            Access::ReadOnly | Access::Writable => usual.clone(),
            _ => continue,
        };
        let was_mounted = mounts.remove(path).is_some();
        if *access_at(mounts, path) != access || (was_mounted && access == *usual) {
            closed.extend((access != *usual).then(|| path.clone()));
            mounts.insert(path.clone(), access);
        }
    }
    Ok((found, closed))
}

/// `None` if the deny says nothing of the path, or of a folder above it.
fn holds_at(boundaries: &Boundaries, path: &Path) -> Option<bool> {
    path.ancestors().find_map(|start| boundaries.get(start)).copied()
}
