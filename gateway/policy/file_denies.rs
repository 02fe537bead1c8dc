//! The denies that depend on nothing but a file's path, which a kernel can enforce too.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::action::{Action, Part, Target};
use super::path::{Place, normalise};
use super::pattern::{Anchor, FileAccess, Pattern, Reading, Subject};
use super::roots::{Roots, Start};
use super::rules::matching_pattern;
use super::{Effect, Layers, Rule};

/// The `Read` or the `Edit` patterns of one rule, as a gateway tells them to `toolgate run`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileDeny {
    pub id: String,
    patterns: Vec<Spelt>,
    exceptions: Vec<Spelt>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Spelt {
    text: String,
    /// Where a path with one slash starts.
    slash: Anchor,
}

/// A [`FileDeny`] that is ready for the paths of one place.
pub struct PlacedDeny<'a> {
    rule: Rule,
    pub access: FileAccess,
    place: &'a Place,
    roots: &'a Roots,
    part: Part,
}

/// The part of a pattern's path that has no wildcard.
pub struct LiteralStart {
    pub path: String,
    /// The pattern names just this path, with all that is below it.
    pub is_whole: bool,
    /// It is written as a folder.
    pub is_folder: bool,
    /// How many levels below the path it goes. `None` for any number.
    pub depth: Option<usize>,
}

impl FileDeny {
    pub fn all_in(policy: &Layers) -> Vec<Self> {
        let is_plain = |rule: &&Rule| {
            rule.effect >= Effect::Deny
                && !rule.observed
                && !rule.is_conditional()
                && !rule.exceptions.iter().any(Pattern::names_tool)
        };
        let rules = policy.iter().flat_map(|layer| &layer.rules).map(|rule| &**rule).filter(is_plain);
        let pairs = rules.flat_map(|rule| [FileAccess::Read, FileAccess::Edit].map(|access| (rule, access)));
        let denies = pairs.map(|(rule, access)| {
            let spelt = |patterns: &[Pattern]| {
                let own = patterns.iter().filter(|pattern| pattern.file_access() == Some(access));
                own.map(|pattern| Spelt { text: pattern.text.clone(), slash: pattern.slash() }).collect()
            };
            Self { id: rule.id.clone(), patterns: spelt(&rule.patterns), exceptions: spelt(&rule.exceptions) }
        });
        denies.filter(|deny| !deny.patterns.is_empty()).collect()
    }

    /// `None` if it is not of this version's making.
    pub fn placed<'a>(&self, place: &'a Place, roots: &'a Roots) -> Option<PlacedDeny<'a>> {
        let parsed = |spelt: &[Spelt]| {
            spelt.iter().map(|own| Pattern::parse(&own.text, &own.slash).ok()).collect::<Option<Vec<_>>>()
        };
        let rule = Rule {
            exceptions: parsed(&self.exceptions)?,
            ..Rule::plain(self.id.clone(), Effect::Deny, parsed(&self.patterns)?, String::new())
        };
        let access = rule.patterns.first()?.file_access()?;
        Some(PlacedDeny { rule, access, place, roots, part: Part::new("", Value::Null, Vec::new()) })
    }
}

impl PlacedDeny<'_> {
    pub fn id(&self) -> &str {
        &self.rule.id
    }

    /// All that it denies is at one of these, or below one.
    pub fn starts(&self) -> Vec<LiteralStart> {
        let mut starts = Vec::new();
        for pattern in &self.rule.patterns {
            let (rest, depth) = pattern.literal_start();
            let is_folder = ["/)", "/**)"].iter().any(|end| pattern.text.ends_with(end));
            // The project's top is where such a file is obeyed. Tools tell a project's kind by which other names are there.
            let at_top = self.place.root.as_ref().zip(pattern.hidden_name());
            starts.extend(at_top.map(|(project, name)| LiteralStart {
                path: normalise(&format!("{project}/{name}")),
                is_whole: true,
                is_folder,
                depth: Some(0),
            }));
            starts.extend(pattern.start_folders(self.place, self.roots).into_iter().map(|folder| {
                LiteralStart {
                    path: normalise(&format!("{folder}/{rest}")),
                    is_whole: depth == Some(0),
                    is_folder,
                    depth,
                }
            }));
        }
        starts
    }

    pub fn denies(&self, path: &str) -> bool {
        self.with_subject(path, |subject| {
            matching_pattern(&self.rule, 0..self.rule.patterns.len(), subject).is_some()
        })
    }

    /// Whether the answer for something in `folder` may be another than `is_denied`, which is that for the folder.
    pub fn may_differ_below(&self, folder: &str, is_denied: bool) -> bool {
        let goes_on =
            |patterns: &[Pattern]| patterns.iter().any(|own| own.goes_below(folder, self.place, self.roots));
        let is_matched = |subject: &Subject<'_>| {
            let from =
                |start| self.rule.patterns.iter().any(|own| own.matches_from(start, subject, Reading::Any));
            from(Start::Project) || from(Start::Known)
        };
        if is_denied || self.with_subject(folder, is_matched) {
            goes_on(&self.rule.exceptions)
        } else {
            goes_on(&self.rule.patterns)
        }
    }

    fn with_subject(&self, path: &str, test: impl FnOnce(&Subject<'_>) -> bool) -> bool {
        let file = self.place.resolve(path, Some("/"));
        let action = Action::new(if self.access == FileAccess::Read {
            Target::Read(file)
        } else {
            Target::Write(file)
        });
        test(&Subject::new(&self.part, &action, self.place).with_roots(self.roots))
    }
}
