//! The written files as one call sees them: the earlier calls' changes, and then its own.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::change::{Change, Operation, Version};
use super::versions::{Timeline, Versions};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::below;
use crate::policy::wildcard::wildcard_matches;
use crate::policy::word::{ANY_CHAR, ANY_TEXT, COMPUTED, SPLITS, is_computed};

/// How many of the latest folders that scripts have ended in may be the one that the next starts in.
const MAX_ENTERED: usize = 4;

#[derive(Default)]
pub struct WrittenFiles<'a> {
    earlier: &'a [Change],
    /// The one that the agent has named.
    directory: Option<&'a str>,
    own: RefCell<Vec<Change>>,
    /// What `earlier` comes to for each file that has been asked for.
    asked: RefCell<BTreeMap<String, Vec<Version>>>,
    has_asked_for_origins: Cell<bool>,
}

/// One version of a file that earlier calls wrote and that a call's verdict depends on.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FollowedFile {
    pub path: String,
    pub text: std::sync::Arc<str>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

impl<'a> WrittenFiles<'a> {
    pub fn new(earlier: &'a [Change], directory: Option<&'a str>) -> Self {
        Self { earlier, directory, ..Self::default() }
    }

    pub fn versions(&self, path: &str, budget: &Budget) -> Versions {
        let before = |path: &str| self.earlier_versions(path, budget);
        let timeline = Timeline { changes: &self.own.borrow(), before: &before, budget };
        match timeline.versions(path)? {
            none if none.is_empty() && self.directory.is_none() => {
                self.same_from_any_folder(path, budget)?.map_or(Ok(none), |other| timeline.versions(&other))
            }
            versions => Ok(versions),
        }
    }

    /// What `ask` asks for matters only after outside content, so it alone does not have earlier calls looked up.
    /// Else every `cargo test` would pay for that.
    pub fn for_origins<T>(&self, ask: impl FnOnce() -> T) -> T {
        self.has_asked_for_origins.set(true);
        let before = self.earlier.is_empty().then(|| self.asked.take());
        let found = ask();
        before.into_iter().for_each(|before| drop(self.asked.replace(before)));
        found
    }

    /// Whether [`Self::for_origins`] could find anything. Most calls have written nothing, and know of no earlier writes.
    pub fn has_origins(&self) -> bool {
        self.has_asked_for_origins.set(true);
        !self.earlier.is_empty() || self.count() > 0
    }

