//! The files of a repository that make git run programs, and those that a commit writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::paths::{expand_path, real};

/// Of a workspace's own folders, and of a repository's submodules and worktrees.
const MAX_REPOSITORIES: usize = 200;
/// `commondir` would make git take the others from elsewhere.
const STEERING: [&str; 4] = ["hooks/", "config", "config.worktree", "commondir"];

static HOOKS_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?mi)^\s*hookspath\s*=\s*"?([^"\r\n;#]+)"#).expect("the expression is valid")
});

/// For a linked worktree, the repository that holds its commits. That has to name the worktree in turn.
pub(super) fn shared_repository(folder: &Path) -> Option<PathBuf> {
    let follow = |file: PathBuf| {
        let text = fs::read_to_string(&file).ok()?;
        file.parent()?.join(text.trim().trim_start_matches("gitdir:").trim()).canonicalize().ok()
    };
    let own = follow(folder.join(".git")).filter(|own| !own.starts_with(folder))?;
    let shared = follow(own.join("commondir")).filter(|shared| own.starts_with(shared))?;
    (follow(own.join("gitdir"))? == real(&folder.join(".git"))).then_some(shared)
}

/// Of a writable folder that is a repository, holds one, or holds some just below it.
pub(super) fn steering_files(folder: &Path) -> Vec<PathBuf> {
    let children = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path())
            .collect::<Vec<_>>()
    };
    let trees =
        [folder.to_owned()].into_iter().chain(children(folder)).filter(|tree| tree.join(".git").exists());
    let (mut files, mut open) =
        (Vec::new(), Vec::from_iter(folder.join("HEAD").is_file().then(|| folder.to_owned())));
    for tree in trees.take(MAX_REPOSITORIES) {
        let git = tree.join(".git");
        let config = fs::read_to_string(git.join("config")).unwrap_or_default();
        files.extend(
            HOOKS_PATH.captures_iter(&config).map(|found| tree.join(expand_path(&found[1])).join("")),
        );
        if git.is_dir() { open.push(git) } else { files.push(git) }
    }
    for _ in 0..MAX_REPOSITORIES {
        let Some(git) = open.pop() else { break };
        if git.join("HEAD").is_file() {
            files.extend(STEERING.map(|name| git.join(name)));
            open.extend(["modules", "worktrees"].iter().flat_map(|name| children(&git.join(name))));
        } else if git.ends_with(".git") {
            files.extend(STEERING.map(|name| git.join(name)));
        } else {
            open.extend(children(&git));
        }
    }
    files
}
