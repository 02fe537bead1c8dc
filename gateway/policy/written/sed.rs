//! What a script of `sed`, or the same in Perl, does to a file. Only a substitution and added lines are followed.

use super::change::Operation;
use crate::policy::word;

/// With whether it is all that the script does. A pattern is taken for plain text.
pub fn read_sed(script: &str) -> Option<(Operation, bool)> {
    let command = script.trim_start_matches(|letter: char| letter.is_ascii_digit() || "$, ".contains(letter));
    let command = match command.strip_prefix('/') {
        Some(rest) => rest.split_once('/')?.1.trim_start(),
        None => command,
    };
    if let Some(line) = command.strip_prefix(['a', 'i', 'c']) {
        let new = word::without_globs(line.trim_start_matches(['\\', ' ', '\n'])).replace("\\n", "\n");
        return Some((Operation::Replace { old: String::new(), new, is_everywhere: false }, false));
    }
    let mut letters = command.strip_prefix('s')?.chars();
    let (delimiter, mut fields) = (letters.next()?, vec![String::new()]);
    while let Some(letter) = letters.next() {
        match letter {
            '\\' => fields.last_mut()?.extend(letters.next().map(|own| if own == 'n' { '\n' } else { own })),
            _ if letter == delimiter => fields.push(String::new()),
            _ => fields.last_mut()?.push(letter),
        }
    }
    let [old, new, flags, ..] = fields.as_slice() else { return None };
    let is_plain = |letter: char| letter >= ' ' && !"\\^$*+?[](){}|&@".contains(letter);
    let is_exact = command.len() == script.len()
        && script.chars().all(|letter| letter == delimiter || is_plain(letter))
        && matches!(flags.as_str(), "" | "g")
        && fields.len() == 3;
    let old = old.trim_start_matches('^').trim_end_matches('$').to_owned();
    Some((Operation::Replace { old, new: word::without_globs(new), is_everywhere: flags == "g" }, is_exact))
}
