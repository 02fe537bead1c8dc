//! SEARCH/REPLACE blocks, and the fenced shell commands between them.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

use serde_json::{Value, json};

use super::chat_files::{BACKTICKS, ChatFile, Fence, base_name};
use super::lines::{ended, lines, strip};
use crate::wire::reply::MAX_CALLS;

pub(super) const MARK: &str = "<<<<<";
/// Any word that starts with one of these counts.
pub(super) const SHELL_FENCES: [&str; 11] = [
    "```bash",
    "```sh",
    "```cmd",
    "```batch",
    "```powershell",
    "```ps1",
    "```zsh",
    "```fish",
    "```ksh",
    "```csh",
    "```tcsh",
];
const MARKER_LENGTHS: RangeInclusive<usize> = 5..=9;
/// How alike a file's name has to be to stand for a misspelt one.
const MIN_LIKENESS: f64 = 0.8;

#[derive(Default)]
pub(super) struct Blocks {
    pub edits: Vec<Value>,
    pub commands: Vec<Value>,
}

/// Up to the first block that is malformed. The agent then applies none.
pub(super) fn read(text: &str, fence: &Fence, files: &[ChatFile]) -> Blocks {
    let (all, mut blocks, mut at) = (lines(strip(text)), Blocks::default(), 0);
    let (mut names, mut edited) = (Vec::new(), HashSet::new());
    let has = |at: usize, test: fn(&str) -> bool| all.get(at).is_some_and(|line| test(strip(line)));
    let next = |from: usize, test: fn(&str) -> bool| (from..all.len()).find(|at| has(*at, test));
    while at < all.len() && blocks.edits.len() + blocks.commands.len() <= MAX_CALLS {
        if has(at, opens_shell) && !has(at + 1, is_head) && !has(at + 2, is_head) {
            let end = next(at + 1, |line| line.starts_with(BACKTICKS)).unwrap_or(all.len());
            blocks.commands.extend(commands(&all[at + 1..end]));
            at = end;
        } else if has(at, is_head) {
            let known = if has(at + 1, is_divider) { &[] } else { files };
            names = Some(file_names(&all[at.saturating_sub(3)..at], fence, known))
                .filter(|own| !own.is_empty())
                .unwrap_or(names);
            let Some(middle) = next(at + 1, is_divider).filter(|_| !names.is_empty()) else { break };
            let Some(end) = next(middle + 1, |line| is_divider(line) || is_tail(line)) else { break };
            let (old, new) = (all[at + 1..middle].concat(), all[middle + 1..end].concat());
            let mut targets = names.clone();
            targets.extend(stand_ins(&names, &old, fence, files, &edited));
            edited.extend(targets.iter().cloned());
            blocks.edits.push(edit(targets, &old, &new));
            at = end;
        }
        at += 1;
    }
    blocks
}

pub(super) fn write_edit(input: &Value, fence: &Fence) -> Option<String> {
    let [path, old, new] = ["file_path", "old_string", "new_string"].map(|field| input[field].as_str());
    let (Fence { open, close }, old, new) = (fence, ended(old?), ended(new?));
    Some(format!("{}\n{open}\n<<<<<<< SEARCH\n{old}=======\n{new}>>>>>>> REPLACE\n{close}", path?))
}

pub(super) fn write_commands(input: &Value) -> Option<String> {
    let list = input["commands"].as_array().map_or(std::slice::from_ref(&input["command"]), Vec::as_slice);
    Some(format!("```bash\n{}\n```", list.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?.join("\n")))
}

/// Each line runs in a shell of its own, so a here-document's lines are commands too.
fn commands(block: &[&str]) -> Option<Value> {
    let all = block.iter().map(|line| strip(line)).filter(|line| !line.is_empty() && !line.starts_with('#'));
    match all.collect::<Vec<_>>().as_slice() {
        [] => None,
        [only] => Some(json!({"command": only})),
        several => Some(json!({"commands": several})),
    }
}

fn edit(mut targets: Vec<String>, old: &str, new: &str) -> Value {
    let mut input = json!({"file_path": targets.remove(0), "old_string": old, "new_string": new});
    if !targets.is_empty() {
        input["or_files"] = targets.into();
    }
    input
}

