//! Paths and settings as profiles write them, with `~` and variables.

use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use tempfile::TempDir;

/// How many variables may stand inside each other's defaults.
const MAX_DEPTH: usize = 3;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\$\{(\w+)(?::-([^{}]*))?\}|\$(\w+)|\{env:(\w+)\}").expect("the expression is valid")
});

/// A variable that is set to something.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

/// Fills in variables, in the forms that shells and agents use. One default may hold another.
pub fn expand(text: &str) -> String {
    let fill = |found: &Captures<'_>| {
        let name = [1, 3, 4].into_iter().find_map(|group| found.get(group));
        name.and_then(|name| variable(name.as_str()))
            .or_else(|| Some(found.get(2)?.as_str().to_owned()))
            .unwrap_or_default()
    };
    let filled =
        (0..MAX_DEPTH).fold(text.to_owned(), |text, _| VARIABLE.replace_all(&text, fill).into_owned());
    filled.trim().to_owned()
}

pub fn expand_path(text: &str) -> PathBuf {
    let path = expand(text);
    path.strip_prefix("~/")
        .zip(dirs::home_dir())
        .map_or_else(|| PathBuf::from(&path), |(rest, home)| home.join(rest))
}

/// Relative ones start at `folder`. Those that come to nothing are left out.
pub fn expand_all<'a>(texts: impl IntoIterator<Item = &'a String>, folder: &Path) -> Vec<PathBuf> {
    let paths = texts.into_iter().map(|text| expand_path(text));
    paths.filter(|path| !path.as_os_str().is_empty()).map(|path| folder.join(path)).collect()
}

pub(super) fn names_folder(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b"/")
}

/// With the links resolved in as much of it as exists.
pub fn real(path: &Path) -> PathBuf {
    let resolved = |start: &Path| {
        Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?).components().collect())
    };
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.to_owned())
}

/// A temporary folder that only this user can read.
pub fn private_folder() -> io::Result<TempDir> {
    tempfile::Builder::new().prefix("toolgate-").permissions(PermissionsExt::from_mode(0o700)).tempdir()
}

/// The real path of the first program of this name on PATH that `is_safe`.
pub fn find_program(name: &str, is_safe: impl Fn(&Path) -> bool) -> Option<PathBuf> {
    let search = std::env::var_os("PATH").unwrap_or_default();
    let mut found = std::env::split_paths(&search).filter_map(|folder| folder.join(name).canonicalize().ok());
    found.find(|path| path.is_file() && is_safe(path))
}
