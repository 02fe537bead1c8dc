//! Files as the agent's machine names them, normalised without looking at any disk.

use std::fmt;

use super::{windows_path, word};

/// Stands for the home folder when nothing tells where it is.
pub(super) const UNKNOWN_HOME: &str = "/~";

/// Where a call is made.
#[derive(Clone, Debug, Default)]
pub struct Place {
    pub cwd: Option<String>,
    /// The conversation's first working directory.
    pub root: Option<String>,
    pub home: Option<String>,
    /// The home folder of the gateway's user, who may be the agent's too.
    pub local_home: Option<String>,
    /// The roots that the client has told of.
    pub stated_roots: Vec<String>,
    on_windows: bool,
}

impl Place {
    /// `local_home` holds unless the working directory is in another home folder.
    pub fn new(root: Option<&str>, cwd: Option<&str>, local_home: Option<&str>) -> Self {
        let absolute = |text: &str| {
            Some(Self::default().resolve(text, None)).filter(FilePath::is_absolute).map(|path| path.text)
        };
        let on_windows = root.iter().chain(&cwd).any(|folder| has_drive(folder) || folder.starts_with(r"\\"));
        let (root, cwd, local_home) =
            (root.and_then(absolute), cwd.and_then(absolute), local_home.and_then(absolute));
        let is_foreign = |folder: &&String| {
            local_home.as_ref().is_none_or(|home| home == "/" || below(folder, home).is_none())
        };
        let inferred = root.iter().chain(&cwd).filter(is_foreign).find_map(|folder| split_home(folder));
        Self {
            home: inferred.map(|(home, _)| home.to_owned()).or_else(|| local_home.clone()),
            root: root.or_else(|| cwd.clone()),
            cwd,
            local_home,
            stated_roots: Vec::new(),
            on_windows,
        }
    }

    /// Those that are not absolute, or that no project could start at, are left out.
    pub fn with_stated_roots(self, roots: &[String]) -> Self {
        let roots = roots.iter().map(|root| self.resolve(root, None).text);
        let is_literal = |root: &String| !word::is_computed(root) && !word::is_glob(root);
        Self {
            stated_roots: roots.filter(|root| is_literal(root) && self.may_be_root(root)).collect(),
            ..self
        }
    }

    /// Any folder may, but for a drive, a home folder and what holds one.
    pub(super) fn may_be_root(&self, folder: &str) -> bool {
        let is_drive = self.on_windows && folder.len() == 2;
        folder.starts_with('/')
            && !is_drive
            && below(self.home(), folder).is_none()
            && split_home(folder).is_none_or(|(_, rest)| !rest.is_empty())
    }

    pub fn home(&self) -> &str {
        self.home.as_deref().unwrap_or(UNKNOWN_HOME)
    }

    pub fn is_windows(&self) -> bool {
        self.on_windows
    }

    /// A path given to a tool, where `~` is the home folder.
    pub fn file(&self, text: &str) -> FilePath {
        match text.strip_prefix('~').filter(|rest| rest.is_empty() || rest.starts_with(['/', '\\'])) {
            Some(rest) => self.resolve(&format!("{}{rest}", self.home()), None),
            None => self.resolve(text, self.cwd.as_deref()),
        }
    }

    pub(super) fn resolve(&self, text: &str, directory: Option<&str>) -> FilePath {
        let on_windows = self.on_windows || has_drive(text) || text.starts_with(r"\\");
        let mut text = match directory {
            _ if on_windows => windows_path::plain(&text.replace('\\', "/")),
            None => text.replace('\\', "/"),
            Some(_) => text.to_owned(),
        };
        if has_drive(&text) {
            text = format!("/{}{}", text[..1].to_ascii_lowercase(), &text[2..]);
        }
        let in_own_folder = text.strip_prefix("/proc/self/cwd/");
        let text = in_own_folder
            .or(text.strip_prefix("/proc/self/root").filter(|rest| rest.starts_with('/')))
            .unwrap_or(&text);
        // An unknown value at the start may itself be absolute.
        let is_rooted = text.starts_with(['/', word::COMPUTED, word::SPLITS]);
        let joined = match directory {
            Some(directory) if !is_rooted => format!("{directory}/{text}"),
            _ => text.to_owned(),
        };
        FilePath {
            text: normalise(&joined),
            other_names: word::without_inner_values(&joined).iter().map(|name| normalise(name)).collect(),
            spelt: (joined.contains("..") || joined.ends_with('/')).then_some(joined),
            ignore_case: on_windows,
            ..FilePath::default()
        }
    }
}

/// A path with `.` and `..` resolved. It is relative only if its folder is not known.
#[derive(Clone, Debug, Default)]
pub struct FilePath {
    pub(super) text: String,
    /// The path before that, where a symbolic link would make it lead elsewhere.
    spelt: Option<String>,
    /// Where symbolic links lead. An allow has to hold for this too.
    pub target: Option<String>,
    /// More names that it has or may have, for a deny.
    pub other_names: Vec<String>,
    /// The file is on a volume that ignores letter case.
    pub ignore_case: bool,
    /// It is a glob, and `other_names` has all its files that a rule for every folder may be about.
    pub is_listed: bool,
    pub extent: Extent,
    /// A write takes the place of all that it holds.
    pub is_replaced: bool,
    /// `None` unless the gateway sees the agent's disk.
    pub exists: Option<bool>,
}

/// What is done to the contents, if a path names a folder.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Extent {
    #[default]
    Untouched,
    Searched,
    /// Copied, moved or packed.
    Taken,
    Deleted,
}

impl FilePath {
    pub fn is_absolute(&self) -> bool {
        self.text.starts_with('/')
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The part that a disk could look up, and the rest, which starts at a glob or an unknown value.
    pub fn split_literal(&self) -> (&str, &str) {
        let text = self.spelt.as_ref().unwrap_or(&self.text);
        let mark = text.find([word::COMPUTED, word::SPLITS, word::ANY_TEXT, word::ANY_CHAR]);
        text.split_at(mark.map_or(text.len(), |mark| text[..mark].rfind('/').unwrap_or_default()))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.text).chain(&self.target).chain(&self.other_names).map(String::as_str)
    }

    pub fn with_extent(self, extent: Extent) -> Self {
        Self { extent, ..self }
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
pub fn below<'a>(path: &'a str, folder: &str) -> Option<&'a str> {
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

fn has_drive(path: &str) -> bool {
    matches!(path.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic())
}

pub fn normalise(path: &str) -> String {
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
