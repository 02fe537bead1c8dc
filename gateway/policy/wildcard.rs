//! Matching text against `*`, and telling whether two globs have a name in common.

use super::word::{ANY_CHAR, ANY_TEXT};

/// `*` matches any text. Takes linear time, however many there are.
pub fn wildcard_matches(pattern: &str, text: &str) -> bool {
    let Some((head, rest)) = pattern.split_once('*') else { return pattern == text };
    let (middle, tail) = rest.rsplit_once('*').unwrap_or(("", rest));
    let Some(between) = text.strip_prefix(head).and_then(|text| text.strip_suffix(tail)) else {
        return false;
    };
    middle
        .split('*')
        .try_fold(between, |text, piece| text.find(piece).map(|at| &text[at + piece.len()..]))
        .is_some()
}

/// Whether some name matches both a rule's glob, with `*` and `?`, and a shell's, with its marks.
pub fn globs_overlap(rule: &str, shell: &str) -> bool {
    // A shell's glob names a hidden file only if it spells the dot.
    if rule.starts_with('.') && !shell.starts_with('.') {
        return false;
    }
    let rule: Vec<char> = rule.chars().collect();
    // Which lengths of `rule` fit the part of `shell` that has been read.
    let mut fits = vec![false; rule.len() + 1];
    fits[0] = true;
    let skip_stars =
        |fits: &mut [bool]| (0..rule.len()).for_each(|at| fits[at + 1] |= fits[at] && rule[at] == '*');
    skip_stars(&mut fits);
    let mut before = fits.clone();
    for letter in shell.chars() {
        before.copy_from_slice(&fits);
        for at in 0..=rule.len() {
            let takes = |own: char| own == letter || own == '?' || letter == ANY_CHAR;
            fits[at] = match letter {
                ANY_TEXT => before[at] || (at > 0 && fits[at - 1]),
                _ => {
                    at > 0
                        && if rule[at - 1] == '*' {
                            before[at]
                        } else {
                            before[at - 1] && takes(rule[at - 1])
                        }
                }
            };
        }
        skip_stars(&mut fits);
    }
    fits[rule.len()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(2000))]

        #[test]
        fn both_agree_with_a_regular_expression(pattern in "[ab*]{0,6}", text in "[ab]{0,6}") {
            let expected = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap().is_match(&text);
            prop_assert_eq!(wildcard_matches(&pattern, &text), expected);
            prop_assert_eq!(globs_overlap(&pattern, &text), expected);
            prop_assert_eq!(globs_overlap(&text, &pattern.replace('*', &ANY_TEXT.to_string())), expected);
        }
    }
}
