//! The terms that cover one action and as little else as they can.

use super::configured::{doubtful_names, naming_command, spelling, stated_input};
use super::projects::{FollowLinks, Projects};
use super::terms::{DEFAULT_RULE, Terms};
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::path::{Place, below};
use crate::policy::rule::Rule;
use crate::policy::word;

/// `rule` is `None` for the default. Nothing lifts a computed action, so the terms have to be tried.
pub fn narrowest_terms(
    rule: Option<&Rule>,
    (part, action): (&Part, &Action),
    place: &Place,
    follow_links: Option<FollowLinks>,
    budget: &Budget,
) -> Result<Terms, OverBudget> {
    let mut terms = Terms { rule: rule.map_or(DEFAULT_RULE, |rule| &rule.id).to_owned(), ..Terms::default() };
    if rule.is_some_and(|rule| rule.remembers_destination) {
        terms.destinations = doubtful_names(action).cloned().collect();
    }
    if terms.destinations.is_empty() {
        add_call(&mut terms, part, action, place);
    }
    let projects = Projects::new(part, place, follow_links, budget);
    let own_folder = action.command().and_then(|command| command.directory.as_deref());
    for folder in place.root.as_deref().into_iter().chain(own_folder) {
        let project = vec![from_home(folder, place)];
        if !folder.contains('*') && projects.hold(&project, action)? {
            return Ok(Terms { projects: project, ..terms });
        }
    }
    Ok(terms)
}

fn add_call(terms: &mut Terms, part: &Part, action: &Action, place: &Place) {
    let pattern = match (&action.target, naming_command(action)) {
        (Target::Execute(command), _) | (_, Some(command)) => return add_command(terms, command),
        (Target::Read(path) | Target::Write(path), _) => {
            let tool = if matches!(action.target, Target::Read(_)) { "Read" } else { "Edit" };
            let names = std::iter::once(path.text()).chain(path.target.as_deref());
            let pattern = |name| {
                let glob = globset::escape(&word::shown(&from_home(name, place)).replace('\\', r"\\"));
                format!("{tool}({}{glob})", if glob.starts_with('/') { "/" } else { "" })
            };
            return terms.patterns.extend(names.map(pattern));
        }
        (Target::Fetch(host), _) => format!("WebFetch(domain:{host})"),
        (Target::Delegate(kind), _) => format!("Agent({kind})"),
        (Target::Call { .. }, _) => part.tool.clone(),
    };
    // The model has chosen the name, and a pattern cannot spell a `*`.
    terms.patterns.push(pattern.replace('*', "…"));
}

fn add_command(terms: &mut Terms, command: &Command) {
    let line = spelling(command);
    // In a pattern, `*` is a wildcard, and `?` does not match the shell's own. Nor does it see the input.
    if line.contains(['*', '?', '[']) || stated_input(command).is_some() || line.trim() != line {
        terms.commands.push(line);
    } else {
        terms.patterns.push(format!("Bash({line})"));
    }
}

fn from_home(path: &str, place: &Place) -> String {
    let in_home = below(path, place.home()).filter(|_| place.home() != "/");
    in_home.map_or_else(|| path.to_owned(), |rest| format!("~/{rest}"))
}
