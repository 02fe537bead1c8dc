//! A call that has been read and judged part by part, and the one verdict that the parts add up to.

use std::sync::Arc;

use super::verdict::{Decider, Verdict};
use crate::agents::CallReading;
use crate::event::shortened;
use crate::policy::action::Scope;
use crate::policy::budget::{Budget, OverBudget};
use crate::policy::provenance::Assessed;
use crate::policy::roots::Roots;
use crate::policy::{AskOrigin, Effect};
use crate::templates::template;

/// The model chooses the names of the tools that an event lists as unexplained.
const MAX_UNEXPLAINED: usize = 8;
const MAX_TOOL_CHARS: usize = 64;

/// The log has a call's whole input, so its list of actions can be cut short.
const MAX_LISTED_ACTIONS: usize = 100;
const MAX_PATH_CHARS: usize = 1000;

pub struct Judgement {
    pub reading: CallReading,
    pub assessed: Arc<Assessed>,
    /// `None` if the call names no file.
    roots: Option<Arc<Roots>>,
    /// One for each of the reading's parts.
    pub parts: Vec<Verdict>,
    listed_actions: Vec<Scope>,
    /// For each part, the work of making its hooks' input. Empty if there are no such hooks.
    hook_work: Vec<usize>,
    cost: Cost,
}

#[derive(Clone, Copy)]
pub(super) struct Cost {
    work: usize,
    memory: usize,
}

impl Cost {
    pub fn left_in(budget: &Budget) -> Self {
        Self { work: budget.work_left(), memory: budget.memory_left() }
    }
}

impl Judgement {
    /// `before` is what the budget had when judging began.
    pub(super) fn new(
        reading: CallReading,
        assessed: Assessed,
        roots: Option<Arc<Roots>>,
        parts: Vec<Verdict>,
        hook_work: Vec<usize>,
        before: Cost,
        budget: &Budget,
    ) -> Result<Self, OverBudget> {
        let actions =
            reading.parts.iter().flat_map(|part| part.actions.iter().map(move |action| (part, action)));
        let mut listed_actions = Vec::new();
        for (part, action) in actions.take(MAX_LISTED_ACTIONS) {
            budget.spend(4 * action.text_bytes())?;
            let Scope { tool, action, path } = action.describe(part);
            listed_actions.push(Scope { tool, action, path: shortened(&path, MAX_PATH_CHARS) });
        }
        // Matching goes on without a result once the budget has run out.
        budget.check()?;
        let cost =
            Cost { work: before.work - budget.work_left(), memory: before.memory - budget.memory_left() };
        Ok(Self { reading, assessed: assessed.into(), roots, parts, listed_actions, hook_work, cost })
    }

    pub fn roots(&self) -> &Roots {
        self.roots.as_deref().unwrap_or(Roots::NONE)
    }

    /// What the rules alone say.
    pub fn verdict(&self) -> Verdict {
        self.combine(&self.parts)
    }

    /// The strictest of `parts`, which has a verdict for each part, with what the others add to it.
    pub fn combine(&self, parts: &[Verdict]) -> Verdict {
        let Some(strictest) = parts.iter().rev().max_by_key(|verdict| verdict.rank()) else {
            return Verdict::refused("", template!("policy"));
        };
        let mut observed: Vec<_> = parts.iter().flat_map(|verdict| &verdict.observed).cloned().collect();
        observed.sort();
        observed.dedup();
        let mut exceptions: Vec<_> = parts.iter().flat_map(|verdict| &verdict.exceptions).cloned().collect();
        exceptions.sort();
        exceptions.dedup();
        let asking_parts: Vec<_> = (0..parts.len()).filter(|at| parts[*at].effect == Effect::Ask).collect();
        let asking = || asking_parts.iter().map(|at| &parts[*at]);
        let mut raised = AskOrigin::default();
        asking().for_each(|verdict| raised.add(&verdict.raised));
        let rulings = parts.iter().rev().filter_map(|verdict| verdict.ruling.as_ref());
        Verdict {
            raised,
            actions: self.listed_actions.clone(),
            asked: asking().flat_map(|verdict| &verdict.asked).cloned().collect(),
            asked_by_rule: asking().flat_map(|verdict| &verdict.asked_by_rule).cloned().collect(),
            exceptions,
            ask_reasons: asking().flat_map(|verdict| &verdict.ask_reasons).cloned().collect(),
            is_unreadable: parts.iter().any(|verdict| verdict.by == Decider::Unreadable),
            ruling: rulings.max_by_key(|(effect, found)| (*effect, found.is_some())).cloned(),
            followed: self.reading.followed.clone(),
            roots: self.roots.clone(),
            assessed: Some(Arc::clone(&self.assessed)),
            secrets: self.reading.parts.iter().flat_map(|part| &part.secrets).cloned().collect(),
            unexplained: self.unexplained_tools(),
            observed,
            asking_parts,
            ..strictest.clone()
        }
    }

    fn unexplained_tools(&self) -> Vec<String> {
        let parts = self.reading.parts.iter().filter(|part| part.is_unexplained);
        let names: std::collections::BTreeSet<_> =
            parts.map(|part| shortened(&part.tool, MAX_TOOL_CHARS)).collect();
        names.into_iter().take(MAX_UNEXPLAINED).collect()
    }

    /// Charges a fresh budget for what the call has cost so far, so that later work on it stays within the one limit.
    pub fn resume(&self, budget: &Budget) -> Result<(), OverBudget> {
        budget.keep(self.cost.memory)?;
        budget.spend(self.cost.work.saturating_sub(self.cost.memory))
    }

    /// The work of making the hooks' input for one part. It has been paid for.
    pub fn hook_work(&self, part: usize) -> usize {
        self.hook_work.get(part).copied().unwrap_or_default()
    }
}
