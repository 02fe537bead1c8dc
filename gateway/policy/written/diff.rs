//! The changes of a unified diff, as `git apply` and `patch` take it.

use super::change::{Operation, Version};
use super::patches::operations_of_hunks;

const NO_FILE: &str = "/dev/null";

/// Each file's path as the diff spells it, without its first `strip` folders, and what is done to it. With no `strip`,
/// git's `a/` and `b/` go. A file that is named has at least one operation.
pub fn read_diff(diff: &str, strip: Option<usize>, is_reversed: bool) -> Vec<(String, Operation)> {
    let lines: Vec<_> = diff.lines().collect();
    let is_header = |at: usize| {
        lines[at].starts_with("--- ") && lines.get(at + 1).is_some_and(|next| next.starts_with("+++ "))
    };
    let starts: Vec<_> = (0..lines.len())
        .filter(|at| is_header(*at) || lines[*at].starts_with("diff --git "))
        .chain([lines.len()])
        .collect();
    let mut changes = Vec::new();
    for bounds in starts.windows(2) {
        let section = &lines[bounds[0]..bounds[1]];
        if is_header(bounds[0]) {
            let (old, new) = (path_in(&section[0][4..], strip), path_in(&section[1][4..], strip));
            let (old, new) = if is_reversed { (new, old) } else { (old, new) };
            changes.extend(of_hunks(old, new, &section[2..], is_reversed));
        } else {
            changes.extend(of_git_header(section, strip, is_reversed));
        }
    }
    changes
}

fn of_hunks(old: String, new: String, hunks: &[&str], is_reversed: bool) -> Vec<(String, Operation)> {
    if new == NO_FILE {
        return vec![(old, Operation::Delete)];
    }
    let turn = |line: &&str| match line.split_at_checked(1) {
        Some(("+", text)) if is_reversed => format!("-{text}"),
        Some(("-", text)) if is_reversed => format!("+{text}"),
        _ => (*line).to_owned(),
    };
    let hunks: Vec<_> = hunks.iter().map(turn).collect();
    if old == NO_FILE {
        let added = hunks.iter().filter_map(|line| line.strip_prefix('+')).flat_map(|line| [line, "\n"]);
        return vec![(new, Operation::Put(Version::whole(added.collect::<String>())))];
    }
    let mut operations = operations_of_hunks(hunks.iter().map(String::as_str));
    operations.push(Operation::Append("".into()));
    // `patch` changes whichever of two names exists.
    let other = (old != new).then(|| operations.iter().map(|operation| (old.clone(), operation.clone())));
    let own = operations.iter().map(|operation| (new.clone(), operation.clone()));
    own.chain(other.into_iter().flatten()).collect()
}

/// Renames, modes, and empty or binary files have no hunks.
fn of_git_header(section: &[&str], strip: Option<usize>, is_reversed: bool) -> Vec<(String, Operation)> {
    let value = |prefixes: [&str; 2]| {
        let found =
            section.iter().find_map(|line| prefixes.iter().find_map(|prefix| line.strip_prefix(prefix)));
        found.map(|path| path_in(path, Some(strip.unwrap_or(1).saturating_sub(1))))
    };
    let has = |start: &str| section.iter().any(|line| line.starts_with(start));
    if let (Some(from), Some(to)) = (value(["rename from ", "copy from "]), value(["rename to ", "copy to "]))
    {
        let (from, to) = if is_reversed { (to, from) } else { (from, to) };
        let removed = has("rename from ").then(|| (from.clone(), Operation::Delete));
        return [(to, Operation::Copy(from))].into_iter().chain(removed).collect();
    }
    // Both names are the same, but for their first folder.
    let names = &section[0]["diff --git ".len()..];
    let Some(name) = names.get(names.len() / 2 + 1..) else { return Vec::new() };
    let is_deleted = has(if is_reversed { "new file mode" } else { "deleted file mode" });
    vec![(path_in(name, strip), if is_deleted { Operation::Delete } else { Operation::Append("".into()) })]
}

fn path_in(header: &str, strip: Option<usize>) -> String {
    let path = header.split('\t').next().unwrap_or_default().trim();
    let path = match path.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(quoted) => crate::policy::escapes::decode(quoted),
        None => path.to_owned(),
    };
    match strip {
        _ if path == NO_FILE => path,
        Some(count) => path.splitn(count.saturating_add(1), '/').last().unwrap_or_default().to_owned(),
        None => path.strip_prefix("a/").or(path.strip_prefix("b/")).unwrap_or(&path).to_owned(),
    }
}
