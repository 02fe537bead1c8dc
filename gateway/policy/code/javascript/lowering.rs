//! What is kept while oxc's tree is turned into nodes.

use oxc_span::Span;

use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{Depth, LineEnds, Node};

pub struct Lowering<'a> {
    pub lines: &'a LineEnds,
    /// Where the parsed piece starts in the source.
    pub start: usize,
    pub depth: &'a Depth,
}

impl Lowering<'_> {
    pub fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Node) -> Node {
        let depth = self.depth;
        depth.nested(|| lower(self)).unwrap_or_default()
    }

    pub fn line(&self, offset: u32) -> usize {
        self.lines.line_at(self.start + offset as usize)
    }

    pub fn import(&self, name: Node, span: Span) -> Node {
        Node::Builtin(Meaning::Import).call(vec![name], self.line(span.start))
    }
}
