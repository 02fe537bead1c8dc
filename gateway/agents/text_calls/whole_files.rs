//! Files that are written out whole: a name, and the new text between fences.

use serde_json::{Value, json};

use super::chat_files::{ChatFile, Fence, base_name};
use super::lines::{ended, is_space, lines, strip};
use crate::wire::reply::MAX_CALLS;

/// A longer line is taken for prose.
const MAX_NAME_CHARS: usize = 250;

pub(super) fn read(text: &str, fence: &Fence, files: &[ChatFile]) -> Vec<Value> {
    let all = lines(strip(text));
    let is_fence = |at: &usize| all[*at].starts_with(&fence.open) || all[*at].starts_with(&fence.close);
    let (mut fences, mut prose_start, mut found) = ((0..all.len()).filter(is_fence), 0, Vec::new());
    while let Some(start) = fences.next().filter(|_| found.len() <= MAX_CALLS) {
        let end = fences.next().unwrap_or(all.len());
        let only = files.first().filter(|_| files.len() == 1).map(|file| file.name.as_str());
        let name = start.checked_sub(1).and_then(|before| name_in(all[before], files));
        let Some(name) = name.or_else(|| last_mentioned(&all[prose_start..start], files)).or(only) else {
            break;
        };
        found.push(json!({"file_path": name, "content": all[start + 1..end].concat()}));
        prose_start = end + 1;
    }
    found
}

pub(super) fn write(input: &Value, Fence { open, close }: &Fence) -> Option<String> {
    Some(format!("{}\n{open}\n{}{close}", input["file_path"].as_str()?, ended(input["content"].as_str()?)))
}

fn name_in<'l>(line: &'l str, files: &[ChatFile]) -> Option<&'l str> {
    let name =
        strip(strip(line).trim_matches('*').trim_end_matches(':').trim_matches('`').trim_start_matches('#'));
    let is_listed = |name: &str| files.iter().any(|file| file.name == name);
    let name = Some(name).filter(|name| (1..=MAX_NAME_CHARS).contains(&name.chars().count()))?;
    Some(if !is_listed(name) && is_listed(base_name(name)) { base_name(name) } else { name })
}

fn last_mentioned<'l>(prose: &[&'l str], files: &[ChatFile]) -> Option<&'l str> {
    let words = prose.iter().flat_map(|line| line.split(is_space)).rev();
    let mut quoted = words.filter_map(|word| {
        word.trim_end_matches(['.', ':', ',', ';', '!']).strip_prefix('`')?.strip_suffix('`')
    });
    quoted.find(|name| files.iter().any(|file| file.name == *name))
}