    /// The folder that the latest script to change folders ended in, if that is below the agent's own. Agents leave any other.
    pub fn entered_below(&self, budget: &Budget) -> Result<Option<&'a str>, OverBudget> {
        self.has_asked_for_origins.set(true);
        budget.spend(4 * self.earlier.len())?;
        let latest = self.earlier.iter().rfind(|change| change.operation == Operation::Enter);
        let is_below = |path: &&str| self.directory.is_some_and(|own| below(path, own).is_some());
        Ok(latest.map(|change| change.path.as_str()).filter(is_below))
    }

    pub fn has_asked_for_origins(&self) -> bool {
        self.has_asked_for_origins.get()
    }

    /// With no known folder, a relative path is the whole one that ends with it. Of several, the nearest in length counts.
    fn same_from_any_folder(&self, path: &str, budget: &Budget) -> Result<Option<String>, OverBudget> {
        let own = self.own.borrow();
        budget.spend((self.earlier.len() + own.len()) * (16 + path.len()))?;
        let is_end_of = |whole: &str, relative: &str| {
            whole.starts_with('/') && whole.strip_suffix(relative).is_some_and(|folder| folder.ends_with('/'))
        };
        let paths = self.earlier.iter().chain(&*own).map(|change| &change.path);
        let same = paths.filter(|other| is_end_of(other, path) || is_end_of(path, other));
        Ok(same.min_by_key(|other| other.len().abs_diff(path.len())).cloned())
    }

    /// The written files that a shell's glob may name. An unknown value in it stands for any number of folders.
    pub fn named_by(&self, glob: &str, budget: &Budget) -> Result<BTreeSet<String>, OverBudget> {
        self.asked.borrow_mut().entry(glob.to_owned()).or_default();
        let (own, pattern) = (self.own.borrow(), glob.replace([ANY_TEXT, ANY_CHAR, COMPUTED, SPLITS], "*"));
        let depth = (!is_computed(glob)).then(|| glob.matches('/').count());
        let mut named = BTreeSet::new();
        for Change { path, .. } in self.earlier.iter().chain(&*own) {
            budget.spend(STEP + 2 * (path.len() + pattern.len()))?;
            if wildcard_matches(&pattern, path)
                && depth.is_none_or(|depth| path.matches('/').count() == depth)
            {
                budget.keep(STEP + path.len())?;
                named.insert(path.clone());
            }
        }
        Ok(named)
    }

    /// The path, and those of the written files that differ from it only in letter case.
    pub fn spellings_of(&self, path: String, budget: &Budget) -> Result<BTreeSet<String>, OverBudget> {
        let (own, mut spellings) = (self.own.borrow(), BTreeSet::new());
        budget.spend((self.earlier.len() + own.len()) * (8 + path.len()))?;
        let paths = self.earlier.iter().chain(&*own).map(|change| &change.path);
        spellings.extend(paths.filter(|other| other.eq_ignore_ascii_case(&path) && **other != path).cloned());
        spellings.insert(path);
        Ok(spellings)
    }

    pub fn add(&self, change: Change, budget: &Budget) -> Result<(), OverBudget> {
        budget.keep(change.bytes())?;
        self.own.borrow_mut().push(change);
        Ok(())
    }

    /// How many changes the call has made so far.
    pub fn count(&self) -> usize {
        self.own.borrow().len()
    }

    /// The call's changes from `start` on may not have happened.
    pub fn doubt_from(&self, start: usize, budget: &Budget) -> Result<(), OverBudget> {
        budget.spend(4 * self.count().saturating_sub(start))?;
        self.own.borrow_mut().iter_mut().skip(start).for_each(|change| change.is_certain = false);
        Ok(())
    }

    pub fn forget_from(&self, start: usize) {
        self.own.borrow_mut().truncate(start);
    }

    /// The call's own changes, and the files of earlier calls that it has used. `None` if it asked for none.
    pub fn finish(self) -> (Vec<Change>, Option<Vec<FollowedFile>>) {
        let asked = self.asked.into_inner();
        let followed = asked.iter().flat_map(|(path, versions)| {
            versions.iter().map(|own| FollowedFile {
                path: path.clone(),
                text: own.text.clone(),
                partial: own.is_partial,
            })
        });
        (self.own.into_inner(), (!asked.is_empty()).then(|| followed.collect()))
    }

    fn earlier_versions(&self, path: &str, budget: &Budget) -> Versions {
        budget.spend(2 * (STEP + path.len()))?;
        if let Some(versions) = self.asked.borrow().get(path) {
            budget.spend(STEP * versions.len())?;
            return Ok(versions.clone());
        }
        let timeline = Timeline { changes: self.earlier, before: &|_| Ok(Vec::new()), budget };
        let mut versions = timeline.versions(path)?;
        if versions.is_empty() {
            for other in self.other_meanings(path) {
                versions.extend(timeline.versions(&other)?);
            }
        }
        // They are copied into the log.
        budget.keep(
            2 * STEP + versions.iter().map(|own| STEP + path.len() + 3 * own.text.len()).sum::<usize>(),
        )?;
        self.asked.borrow_mut().insert(path.to_owned(), versions.clone());
        Ok(versions)
    }

    /// An agent's shell may have stayed in a folder that it entered, when this path or the written one was relative.
    fn other_meanings(&self, path: &str) -> BTreeSet<String> {
        let Some(directory) = self.directory else { return BTreeSet::new() };
        let entered = self.earlier.iter().rev().filter(|change| change.operation == Operation::Enter);
        let moved = |from: &str, to: &str| Some(format!("{to}/{}", below(path, from)?));
        let latest = entered.take(MAX_ENTERED).enumerate();
        latest
            .flat_map(|(age, folder)| {
                [moved(directory, &folder.path).filter(|_| age == 0), moved(&folder.path, directory)]
            })
            .flatten()
            .collect()
    }
}

impl FollowedFile {
    /// The change that gives a file this version.
    pub fn into_change(self) -> Change {
        Change::possible(self.path, Operation::Put(Version { text: self.text, is_partial: self.partial }))
    }
}
