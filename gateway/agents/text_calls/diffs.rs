//! Changes that are written as a unified diff between fences, or as a `*** Begin Patch` text.

use serde_json::{Value, json};

use super::chat_files::BACKTICKS;
use super::lines::{ended, lines, strip, without_end};
use crate::wire::reply::MAX_CALLS;

pub(super) const DIFF_FENCE: &str = "```diff";
pub(super) const PATCH_HEADERS: [&str; 4] =
    ["*** Begin Patch", "*** Update File:", "*** Add File:", "*** Delete File:"];

/// One edit for each hunk. A file that only has a header is created.
pub(super) fn read_unified(text: &str) -> Vec<Value> {
    let (text, mut path, mut found) = (format!("{}\n", strip(text)), "", Vec::new());
    let all = lines(&text);
    let mut rest = all.as_slice();
    while let Some(start) = rest.iter().position(|line| line.starts_with(DIFF_FENCE)) {
        rest = &rest[start + 1..];
        // Without a closing fence, the last line is taken for one.
        let end =
            rest.iter().position(|line| line.starts_with(BACKTICKS)).unwrap_or(rest.len().saturating_sub(1));
        read_block(&rest[..end], &mut path, &mut found);
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    found
}

fn read_block<'t>(mut block: &[&'t str], last_path: &mut &'t str, found: &mut Vec<Value>) {
    let (mut path, mut start, mut has_change) = ("", 0, false);
    if let [old, new, hunks @ ..] = block
        && let Some((old, new)) = old.strip_prefix("--- ").map(strip).zip(new.strip_prefix("+++ ").map(strip))
    {
        let is_of_git = old.starts_with("a/") || old == "/dev/null";
        (path, block) = (new.strip_prefix("b/").filter(|_| is_of_git).unwrap_or(new), hunks);
    }
    let mut add = |path: &'t str, hunk: &[&str]| {
        *last_path = if path.is_empty() { last_path } else { path };
        if !last_path.is_empty() && found.len() <= MAX_CALLS {
            found.push(
                json!({"file_path": last_path, "old_string": side(hunk, "-"), "new_string": side(hunk, "+")}),
            );
        }
    };
    for (at, line) in
        block.iter().chain(&["@@"]).enumerate().filter(|(_, line)| line.chars().nth(1).is_some())
    {
        if let Some(next) =
            line.strip_prefix("+++ ").filter(|_| at > start && block[at - 1].starts_with("--- "))
        {
            add(path, &block[start..at - 1]);
            (path, start, has_change) = (strip(next), at + 1, false);
        } else if line.starts_with('@') {
            if std::mem::take(&mut has_change) {
                add(path, &block[start..at]);
            }
            start = at + 1;
        } else {
            has_change |= line.starts_with(['-', '+']);
        }
    }
}

fn side<'h>(hunk: &[&'h str], sign: &str) -> String {
    let kept = |line: &&'h str| match line.chars().nth(1) {
        None => Some(*line),
        Some(_) => line.strip_prefix(' ').or_else(|| line.strip_prefix(sign)),
    };
    hunk.iter().filter_map(kept).collect()
}

pub(super) fn write_unified(input: &Value) -> Option<String> {
    let [path, old, new] = ["file_path", "old_string", "new_string"].map(|field| input[field].as_str());
    let (path, old, new) = (path?, ended(old?), ended(new?));
    let (old, new) = (lines(&old), lines(&new));
    let head = old.iter().zip(&new).take_while(|(old, new)| old == new).count();
    let tail =
        old[head..].iter().rev().zip(new[head..].iter().rev()).take_while(|(old, new)| old == new).count();
    let (old_end, new_end) = (old.len() - tail, new.len() - tail);
    let runs =
        [(" ", &old[..head]), ("-", &old[head..old_end]), ("+", &new[head..new_end]), (" ", &old[old_end..])];
    let hunk: String =
        runs.iter().flat_map(|(sign, run)| run.iter().flat_map(|line| [*sign, line])).collect();
    Some(format!("{DIFF_FENCE}\n--- a/{path}\n+++ b/{path}\n@@ ... @@\n{hunk}{BACKTICKS}"))
}

/// The agent does without the first and last lines of the format.
pub(super) fn read_patch(text: &str) -> Option<Value> {
    let names_file = |line: &&str| PATCH_HEADERS[1..].iter().any(|header| line.starts_with(header));
    let all = lines(strip(text)).into_iter().map(without_end).skip_while(|line| !names_file(line));
    let body: String = all.filter(|line| *line != "*** End Patch").flat_map(|line| [line, "\n"]).collect();
    (!body.is_empty()).then(|| json!({"patch": format!("*** Begin Patch\n{body}*** End Patch")}))
}
