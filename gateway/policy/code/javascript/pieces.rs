//! Parsing a program whole, or else piece by piece.
//!
//! The parser is safe only for a text of limited size. A longer program, and a part of one, is cut where
//! its indentation suggests that a statement ends. A wrong cut does not parse, and the next is tried.

use oxc_allocator::Allocator;

use super::lowering::Lowering;
use super::slashes::without_slashes;
use crate::policy::budget::{OverBudget, STEP};
use crate::policy::code::tree::{Input, LineEnds, Node};
use crate::policy::script::syntax;

/// How many ends are tried for a piece.
const MAX_TRIES: usize = 4;

/// Where a line with code starts.
struct Line<'a> {
    offset: usize,
    indent: usize,
    code: &'a str,
}

pub fn parse(input: Input<'_>) -> Result<Node, OverBudget> {
    let text = &without_slashes(input.text);
    let (input, ends) = (Input { text, ..input }, LineEnds::of(text));
    match parse_piece(input, 0..text.len(), &ends)? {
        Piece::Parsed(statements) => return Ok(hoisted(statements)),
        Piece::Invalid if !input.has_gaps => {
            input.depth.cut();
            return Ok(Node::Unknown);
        }
        Piece::Invalid | Piece::TooLarge => {}
    }
    let (mut lines, mut offset) = (Vec::new(), 0);
    for line in text.split_inclusive('\n') {
        let code = line.trim_start();
        input.budget.keep(2 * STEP)?;
        lines.extend((!code.is_empty()).then_some(Line { offset, indent: line.len() - code.len(), code }));
        offset += line.len();
    }
    let (mut statements, mut first) = (Vec::new(), 0);
    while let Some(line) = lines.get(first) {
        let may_end = |next: &usize| {
            lines.get(*next).is_none_or(|next| {
                next.indent < line.indent || (next.indent == line.indent && !continues(next.code))
            })
        };
        let mut after = first + 1;
        for next in (first + 1..=lines.len()).filter(may_end).take(MAX_TRIES) {
            let end = lines.get(next).map_or(text.len(), |next| next.offset);
            match parse_piece(input, line.offset..end, &ends)? {
                Piece::Parsed(more) => {
                    statements.extend(more.into_iter().map(without_jumps));
                    after = next;
                    break;
                }
                Piece::Invalid => {}
                Piece::TooLarge => {
                    input.depth.cut();
                    break;
                }
            }
        }
        first = after;
    }
    Ok(hoisted(statements))
}

enum Piece {
    /// Each with whether it holds from the start of its block.
    Parsed(Vec<(bool, Node)>),
    Invalid,
    TooLarge,
}

fn parse_piece(
    input: Input<'_>,
    range: std::ops::Range<usize>,
    lines: &LineEnds,
) -> Result<Piece, OverBudget> {
    let text = &input.text[range.clone()];
    input.budget.spend(32 * STEP + 16 * text.len())?;
    let Some(size) = syntax::measure(text) else { return Ok(Piece::TooLarge) };

    let before = input.tokens.get();
    let piece = input.budget.temporarily(|| {
        input.charge(size.tokens)?;
        let allocator = Allocator::default();
        Ok(match syntax::parse(&allocator, text, &size, input.budget)? {
            Some(program) => Piece::Parsed(
                Lowering { lines, start: range.start, depth: input.depth }.statements(&program.body),
            ),
            None if size.suits_typescript() => Piece::Invalid,
            None => Piece::TooLarge,
        })
    })?;
    match piece {
        Piece::Parsed(_) => input.budget.keep(2 * STEP * size.tokens)?,
        _ => input.tokens.set(before),
    }
    Ok(piece)
}

fn hoisted(mut statements: Vec<(bool, Node)>) -> Node {
    statements.sort_by_key(|(is_hoisted, _)| !is_hoisted);
    Node::Block(statements.into_iter().map(|(_, node)| node).collect())
}

/// The next piece may belong to another function.
fn without_jumps((is_hoisted, node): (bool, Node)) -> (bool, Node) {
    (is_hoisted, node.catching_jumps())
}

fn continues(code: &str) -> bool {
    code.starts_with(['}', ')', ']', '.', '?', ':', '+', '|', '&', '*', '{', '`', '>'])
        || ["else ", "catch ", "finally "].iter().any(|word| code.starts_with(word))
}
