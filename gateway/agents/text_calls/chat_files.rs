//! The files that a prompt offers for editing, each as its name and then its text between fences.

use std::collections::HashSet;
use std::sync::OnceLock;

use super::lines::{lines, strip, without_end};

pub(super) const BACKTICKS: &str = "```";

#[derive(Clone, Debug)]
pub(super) struct Fence {
    pub open: String,
    pub close: String,
}

#[derive(Debug)]
pub(super) struct ChatFile {
    pub name: String,
    pub text: String,
    stripped_lines: OnceLock<HashSet<String>>,
}

impl Fence {
    pub fn new(open: &str) -> Self {
        Self { open: open.to_owned(), close: open.replacen('<', "</", 1) }
    }
}

impl ChatFile {
    pub fn has_line(&self, stripped: &str) -> bool {
        let all = || lines(&self.text).into_iter().map(|line| strip(line).to_owned()).collect();
        self.stripped_lines.get_or_init(all).contains(stripped)
    }
}

pub(super) fn base_name(path: &str) -> &str {
    let mut names = path.rsplit(['/', '\\']).filter(|name| !matches!(*name, "" | "."));
    names.next().unwrap_or_default()
}

/// The fence is one that starts no line of any file. The closing one follows a file's last letter.
pub(super) fn listed_in(message: &str, fence: &Fence) -> Vec<ChatFile> {
    let all = lines(message);
    let is_start = |at: &usize| {
        let [blank, name, open] = [0, 1, 2].map(|ahead| without_end(all[at + ahead]));
        blank.is_empty() && !name.is_empty() && open == fence.open
    };
    let mut starts: Vec<usize> = Vec::new();
    for at in (1..all.len().saturating_sub(3)).filter(is_start) {
        if starts.last().is_none_or(|last| at > last + 3 && without_end(all[at - 1]).ends_with(&fence.close))
        {
            starts.push(at);
        }
    }
    let ends = starts.iter().skip(1).copied().chain([all.len()]);
    let file = |(start, end): (&usize, usize)| {
        let text = all[start + 3..end].concat();
        let text = without_end(&text).strip_suffix(&fence.close).unwrap_or(&text).to_owned();
        ChatFile { name: without_end(all[start + 1]).to_owned(), text, stripped_lines: OnceLock::new() }
    };
    starts.iter().zip(ends).map(file).collect()
}
