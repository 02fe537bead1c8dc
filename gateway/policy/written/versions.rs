//! Working out what one file may hold from a list of changes.

use super::change::{Change, Operation, Version};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::below;

/// Copies of copies.
const MAX_DEPTH: usize = 64;
/// Past this, a change that may not have happened adds one version, and no longer doubles them.
const MAX_DOUBLED: usize = 16;

pub(super) type Versions = Result<Vec<Version>, OverBudget>;

pub(super) struct Timeline<'a> {
    pub changes: &'a [Change],
    /// What a file held before the first of them.
    pub before: &'a dyn Fn(&str) -> Versions,
    pub budget: &'a Budget,
}

impl Timeline<'_> {
    pub fn versions(&self, path: &str) -> Versions {
        self.versions_at(path, self.changes.len(), 0)
    }

    /// After the changes before `end`.
    fn versions_at(&self, path: &str, end: usize, depth: usize) -> Versions {
        self.budget.spend(if depth == MAX_DEPTH { usize::MAX } else { STEP + 8 * end })?;
        let changes = &self.changes[..end];
        let is_fresh_start = |change: &Change| {
            change.is_certain
                && matches!(change.operation, Operation::Put(_) | Operation::Delete)
                && change.path == path
        };
        let start = changes.iter().rposition(is_fresh_start);
        let mut versions = if start.is_some() { Vec::new() } else { (self.before)(path)? };
        for (at, change) in changes.iter().enumerate().skip(start.unwrap_or_default()) {
            let Some(inner) = below(path, &change.path) else { continue };
            let source = |from: &str, end: usize| {
                let from = if inner.is_empty() { from.to_owned() } else { format!("{from}/{inner}") };
                self.versions_at(&from, end, depth + 1)
            };
            let after = match &change.operation {
                Operation::Copy(from) => source(from, at)?,
                // Only the file that is asked for is followed to its end, so links cannot lead in a circle.
                Operation::Link(to) => source(to, if depth == 0 { end } else { at })?,
                Operation::Delete if change.is_certain => {
                    versions.clear();
                    continue;
                }
                Operation::Delete | Operation::Enter => continue,
                _ if !inner.is_empty() => continue,
                Operation::Put(version) => vec![version.clone()],
                Operation::Append(text) => self.appended(&versions, text)?,
                Operation::Replace { old, new, is_everywhere } => {
                    self.replaced(&versions, old, new, *is_everywhere)?
                }
            };
            // A folder is copied into one that exists, and in the place of one that does not.
            if change.is_certain && inner.is_empty() && !after.is_empty() {
                versions.clear();
            }
            let is_derived = matches!(change.operation, Operation::Append(_) | Operation::Replace { .. });
            let left_out =
                if is_derived && versions.len() >= MAX_DOUBLED { after.len().saturating_sub(1) } else { 0 };
            for version in after.into_iter().skip(left_out) {
                let alike = versions.iter().filter(|own| own.text.len() == version.text.len()).count();
                self.budget.spend(STEP + 4 * versions.len() + alike * version.text.len() / 8)?;
                if !versions.contains(&version) {
                    versions.push(version);
                }
            }
        }
        Ok(versions)
    }

    fn appended(&self, versions: &[Version], end: &str) -> Versions {
        if versions.is_empty() {
            self.charge_text(end.len())?;
            return Ok(vec![Version::partial(end)]);
        }
        let join = |start: &Version| {
            self.charge_text(start.text.len() + end.len())?;
            Ok(Version { text: [&start.text, end].concat().into(), is_partial: start.is_partial })
        };
        versions.iter().map(join).collect()
    }

    /// Where `old` is in no version, somebody else has written it, and `new` is all that is known of the result.
    fn replaced(&self, versions: &[Version], old: &str, new: &str, is_everywhere: bool) -> Versions {
        let (mut after, mut is_found) = (Vec::new(), false);
        for version in versions {
            self.budget.spend(STEP + 2 * version.text.len())?;
            let count = if old.is_empty() { 0 } else { version.text.matches(old).count() };
            // Which of several places is meant cannot be told.
            after.extend((count == 0 || (count > 1 && !is_everywhere)).then(|| version.clone()));
            if count > 0 {
                self.charge_text(version.text.len().saturating_add(count.saturating_mul(new.len())))?;
                after.push(Version { text: version.text.replace(old, new).into(), ..version.clone() });
                is_found = true;
            }
        }
        after.extend((!is_found).then(|| Version::partial(new)));
        Ok(after)
    }

    /// Each text replaces the one that it is made from, so a long run of edits does not add up to much memory.
    fn charge_text(&self, bytes: usize) -> Result<(), OverBudget> {
        drop(self.budget.reserve(bytes.saturating_mul(2 * MAX_DOUBLED))?);
        self.budget.spend(STEP + 4 * bytes)
    }
}
