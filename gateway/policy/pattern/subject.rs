//! An action, prepared once for all the patterns that it is held against, and what that costs.

use std::cell::OnceCell;

use super::command::Prepared;
use super::spelling::{self, InScript};
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, STEP, json_bytes};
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
    /// These two are worked out only for other agents' rules.
    in_script: OnceCell<Option<InScript>>,
    arguments: OnceCell<Vec<Vec<String>>>,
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
            in_script: OnceCell::new(),
            arguments: OnceCell::new(),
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

    /// For another command of the call.
    pub(super) fn prepare<'c>(&'c self, command: &'c Command) -> Option<Prepared<'c>> {
        self.pay(command.arguments_work() + 3 * wrapped_work(command))
            .then(|| Prepared::new(command, self.place, self.budget))
    }

    pub(super) fn in_script(&self) -> Option<&InScript> {
        let find = || {
            let Target::Execute(command) = &self.action.target else { return None };
            let work = spelling::script_of(self.part).len() + 8 * self.part.actions.len();
            self.pay(work).then(|| InScript::new(self.part, self.action, command, |work| self.pay(work)))
        };
        self.in_script.get_or_init(find).as_ref()
    }

    /// For a command, those of its whole call.
    pub(super) fn arguments(&self) -> &[Vec<String>] {
        self.arguments.get_or_init(|| {
            let Self { part, action, place, .. } = self;
            let is_of_command = action.origin.is_some();
            let names = action.file().map_or(1, |file| 2 * file.names().count());
            let bytes = if is_of_command { self.pattern_work } else { json_bytes(&part.input) };
            if self.pay(8 * names * bytes) { spelling::arguments(part, action, place) } else { Vec::new() }
        })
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

fn wrapped_work(command: &Command) -> usize {
    let of_command = |command: &Command| {
        STEP + 2
            * (command.text_bytes() + command.source.len() + command.directory.as_deref().map_or(0, str::len))
    };
    of_command(command) + command.wrappers().map(of_command).sum::<usize>()
}

fn target_work(target: &Target) -> usize {
    let of_file = |name: &str| {
        let folders = name.bytes().filter(|byte| *byte == b'/').count();
        2 * STEP + folders * STEP / 2 + name.len() * if word::is_glob(name) { 16 } else { 4 }
    };
    match target {
        Target::Execute(command) => wrapped_work(command),
        Target::Read(path) | Target::Write(path) => path.names().map(of_file).sum(),
        Target::Fetch(name) | Target::Delegate(name) => STEP + 8 * name.len(),
        Target::Call { .. } => STEP,
    }
}
