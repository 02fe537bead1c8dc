//! What a script makes sure of before it acts: that a variable has a value, or that a file is not there.

use std::collections::HashSet;

use super::state::UNSET;
use super::syntax::Part;
use super::template::{Piece, Template};
use super::{Interpreter, Limited, STRING_BYTES};
use crate::policy::action::Target;
use crate::policy::budget::STEP;
use crate::policy::word::{COMPUTED, SPLITS};

#[derive(Default)]
pub(super) struct Checks {
    /// The variables that have a value, whether or not that is known.
    filled: HashSet<String>,
    /// `set -u`.
    stops_at_unset: bool,
    /// The latest `cd` was given a value that may be empty.
    is_folder_unchecked: bool,
}

impl Interpreter<'_> {
    pub(super) fn note_filled(&mut self, name: &str, is_filled: bool) -> Limited {
        self.spend(STEP + name.len())?;
        if !is_filled {
            self.checks.filled.remove(name);
        } else if !self.checks.filled.contains(name) {
            self.keep(2 * STRING_BYTES + name.len())?;
            self.checks.filled.insert(name.to_owned());
        }
        Ok(())
    }

    /// For a word of `[ … ]` or `[[ … ]]`.
    pub(super) fn note_tested(&mut self, word: &[Part]) -> Limited {
        word.iter().try_for_each(|part| match part {
            Part::Variable { name, .. } => self.note_filled(name, true),
            Part::Effects(inner) => self.nested(|shell| shell.note_tested(inner)),
            _ => Ok(()),
        })
    }

    /// Whether the word starts with a value that the script neither tells nor checks.
    pub(super) fn starts_unchecked(&self, template: &Template<'_>) -> bool {
        let is_unknown = |value: &str| value.starts_with([COMPUTED, SPLITS]);
        match template.0.iter().find(|piece| !matches!(piece, Piece::Quoted("") | Piece::Bare(""))) {
            Some(Piece::Output { text, .. }) => is_unknown(text),
            Some(Piece::Variable { name, .. }) if self.checks.filled.contains(*name) => false,
            Some(Piece::Variable { name, default: None, .. }) => match self.state.variables.get(*name) {
                Some(values) => values.iter().any(|value| is_unknown(value) || value == UNSET),
                None => {
                    !self.checks.stops_at_unset
                        && self.unbound_variable(name).is_none_or(|own| is_unknown(&own))
                }
            },
            Some(Piece::Variable { name, default: Some(default), .. }) => {
                default.is_empty() && !self.state.variables.contains_key(*name)
            }
            _ => false,
        }
    }

    /// For the simple command whose actions are those from `start` on.
    pub(super) fn note_checks(&mut self, start: usize, is_unchecked: bool) -> Limited {
        if is_unchecked || self.checks.is_folder_unchecked {
            self.actions_from(start)?.iter_mut().for_each(|action| action.is_unchecked = true);
        }
        let Some(command) = self.last_command.clone() else { return Ok(()) };
        let Some((name, words)) = command.words.split_first() else { return Ok(()) };
        match name.as_str() {
            "cd" | "pushd" => self.checks.is_folder_unchecked = is_unchecked,
            "read" => words.iter().try_for_each(|name| self.note_filled(name, true))?,
            "set" => {
                let is_nounset =
                    |word: &String| word == "nounset" || (word.starts_with('-') && word.contains('u'));
                self.checks.stops_at_unset |= words.iter().any(is_nounset);
                self.checks.stops_at_unset &=
                    !words.iter().any(|word| word.starts_with('+') && word.contains(['u', 'o']));
            }
            _ => {}
        }
        Ok(())
    }

    /// The file that is missing or empty if the latest command, a test, has the outcome `succeeded`.
    pub(super) fn file_found_absent(&self, succeeded: bool) -> Limited<Option<String>> {
        let Some(command) = self.last_command.as_ref().filter(|own| own.words.len() <= 5) else {
            return Ok(None);
        };
        let words: Vec<_> = command.words.iter().map(String::as_str).filter(|word| *word != "]").collect();
        match (succeeded, &words[..]) {
            (false, ["[" | "test", "-e" | "-f" | "-s", file])
            | (true, ["[" | "test", "!", "-e" | "-f" | "-s", file]) => {
                Ok(Some(self.resolve(file, command.directory.as_deref())?.text))
            }
            _ => Ok(None),
        }
    }

    /// The actions from `start` on happen only if the file is absent, so they lose nothing of it.
    pub(super) fn note_absent(&mut self, start: usize, file: Option<String>) -> Limited {
        let Some(file) = file else { return Ok(()) };
        self.spend((self.actions.len() - start) * (file.len() / 8))?;
        for action in self.actions_from(start)? {
            if let Target::Write(path) = &mut action.target {
                path.is_replaced &= path.text != file;
            }
        }
        Ok(())
    }
}
