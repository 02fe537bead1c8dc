//! Finding the exception that lifts a rule for an action.

use std::sync::Arc;

use super::configured::{Exception, ExceptionUse};
use super::projects::{FollowLinks, Projects};
use super::terms::DEFAULT_RULE;
use crate::policy::Effect;
use crate::policy::action::Part;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::path::Place;
use crate::policy::pattern::Subject;
use crate::policy::rule::Rule;

/// The exceptions of one caller.
#[derive(Clone, Copy, Default)]
pub struct Exceptions<'a> {
    pub all: &'a [Arc<Exception>],
    /// The number of the layer that is being judged.
    pub layer: usize,
    /// `None` unless the gateway sees the agent's disk.
    pub follow_links: Option<FollowLinks>,
}

/// For the actions of one part, in one layer.
pub struct Search<'a> {
    exceptions: Exceptions<'a>,
    projects: Projects<'a>,
    budget: &'a Budget,
    pub used: Vec<ExceptionUse>,
}

impl<'a> Search<'a> {
    pub fn new(exceptions: Exceptions<'a>, part: &'a Part, place: &'a Place, budget: &'a Budget) -> Self {
        let projects = Projects::new(part, place, exceptions.follow_links, budget);
        Self { exceptions, projects, budget, used: Vec::new() }
    }

    /// Whether the action is outside the repository whose allow the rule is.
    pub fn is_beyond(&self, rule: &Rule, subject: &Subject<'_>) -> Result<bool, OverBudget> {
        Ok(!self.projects.confine(rule.repository.as_ref(), subject.action)?)
    }

    /// `rule` is `None` for the layer's default.
    pub fn lifts(
        &mut self,
        rule: Option<&Rule>,
        effect: Effect,
        subject: &Subject<'_>,
    ) -> Result<bool, OverBudget> {
        let Exceptions { all, layer, .. } = self.exceptions;
        if all.is_empty() || effect == Effect::Allow {
            return Ok(false);
        }
        self.budget.spend(4 * all.len())?;
        let id = rule.map_or(DEFAULT_RULE, |rule| &rule.id);
        for exception in all.iter().filter(|own| own.terms.rule == id) {
            if exception.lifts.reaches(layer, effect, rule)
                && !exception.has_expired()
                && exception.covers(subject, &self.projects, self.budget)?
            {
                if self.used.iter().all(|own| own.id != exception.id) {
                    self.budget.keep(16 * STEP)?;
                    self.used.push(exception.logged());
                }
                return Ok(true);
            }
        }
        Ok(false)
    }
}
