//! The files on a local agent's disk that a glob names, for the rules that it would otherwise be guessed against.

use std::fs;

use crate::policy::Layers;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::{FilePath, normalise};
use crate::policy::wildcard::globs_overlap;
use crate::policy::word::{self, ANY_TEXT};

/// For one glob. Past it, the glob is judged as if the disk were not known.
const MAX_ENTRIES: usize = 4096;
const FOLDER_WORK: usize = 128 * STEP;

/// Gives a glob that is read the names of those of its files that a rule for every folder may be about.
pub(super) fn add_matches(file: &mut FilePath, policy: &Layers, budget: &Budget) -> Result<(), OverBudget> {
    let wide = || policy.iter().flat_map(|layer| layer.wide_reads());
    let (folder, rest) = file.split_literal();
    // In some shells, `**` crosses folders.
    let is_plain = || !word::is_computed(rest) && !rest.contains(&format!("{ANY_TEXT}{ANY_TEXT}"));
    if !word::is_glob(rest) || !is_plain() || wide().next().is_none() {
        return Ok(());
    }
    let (mut paths, mut entries, mut is_whole) = (vec![folder.to_owned()], 0, true);
    for glob in rest.split('/').filter(|name| !name.is_empty()) {
        let mut found = Vec::new();
        for folder in &paths {
            budget.spend(FOLDER_WORK + 8 * (folder.len() + glob.len()))?;
            if !word::is_glob(glob) {
                let path = format!("{folder}/{glob}");
                found.extend(fs::symlink_metadata(&path).is_ok().then_some(path));
                continue;
            }
            let listed = fs::read_dir(format!("{folder}/")).into_iter().flatten().flatten();
            for entry in listed.take(MAX_ENTRIES - entries) {
                let name = entry.file_name().to_string_lossy().into_owned();
                budget.spend(8 * STEP + folder.len() + 4 * name.len() * glob.len())?;
                found.extend(globs_overlap(&name, glob).then(|| format!("{folder}/{name}")));
                entries += 1;
            }
            is_whole &= entries < MAX_ENTRIES;
        }
        paths = found;
    }
    let (start, patterns) = (folder.len(), wide().count());
    // Files that are not there yet may be made by the same script.
    file.is_listed = is_whole && !paths.is_empty();
    for path in paths {
        budget.spend(patterns * (2 * STEP + 8 * path.len()))?;
        if wide().any(|pattern| path[start..].split('/').any(|name| pattern.has_wide_name(name))) {
            budget.keep(2 * STEP + path.len())?;
            file.other_names.push(normalise(&path));
        }
    }
    Ok(())
}
