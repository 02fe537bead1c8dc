//! Where the output of a command ends up, if that is not with the model.

use std::ops::Range;
use std::sync::Arc;

use super::{Interpreter, Limited, STRING_BYTES};
use crate::policy::action::Target;
use crate::policy::budget::STEP;

/// The output becomes part of a word, and no command is known to take that.
pub(super) const SUBSTITUTED: &str = "$()";

impl Interpreter<'_> {
    /// For those of the actions whose output has no destination yet.
    pub(super) fn note_output(&mut self, actions: Range<usize>, destination: &str) -> Limited {
        self.spend(STEP / 2 * actions.len())?;
        self.keep(STRING_BYTES + destination.len())?;
        let destination = Some(Arc::from(destination));
        for action in self.actions[actions].iter_mut().filter(|action| action.output.is_none()) {
            action.output.clone_from(&destination);
        }
        Ok(())
    }

    /// `redirects` are those of the stage whose actions are from `start` on, as text.
    pub(super) fn note_redirected(&mut self, start: usize, redirects: &[String]) -> Limited {
        let mut texts = redirects.iter().map(|text| text.strip_prefix('1').unwrap_or(text));
        let Some(last) = texts.rfind(|text| text.starts_with(['>', '&'])) else { return Ok(()) };
        self.note_output(start..self.actions.len(), last.split_once(' ').map_or(last, |(_, file)| file))
    }

    /// What a stage prints ends up where the next one's output does. `bounds` has the first action of each.
    pub(super) fn note_piped(&mut self, bounds: &[usize]) -> Limited {
        for three in bounds.windows(3).rev() {
            let next = self.actions[three[1]..three[2]].last().and_then(|action| action.output.clone());
            next.into_iter()
                .try_for_each(|destination| self.note_output(three[0]..three[1], &destination))?;
        }
        Ok(())
    }

    /// The substitutions among `actions` are words of the command that follows them, or of the one that it wraps.
    pub(super) fn note_taker(&mut self, actions: Range<usize>) -> Limited {
        if actions.is_empty() {
            return Ok(());
        }
        self.spend(STEP * (self.actions.len() - actions.start))?;
        let taker = self.actions[actions.end..].iter().rev().find_map(|action| match &action.target {
            Target::Execute(command) => Some(command.program()),
            _ => None,
        });
        let Some(taker) = taker else { return Ok(()) };
        self.keep(STRING_BYTES + taker.len())?;
        let destination: Arc<str> = format!("$({taker})").into();
        for output in self.actions[actions].iter_mut().filter_map(|action| action.output.as_mut()) {
            if &**output == SUBSTITUTED {
                *output = Arc::clone(&destination);
            }
        }
        Ok(())
    }
}
