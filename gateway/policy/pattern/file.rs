//! `Read(…)`, `Edit(…)` and `Delete(…)` patterns, which follow gitignore's globs.

use serde::{Deserialize, Serialize};

use super::error::PatternError;
use super::reading::Reading;
use super::segments::{Fit, MatchOptions, Segment, fit_below, is_bounded, named_length, strip_folder};
use crate::policy::path::{Extent, FilePath, Place, UNKNOWN_HOME, below, split_home};
use crate::policy::roots::{Roots, Start};
use crate::policy::word::{self, ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS};

/// The segments that a path has used up are the bits of a `u64`.
const MAX_SEGMENTS: usize = 60;
/// A name that only a wildcard matches.
const ANY_NAME: &str = "\u{fffd}\u{fffd}\u{fffd}";

#[derive(Clone, Debug)]
pub(super) struct FilePattern {
    pub anchor: Anchor,
    segments: Vec<Segment>,
    /// For a `Read`, the segment that names files in every folder.
    wide: Option<usize>,
}

/// Where a call is made, and which of its roots stand for the project.
#[derive(Clone, Copy)]
pub(super) struct Origin<'a> {
    pub place: &'a Place,
    pub roots: &'a Roots,
    pub start: Start,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Anchor {
    FileSystem,
    Home,
    Project,
    /// The project of a settings file. For a conversation that is elsewhere, that one's project too.
    Folder(String),
    /// This folder alone.
    Fixed(String),
}

impl Anchor {
    pub fn folders<'a>(&'a self, place: &'a Place, reading: Reading) -> [Option<&'a str>; 2] {
        let root = place.root.as_deref();
        match self {
            Self::FileSystem => [Some("/"), None],
            Self::Home => {
                let other = place
                    .local_home
                    .as_deref()
                    .filter(|home| reading == Reading::Any && *home != place.home());
                [Some(place.home()), other]
            }
            Self::Project => [root, None],
            Self::Fixed(folder) => [Some(folder), None],
            Self::Folder(folder) => [Some(folder), root.filter(|root| below(root, folder).is_none())],
        }
    }

    /// Whether its patterns hold from the folders of `start` too.
    pub fn moves_to(&self, start: Start, place: &Place) -> bool {
        match self {
            Self::Project => true,
            // A conversation inside the folder leaves nothing to guess.
            Self::Folder(_) => start != Start::Guessed || self.folders(place, Reading::Any)[1].is_some(),
            Self::FileSystem | Self::Home | Self::Fixed(_) => false,
        }
    }
}

impl FilePattern {
    pub fn new(specifier: &str, slash: &Anchor) -> Result<Self, PatternError> {
        let on_drive =
            matches!(specifier.as_bytes(), [letter, b':', b'/' | b'\\', ..] if letter.is_ascii_alphabetic());
        if on_drive {
            return Self::new(&format!("/{}", Place::default().file(specifier).text), slash);
        }
        let in_home = ["~", "$HOME"].into_iter().find_map(|home| specifier.strip_prefix(home));
        let (anchor, rest) = match in_home.filter(|rest| rest.is_empty() || rest.starts_with('/')) {
            Some(rest) => (Anchor::Home, rest),
            None if specifier.starts_with("//") => (Anchor::FileSystem, specifier),
            None if specifier.starts_with('/') => (slash.clone(), specifier),
            None => (Anchor::Project, specifier),
        };
        let is_bare_name =
            !matches!(rest.trim_end_matches('/'), "" | ".") && !rest.trim_end_matches('/').contains('/');
        let names = is_bare_name
            .then_some("**")
            .into_iter()
            .chain(rest.split('/').filter(|name| !matches!(*name, "" | ".")));
        let segments: Vec<_> = names.map(Segment::new).collect::<Result<_, _>>()?;
        if segments.len() > MAX_SEGMENTS {
            Err(PatternError::TooDeep)
        } else {
            Ok(Self { anchor, segments, wide: None })
        }
    }

    pub fn for_reading(self) -> Self {
        let first = self.segments.iter().position(|segment| !matches!(segment, Segment::AnyDepth));
        // A glob names a hidden file only by spelling its dot, which is aim enough.
        let is_wide = |at: &usize| {
            let text = self.segments[*at].text();
            *at > 0 && !text.starts_with('.') && text.contains(char::is_alphanumeric)
        };
        Self { wide: first.filter(is_wide), ..self }
    }

    pub fn is_wide(&self) -> bool {
        self.wide.is_some()
    }

    pub fn has_wide_name(&self, name: &str) -> bool {
        let options =
            MatchOptions { reading: Reading::AsWritten, ignore_case: true, wide: None, is_listed: false };
        self.wide.is_some_and(|at| self.segments[at].matches(name, options))
    }

