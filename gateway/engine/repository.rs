//! The repositories that hold a folder, and their worktrees, read from git's own files.

use std::fs::{self, OpenOptions};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use rustix::fs::OFlags;

use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::{below, normalise};

/// One system call, for a path of a few folders.
const CALL_WORK: usize = 24 * STEP;
/// Of a file that holds a path, or of the start of a configuration.
const MAX_FILE_BYTES: usize = 8192;

/// The roots of every repository that holds `folder`, the nearest first, and then their other worktrees, each with
/// `folder`'s counterpart. `folder` has its links resolved.
///
/// The search goes past the nearest, so that neither a submodule nor `git init` hides the outer one. A repository of
/// the home folder's own files is no project's.
pub fn repository_roots(folder: &str, home: &str, budget: &Budget) -> Result<Vec<String>, OverBudget> {
    let (files, mut tops, mut others) = (GitFiles(budget), Vec::new(), Vec::new());
    for top in possible_roots(folder, home) {
        let Some(shared) = files.shared_folder(top)? else { continue };
        let inner = below(folder, top).unwrap_or_default();
        for tree in files.worktrees(&shared)?.into_iter().filter(|tree| tree != top && tree != home) {
            budget.keep(2 * (STEP + tree.len()) + inner.len())?;
            let copy = (!inner.is_empty()).then(|| format!("{tree}/{inner}"));
            others.extend([tree].into_iter().chain(copy));
        }
        tops.push(top.to_owned());
    }
    Ok([tops, others].concat())
}

/// The roots of the repositories that hold `folder`, the nearest first. A linked worktree comes with its main one.
pub(super) fn repository_tops(folder: &str, home: &str) -> Vec<(String, Option<String>)> {
    let top = |top: &str| {
        let shared = shared_git_folder(top, &Budget::full()).ok()??;
        Some((top.to_owned(), shared.strip_suffix("/.git").filter(|main| *main != top).map(str::to_owned)))
    };
    possible_roots(folder, home).filter_map(top).collect()
}

fn possible_roots<'a>(folder: &'a str, home: &'a str) -> impl Iterator<Item = &'a str> {
    let ancestors = std::iter::successors(Some(folder), |path| Some(path.rsplit_once('/')?.0));
    ancestors.take_while(move |top| top.len() > 1 && *top != home)
}

/// Where the worktrees of `top` keep what they share, if it is the root of one.
pub(super) fn shared_git_folder(top: &str, budget: &Budget) -> Result<Option<String>, OverBudget> {
    GitFiles(budget).shared_folder(top)
}

/// `None` unless it is a regular file.
pub(super) fn read_start(path: &str, max_bytes: usize) -> Option<String> {
    // A pipe or a terminal in its place must not hold the thread.
    let flags = (OFlags::NONBLOCK | OFlags::NOCTTY).bits().cast_signed();
    let file = OpenOptions::new().read(true).custom_flags(flags).open(path).ok()?;
    let size = file.metadata().ok().filter(fs::Metadata::is_file)?.len();
    let mut bytes = vec![0; max_bytes.min(usize::try_from(size).ok()?)];
    (&file).read_exact(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

struct GitFiles<'a>(&'a Budget);

impl GitFiles<'_> {
    fn shared_folder(&self, top: &str) -> Result<Option<String>, OverBudget> {
        let git = format!("{top}/.git");
        self.pay(1, &git)?;
        match fs::metadata(&git) {
            Ok(found) if found.is_dir() => Ok(Some(git)),
            Ok(_) => {
                let Some(own) = self.path_in(top, ".git")? else { return Ok(None) };
                Ok(Some(self.path_in(&own, "commondir")?.unwrap_or(own)))
            }
            Err(_) => Ok(None),
        }
    }

    /// The main one, unless the repository is bare, and the linked ones.
    fn worktrees(&self, shared: &str) -> Result<Vec<String>, OverBudget> {
        let main = match shared.strip_suffix("/.git") {
            Some(main) => Some(main.to_owned()),
            None => self.configured_worktree(shared)?,
        };
        let mut trees = Vec::from_iter(main);
        self.pay(4, shared)?;
        for entry in fs::read_dir(format!("{shared}/worktrees")).into_iter().flatten().flatten() {
            let own = entry.path().to_string_lossy().into_owned();
            let link = self.path_in(&own, "gitdir")?;
            let Some(tree) = link.as_deref().and_then(|link| link.strip_suffix("/.git")) else { continue };
            // The folder has to name the repository in turn, or a stale or forged entry could name any folder.
            if let Some(back) = self.path_in(tree, ".git")?
                && (back == own || self.is_same(&back, &own)?)
            {
                trees.push(tree.to_owned());
            }
        }
        trees.retain(|tree| tree.len() > 1);
        trees.sort();
        Ok(trees)
    }

    /// That of a submodule, whose repository lies elsewhere.
    fn configured_worktree(&self, shared: &str) -> Result<Option<String>, OverBudget> {
        let text = self.read(&format!("{shared}/config"))?.unwrap_or_default();
        let mut settings = text.lines().filter_map(|line| line.split_once('='));
        let found = settings.find(|(key, _)| key.trim().eq_ignore_ascii_case("worktree"));
        Ok(found.map(|(_, value)| joined(shared, value.trim().trim_matches('"'))))
    }

    /// The path that a file in `folder` holds.
    fn path_in(&self, folder: &str, name: &str) -> Result<Option<String>, OverBudget> {
        let text = self.read(&format!("{folder}/{name}"))?.unwrap_or_default();
        let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or_default();
        let path = line.strip_prefix("gitdir:").unwrap_or(line).trim();
        Ok((!path.is_empty()).then(|| joined(folder, path)))
    }

    fn read(&self, path: &str) -> Result<Option<String>, OverBudget> {
        self.pay(4, path)?;
        self.0.spend(MAX_FILE_BYTES / 2)?;
        Ok(read_start(path, MAX_FILE_BYTES))
    }

    fn is_same(&self, one: &str, other: &str) -> Result<bool, OverBudget> {
        self.pay(16, one)?;
        Ok(fs::canonicalize(one).is_ok_and(|one| fs::canonicalize(other).is_ok_and(|other| one == other)))
    }

    fn pay(&self, calls: usize, path: &str) -> Result<(), OverBudget> {
        self.0.spend(calls * CALL_WORK + STEP / 4 * path.len())
    }
}

fn joined(folder: &str, path: &str) -> String {
    if path.starts_with('/') { normalise(path) } else { normalise(&format!("{folder}/{path}")) }
}
