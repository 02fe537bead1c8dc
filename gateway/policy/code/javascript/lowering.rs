//! What is kept while oxc's tree is turned into nodes.

use oxc_span::Span;

use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{LineEnds, MAX_DEPTH, Node};

pub struct Lowering<'a> {
    pub lines: &'a LineEnds,
    /// Where the parsed piece starts in the source.
    pub start: usize,
    pub depth: usize,
}

impl Lowering<'_> {
    pub fn nested(&mut self, lower: impl FnOnce(&mut Self) -> Node) -> Node {
        if self.depth == MAX_DEPTH {
            return Node::Unknown;
        }
        self.depth += 1;
        let node = lower(self);
        self.depth -= 1;
        node
    }

    pub fn line(&self, offset: u32) -> usize {
        self.lines.line_at(self.start + offset as usize)
    }

    pub fn import(&self, name: Node, span: Span) -> Node {
        Node::Builtin(Meaning::Import).call(vec![name], self.line(span.start))
    }
}
