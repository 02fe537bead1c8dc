//! Putting on actions where a program's code sends things, and what it saves and runs.

use std::sync::Arc;

use super::{Interpreter, Limited, STRING_BYTES};
use crate::policy::action::{Action, Target};
use crate::policy::budget::STEP;
use crate::policy::code::{Contact, Effect};
use crate::policy::path::below;
use crate::policy::traffic::{Destination, Kind, Purpose, Traffic};
use crate::policy::{address, word};

/// How many of a program's requests count as the source of what it saves or evaluates.
const MAX_ANSWERS: usize = 64;

/// What one program has got from other machines so far.
#[derive(Default)]
pub(super) struct Answers {
    /// The positions of the actions that have got something.
    actions: Vec<usize>,
    saved: Vec<String>,
}

impl Interpreter<'_> {
    /// It records an action only for a host that rules for `WebFetch` are to see.
    pub(super) fn record_code_traffic(&mut self, effect: &Effect, answers: &mut Answers) -> Limited {
        match effect {
            Effect::Reach { contact, address, is_fetch } => {
                self.record_reach(*contact, address, *is_fetch, answers)?
            }
            Effect::Mail(address) => {
                self.keep(2 * STRING_BYTES + address.len())?;
                let to = Destination::new(Kind::Mail, address, Purpose::Send);
                self.own_traffic()?.into_iter().for_each(|own| own.destinations.push(to.clone()));
            }
            Effect::Save(path) => {
                for path in self.paths_of(&self.in_home(path))? {
                    self.keep((1 + answers.actions.len()) * (STRING_BYTES + path.len()))?;
                    for at in &answers.actions {
                        self.actions[*at].traffic.get_or_insert_default().saves.push(path.clone());
                    }
                    answers.saved.push(path);
                }
            }
            Effect::Unpack { from, to } => {
                let (from, to) = (self.paths_of(&self.in_home(from))?, self.paths_of(&self.in_home(to))?);
                self.own_traffic()?
                    .into_iter()
                    .for_each(|own| own.copies.extend(from.iter().cloned().zip(to.clone())));
            }
            Effect::RunFiles(names) => {
                let mut paths = Vec::new();
                for name in names {
                    self.spend((STEP + name.len()) * answers.saved.len())?;
                    paths.extend(self.paths_of(&self.in_home(name))?);
                }
                if paths.iter().any(|path| answers.saved.iter().any(|saved| below(path, saved).is_some())) {
                    self.mark_installed(answers)?;
                }
                self.own_traffic()?.into_iter().for_each(|own| own.runs.append(&mut paths));
            }
            _ => self.mark_installed(answers)?,
        }
        Ok(())
    }

    fn record_reach(
        &mut self,
        contact: Contact,
        address: &str,
        is_fetch: bool,
        answers: &mut Answers,
    ) -> Limited {
        let purpose = match contact {
            Contact::Read | Contact::LookUp => Purpose::Read,
            Contact::Install => Purpose::Install,
            Contact::Send => Purpose::Send,
        };
        let hosts = if is_fetch { address::hosts(address, self.budget)? } else { Vec::new() };
        let position = if hosts.is_empty() { self.own_action()? } else { Some(self.actions.len()) };
        for host in hosts {
            self.record(Action {
                inferred: true,
                origin: self.wrapper.clone(),
                ..Action::new(Target::Fetch(host))
            })?;
        }
        let Some(position) = position else { return Ok(()) };
        self.add_destinations(position, address, purpose)?;
        if contact != Contact::LookUp {
            let traffic = self.actions[position].traffic.get_or_insert_default();
            traffic.returns_content = true;
            let is_new = answers.actions.len() < MAX_ANSWERS && !answers.actions.contains(&position);
            if is_new && !traffic.destinations.iter().all(Destination::is_local) {
                answers.actions.push(position);
            }
        }
        Ok(())
    }

    pub(super) fn add_destinations(&mut self, position: usize, address: &str, purpose: Purpose) -> Limited {
        let found = Destination::at(&word::without_globs(address), purpose, self.budget)?;
        found.into_iter().try_for_each(|destination| self.add_destination_once(position, destination))
    }

    pub(super) fn add_destination_once(&mut self, position: usize, destination: Destination) -> Limited {
        self.keep(size_of::<Traffic>() + 2 * size_of::<Destination>())?;
        self.spend(STEP / 2 * self.actions[position].destinations().len())?;
        let all = &mut self.actions[position].traffic.get_or_insert_default().destinations;
        if !all.contains(&destination) {
            all.push(destination);
        }
        Ok(())
    }

    /// What the program has got is run as code.
    fn mark_installed(&mut self, answers: &Answers) -> Limited {
        for &position in &answers.actions {
            self.spend(STEP)?;
            let Some(traffic) = self.actions[position].traffic.as_ref().filter(|own| own.returns_content)
            else {
                continue;
            };
            self.keep(
                traffic.destinations.iter().map(|own| 2 * STEP + own.name.len() + own.address.len()).sum(),
            )?;
            for from in traffic.destinations.clone() {
                self.add_destination_once(position, Destination { purpose: Purpose::Install, ..from })?;
            }
        }
        Ok(())
    }

    /// The position of the action of the command that is being followed.
    pub(super) fn own_action(&self) -> Limited<Option<usize>> {
        let Some(own) = &self.wrapper else { return Ok(None) };
        let is_own =
            |action: &Action| matches!(&action.target, Target::Execute(command) if Arc::ptr_eq(command, own));
        let position = self.actions.iter().rposition(is_own);
        self.spend(8 * (self.actions.len() - position.unwrap_or(0)))?;
        Ok(position)
    }

    fn own_traffic(&mut self) -> Limited<Option<&mut Traffic>> {
        self.keep(size_of::<Traffic>())?;
        Ok(self.own_action()?.map(|position| &mut **self.actions[position].traffic.get_or_insert_default()))
    }
}
