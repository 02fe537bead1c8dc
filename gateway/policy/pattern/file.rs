//! `Read(…)` and `Edit(…)` patterns, which follow gitignore's globs.

use globset::{GlobBuilder, GlobMatcher};

use super::Reading;
use super::wildcard::globs_overlap;
use crate::policy::path::{FilePath, Place, UNKNOWN_HOME, below, split_home};
use crate::policy::word;

#[derive(Debug)]
pub(super) struct FilePattern {
    anchor: Anchor,
    segments: Vec<Segment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Anchor {
    FileSystem,
    Home,
    Project,
}

#[derive(Debug)]
enum Segment {
    AnyDepth,
    Name(String),
    Glob(GlobMatcher),
}

#[derive(Clone, Copy)]
struct Manner {
    reading: Reading,
    ignore_case: bool,
}

impl FilePattern {
    pub fn new(specifier: &str) -> Result<Self, globset::Error> {
        let is_bare_name = !specifier.trim_end_matches('/').contains('/')
            && !matches!(specifier, "~" | "~/" | "." | "./" | "/" | "//");
        let (anchor, rest) = match specifier {
            _ if specifier.starts_with("//") => (Anchor::FileSystem, specifier),
            _ if specifier == "~" || specifier.starts_with("~/") => (Anchor::Home, &specifier[1..]),
            _ => (Anchor::Project, specifier),
        };
        let names = is_bare_name
            .then_some("**")
            .into_iter()
            .chain(rest.split('/').filter(|name| !matches!(*name, "" | ".")));
        let segment = |name: &str| match name {
            "**" => Ok(Segment::AnyDepth),
            _ if name.contains(['*', '?', '[', '{', '\\']) => {
                Ok(Segment::Glob(GlobBuilder::new(name).build()?.compile_matcher()))
            }
            _ => Ok(Segment::Name(name.to_owned())),
        };
        Ok(Self { anchor, segments: names.map(segment).collect::<Result<_, globset::Error>>()? })
    }

    /// An allow has to hold for a link and its target alike. For a deny, either is enough.
    pub fn matches(&self, path: &FilePath, place: &Place, reading: Reading) -> bool {
        let manner = Manner { reading, ignore_case: path.ignore_case };
        let mut names = std::iter::once(&path.text).chain(&path.other_names);
        match reading {
            Reading::Any => names.any(|name| self.matches_name(name, place, manner)),
            Reading::AsWritten => {
                names.all(|name| !word::is_computed(name) && self.matches_name(name, place, manner))
            }
        }
    }

    fn matches_name(&self, path: &str, place: &Place, manner: Manner) -> bool {
        let has_literal_part =
            path.chars().any(|letter| !matches!(letter, word::COMPUTED | word::SPLITS | '/')) || path == "/";
        if !has_literal_part {
            return false;
        }
        let fits = |rest: &str| fits(&self.segments, rest, false, manner);
        let base = match self.anchor {
            Anchor::FileSystem => Some("/"),
            Anchor::Home => Some(place.home()),
            Anchor::Project => place.root.as_deref(),
        };
        if base
            .filter(|_| path.starts_with('/'))
            .and_then(|base| strip_folder(path, base, manner))
            .is_some_and(fits)
        {
            return true;
        }
        match (manner.reading, self.anchor) {
            (Reading::AsWritten, _) => false,
            _ if base.is_none() || !path.starts_with('/') => self::fits(&self.segments, path, true, manner),
            (_, Anchor::Home) => split_home(path).is_some_and(|(_, rest)| fits(rest)),
            (_, Anchor::FileSystem) => {
                below(path, UNKNOWN_HOME).is_some_and(|rest| self.fits_in_own_home(rest, manner))
            }
            (_, Anchor::Project) => false,
        }
    }

    /// Whether the pattern names a home folder, and `rest` fits what follows that.
    fn fits_in_own_home(&self, rest: &str, manner: Manner) -> bool {
        let names = self.segments.iter().map_while(|segment| {
            if let Segment::Name(name) = segment { Some(format!("/{name}")) } else { None }
        });
        let start: String = names.collect();
        split_home(&start)
            .is_some_and(|(home, _)| fits(&self.segments[home.matches('/').count()..], rest, false, manner))
    }
}

/// What follows `folder` in `path`, whose globs may stand for parts of the folder's name.
fn strip_folder<'a>(path: &'a str, folder: &str, manner: Manner) -> Option<&'a str> {
    folder.split('/').filter(|name| !name.is_empty()).try_fold(path, |rest, wanted| {
        let rest = rest.trim_start_matches('/');
        let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
        name_matches(wanted, name, manner).then_some(rest)
    })
}

/// Whether `path` is, or lies in, something that the segments name.
fn fits(segments: &[Segment], path: &str, at_any_depth: bool, manner: Manner) -> bool {
    // How many segments may have been used up by the names read so far.
    let mut reached = vec![false; segments.len() + 1];
    reached[0] = true;
    let mut names = path.split('/').filter(|name| !name.is_empty());
    loop {
        (0..segments.len())
            .for_each(|at| reached[at + 1] |= reached[at] && matches!(segments[at], Segment::AnyDepth));
        let Some(name) = names.next().filter(|_| !reached[segments.len()]) else {
            return reached[segments.len()];
        };
        for at in (0..segments.len()).rev() {
            let is_any_depth = matches!(segments[at], Segment::AnyDepth);
            reached[at + 1] |= reached[at] && segments[at].matches(name, manner);
            reached[at] &= is_any_depth;
        }
        reached[0] |= at_any_depth;
    }
}

impl Segment {
    fn matches(&self, name: &str, manner: Manner) -> bool {
        match self {
            Self::AnyDepth => true,
            Self::Name(wanted) => name_matches(wanted, name, manner),
            Self::Glob(glob) if manner.reading == Reading::Any && word::is_glob(name) => {
                glob.is_match(name) || globs_overlap(glob.glob().glob(), name)
            }
            Self::Glob(glob) => {
                glob.is_match(name) || (manner.ignore_case && glob.is_match(name.to_lowercase()))
            }
        }
    }
}

fn name_matches(wanted: &str, name: &str, manner: Manner) -> bool {
    wanted == name
        || (manner.ignore_case && wanted.to_lowercase() == name.to_lowercase())
        || (manner.reading == Reading::Any && word::is_glob(name) && globs_overlap(wanted, name))
}
