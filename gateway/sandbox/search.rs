//! Finding on the disk what a policy's denies name, since a mount needs a path.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::paths::real;
use crate::policy::file_denies::PlacedDeny;
use crate::policy::pattern::FileAccess;

const MAX_ENTRIES: usize = 3_000_000;
/// The sandbox has its own, or they hold no files.
const SKIPPED: [&str; 3] = ["/dev", "/proc", "/sys"];
/// Below `/` or the home folder, outside the project, `**` is followed this far.
const SHALLOW: usize = 2;

/// For one deny, the real paths at which it starts to hold, and those at which an exception ends it.
pub(super) type Boundaries = BTreeMap<PathBuf, bool>;

#[derive(Default)]
pub(super) struct Found {
    /// In the order of the denies.
    pub boundaries: Vec<Boundaries>,
    /// Links whose names an `Edit` deny matches.
    pub links: Vec<PathBuf>,
    /// What an `Edit` deny names in full, and does not exist. A folder ends in a slash.
    pub absent: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

pub(super) struct Search<'a> {
    pub denies: &'a [PlacedDeny<'a>],
    pub home: &'a Path,
    /// The project's roots and the writable folders, which are searched to any depth.
    pub searched: &'a [PathBuf],
    /// Whether the sandbox would otherwise allow this at a real path, or somewhere below it.
    pub is_exposed: &'a dyn Fn(&Path, FileAccess) -> bool,
}

/// One deny, on its way down.
#[derive(Clone, Copy)]
struct Walker {
    deny: usize,
    /// It holds for the folder above.
    is_inherited: bool,
    /// The levels that are left outside the searched folders. `None` for any number.
    levels: Option<usize>,
}

struct Step {
    /// As patterns know it.
    name: PathBuf,
    real: PathBuf,
    kind: fs::FileType,
    walkers: Vec<Walker>,
}

impl Search<'_> {
    pub fn run(&self) -> Result<Found> {
        let mut found = Found { boundaries: vec![Boundaries::new(); self.denies.len()], ..Found::default() };
        let (mut starts, mut entries) = (self.starts(&mut found), 0);
        while let Some((name, walkers)) = starts.pop_first() {
            let real = real(&name);
            let Ok(kind) = real.metadata().map(|own| own.file_type()) else { continue };
            let mut open = vec![Step { name, real, kind, walkers }];
            while let Some(mut step) = open.pop() {
                if !step.kind.is_symlink() {
                    step.walkers.extend(starts.remove(&step.name).unwrap_or_default());
                }
                let walkers = self.visit(&step, &mut found);
                let Some(first) = walkers.first() else { continue };
                for entry in fs::read_dir(&step.real).into_iter().flatten().flatten() {
                    entries += 1;
                    ensure!(
                        entries <= MAX_ENTRIES,
                        "the sandbox would have to search over {MAX_ENTRIES} files for the rule {}, at {}; name \
                         the folders in the rule, or give it `when = \"true\"` to leave it to the gateway",
                        self.denies[first.deny].id(),
                        step.real.display()
                    );
                    let Ok(kind) = entry.file_type() else { continue };
                    let name = step.name.join(entry.file_name());
                    open.push(Step { name, real: entry.path(), kind, walkers: walkers.clone() });
                }
            }
        }
        found.warnings.dedup();
        Ok(found)
    }

    fn starts(&self, found: &mut Found) -> BTreeMap<PathBuf, Vec<Walker>> {
        let mut starts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (position, deny) in self.denies.iter().enumerate() {
            for start in deny.starts() {
                let (path, is_read) = (PathBuf::from(&start.path), deny.access == FileAccess::Read);
                let is_broad = self.home.starts_with(&path);
                let levels = is_broad.then(|| start.depth.filter(|depth| *depth > 0).unwrap_or(SHALLOW));
                let walker = Walker { deny: position, is_inherited: false, levels };
                let mut warn = |part: &str| {
                    found.warnings.push(format!("the sandbox enforces the rule {} only {part}", deny.id()));
                };
                // No program could start.
                if is_read && start.is_whole && path.parent().is_none() {
                    warn("in the home folder, the project and the writable folders");
                    for folder in self.searched.iter().map(PathBuf::as_path).chain([self.home]) {
                        starts.entry(folder.to_owned()).or_default().push(walker);
                    }
                    continue;
                }
                if is_read && is_broad && start.depth.is_none() && !self.is_searched(&real(&path)) {
                    warn(&format!(
                        "in the project, the writable folders, and {SHALLOW} levels below {}",
                        start.path
                    ));
                }
                if !is_read && start.is_whole && deny.denies(&start.path) {
                    match path.symlink_metadata() {
                        Ok(_) => found.links.push(path.clone()),
                        Err(_) => {
                            found.absent.push(if start.is_folder { path.join("") } else { path.clone() })
                        }
                    }
                }
                starts.entry(path).or_default().push(walker);
            }
        }
        starts
    }

    /// Notes what the denies say to one path, and returns those that have to look into it.
    fn visit(&self, Step { name, real: place, kind, walkers }: &Step, found: &mut Found) -> Vec<Walker> {
        let (text, mut onward) = (name.to_string_lossy(), Vec::<Walker>::new());
        if SKIPPED.iter().any(|folder| place.starts_with(folder)) {
            return onward;
        }
        for walker in walkers {
            let deny = &self.denies[walker.deny];
            let is_denied = deny.denies(&text);
            let boundaries = &mut found.boundaries[walker.deny];
            if kind.is_symlink() {
                let target = (is_denied && !walker.is_inherited).then(|| real(place));
                found.links.extend(
                    target.as_ref().filter(|_| deny.access == FileAccess::Edit).map(|_| place.clone()),
                );
                let is_usable = |target: &PathBuf| {
                    (target.is_file() || target.is_dir())
                        && !self.searched.iter().any(|own| own.starts_with(target))
                        && !SKIPPED.iter().any(|folder| target.starts_with(folder))
                };
                boundaries.extend(target.filter(is_usable).map(|target| (target, true)));
                continue;
            }
            if is_denied != walker.is_inherited && (kind.is_file() || kind.is_dir()) {
                *boundaries.entry(place.clone()).or_default() |= is_denied;
            }
            if !kind.is_dir() || place.ends_with(".git/objects") || !(self.is_exposed)(place, deny.access) {
                continue;
            }
            let is_on_the_way =
                self.is_searched(place) || self.searched.iter().any(|own| own.starts_with(place));
            if (is_on_the_way || walker.levels != Some(0)) && deny.may_differ_below(&text, is_denied) {
                let levels = walker.levels.map(|levels| levels.saturating_sub(1));
                match onward.iter_mut().find(|own| own.deny == walker.deny) {
                    Some(own) => own.levels = own.levels.zip(levels).map(|(one, other)| one.max(other)),
                    None => onward.push(Walker { is_inherited: is_denied, levels, ..*walker }),
                }
            }
        }
        onward
    }

    fn is_searched(&self, path: &Path) -> bool {
        self.searched.iter().any(|folder| path.starts_with(folder))
    }
}
