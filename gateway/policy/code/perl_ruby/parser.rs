//! What the grammars of Perl and Ruby share: statements in a row, operators and literals.

use super::quotes::{Piece, interpolated};
use super::tokens::{Kind, Token, tokens_of};
use crate::policy::budget::OverBudget;
use crate::policy::code::meaning::{Language, Meaning};
use crate::policy::code::tree::{Binding, Input, LineEnds, Node, Operator};

/// How tightly operators bind. An expression at one level takes the operators from there on.
pub const LOGICAL_WORDS: u8 = 1;
pub const ASSIGNMENT: u8 = 2;
const CONDITION: u8 = 3;
pub const NAMED_UNARY: u8 = 8;
pub const UNARY: u8 = 12;
/// Bounds the depth of a tree that grows at its root, as with `a.b.c` and `a if b if c`.
pub const MAX_LINKS: usize = 32;

pub struct Parser<'a> {
    pub language: Language,
    input: Input<'a>,
    lines: &'a LineEnds,
    /// The next is the last.
    tokens: Vec<Token<'a>>,
    /// Within a string, the line of that.
    fixed_line: Option<usize>,
    /// Where an assignment puts its name.
    pub binding: Binding,
    pub is_in_function: bool,
    /// In Ruby, a `do` here belongs to something further out.
    pub leaves_do: bool,
}

pub fn parse(input: Input<'_>, language: Language) -> Result<Node, OverBudget> {
    let lines = LineEnds::of(input.text);
    let mut parser = Parser {
        language,
        input,
        lines: &lines,
        tokens: Vec::new(),
        fixed_line: None,
        binding: Binding::Existing,
        is_in_function: false,
        leaves_do: false,
    };
    let node = parser.code(input.text);
    input.budget.check().map(|()| node)
}

impl<'a> Parser<'a> {
    /// A failed charge is noticed at the end.
    fn code(&mut self, text: &'a str) -> Node {
        let tokens =
            self.input.budget.keep(12 * text.len()).and_then(|()| tokens_of(text, self.language, self.input));
        let mut tokens = tokens.unwrap_or_default();
        tokens.reverse();
        let outer = std::mem::replace(&mut self.tokens, tokens);
        let node = self.statements(&[]);
        self.tokens = outer;
        node
    }

