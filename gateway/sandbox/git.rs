//! The files of a repository that make git run programs, and those that a commit writes.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::paths::{expand_path, real};

/// Of a workspace's own folders, and of a repository's submodules and worktrees.
const MAX_REPOSITORIES: usize = 200;
/// `commondir` would make git take the others from elsewhere.
const CONTROL_FILES: [&str; 4] = ["hooks/", "config", "config.worktree", "commondir"];

/// Of files that include each other.
const MAX_CONFIGURATIONS: usize = 20;
const GLOBAL: [&str; 3] = ["/etc/gitconfig", "~/.gitconfig", "${XDG_CONFIG_HOME:-~/.config}/git/config"];

static SETTING: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?m)^\s*(\w+)\s*=\s*"?([^"\r\n;#]+)"#).expect("the expression is valid"));

/// The values of a key, in whichever section of a configuration file.
fn paths_in(file: &Path, key: &str) -> Vec<PathBuf> {
    let text = file.is_file().then(|| fs::read_to_string(file).ok()).flatten().unwrap_or_default();
    let found = SETTING.captures_iter(&text).filter(|found| found[1].eq_ignore_ascii_case(key));
    found.map(|found| expand_path(found[2].trim())).collect()
}

fn follow(file: &Path) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    file.parent()?.join(text.trim().trim_start_matches("gitdir:").trim()).canonicalize().ok()
}

/// For a linked worktree or a submodule, the repository that holds its commits. That has to name the folder in turn.
pub(super) fn shared_repository(folder: &Path) -> Option<PathBuf> {
    let own = follow(&folder.join(".git")).filter(|own| !own.starts_with(folder))?;
    if paths_in(&own.join("config"), "worktree").iter().any(|tree| real(&own.join(tree)) == folder) {
        return Some(own);
    }
    let shared = follow(&own.join("commondir")).filter(|shared| own.starts_with(shared))?;
    (follow(&own.join("gitdir"))? == real(&folder.join(".git"))).then_some(shared)
}

/// The files that a tree's configuration includes, and the folders of hooks that it names.
fn configured(tree: &Path) -> Vec<PathBuf> {
    let git = shared_repository(tree).or_else(|| follow(&tree.join(".git"))).unwrap_or(tree.join(".git"));
    let (mut files, mut open) = (Vec::new(), Vec::from(GLOBAL.map(expand_path)));
    open.push(git.join("config"));
    for _ in 0..MAX_CONFIGURATIONS {
        let Some(file) = open.pop() else { break };
        let included =
            paths_in(&file, "path").into_iter().map(|path| real(&file.with_file_name("").join(path)));
        open.extend(included.inspect(|path| files.push(path.clone())));
        for mut hooks in paths_in(&file, "hookspath") {
            // Husky keeps the hooks themselves one folder up.
            if hooks.ends_with(".husky/_") {
                hooks.pop();
            }
            files.push(tree.join(hooks).join(""));
        }
    }
    files
}

/// Whether git works as before with a stand-in for this control file.
pub(super) fn takes_stand_in(file: &Path) -> bool {
    // With a `commondir`, git would pass over these two settings.
    let is_usual = || {
        let configuration = file.with_file_name("config");
        paths_in(&configuration, "worktree").is_empty()
            && paths_in(&configuration, "bare").iter().all(|value| value == Path::new("false"))
    };
    file.with_file_name("HEAD").is_file()
        && (file.ends_with("config.worktree") || (file.ends_with(".git/commondir") && is_usual()))
}

/// Of a writable folder that is a repository, holds one, or holds some just below it.
pub(super) fn control_files(folder: &Path) -> Vec<PathBuf> {
    let children = |folder: &Path| {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
            .map(|entry| entry.path())
            .collect::<Vec<_>>()
    };
    let submodules = paths_in(&folder.join(".gitmodules"), "path").into_iter().map(|path| folder.join(path));
    let trees = [folder.to_owned()].into_iter().chain(submodules).chain(children(folder));
    let trees = trees.filter(|tree| tree.join(".git").exists());
    let (mut files, mut open) =
        (Vec::new(), Vec::from_iter(folder.join("HEAD").is_file().then(|| folder.to_owned())));
    for tree in trees.take(MAX_REPOSITORIES) {
        let git = tree.join(".git");
        files.extend(configured(&tree));
        if git.is_dir() { open.push(git) } else { files.push(git) }
    }
    for _ in 0..MAX_REPOSITORIES {
        let Some(git) = open.pop() else { break };
        if git.join("HEAD").is_file() {
            files.extend(CONTROL_FILES.map(|name| git.join(name)));
            open.extend(["modules", "worktrees"].iter().flat_map(|name| children(&git.join(name))));
        } else if git.ends_with(".git") {
            files.extend(CONTROL_FILES.map(|name| git.join(name)));
        } else {
            open.extend(children(&git));
        }
    }
    let hooks = files.iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
    let linked: Vec<_> = hooks.map(|hook| hook.path()).filter(|hook| hook.is_symlink()).collect();
    files.extend(linked.iter().map(|hook| real(hook)));
    files
}
