//! An exception that a file declares, and the actions that it covers.

use std::sync::Arc;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::projects::Projects;
use super::terms::Terms;
use crate::policy::Effect;
use crate::policy::action::{Action, Command, Part, Target};
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::pattern::{Anchor, Pattern, Reading, Subject};
use crate::policy::rule::Rule;
use crate::policy::word;

#[derive(Debug)]
pub struct Exception {
    pub id: String,
    pub terms: Terms,
    /// Those of the terms, parsed.
    pub patterns: Vec<Pattern>,
    pub lifts: Lifts,
    /// For a repository's, the folder that an action has to stay in, whatever its terms say.
    pub repository: Option<String>,
    pub expires: Option<SystemTime>,
    pub reason: Option<String>,
    /// Its file and line.
    pub source: String,
}

/// How far an exception's author is trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifts {
    /// Any effect, in the layers that the configuration lists, of which there are this many. A client's packs come after those.
    AnyEffect { layers: usize },
    /// An ask of the layer for everyone, unless its rule has approvers or demands an answer from outside.
    AskOnly,
    /// The same, and such an ask of a repository's own layer.
    AskOfRepository { layer: usize },
}

/// What the log says of an exception that has lifted a rule.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExceptionUse {
    pub id: String,
    pub rule: String,
    /// `None` for a stored one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Lifts {
    /// `rule` is `None` for the layer's default.
    pub(super) fn reaches(self, layer: usize, effect: Effect, rule: Option<&Rule>) -> bool {
        match self {
            Self::AnyEffect { layers } => layer < layers,
            Self::AskOnly => layer == 0 && effect == Effect::Ask && rule.is_none_or(Rule::is_left_to_asker),
            Self::AskOfRepository { layer: own } => {
                Self::AskOnly.reaches(if layer == own { 0 } else { layer }, effect, rule)
            }
        }
    }
}

impl Exception {
    /// One that no file has. `None` if a pattern is not valid.
    pub fn plain(terms: Terms, lifts: Lifts) -> Option<Self> {
        let patterns = terms.patterns.iter().map(|text| Pattern::parse(text, &Anchor::Project).ok());
        let (id, patterns) = (terms.id(), patterns.collect::<Option<_>>()?);
        Some(Self {
            id,
            terms,
            patterns,
            lifts,
            repository: None,
            expires: None,
            reason: None,
            source: String::new(),
        })
    }

    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|end| end <= SystemTime::now())
    }

    pub(super) fn logged(&self) -> ExceptionUse {
        ExceptionUse {
            id: self.id.clone(),
            rule: self.terms.rule.clone(),
            source: Some(self.source.clone()),
            reason: self.reason.clone(),
        }
    }

    pub(super) fn covers(
        &self,
        subject: &Subject<'_>,
        projects: &Projects<'_>,
        budget: &Budget,
    ) -> Result<bool, OverBudget> {
        let Terms { patterns, commands, destinations, .. } = &self.terms;
        let has_calls = !patterns.is_empty() || !commands.is_empty();
        // What goes to a destination does not matter to an exception for all that goes there.
        let is_told = if has_calls || destinations.is_empty() {
            is_literal(subject.part, subject.action)
        } else {
            subject.action.unreadable.is_none()
        };
        Ok(is_told
            && (!has_calls || self.matches(subject, budget)?)
            && (destinations.is_empty() || goes_only_to(destinations, subject.action))
            && (self.terms.projects.is_empty() || projects.hold(&self.terms.projects, subject.action)?)
            && projects.confine(self.repository.as_ref(), subject.action)?)
    }

    fn matches(&self, subject: &Subject<'_>, budget: &Budget) -> Result<bool, OverBudget> {
        let fits = |subject: &Subject<'_>| {
            let is_listed = match &subject.action.target {
                Target::Execute(command) if !self.terms.commands.is_empty() => {
                    budget.spend((1 + self.terms.commands.len()) * (STEP + command.text_bytes()))?;
                    budget.spend(4 * stated_input(command).map_or(0, str::len))?;
                    self.terms.commands.contains(&spelling(command))
                }
                _ => false,
            };
            Ok(is_listed || self.patterns.iter().any(|own| own.matches(subject, Reading::AsWritten)))
        };
        let by_command = |command| {
            let action = Action::new(Target::Execute(Arc::clone(command)));
            fits(&Subject::within(subject.part, &action, subject.place, budget))
        };
        Ok(fits(subject)? || naming_command(subject.action).map_or(Ok(false), by_command)?)
    }
}

/// The command in whose arguments a file or a host stands. A written file may change while its command stays the same.
pub(super) fn naming_command(action: &Action) -> Option<&Arc<Command>> {
    action.origin.as_ref().filter(|_| action.inferred && action.found_in.is_none())
}

/// Whether all that the action is about is spelt out.
pub(super) fn is_literal(part: &Part, action: &Action) -> bool {
    let has_known_words = |command: &Arc<Command>| {
        !command.words.iter().chain(&command.assignments).any(|word| word::is_computed(word))
    };
    action.unreadable.is_none()
        && naming_command(action).is_none_or(has_known_words)
        && match &action.target {
            Target::Execute(command) => {
                has_known_words(command) && !command.input.as_deref().is_some_and(word::is_computed)
            }
            Target::Read(path) | Target::Write(path) => !word::is_computed(path.text()),
            Target::Fetch(name) | Target::Delegate(name) => !word::is_computed(name),
            Target::Call { .. } => !part.is_partial,
        }
}

/// A command as the script has it, with its quotes, where nothing in it expands. Its input follows a `<<<`.
pub(super) fn spelling(command: &Command) -> String {
    let is_as_written = !command.source.is_empty() && !command.source.contains(['$', '`']);
    let words = if is_as_written { std::slice::from_ref(&command.source) } else { &command.words };
    let line = [&command.assignments[..], words].concat().join(" ");
    word::shown(&match stated_input(command) {
        Some(input) => format!("{line} <<< {input}"),
        None => line,
    })
}

pub(super) fn stated_input(command: &Command) -> Option<&str> {
    command.input.as_deref().map(str::trim_end).filter(|input| !input.is_empty())
}

/// The names of the places that a question about the action could be about. What is computed of one is `…`.
pub(super) fn doubtful_names(action: &Action) -> impl Iterator<Item = &String> {
    action.assessment.iter().flat_map(|own| own.doubtful()).map(|rated| &rated.name)
}

fn goes_only_to(destinations: &[String], action: &Action) -> bool {
    let is_listed =
        |name: &String| !name.contains('…') && destinations.iter().any(|own| own.eq_ignore_ascii_case(name));
    doubtful_names(action).next().is_some() && doubtful_names(action).all(is_listed)
}
