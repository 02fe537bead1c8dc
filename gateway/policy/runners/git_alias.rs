//! What a git alias stands for.

use super::recipe::{Recipe, continued_lines};

/// git ignores an alias with the name of one of its commands. These are the common ones, for which none is looked up.
const COMMANDS: [&str; 44] = [
    "add",
    "am",
    "apply",
    "bisect",
    "blame",
    "branch",
    "cat-file",
    "check-ignore",
    "checkout",
    "cherry-pick",
    "clean",
    "clone",
    "commit",
    "config",
    "describe",
    "diff",
    "fetch",
    "for-each-ref",
    "grep",
    "init",
    "log",
    "ls-files",
    "ls-remote",
    "ls-tree",
    "merge",
    "merge-base",
    "mv",
    "pull",
    "push",
    "rebase",
    "reflog",
    "remote",
    "reset",
    "restore",
    "rev-list",
    "rev-parse",
    "revert",
    "rm",
    "show",
    "stash",
    "status",
    "switch",
    "tag",
    "worktree",
];

pub fn may_be_alias(subcommand: &str) -> bool {
    !COMMANDS.contains(&subcommand)
}

/// The script for an alias's value. Its arguments are still to be added.
pub fn script_of(value: &str) -> String {
    value.strip_prefix('!').map_or_else(|| format!("git {value}"), str::to_owned)
}

/// The alias's scripts in a file of git's configuration. A part of one may lack its section's header.
pub fn recipes(text: &str, is_partial: bool, alias: &str) -> Vec<Recipe> {
    let (mut recipes, mut is_in_aliases) = (Vec::new(), is_partial);
    for (line, text) in continued_lines(text) {
        let mut entry = text.trim();
        if let Some((section, rest)) = entry.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            (is_in_aliases, entry) = (section.trim().eq_ignore_ascii_case("alias"), rest);
        }
        let value = entry
            .split_once('=')
            .filter(|(name, _)| is_in_aliases && name.trim().eq_ignore_ascii_case(alias));
        recipes.extend(value.map(|(_, value)| Recipe { script: script_of(unquoted(value).trim()), line }));
    }
    recipes
}

fn unquoted(value: &str) -> String {
    let (mut text, mut letters, mut is_quoted) = (String::new(), value.chars(), false);
    while let Some(letter) = letters.next() {
        match letter {
            '"' => is_quoted = !is_quoted,
            '#' | ';' if !is_quoted => break,
            '\\' => text.extend(letters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })),
            _ => text.push(letter),
        }
    }
    text
}
