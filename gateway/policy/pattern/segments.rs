//! Holding the names of a path against the segments of a file pattern.

use globset::{GlobBuilder, GlobMatcher};

use super::aim;
use super::reading::Reading;
use crate::policy::wildcard::{globs_overlap, wildcard_matches};
use crate::policy::word::{self, ANY_TEXT};

#[derive(Clone, Debug)]
pub(super) enum Segment {
    AnyDepth,
    Name(String),
    /// The glob with `*` and `?` alone, and a matcher if that says less than the glob did.
    Glob(String, Option<[GlobMatcher; 2]>),
}

#[derive(Clone, Copy)]
pub(super) struct MatchOptions {
    pub reading: Reading,
    pub ignore_case: bool,
    /// The segment that names files in every folder, which a glob has to aim at.
    pub wide: Option<usize>,
    /// The disk has told which files a glob names.
    pub is_listed: bool,
}

/// How a path lies to what a pattern names.
#[derive(Clone, Copy, Default)]
pub(super) struct Fit {
    pub is_it: bool,
    pub is_inside: bool,
    /// The path is a folder that holds it, at a depth that the pattern tells.
    pub holds_it: bool,
    /// The same, for the folder where the pattern starts, or one above that.
    pub holds_start: bool,
    /// The pattern tells apart what is below the path.
    pub goes_on: bool,
}

impl Fit {
    pub fn is_any(self) -> bool {
        self.is_it || self.is_inside || self.holds_it || self.holds_start
    }

    pub fn add(&mut self, other: Self) {
        self.is_it |= other.is_it;
        self.is_inside |= other.is_inside;
        self.holds_it |= other.holds_it;
        self.holds_start |= other.holds_start;
        self.goes_on |= other.goes_on;
    }
}

/// What follows `folder` in `path`, whose globs may stand for parts of the folder's name. The error
/// tells whether `path` is above the folder.
pub(super) fn strip_folder<'a>(path: &'a str, folder: &str, options: MatchOptions) -> Result<&'a str, bool> {
    folder.split('/').filter(|name| !name.is_empty()).try_fold(path, |rest, wanted| {
        let rest = rest.trim_start_matches('/');
        let (name, rest) = rest.split_once('/').unwrap_or((rest, ""));
        if name_matches(wanted, name, options) { Ok(rest) } else { Err(name.is_empty()) }
    })
}

/// Whether the segments name something at a depth that they tell.
pub(super) fn is_bounded(segments: &[Segment]) -> bool {
    !segments.iter().rev().skip(1).any(|segment| matches!(segment, Segment::AnyDepth))
}

/// Without the `**` at their end, which adds nothing to a folder.
pub(super) fn named_length(segments: &[Segment]) -> usize {
    segments.iter().rposition(|segment| !matches!(segment, Segment::AnyDepth)).map_or(0, |last| last + 1)
}