    fn options(&self, path: &FilePath, reading: Reading) -> MatchOptions {
        let wide = self.wide.filter(|_| reading == Reading::Any);
        MatchOptions { reading, ignore_case: path.ignore_case, wide, is_listed: path.is_listed }
    }

    /// An allow has to hold for a link and its target alike. For a deny, either is enough.
    pub fn matches(&self, path: &FilePath, origin: Origin<'_>, reading: Reading) -> bool {
        let (options, place) = (self.options(path, reading), origin.place);
        if reading != Reading::Any {
            let ends_in_glob = matches!(self.segments.last(), Some(Segment::Glob(..)));
            return std::iter::once(&path.text).chain(&path.target).all(|name| {
                let is_told =
                    !word::is_computed(name) || (reading == Reading::Excepted && !name.contains(".."));
                let fit = self.fit(name, origin, options);
                is_told && (fit.is_it || (fit.is_inside && !ends_in_glob))
            });
        }
        path.names().any(|name| {
            let fit = self.fit(name, origin, options);
            // A search of the whole project is everyday work.
            let holds_project = || place.root.as_ref().is_some_and(|root| below(root, name).is_some());
            fit.is_it
                || fit.is_inside
                || match path.extent {
                    Extent::Untouched => false,
                    Extent::Searched => fit.holds_it && !holds_project(),
                    Extent::Taken | Extent::Deleted => fit.holds_it || fit.holds_start,
                }
        })
    }

    /// Whether deleting `path` takes away what the pattern names, or all that is in it.
    pub fn is_deleted_with(&self, path: &FilePath, origin: Origin<'_>, reading: Reading) -> bool {
        if reading != Reading::Any {
            return self.matches(path, origin, reading);
        }
        let is_anywhere = matches!(self.segments.first(), Some(Segment::AnyDepth));
        let folder_of = |name| {
            str::strip_suffix(str::trim_end_matches(name, ANY_TEXT), '/').filter(|_| name.ends_with(ANY_TEXT))
        };
        // With no folder known, a relative path is all that can be said of the project's files.
        let is_unplaced = self.anchor == Anchor::Project && origin.place.root.is_none();
        if is_unplaced && origin.start == Start::Project && !is_anywhere {
            let takes_project = |name: &str| {
                let folder = name.trim_end_matches(ANY_TEXT);
                let takes_contents = folder.is_empty() || folder.ends_with('/');
                (folder.len() == name.len() || (takes_contents && self.segments.is_empty()))
                    && !name.starts_with('/')
                    && folder.split('/').all(|name| matches!(name, "" | ".."))
            };
            if path.names().any(takes_project) {
                return is_bounded(&self.segments);
            }
            if self.segments.is_empty() {
                return false;
            }
        }
        let names = path
            .names()
            .filter(|name| name.starts_with('/') || is_anywhere || (is_unplaced && !word::is_computed(name)));
        names.flat_map(|name| [Some(name), folder_of(name)]).flatten().any(|name| {
            let fit = self.fit(if name.is_empty() { "/" } else { name }, origin, self.options(path, reading));
            fit.is_it || fit.holds_it || fit.holds_start
        })
    }

    pub fn literal_path(&self) -> (&Anchor, String) {
        let segments = self.segments.iter().skip_while(|segment| matches!(segment, Segment::AnyDepth));
        let names = segments.map_while(|segment| {
            if let Segment::Name(name) = segment { Some(format!("/{name}")) } else { None }
        });
        (&self.anchor, names.collect())
    }

    /// The names before its first wildcard, and how many levels follow those, unless any number may.
    pub fn literal_start(&self) -> (String, Option<usize>) {
        let named = &self.segments[..named_length(&self.segments)];
        let literal = named.iter().take_while(|segment| matches!(segment, Segment::Name(_))).count();
        let names: Vec<_> = named[..literal].iter().map(Segment::text).collect();
        (names.join("/"), is_bounded(named).then_some(named.len() - literal))
    }

    /// The name, if it is for one hidden name at any depth, as `.env` is.
    pub fn hidden_name(&self) -> Option<&str> {
        match &self.segments[..named_length(&self.segments)] {
            [Segment::AnyDepth, Segment::Name(name)] if name.starts_with('.') => Some(name),
            _ => None,
        }
    }

    /// Whether it tells apart what is below `folder`, when it starts at `start`.
    pub fn goes_below(&self, start: &str, folder: &str) -> bool {
        self.fit_from(start, folder, self.options(&FilePath::default(), Reading::AsWritten)).goes_on
    }