    pub fn peek_at(&self, distance: usize) -> &Kind<'a> {
        self.tokens.iter().rev().nth(distance).map_or(&Kind::End, |token| &token.kind)
    }

    pub fn peek(&self) -> &Kind<'a> {
        self.peek_at(0)
    }

    pub fn follows_space(&self, distance: usize) -> bool {
        self.tokens.iter().rev().nth(distance).is_none_or(|token| token.follows_space)
    }

    /// The next token, if that is a word or a mark.
    pub fn spelt(&self) -> &'a str {
        if let Kind::Word(text) | Kind::Mark(text) = self.peek() { text } else { "" }
    }

    pub fn advance(&mut self) -> Kind<'a> {
        self.tokens.pop().map_or(Kind::End, |token| token.kind)
    }

    pub fn take(&mut self, text: &str) -> bool {
        self.spelt() == text && self.tokens.pop().is_some()
    }

    pub fn skip_line_ends(&mut self) {
        while self.language == Language::Ruby && self.take(";") {}
    }

    pub fn line(&self) -> usize {
        self.fixed_line.unwrap_or_else(|| {
            self.lines.line_at(self.tokens.last().map_or(usize::MAX, |token| token.offset))
        })
    }

    pub fn nested(&mut self, parse: impl FnOnce(&mut Self) -> Node) -> Node {
        let depth = self.input.depth;
        depth.nested(|| parse(self)).unwrap_or_else(|| {
            self.advance();
            Node::Unknown
        })
    }

    /// Parses items until one of `ends`, which is left. A token that starts no item is skipped.
    pub fn until(&mut self, ends: &[&str], mut item: impl FnMut(&mut Self) -> Node) -> Vec<Node> {
        let (mut items, leaves_do) = (Vec::new(), std::mem::take(&mut self.leaves_do));
        while !self.tokens.is_empty() && !ends.contains(&self.spelt()) {
            let before = self.tokens.len();
            if !matches!(self.spelt(), ";" | ",") {
                items.push(self.nested(&mut item));
            }
            self.tokens.truncate(before - 1);
        }
        self.leaves_do = leaves_do;
        items
    }

    pub fn statements(&mut self, ends: &[&str]) -> Node {
        if self.language == Language::Ruby {
            return Node::Block(self.until(ends, Self::ruby_statement));
        }
        let mut all = self.until(ends, Self::perl_statement);
        // A named function is there from the start.
        all.sort_by_key(|node| !matches!(node, Node::Assign(parts, Binding::Function) if matches!(parts[1], Node::Function(_))));
        Node::Block(all)
    }

    /// A statement with what may follow it, as in `a if b`.
    pub fn with_modifiers(&mut self, mut node: Node) -> Node {
        for _ in 0..MAX_LINKS {
            let word = self.spelt();
            if !["if", "unless", "while", "until", "for", "foreach", "rescue"].contains(&word) {
                break;
            }
            self.advance();
            node = match word {
                "for" | "foreach" => {
                    Node::each(Node::name("$_"), Node::List(self.perl_list()), node, Binding::Block)
                }
                "rescue" => Node::Try(Box::new([
                    node,
                    Node::Choice(vec![(Node::Unknown, self.expression(LOGICAL_WORDS))]),
                    Node::Nothing,
                ])),
                "if" | "unless" => Node::Choice(vec![(self.condition(word), node)]),
                _ => Node::repeated(self.condition(word), node),
            };
        }
        node
    }

    /// The one after that keyword.
    pub fn condition(&mut self, keyword: &str) -> Node {
        let leaves_do = std::mem::replace(&mut self.leaves_do, true);
        let test = self.expression(LOGICAL_WORDS);
        self.leaves_do = leaves_do;
        if matches!(keyword, "unless" | "until") { test.negated() } else { test }
    }

    pub fn expression(&mut self, least: u8) -> Node {
        self.nested(|parser| {
            let (mut left, mut links) = (parser.operand(), 0);
            while let Some((level, operator)) =
                parser.operator().filter(|(level, _)| *level >= least && links < MAX_LINKS)
            {
                let is_plain = parser.spelt() == "=";
                parser.advance();
                parser.skip_line_ends();
                links += usize::from(matches!(level, ASSIGNMENT | CONDITION));
                left = match level {
                    ASSIGNMENT if is_plain => parser.assignment(left, parser.binding),
                    ASSIGNMENT => Node::Update(Box::new([left, parser.expression(ASSIGNMENT)]), operator),
                    CONDITION => {
                        let then = parser.expression(ASSIGNMENT);
                        parser.take(":");
                        Node::either(left, then, parser.expression(CONDITION))
                    }
                    _ => left.with(operator, parser.expression(level + 1)),
                };
            }
            left
        })
    }

    /// What follows `=`.
    pub fn assignment(&mut self, target: Node, binding: Binding) -> Node {
        let value = self.expression(ASSIGNMENT);
        if self.language == Language::Perl {
            Self::perl_assignment(target, value, binding)
        } else {
            target.assign(value, binding)
        }
    }

    fn operator(&self) -> Option<(u8, Operator)> {
        let is_perl = self.language == Language::Perl;
        Some(match self.spelt() {
            "or" => (LOGICAL_WORDS, Operator::Or),
            "and" => (LOGICAL_WORDS, Operator::And),
            "=" | "-=" | "*=" | "/=" | "%=" | "|=" => (ASSIGNMENT, Operator::Other),
            "+=" => (ASSIGNMENT, Operator::Add),
            ".=" => (ASSIGNMENT, Operator::Concatenate),
            "||=" | "//=" => (ASSIGNMENT, Operator::Or),
            "&&=" => (ASSIGNMENT, Operator::And),
            "?" => (CONDITION, Operator::Other),
            ".." | "..." => (4, Operator::Other),
            "||" | "//" => (5, Operator::Or),
            "&&" => (6, Operator::And),
            "==" | "===" => (7, Operator::Equal),
            "!=" => (7, Operator::NotEqual),
            "eq" if is_perl => (7, Operator::Equal),
            "ne" if is_perl => (7, Operator::NotEqual),
            "<" => (7, Operator::Less),
            "<=" => (7, Operator::NotGreater),
            ">" => (7, Operator::Greater),
            ">=" => (7, Operator::NotLess),
            "<=>" | "|" | "&" | "^" => (7, Operator::Other),
            "cmp" | "lt" | "gt" | "le" | "ge" | "xor" if is_perl => (7, Operator::Other),
            "<<" => (8, Operator::Append),
            "+" => (9, Operator::Add),
            "." if is_perl => (9, Operator::Concatenate),
            "-" | ">>" => (9, Operator::Other),
            "/" => (10, Operator::Divide),
            "%" => (10, Operator::Modulo),
            "x" if is_perl => (10, Operator::Other),
            "*" | "**" | "=~" | "!~" => (11, Operator::Other),
            _ => return None,
        })
    }

    fn operand(&mut self) -> Node {
        if self.take("not") {
            return self.expression(ASSIGNMENT).negated();
        }
        if self.take("!") {
            return self.expression(UNARY).negated();
        }
        if let (Kind::Mark("-"), Kind::Number(number)) = (self.peek(), self.peek_at(1)) {
            let node = Node::Number(-number);
            self.tokens.truncate(self.tokens.len() - 2);
            return node;
        }
        if self.language == Language::Perl { self.perl_operand() } else { self.ruby_operand() }
    }

    /// `None`, with nothing taken, if the next token is no literal.
    pub fn literal(&mut self) -> Option<Node> {
        if matches!(self.peek(), Kind::Word(_) | Kind::Variable(_) | Kind::Mark(_) | Kind::End) {
            return None;
        }
        let line = self.line();
        Some(match self.advance() {
            Kind::Number(number) => Node::Number(number),
            Kind::Label(name) => Node::text(name),
            Kind::Quoted(pieces) => self.text_of(pieces, line),
            Kind::Command(pieces) => {
                Node::Builtin(Meaning::Shell).call(vec![self.text_of(pieces, line)], line)
            }
            Kind::Glob(pieces) => Node::Builtin(Meaning::Glob).call(vec![self.text_of(pieces, line)], line),
            Kind::Words(words) if self.language == Language::Perl => {
                Node::List(words.split_whitespace().map(Node::text).collect())
            }
            Kind::Words(words) => Node::List(
                words
                    .split_whitespace()
                    .map(|word| self.text_of(interpolated(word, self.language), line))
                    .collect(),
            ),
            _ => Node::Unknown,
        })
    }

    fn text_of(&mut self, pieces: Vec<Piece<'a>>, line: usize) -> Node {
        let outer = self.fixed_line.replace(line);
        let parts = pieces.into_iter().map(|piece| match piece {
            Piece::Literal(text) => Node::text(&text),
            Piece::Code(code) if self.language == Language::Perl && code.starts_with('@') => {
                self.nested(|parser| parser.code(code)).field("join").call(vec![Node::text(" ")], line)
            }
            Piece::Code(code) => self.nested(|parser| parser.code(code)),
        });
        let node = Node::Join(parts.collect());
        self.fixed_line = outer;
        node
    }
}
