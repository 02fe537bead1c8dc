//! What stored exceptions would have to cover to answer an ask.

use std::sync::Arc;

use super::configured::is_literal;
use super::projects::diverts_commands;
use super::terms::DEFAULT_RULE;
use crate::policy::action::{Action, Part, Scope};
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::rule::Rule;
use crate::policy::word;

/// Nobody could read what a yes to more would cover.
const MAX_ACTIONS: usize = 64;
/// A longer command is not typed twice.
const MAX_PIPELINE_BYTES: usize = 16 << 10;

/// One thing that one rule asks about. Its text is compared whole, so nothing in it is a wildcard.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AskedAction {
    pub rule: String,
    pub scope: Scope,
}

/// Collects them for one part, in one layer.
#[derive(Default)]
pub struct AskedActions<'a> {
    /// Each with the rule that asks, or `None` for the default.
    actions: Vec<(Option<Arc<Rule>>, &'a Action)>,
    /// Something asks that no stored exception may answer.
    is_barred: bool,
}

impl<'a> AskedActions<'a> {
    pub fn add(&mut self, rule: Option<&Arc<Rule>>, action: &'a Action) {
        self.is_barred |= action.unreadable.is_some() || rule.is_some_and(|rule| !rule.is_left_to_asker());
        // All actions of a pipeline have one scope.
        let has_same_scope = |(known, other): &(Option<Arc<Rule>>, &Action)| {
            known.as_ref().map(Arc::as_ptr) == rule.map(Arc::as_ptr)
                && rule.is_none_or(|rule| !rule.remembers_destination)
                && link_target(action).is_none()
                && in_one_pipeline(action, other)
        };
        if !self.is_barred && !self.actions.iter().any(has_same_scope) {
            self.is_barred = self.actions.len() == MAX_ACTIONS;
            self.actions.push((rule.cloned(), action));
        }
    }

    pub fn bar(&mut self) {
        self.is_barred = true;
    }

    /// No exception covers a `None`.
    pub fn finish(self, part: &Part, budget: &Budget) -> Result<Vec<Option<AskedAction>>, OverBudget> {
        if self.is_barred {
            return Ok(vec![None]);
        }
        let mut all = Vec::new();
        for (rule, action) in self.actions {
            let assessment = action
                .assessment
                .as_ref()
                .filter(|_| rule.as_ref().is_some_and(|own| own.remembers_destination));
            let mut scopes: Vec<_> =
                assessment.iter().flat_map(|own| own.doubtful()).map(Scope::of_destination).collect();
            if scopes.is_empty() {
                budget.spend(16 * part.actions.len())?;
                scopes =
                    if has_exact_scope(part, action) { part.scopes([action], budget)? } else { vec![None] };
            }
            // A link may come to lead elsewhere.
            if let Some(target) = link_target(action) {
                scopes
                    .iter_mut()
                    .flatten()
                    .for_each(|scope| scope.path += &format!(", through a link to {target}"));
            }
            let rule = rule.as_ref().map_or(DEFAULT_RULE, |own| &own.id);
            all.extend(
                scopes.into_iter().map(|scope| Some(AskedAction { rule: rule.to_owned(), scope: scope? })),
            );
        }
        Ok(all)
    }
}

/// A command's scope has its pipeline and one folder, and leaves out what the script has done before.
fn has_exact_scope(part: &Part, action: &Action) -> bool {
    let mut commands =
        part.actions.iter().filter(|own| in_one_pipeline(own, action)).filter_map(Action::command);
    match &action.pipeline {
        Some(pipeline) => {
            pipeline.text.len() <= MAX_PIPELINE_BYTES
                && pipeline.directory.is_some()
                && commands.all(|own| own.other_directories.is_empty() && own.fallback_directories.is_empty())
                && !action.is_in_moving_loop
                && !diverts_commands(part)
        }
        None => is_literal(part, action),
    }
}

fn in_one_pipeline(one: &Action, other: &Action) -> bool {
    one.pipeline.as_ref().zip(other.pipeline.as_ref()).is_some_and(|(one, other)| Arc::ptr_eq(one, other))
}

fn link_target(action: &Action) -> Option<String> {
    action.file()?.target.as_deref().map(word::shown)
}