    /// Text that any path has which is, or lies in, what the pattern names.
    pub fn needles(&self) -> Vec<&str> {
        let skipped = self.own_home().map_or(0, |home| home.matches('/').count());
        self.segments[skipped..].iter().flat_map(|segment| segment.text().split(['*', '?'])).collect()
    }

    /// What the folders that hold it may be called, or `None` if a glob stands for one.
    pub fn holders(&self) -> Option<Vec<&str>> {
        let folders = self.segments.split_last().map_or(&[][..], |(_, folders)| folders);
        let folders = folders.iter().filter(|segment| !matches!(segment, Segment::AnyDepth));
        folders
            .map(|segment| if let Segment::Name(name) = segment { Some(name.as_str()) } else { None })
            .collect()
    }

    /// A path that stands for all that the pattern names.
    pub fn sample(&self, place: &Place) -> String {
        let start =
            self.anchor.folders(place, Reading::AsWritten)[0].unwrap_or_default().trim_end_matches('/');
        let name = |segment: &Segment| match segment {
            Segment::AnyDepth => "/…/…".to_owned(),
            _ => format!("/{}", segment.text().replace(['*', '?'], "…")),
        };
        self.segments.iter().map(name).fold(start.to_owned(), |path, name| path + &name)
    }

    fn fit(&self, path: &str, origin: Origin<'_>, options: MatchOptions) -> Fit {
        let is_literal = |letter: char| !matches!(letter, COMPUTED | SPLITS | ANY_TEXT | ANY_CHAR | '/');
        if path.is_empty() || (word::is_computed(path) && !path.contains(is_literal)) {
            return Fit::default();
        }
        if origin.start != Start::Project {
            return self.fit_from_roots(path, origin, options);
        }
        let (mut fit, place) = (Fit::default(), origin.place);
        let folders = self.anchor.folders(place, options.reading);
        let any_home =
            split_home(path).filter(|_| options.reading == Reading::Any && self.anchor == Anchor::Home);
        for folder in folders
            .into_iter()
            .chain([any_home.map(|(home, _)| home)])
            .flatten()
            .filter(|_| path.starts_with('/'))
        {
            fit.add(self.fit_from(folder, path, options));
        }
        if options.reading == Reading::Excepted
            && !path.starts_with('/')
            && matches!(self.segments[..], [Segment::AnyDepth, _, ..])
        {
            fit.add(fit_below(&self.segments, path, true, options));
        }
        if options.reading == Reading::Any {
            // Wildcards alone say nothing of a path whose start is computed.
            let says_something =
                !word::is_computed(path) || self.needles().iter().any(|text| !text.is_empty());
            if (folders[0].is_none() || !path.starts_with('/')) && says_something {
                fit.add(Fit { holds_start: false, ..fit_below(&self.segments, path, true, options) });
            }
            if let Some((home, rest)) = self.own_home().zip(below(path, UNKNOWN_HOME)) {
                fit.add(fit_below(&self.segments[home.matches('/').count()..], rest, false, options));
            }
        }
        fit
    }

    fn fit_from_roots(
        &self,
        path: &str,
        Origin { place, roots, start }: Origin<'_>,
        options: MatchOptions,
    ) -> Fit {
        let mut fit = Fit::default();
        let covers_directory = |root: &str| {
            place.cwd.as_ref().and_then(|cwd| below(cwd, root)).is_some_and(|rest| {
                let own = fit_below(&self.segments, &format!("{rest}/{ANY_NAME}"), false, options);
                own.is_it || own.is_inside
            })
        };
        for root in roots.at(start, place.root.as_deref()).filter(|_| path.starts_with('/')) {
            let own = self.fit_from(root, path, options);
            let counts = match start {
                Start::Guessed => own.is_any() && !covers_directory(root),
                // Scripts clear the way for a worktree, and remove it when they are done.
                Start::Added => strip_folder(path, root, options).is_ok_and(|rest| !rest.is_empty()),
                _ => true,
            };
            if counts {
                fit.add(own);
            }
        }
        fit
    }

    fn fit_from(&self, folder: &str, path: &str, options: MatchOptions) -> Fit {
        match strip_folder(path, folder, options) {
            Ok(rest) => fit_below(&self.segments, rest, false, options),
            Err(is_above) => Fit {
                holds_start: is_above && is_bounded(&self.segments),
                goes_on: is_above,
                ..Fit::default()
            },
        }
    }

    /// The home folder that the pattern spells out, as in `//home/dev/.ssh`.
    fn own_home(&self) -> Option<String> {
        let is_spelt =
            self.anchor == Anchor::FileSystem && matches!(self.segments.first(), Some(Segment::Name(_)));
        let start = is_spelt.then(|| self.literal_path().1)?;
        split_home(&start).map(|(home, _)| home.to_owned())
    }
}