/// The file that the lines before a block name. If that is a guess, every file that it could be.
fn file_names(before: &[&str], fence: &Fence, files: &[ChatFile]) -> Vec<String> {
    let is_fence = |line: &&&str| line.starts_with(&fence.open) || line.starts_with(BACKTICKS);
    let count = before.iter().rev().take_while(is_fence).count() + 1;
    let named: Vec<_> = before.iter().rev().take(count).filter_map(|line| name_in(line, fence)).collect();
    let first_with = |is_meant: fn(&str, &str) -> bool| {
        named.iter().find_map(|name| files.iter().find(|file| is_meant(name, &file.name)))
    };
    if let Some(file) = first_with(|name, file| name == file) {
        return vec![file.name.clone()];
    }
    let is_base = first_with(|name, file| name == base_name(file)).is_some();
    let is_meant =
        |name: &&str, file: &str| if is_base { *name == base_name(file) } else { is_alike(name, file) };
    let written = named.iter().find(|name| name.contains('.')).or(named.first()).filter(|_| !is_base);
    let similar = files.iter().filter(|file| named.iter().any(|name| is_meant(name, &file.name)));
    written.map(|name| (*name).to_owned()).into_iter().chain(similar.map(|file| file.name.clone())).collect()
}

fn name_in<'l>(line: &'l str, fence: &Fence) -> Option<&'l str> {
    let line = strip(line);
    let name = match line.strip_prefix(&fence.open).or_else(|| line.strip_prefix(BACKTICKS)) {
        _ if line == "..." => "",
        Some(rest) => Some(rest).filter(|rest| rest.contains(['.', '/']))?,
        None => strip(line.trim_end_matches(':').trim_start_matches('#')).trim_matches('`').trim_matches('*'),
    };
    Some(name).filter(|name| !name.is_empty())
}

/// By the letters that they share, which is never less than any closer measure finds.
fn is_alike(one: &str, other: &str) -> bool {
    if one.len() > 8 * other.len() {
        return false;
    }
    let mut counts = HashMap::<char, [u32; 2]>::new();
    for (side, name) in [one, other].into_iter().enumerate() {
        name.chars().for_each(|letter| counts.entry(letter).or_default()[side] += 1);
    }
    let (shared, all) =
        counts.values().fold((0, 0), |(shared, all), [a, b]| (shared + a.min(b), all + a + b));
    f64::from(2 * shared) >= MIN_LIKENESS * f64::from(all)
}

/// A block that does not fit its file is applied to any other of the chat that has its lines.
fn stand_ins(
    names: &[String],
    old: &str,
    fence: &Fence,
    files: &[ChatFile],
    edited: &HashSet<String>,
) -> Vec<String> {
    let fits = |file: &ChatFile| {
        let is_own = names == [file.name.as_str()] && !edited.contains(&file.name);
        is_own && file.text != old && (file.text.starts_with(old) || file.text.contains(&format!("\n{old}")))
    };
    let wanted: Vec<_> = lines(old).into_iter().map(strip).filter(|line| !line.is_empty()).collect();
    // The agent takes a name and a fence off the block, and finds the lines around `...` inside other lines.
    let is_wrapping = |line: &str, file: &str| {
        line.starts_with(&fence.open) || line.starts_with(&fence.close) || line.ends_with(base_name(file))
    };
    let is_plain = |file: &ChatFile| !wanted.iter().any(|line| is_wrapping(line, &file.name));
    if wanted.is_empty() || files.iter().any(|file| fits(file) && is_plain(file)) {
        return Vec::new();
    }
    let is_loose = wanted.contains(&"...");
    let takes = |file: &&ChatFile| {
        is_loose || wanted.iter().all(|line| is_wrapping(line, &file.name) || file.has_line(line))
    };
    files
        .iter()
        .filter(|file| !names.contains(&file.name))
        .filter(takes)
        .map(|file| file.name.clone())
        .collect()
}

fn opens_shell(line: &str) -> bool {
    SHELL_FENCES.iter().any(|fence| line.starts_with(fence))
}

fn is_head(line: &str) -> bool {
    matches!(after_marker(line, '<'), Some(" SEARCH" | " SEARCH>"))
}

fn is_divider(line: &str) -> bool {
    after_marker(line, '=') == Some("")
}

fn is_tail(line: &str) -> bool {
    after_marker(line, '>') == Some(" REPLACE")
}

fn after_marker(line: &str, letter: char) -> Option<&str> {
    let rest = line.trim_start_matches(letter);
    MARKER_LENGTHS.contains(&(line.len() - rest.len())).then_some(rest)
}
