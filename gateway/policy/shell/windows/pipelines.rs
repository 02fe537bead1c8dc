//! What the actions of one pipeline share, in either shell.

use std::sync::Arc;

use crate::policy::action::Command;
use crate::policy::shell::{Interpreter, Limited};
use crate::policy::windows::table::{self, Section};

pub struct PipelineStart {
    action: usize,
    text: usize,
    directory: Option<Arc<str>>,
    outer_upstream: usize,
}

impl Interpreter<'_> {
    pub(super) fn start_pipeline(&mut self) -> PipelineStart {
        let (action, text) = (self.actions.len(), self.pipeline_text.len());
        let outer_upstream = std::mem::replace(&mut self.upstream_start, action);
        PipelineStart { action, text, directory: self.state.directory.clone(), outer_upstream }
    }

    /// `bounds` has the first action of each stage.
    pub(super) fn end_pipeline(&mut self, start: PipelineStart, mut bounds: Vec<usize>) -> Limited {
        self.upstream_start = start.outer_upstream;
        if start.action == self.actions.len() {
            return Ok(());
        }
        if bounds.len() > 1 {
            bounds.push(self.actions.len());
            self.note_stages(&bounds, |command| !has_equivalent(command))?;
            self.note_piped(&bounds)?;
        }
        self.note_pipeline(start.action, start.text, start.directory, false)
    }
}

/// Its neighbours see such a cmdlet as its Unix command alone, as they would in bash.
fn has_equivalent(command: &Command) -> bool {
    let name = command.words.first().filter(|name| name.len() < 32 && name.contains('-'));
    name.and_then(|name| table::find(Section::Cmdlets, name))
        .is_some_and(|known| !known.entry.like.is_empty())
}