pub(super) fn fit_below(segments: &[Segment], path: &str, at_any_depth: bool, options: MatchOptions) -> Fit {
    let is_any_depth = |at: usize| matches!(segments.get(at), Some(Segment::AnyDepth));
    let skip_empty = |reached: u64| {
        (0..segments.len())
            .fold(reached, |all, at| all | u64::from(is_any_depth(at) && all >> at & 1 == 1) << (at + 1))
    };
    let (end, is_loose) = (1_u64 << segments.len(), at_any_depth || is_any_depth(0));
    // How many segments the names so far may have used up, and of those, with the last name on a segment of its own.
    let (mut reached, mut by_last_name, mut is_inside) = (skip_empty(1), 0_u64, false);
    let mut names = path.split('/').filter(|name| !name.is_empty()).peekable();
    let is_start = names.peek().is_none();
    while let Some(name) = names.next() {
        is_inside |= reached & end != 0;
        let is_folder = names.peek().is_some();
        let mut staying = u64::from(at_any_depth);
        by_last_name = 0;
        for (at, segment) in segments.iter().enumerate().filter(|(at, _)| reached >> at & 1 == 1) {
            // In `*/README`, the folder is hardly what `*.pem` or `secret` at any depth is for.
            let is_far_fetched = is_loose
                && is_folder
                && at + 1 == segments.len()
                && word::is_glob(name)
                && (matches!(segment, Segment::Glob(..)) || name.trim_matches(ANY_TEXT).is_empty());
            let is_far_fetched = is_far_fetched
                || (options.wide == Some(at)
                    && word::is_glob(name)
                    && !is_aimed(&segments[at..], name, options));
            match segment {
                Segment::AnyDepth => staying |= 1 << at,
                _ if !is_far_fetched && segment.matches(name, options) => by_last_name |= 2 << at,
                _ => {}
            }
        }
        reached = skip_empty(staying | by_last_name);
    }
    let last_is_vague = is_loose && path.rsplit('/').next().is_some_and(word::is_glob);
    let holds_it = !last_is_vague
        && (1..segments.len()).any(|at| by_last_name >> at & 1 == 1 && is_bounded(&segments[at..]));
    let goes_on = (0..named_length(segments)).any(|at| reached >> at & 1 == 1)
        || (reached & end != 0 && matches!(segments.last(), Some(Segment::Glob(..))));
    Fit {
        is_it: reached & end != 0,
        is_inside,
        holds_it,
        goes_on,
        holds_start: is_start && is_bounded(segments),
    }
}

/// Whether a glob is meant for the first of `segments`, which stands for names in every folder.
fn is_aimed(segments: &[Segment], glob: &str, options: MatchOptions) -> bool {
    match segments {
        _ if !aim::is_bare(glob) => {
            matches!(segments[0], Segment::Name(_)) || aim::spells_part_of(segments[0].text(), glob)
        }
        // As in `**/secrets/**`, where the name is a folder's.
        [_, Segment::AnyDepth] => false,
        _ => !options.is_listed,
    }
}

impl Segment {
    pub fn new(name: &str) -> Result<Self, globset::Error> {
        if name == "**" {
            return Ok(Self::AnyDepth);
        }
        if !name.contains(['?', '[', '{', '\\']) {
            return Ok(if name.contains('*') {
                Self::Glob(name.to_owned(), None)
            } else {
                Self::Name(name.to_owned())
            });
        }
        let matcher = |ignore_case| {
            GlobBuilder::new(name).case_insensitive(ignore_case).build().map(|glob| glob.compile_matcher())
        };
        let (mut simple, mut letters, mut depth) = (String::new(), name.chars(), 0_usize);
        while let Some(letter) = letters.next() {
            let plain = match letter {
                '\\' => letters.next(),
                '[' => letters.by_ref().skip(1).find(|letter| *letter == ']').map(|_| '?'),
                '{' => {
                    depth += 1;
                    None
                }
                '}' if depth > 0 => {
                    depth -= 1;
                    Some('*')
                }
                other => Some(other),
            };
            simple.extend(plain.filter(|_| depth == 0));
        }
        Ok(Self::Glob(simple, Some([matcher(false)?, matcher(true)?])))
    }

    pub fn text(&self) -> &str {
        match self {
            Self::AnyDepth => "",
            Self::Name(text) | Self::Glob(text, _) => text,
        }
    }

    pub fn matches(&self, name: &str, options: MatchOptions) -> bool {
        match self {
            Self::AnyDepth => true,
            Self::Name(wanted) => name_matches(wanted, name, options),
            Self::Glob(glob, _) if options.reading == Reading::Any && word::is_glob(name) => {
                globs_overlap(glob, name)
            }
            Self::Glob(_, Some(matchers)) => matchers[usize::from(options.ignore_case)].is_match(name),
            Self::Glob(glob, None) if options.ignore_case => {
                wildcard_matches(&glob.to_lowercase(), &name.to_lowercase())
            }
            Self::Glob(glob, None) => wildcard_matches(glob, name),
        }
    }
}

fn name_matches(wanted: &str, name: &str, options: MatchOptions) -> bool {
    wanted == name
        || (options.ignore_case && wanted.to_lowercase() == name.to_lowercase())
        || (options.reading == Reading::Any && word::is_glob(name) && globs_overlap(wanted, name))
}
