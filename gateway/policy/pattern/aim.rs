//! Whether a shell's glob aims at the names that a rule's glob is for.
//!
//! Nearly any two globs have a name in common: `*.rs` and `*secret*` have `secret.rs`. Under a rule for every folder,
//! that alone would stop most globs.

use crate::policy::word::{ANY_CHAR, ANY_TEXT};

const SEPARATORS: [char; 3] = ['.', '_', '-'];

/// Whether the shell's glob spells none of a name's letters, as with `*` and `*.*`.
pub(super) fn is_bare(shell: &str) -> bool {
    shell.chars().all(|letter| matches!(letter, ANY_TEXT | ANY_CHAR | '.'))
}

/// Whether the shell's glob spells a part of what the rule's spells, at a place where a wildcard could go on with the rest.
pub(super) fn spells_part_of(rule: &str, shell: &str) -> bool {
    let (rule, shell) = (rule.to_lowercase(), shell.to_lowercase());
    let runs: Vec<_> = shell.split([ANY_TEXT, ANY_CHAR]).collect();
    let mut pieces = rule.split(['*', '?']).filter(|piece| !piece.is_empty());
    pieces.any(|piece| {
        let is_word = !piece.trim_matches(SEPARATORS).is_empty();
        // In `server.*`, the wildcard stands for just the extension.
        let is_any_extension =
            matches!(runs[..], [stem, ""] if stem.ends_with('.')) && piece.starts_with('.');
        is_any_extension
            || runs.iter().enumerate().any(|(at, run)| {
                let (follows_wildcard, precedes_wildcard) = (at > 0, at + 1 < runs.len());
                let is_telling =
                    |part: &&str| part.len() <= piece.len() && !part.trim_matches(SEPARATORS).is_empty();
                let cuts = || run.match_indices(SEPARATORS).flat_map(|(cut, _)| [cut, cut + 1]);
                let mut heads = cuts().chain([run.len()]).map(|cut| &run[..cut]).filter(is_telling);
                let mut tails = cuts().chain([0]).map(|cut| &run[cut..]).filter(is_telling);
                (is_word && run.contains(piece))
                    || (follows_wildcard && precedes_wildcard && is_telling(run) && piece.contains(run))
                    || (follows_wildcard && heads.any(|head| piece.ends_with(head)))
                    || (precedes_wildcard && tails.any(|tail| piece.starts_with(tail)))
            })
    })
}
