//! `PowerShell(…)` patterns, held against one command of a script.

use super::reading::Reading;
use crate::policy::action::{Action, Command, Target};
use crate::policy::wildcard::wildcard_matches;
use crate::policy::windows::table::{self, Section};

/// Letter case does not count, and an alias is its cmdlet.
pub(super) fn matches(pattern: &str, action: &Action, reading: Reading) -> bool {
    let prefix = pattern.strip_suffix(":*").or_else(|| pattern.strip_suffix(" *"));
    let text = prefix.unwrap_or(pattern).to_lowercase();
    let (name, rest) = text.split_at(text.find(' ').unwrap_or(text.len()));
    let in_full = table::find(Section::Cmdlets, name).map(|known| known.name.to_lowercase() + rest);
    let fits = |command: &Command| {
        let lines = [command.words.join(" "), command.source.clone()].map(|line| line.to_lowercase());
        lines.iter().filter(|line| !line.is_empty()).any(|line| {
            in_full.iter().chain([&text]).any(|text| {
                wildcard_matches(text, line)
                    || (prefix.is_some() && wildcard_matches(&format!("{text} *"), line))
            })
        })
    };
    match (&action.target, action.command()) {
        (Target::Execute(command), _) if !action.inferred || reading == Reading::Any => {
            fits(command) && (reading == Reading::Any || command.assignments.is_empty())
        }
        // An exception covers what is inferred from its command.
        (_, Some(command)) if action.inferred && reading == Reading::Excepted => {
            fits(command) || command.wrapper.as_deref().is_some_and(fits)
        }
        _ => false,
    }
}
