//! Where a call's text spells the actions that raised its question.

use std::ops::Range;

use crate::engine::judge::Engine;
use crate::policy::action::{Action, Part, Target};
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::roots::Roots;
use crate::policy::{Cause, Effect, Query, Ruling};

pub(super) const MAX_MARKED_ACTIONS: usize = 32;
const MAX_MARKS_PER_ACTION: usize = 16;

pub(super) fn marks(
    engine: &Engine<'_>,
    part: &Part,
    roots: &Roots,
    text: &str,
    budget: &Budget,
) -> Result<Vec<Range<usize>>, OverBudget> {
    // That a hook has to see a computed input is about no one action.
    let query = Query { is_hooked: false, ..engine.query(part, roots) };
    let rulings = engine.config.policy.explain(query, budget)?;
    let asks = |ruling: &Ruling| ruling.effect == Effect::Ask && !matches!(ruling.cause, Cause::Default);
    let asking = part.actions.iter().zip(rulings).filter(|(_, ruling)| ruling.as_ref().is_some_and(asks));
    let mut marks = Vec::new();
    for (action, _) in asking.take(MAX_MARKED_ACTIONS) {
        let names = spellings(action);
        budget.spend(names.iter().map(|name| name.len() + text.len() / 2).sum())?;
        let name = names.into_iter().find(|name| !name.is_empty() && text.contains(name));
        let found = name.iter().flat_map(|name| text.match_indices(name.as_str()));
        marks.extend(found.take(MAX_MARKS_PER_ACTION).map(|(at, name)| at..at + name.len()));
    }
    marks.sort_by_key(|mark| mark.start);
    marks.dedup();
    Ok(marks)
}

/// How the input may spell an action, from the narrowest way on.
fn spellings(action: &Action) -> Vec<String> {
    let own = match &action.target {
        Target::Read(path) | Target::Write(path) => {
            vec![path.text().to_owned(), path.text().rsplit('/').next().unwrap_or_default().to_owned()]
        }
        Target::Fetch(host) => vec![host.clone()],
        _ => Vec::new(),
    };
    let commands = std::iter::successors(action.command(), |command| command.wrapper.as_ref());
    own.into_iter().chain(commands.map(|command| command.source.trim().to_owned())).collect()
}
