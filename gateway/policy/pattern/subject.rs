//! An action, prepared once for all the patterns that it is held against, and what that costs.

use std::cell::OnceCell;

use super::command::Prepared;
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, STEP};
use crate::policy::path::Place;
use crate::policy::roots::Roots;
use crate::policy::word;

pub struct Subject<'a> {
    pub part: &'a Part,
    pub action: &'a Action,
    pub place: &'a Place,
    pub roots: &'a Roots,
    budget: Option<&'a Budget>,
    /// The work of going over the action once.
    pattern_work: usize,
    command: OnceCell<Option<Prepared<'a>>>,
}

impl<'a> Subject<'a> {
    /// For an action whose matching has been paid for, or that is no model's.
    pub fn new(part: &'a Part, action: &'a Action, place: &'a Place) -> Self {
        Self {
            part,
            action,
            place,
            roots: Roots::NONE,
            budget: None,
            pattern_work: 0,
            command: OnceCell::new(),
        }
    }

    /// Check the budget after matching, since nothing matches once it has run out.
    pub fn within(part: &'a Part, action: &'a Action, place: &'a Place, budget: &'a Budget) -> Self {
        let names: usize = part.names().map(str::len).sum();
        let pattern_work = 2 * names + target_work(&action.target);
        Self { budget: Some(budget), pattern_work, ..Self::new(part, action, place) }
    }

    pub fn with_roots(self, roots: &'a Roots) -> Self {
        Self { roots, ..self }
    }

    /// The program, if the action is a command whose subcommand is not known.
    pub fn program_with_computed_subcommand(&self) -> Option<&str> {
        self.command()?.program_with_computed_subcommand()
    }

    pub(super) fn command(&self) -> Option<&Prepared<'a>> {
        let prepare = || match &self.action.target {
            Target::Execute(command) if self.pay(command.arguments_work() + 2 * self.pattern_work) => {
                Some(Prepared::new(command, self.place, self.budget))
            }
            _ => None,
        };
        self.command.get_or_init(prepare).as_ref()
    }

    pub(super) fn pay(&self, work: usize) -> bool {
        self.budget.is_none_or(|budget| budget.spend(work).is_ok())
    }

    pub(super) fn pay_for_pattern(&self) -> bool {
        self.pay(self.pattern_work)
    }

    /// For trying a pattern from each of `roots`.
    pub(super) fn pay_for_roots<'r>(&self, roots: impl Iterator<Item = &'r str>) -> bool {
        let cwd = self.place.cwd.as_ref().map_or(0, String::len);
        self.pay(roots.map(|root| self.pattern_work + 4 * (root.len() + cwd)).sum())
    }

    /// For looking the action up in an index.
    pub(super) fn pay_for_search(&self) -> bool {
        self.pay(8 * STEP + (4 + self.roots.all().count() / 8) * self.pattern_work)
    }
}

fn target_work(target: &Target) -> usize {
    let of_command = |command: &Command| {
        STEP + 2
            * (command.text_bytes() + command.source.len() + command.directory.as_deref().map_or(0, str::len))
    };
    let of_file = |name: &str| {
        let folders = name.bytes().filter(|byte| *byte == b'/').count();
        2 * STEP + folders * STEP / 2 + name.len() * if word::is_glob(name) { 16 } else { 4 }
    };
    match target {
        Target::Execute(command) => of_command(command) + command.wrappers().map(of_command).sum::<usize>(),
        Target::Read(path) | Target::Write(path) => path.names().map(of_file).sum(),
        Target::Fetch(name) | Target::Delegate(name) => STEP + 8 * name.len(),
        Target::Call { .. } => STEP,
    }
}
