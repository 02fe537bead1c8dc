//! The grammar of Ruby.

use super::parser::{ASSIGNMENT, LOGICAL_WORDS, MAX_LINKS, Parser, UNARY};
use super::tokens::Kind;
use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{Binding, Function, Jump, Node, Operator, SUBJECT, THIS};

/// These end an expression, and never start one.
const ENDING_WORDS: [&str; 16] = [
    "end", "do", "then", "else", "elsif", "when", "in", "rescue", "ensure", "and", "or", "if", "unless",
    "while", "until", "for",
];

/// The arguments of a call, whose pairs such as `a: b` make one map.
#[derive(Default)]
struct Gathered {
    plain: Vec<Node>,
    pairs: Vec<(Node, Node)>,
}

impl Gathered {
    fn finish(mut self) -> Vec<Node> {
        self.plain.extend((!self.pairs.is_empty()).then_some(Node::Map(self.pairs)));
        self.plain
    }
}

impl Parser<'_> {
    pub fn ruby_statement(&mut self) -> Node {
        let mut node = self.expression(LOGICAL_WORDS);
        // As in `a, b = c`.
        if matches!(node, Node::Name(_) | Node::Member(_)) && self.spelt() == "," {
            let mut targets = vec![node];
            while self.take(",") {
                targets.push(self.expression(UNARY));
            }
            self.take("=");
            let values = self.bare_arguments();
            let values =
                if values.len() == 1 { values.into_iter().map(Node::spread).collect() } else { values };
            node = Node::List(targets).assign(Node::List(values), self.binding);
        }
        self.with_modifiers(node)
    }

    pub fn ruby_operand(&mut self) -> Node {
        let mut node = self.literal().unwrap_or_else(|| self.ruby_primary());
        for _ in 0..MAX_LINKS {
            let line = self.line();
            node = match self.spelt() {
                mark @ ("." | "&." | "::") => {
                    self.advance();
                    self.skip_line_ends();
                    let name = if self.spelt() == "(" {
                        "call"
                    } else if let Kind::Word(name) = self.advance() {
                        name
                    } else {
                        ""
                    };
                    match self.ruby_arguments() {
                        None if self.spelt() == "="
                            || (mark == "::" && name.starts_with(char::is_uppercase)) =>
                        {
                            node.field(name)
                        }
                        arguments => node.field(name).call(arguments.unwrap_or_default(), line),
                    }
                }
                "[" if !self.follows_space(0) => {
                    self.advance();
                    let mut keys = self.enclosed("]").finish();
                    match (node, keys.len()) {
                        (Node::Name(name), _) if &*name == "Dir" => {
                            Node::Builtin(Meaning::Glob).call(vec![Node::List(keys)], line)
                        }
                        (node, 1) => node.member(keys.remove(0)),
                        (node, _) => Node::unknown_after(vec![node, Node::List(keys)]),
                    }
                }
                _ => break,
            };
        }
        node
    }

    fn ruby_primary(&mut self) -> Node {
        let (line, word) = (self.line(), self.spelt());
        if matches!(word, ";" | "," | ")" | "]" | "}" | "=>") || ENDING_WORDS[..11].contains(&word) {
            return Node::Nothing;
        }
        match self.advance() {
            Kind::Variable(name) if name.starts_with('@') => Node::name(THIS).field(&name[1..]),
            Kind::Variable(name) => Node::name(name),
            Kind::Mark("(") => self.closed_by(")", |parser| parser.statements(&[")"])),
            Kind::Mark("[") => Node::List(self.enclosed("]").finish()),
            Kind::Mark("{") => Node::Map(self.enclosed("}").pairs),
            Kind::Mark("*") => self.expression(UNARY).spread(),
            Kind::Mark("&" | "**" | "::") => self.expression(UNARY),
            Kind::Mark("->") => {
                let parameters = if self.take("(") { self.parameters(")") } else { Vec::new() };
                self.block(parameters).unwrap_or_default()
            }
            Kind::Word(word) => self.keyword(word, line).unwrap_or_else(|| match self.ruby_arguments() {
                Some(arguments) => Node::name(word).call(arguments, line),
                None if matches!(word, "exit" | "abort" | "yield" | "raise") => {
                    Node::name(word).call(Vec::new(), line)
                }
                None => Node::name(word),
            }),
            _ => Node::Unknown,
        }
    }

    fn closed_by(&mut self, closer: &str, parse: impl FnOnce(&mut Self) -> Node) -> Node {
        let node = parse(self);
        self.take(closer);
        node
    }

    fn keyword(&mut self, word: &str, line: usize) -> Option<Node> {
        Some(match word {
            "nil" => Node::Nothing,
            "true" | "false" => Node::Truth(word == "true"),
            "self" => Node::name(THIS),
            "if" | "unless" => {
                let mut arms = vec![(self.condition(word), self.branch())];
                while self.take("elsif") {
                    arms.push((self.condition("if"), self.branch()));
                }
                self.with_else(arms)
            }
            "case" => self.cases(line),
            "while" | "until" => {
                let test = self.condition(word);
                self.take("do");
                Node::repeated(test, self.body())
            }
            "for" => {
                let target = self.expression(UNARY);
                self.take("in");
                let items = self.condition("if");
                self.take("do");
                Node::each(target, items, self.body(), Binding::Existing)
            }
            "begin" => self.body(),
            "def" => self.definition(),
            "class" | "module" => {
                let name = if let Kind::Word(name) = self.advance() { name } else { "" };
                let base = if self.take("<") { self.expression(UNARY) } else { Node::Nothing };
                let body = self.in_binding(Binding::Function, Self::body);
                // `class << self` adds to the class around it.
                if name.is_empty() {
                    body
                } else {
                    Node::name(name).assign(Node::Class(Box::new([base, body])), Binding::Function)
                }
            }
            "return" | "next" | "break" => {
                let jump = match word {
                    "return" => Jump::Return,
                    "next" => Jump::Continue,
                    _ => Jump::Break,
                };
                Node::jump(
                    jump,
                    if ENDING_WORDS.contains(&self.spelt()) {
                        Node::Nothing
                    } else {
                        self.expression(ASSIGNMENT)
                    },
                )
            }
            _ => return None,
        })
    }

    fn branch(&mut self) -> Node {
        self.take("then");
        self.statements(&["elsif", "else", "when", "end"])
    }

    fn with_else(&mut self, mut arms: Vec<(Node, Node)>) -> Node {
        if self.take("else") {
            arms.push((Node::Truth(true), self.branch()));
        }
        self.take("end");
        Node::Choice(arms)
    }

    fn cases(&mut self, line: usize) -> Node {
        let has_subject = !matches!(self.spelt(), ";" | "when");
        let subject = Node::name(SUBJECT).assign(self.expression(ASSIGNMENT), Binding::Block);
        let mut arms = Vec::new();
        self.skip_line_ends();
        while self.take("when") || self.take("in") {
            let values = Node::List(self.bare_arguments());
            let test = if has_subject {
                Node::name(SUBJECT).with(Operator::In, values)
            } else {
                Node::Unknown.call(vec![values], line)
            };
            arms.push((test, self.branch()));
        }
        Node::Scope(vec![subject, self.with_else(arms)])
    }

    /// Statements up to `end`, with their handlers.
    fn body(&mut self) -> Node {
        const ENDS: [&str; 4] = ["rescue", "else", "ensure", "end"];
        let (body, mut handlers) = (self.statements(&ENDS), Vec::new());
        while self.take("rescue") || self.take("else") {
            handlers.push((Node::Unknown, self.statements(&ENDS)));
        }
        let last = if self.take("ensure") { self.statements(&["end"]) } else { Node::Nothing };
        self.take("end");
        Node::Try(Box::new([body, Node::Choice(handlers), last]))
    }

    fn in_binding(&mut self, binding: Binding, parse: impl FnOnce(&mut Self) -> Node) -> Node {
        let outer = std::mem::replace(&mut self.binding, binding);
        let node = parse(self);
        self.binding = outer;
        node
    }

    fn definition(&mut self) -> Node {
        let mut name = self.advance();
        if self.take(".") {
            name = self.advance();
        }
        let parameters = if self.take("(") {
            self.parameters(")")
        } else if self.spelt() == "=" {
            Vec::new()
        } else {
            self.parameters(";")
        };
        let is_short = self.follows_space(0) && self.take("=");
        let body = self.in_binding(Binding::Function, |parser| {
            if is_short { parser.expression(ASSIGNMENT) } else { parser.body() }
        });
        let function =
            Node::Function(Function { parameters, body, is_getter: true, ..Function::default() }.into());
        (if let Kind::Word(name) = name { Node::name(name) } else { Node::Unknown })
            .assign(function, Binding::Function)
    }

    /// Those that are given by name are the fields of one last parameter.
    fn parameters(&mut self, closer: &str) -> Vec<Node> {
        let mut named = Vec::new();
        let mut all = self.until(&[closer], |parser| {
            if let Kind::Label(name) = *parser.peek() {
                parser.advance();
                let default = (![",", closer].contains(&parser.spelt())).then(|| parser.expression(UNARY));
                named.push((Node::text(name), Node::name(name).or_default(default)));
                return Node::Nothing;
            }
            let is_rest = parser.take("*");
            let Kind::Word(name) = parser.advance() else { return Node::Nothing };
            let default = parser.take("=").then(|| parser.expression(UNARY));
            if is_rest { Node::name(name).spread() } else { Node::name(name).or_default(default) }
        });
        self.take(closer);
        all.retain(|node| !matches!(node, Node::Nothing));
        all.extend((!named.is_empty()).then_some(Node::Map(named)));
        all
    }

    /// Those after a method's name, with its block as the last. `None` if it has neither.
    fn ruby_arguments(&mut self) -> Option<Vec<Node>> {
        let starts_value = match self.peek() {
            Kind::Word(word) => !ENDING_WORDS.contains(word),
            Kind::Mark("[" | "(" | "->") => true,
            Kind::Mark("*" | "&" | "!" | "**") => !self.follows_space(1),
            Kind::Mark(_) | Kind::End => false,
            _ => true,
        };
        let mut arguments = match self.follows_space(0) {
            false if self.take("(") => Some(self.enclosed(")").finish()),
            true if starts_value => Some(self.bare_arguments()),
            _ => None,
        };
        if let Some(block) = self.block(Vec::new()) {
            arguments.get_or_insert_default().push(block);
        }
        arguments
    }

    fn block(&mut self, mut parameters: Vec<Node>) -> Option<Node> {
        let has_braces = self.take("{");
        if !has_braces && (self.leaves_do || !self.take("do")) {
            return None;
        }
        if self.take("|") {
            parameters = self.parameters("|");
        }
        let body = self.in_binding(Binding::Existing, |parser| {
            if has_braces { parser.closed_by("}", |parser| parser.statements(&["}"])) } else { parser.body() }
        });
        if !parameters.is_empty() {
            return Some(Node::function(parameters, body));
        }
        let numbered = Node::name("_1").assign(Node::name("it"), Binding::Block);
        Some(Node::function(vec![Node::name("it")], Node::Block(vec![numbered, body])))
    }

    fn enclosed(&mut self, closer: &str) -> Gathered {
        let mut gathered = Gathered::default();
        self.until(&[closer], |parser| parser.argument(&mut gathered));
        self.take(closer);
        gathered
    }

    fn bare_arguments(&mut self) -> Vec<Node> {
        let (mut gathered, leaves_do) = (Gathered::default(), std::mem::replace(&mut self.leaves_do, true));
        self.argument(&mut gathered);
        while self.take(",") {
            self.skip_line_ends();
            self.argument(&mut gathered);
        }
        self.leaves_do = leaves_do;
        gathered.finish()
    }

    fn argument(&mut self, gathered: &mut Gathered) -> Node {
        let is_label = matches!(self.peek(), Kind::Label(_));
        let first = if is_label { self.literal().unwrap_or_default() } else { self.expression(ASSIGNMENT) };
        if is_label || self.take("=>") || self.take(":") {
            self.skip_line_ends();
            gathered.pairs.push((first, self.expression(ASSIGNMENT)));
        } else {
            gathered.plain.push(first);
        }
        Node::Nothing
    }
}
