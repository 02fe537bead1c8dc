//! What the actions of one pipeline share, in either shell.

use std::sync::Arc;

use crate::policy::shell::{Interpreter, Limited};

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
            self.note_stages(&bounds)?;
        }
        self.note_pipeline(start.action, start.text, start.directory, false)
    }
}
