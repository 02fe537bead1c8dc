//! Files as the agent's machine names them, normalised without looking at any disk.

use std::fmt;

use super::word;

/// Stands for the home folder when nothing tells where it is.
pub(super) const UNKNOWN_HOME: &str = "/~";

/// Where a call is made.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub cwd: Option<String>,
    /// The conversation's first working directory.
    pub root: Option<String>,
    pub home: Option<String>,
}

impl Place {
    /// `fallback_home` holds when the working directory is in no home folder.
    pub fn new(root: Option<&str>, cwd: Option<&str>, fallback_home: Option<&str>) -> Self {
        let absolute = |text: &str| {
            Some(Self::default().resolve(text, None)).filter(FilePath::is_absolute).map(|path| path.text)
        };
        let (root, cwd) = (root.and_then(absolute), cwd.and_then(absolute));
        let inferred =
            root.iter().chain(&cwd).find_map(|folder| split_home(folder)).map(|(home, _)| home.to_owned());
        Self {
            home: inferred.or_else(|| fallback_home.and_then(absolute)),
            root: root.or_else(|| cwd.clone()),
            cwd,
        }
    }

    pub fn home(&self) -> &str {
        self.home.as_deref().unwrap_or(UNKNOWN_HOME)
    }

    /// A path given to a tool, where `~` is the home folder.
    pub fn file(&self, text: &str) -> FilePath {
        match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\'])) {
            Some(rest) => self.resolve(&format!("{}{rest}", self.home()), None),
            None => self.resolve(text, self.cwd.as_deref()),
        }
    }

    pub(super) fn resolve(&self, text: &str, directory: Option<&str>) -> FilePath {
        let mut text = text.to_owned();
        let has_drive =
            matches!(text.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
        if has_drive || directory.is_none_or(is_on_drive) {
            text = text.replace('\\', "/");
        }
        if has_drive {
            text = format!("/{}{}", text[..1].to_ascii_lowercase(), &text[2..]);
        }
        // An unknown value at the start may itself be absolute.
        let is_rooted = text.starts_with(['/', word::COMPUTED, word::SPLITS]);
        let joined = match directory {
            Some(directory) if !is_rooted => format!("{directory}/{text}"),
            _ => text,
        };
        FilePath { text: normalise(&joined), other_names: Vec::new(), ignore_case: false }
    }
}

/// A path with `.` and `..` resolved. It is relative only if its folder is not known.
#[derive(Clone, Debug, Default)]
pub struct FilePath {
    pub(super) text: String,
    /// The same file by way of symbolic links.
    pub other_names: Vec<String>,
    /// The file is on a volume that ignores letter case.
    pub ignore_case: bool,
}

impl FilePath {
    pub fn is_absolute(&self) -> bool {
        self.text.starts_with('/')
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

impl fmt::Display for FilePath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let start = usize::from(below(&self.text, UNKNOWN_HOME).is_some());
        formatter.write_str(&word::shown(&self.text[start..]))
    }
}

/// What follows `folder` in `path`, if `path` is that folder or lies in it.
pub(super) fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

/// Splits a path after anything that could be some user's home folder.
pub(super) fn split_home(path: &str) -> Option<(&str, &str)> {
    let segments: Vec<&str> = path.strip_prefix('/')?.split('/').take(4).collect();
    let depth = match segments[..] {
        ["root" | "~", ..] => 1,
        ["home" | "Users", _, ..] | ["var", "root", ..] => 2,
        ["var" | "usr" | "export", "home", _, ..] => 3,
        [drive, "Users", _, ..] if drive.len() == 1 => 3,
        _ => return None,
    };
    let (home, rest) = path.split_at(segments[..depth].iter().map(|segment| segment.len() + 1).sum());
    Some((home, rest.trim_start_matches('/')))
}

fn is_on_drive(directory: &str) -> bool {
    matches!(directory.as_bytes(), [b'/', letter] | [b'/', letter, b'/', ..] if letter.is_ascii_alphabetic())
}

fn normalise(path: &str) -> String {
    let is_absolute = path.starts_with('/');
    let mut segments = Vec::new();
    for segment in path.split('/') {
        match (segment, segments.last()) {
            ("" | ".", _) => {}
            ("..", None) if is_absolute => {}
            ("..", Some(&last)) if last != ".." && !word::is_computed(last) => drop(segments.pop()),
            _ => segments.push(segment),
        }
    }
    format!("{}{}", if is_absolute { "/" } else { "" }, segments.join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_normalised_against_the_working_directory() {
        let place = Place::new(None, Some("/home/dev/app/"), None);
        for (given, normal) in [
            ("src/../a", "/home/dev/app/a"),
            ("~/x/./y", "/home/dev/x/y"),
            ("/../etc//z/", "/etc/z"),
            (r"C:\p\a", "/c/p/a"),
        ] {
            assert_eq!(place.file(given).to_string(), normal);
        }
    }

    #[test]
    fn without_a_directory_a_path_stays_relative() {
        assert_eq!(Place::default().file("./a/../../b").to_string(), "../b");
        assert_eq!(Place::default().file("~/.ssh").to_string(), "~/.ssh");
    }
}
