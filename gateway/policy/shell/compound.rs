//! Compound commands: groups, branches, loops and tests.

use std::rc::Rc;

use super::syntax::{Compound, Statement, Word};
use super::{Interpreter, Limited, MAX_READINGS, Stream, size_of_words};
use crate::policy::word::COMPUTED;

impl Interpreter<'_> {
    pub(super) fn compound(&mut self, compound: &Compound, input: &Stream) -> Limited<Stream> {
        match compound {
            Compound::Subshell(body) => return self.in_subshell(|shell| shell.sequence(body, input)),
            Compound::Group(body) => return self.sequence(body, input),
            Compound::If { condition, branches } => {
                self.sequence(condition, input)?;
                let is_one_test = matches!(&condition[..], [only] if only.pipelines.len() == 1);
                let mut absent = if is_one_test { self.file_found_absent(true)? } else { None };
                for branch in branches {
                    let start = self.actions.len();
                    self.branch(branch, input)?;
                    self.note_absent(start, absent.take())?;
                }
            }
            Compound::For { name, words, body } => {
                let values = self.loop_values(words.as_deref())?;
                self.note_filled(name, true)?;
                // A variable holds only so many values, and every one has to meet the rules.
                for some in values.chunks(MAX_READINGS) {
                    self.keep(size_of_words(some))?;
                    self.set_variable(name, some.to_vec())?;
                    self.loop_body(body, input)?;
                }
                if values.len() > MAX_READINGS {
                    self.forget(name)?;
                }
            }
            Compound::Loop { header, body } => {
                self.effects(header)?;
                self.loop_body(body, input)?;
            }
            Compound::Case { subject, items } => {
                self.effects(subject)?;
                for (patterns, body) in items {
                    self.effects(patterns)?;
                    self.branch(body, input)?;
                }
            }
            Compound::Test(expression) => {
                self.effects(expression).and_then(|()| self.note_tested(expression))?
            }
            Compound::Coprocess(body) => {
                self.in_subshell(|shell| shell.pipeline(std::slice::from_ref(body), &Stream::Unknown))?;
            }
        }
        Ok(Stream::Unknown)
    }

    fn loop_values(&mut self, words: Option<&[Word]>) -> Limited<Vec<String>> {
        let mut values: Vec<String> = match words {
            Some(words) => {
                let templates = self.templates(words)?;
                self.expand_words(&templates)?.into_iter().flatten().collect()
            }
            None => {
                let arguments = self.state.positional.as_deref().unwrap_or_default();
                self.keep(size_of_words(arguments))?;
                arguments.to_vec()
            }
        };
        if values.is_empty() {
            values.push(COMPUTED.to_string());
        }
        Ok(values)
    }

    /// Reads statements that may be skipped.
    fn branch(&mut self, body: &[Statement], input: &Stream) -> Limited {
        let before = self.state.clone();
        self.sequence(body, input)?;
        self.merge_state(before)
    }

    /// A loop is read again if it changed a variable, which its next pass would see.
    fn loop_body(&mut self, body: &[Statement], input: &Stream) -> Limited {
        let before = Rc::clone(&self.state.variables);
        let (start, directory) = (self.actions.len(), self.state.directory.clone());
        self.with_early_exits(|shell| shell.branch(body, input))?;
        if self.state.directory != directory {
            self.actions_from(start)?.iter_mut().for_each(|action| action.is_in_moving_loop = true);
        }
        if self.has_same_variables(&before)? {
            return Ok(());
        }
        self.with_early_exits(|shell| shell.branch(body, input))
    }
}
