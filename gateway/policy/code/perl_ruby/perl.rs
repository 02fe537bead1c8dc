//! The grammar of Perl. A variable's name keeps the sigil that it is declared with.

use super::parser::{ASSIGNMENT, LOGICAL_WORDS, MAX_LINKS, NAMED_UNARY, Parser, UNARY};
use super::tokens::Kind;
use crate::policy::code::meaning::Meaning;
use crate::policy::code::tree::{Binding, Jump, Node};

/// These end a list, and never start an item.
const ENDING_WORDS: [&str; 11] =
    ["or", "and", "if", "unless", "while", "until", "for", "foreach", "eq", "ne", "x"];
/// They take one argument, which binds more tightly than a comparison.
const UNARY_FUNCTIONS: [&str; 14] = [
    "defined", "ref", "scalar", "lc", "uc", "chr", "chdir", "rmdir", "exists", "length", "shift", "pop",
    "keys", "values",
];
/// They take an array itself, and not its items.
const ARRAY_FUNCTIONS: [&str; 7] = ["push", "unshift", "shift", "pop", "keys", "values", "scalar"];

impl Parser<'_> {
    pub fn perl_statement(&mut self) -> Node {
        let (word, line) = (self.spelt(), self.line());
        match (word, self.peek_at(1).clone()) {
            ("{", _) => return self.perl_block(),
            ("sub", Kind::Word(name)) => {
                self.advance();
                self.advance();
                return Node::name(name).assign(self.subroutine(), Binding::Function);
            }
            ("if" | "unless" | "while" | "until" | "for" | "foreach" | "use" | "no" | "BEGIN" | "END", _) => {
                self.advance()
            }
            _ => {
                let node = self.expression(LOGICAL_WORDS);
                return self.with_modifiers(node);
            }
        };
        match word {
            "if" | "unless" => {
                let mut arms = vec![(self.condition(word), self.perl_block())];
                while self.take("elsif") {
                    arms.push((self.condition("if"), self.perl_block()));
                }
                arms.extend(self.take("else").then(|| (Node::Truth(true), self.perl_block())));
                Node::Choice(arms)
            }
            "while" | "until" => Node::repeated(self.condition(word), self.perl_block()),
            "for" | "foreach" => self.perl_loop(),
            "use" | "no" => self.use_statement(line),
            _ => self.perl_block(),
        }
    }

    fn perl_block(&mut self) -> Node {
        if !self.take("{") {
            return Node::Unknown;
        }
        let body = self.statements(&["}"]);
        self.take("}");
        Node::Scope(vec![body])
    }

    fn perl_loop(&mut self) -> Node {
        self.take("my");
        let name = if let Kind::Variable(name) = *self.peek() {
            self.advance();
            name
        } else {
            "$_"
        };
        self.take("(");
        let items = self.until(&[")", ";"], |parser| as_items(parser.expression(ASSIGNMENT)));
        let counting = self.until(&[")"], |parser| parser.expression(ASSIGNMENT));
        self.take(")");
        if counting.is_empty() {
            return Node::Scope(vec![Node::each(
                Node::name(name),
                Node::List(items),
                self.perl_block(),
                Binding::Block,
            )]);
        }
        Node::Scope(vec![
            Node::List(items),
            Node::repeated(Node::Truth(true), Node::Block(vec![self.perl_block(), Node::Block(counting)])),
        ])
    }

    fn use_statement(&mut self, line: usize) -> Node {
        let Kind::Word(module) = self.advance() else { return Node::Nothing };
        let mut arguments = self.perl_list();
        match (module, arguments.as_mut_slice()) {
            ("constant", [Node::Text(name), value]) => {
                Node::name(name).assign(Node::function(Vec::new(), std::mem::take(value)), Binding::Function)
            }
            ("lib", _) => Node::Builtin(Meaning::AddModuleFolder).call(arguments, line),
            _ if module.starts_with(char::is_uppercase) => {
                Node::Builtin(Meaning::Import).call(vec![Node::text(module)], line)
            }
            _ => Node::Nothing,
        }
    }

    fn subroutine(&mut self) -> Node {
        let mut body = Vec::new();
        if self.take("(") {
            body.push(Node::List(self.perl_enclosed(")")).assign(Node::name("@_"), Binding::Block));
        }
        let outer = std::mem::replace(&mut self.is_in_function, true);
        body.push(self.perl_block());
        self.is_in_function = outer;
        Node::function(vec![Node::name("@_").spread()], Node::Block(body))
    }

    pub fn perl_operand(&mut self) -> Node {
        let mut node = self.literal().unwrap_or_else(|| self.perl_primary());
        for _ in 0..MAX_LINKS {
            let (line, has_arrow) = (self.line(), self.take("->"));
            let may_subscript = has_arrow || (matches!(node, Node::Member(_)) && !self.follows_space(0));
            node = match *self.peek() {
                Kind::Mark("[" | "{") if may_subscript => node.member(self.subscript()),
                Kind::Mark("(") if may_subscript => node.call(self.parenthesised(), line),
                Kind::Word(name) if has_arrow => {
                    self.advance();
                    node.field(name).call(self.parenthesised(), line)
                }
                Kind::Mark("++" | "--") => {
                    self.advance();
                    node.assign(Node::Unknown, Binding::Existing)
                }
                _ => break,
            };
        }
        node
    }

    fn perl_primary(&mut self) -> Node {
        let line = self.line();
        if matches!(self.spelt(), ";" | "," | ")" | "]" | "}") || ENDING_WORDS.contains(&self.spelt()) {
            return Node::Nothing;
        }
        match self.advance() {
            Kind::Variable(name) => self.perl_variable(name, line),
            Kind::Word(word) => self.perl_word(word, line),
            Kind::Mark("(") => {
                let mut items = self.until(&[")"], |parser| as_items(parser.expression(LOGICAL_WORDS)));
                self.take(")");
                if items.len() == 1 && self.spelt() != "=" {
                    without_spread(items.remove(0))
                } else {
                    Node::List(items)
                }
            }
            // A reference is one value, which a block around it keeps from being taken for its items.
            Kind::Mark("[") => Node::Block(vec![Node::List(self.perl_enclosed("]"))]),
            Kind::Mark("{") => pairs(self.perl_enclosed("}")),
            Kind::Mark("\\") => match self.peek().clone() {
                Kind::Variable(name) if name.starts_with('&') => {
                    self.advance();
                    Node::name(&name[1..])
                }
                _ => Node::Block(vec![self.expression(UNARY)]),
            },
            Kind::Mark(sigil @ ("$" | "@" | "%" | "&" | "*")) => {
                let inner = match (self.peek().clone(), self.peek_at(1).clone()) {
                    (Kind::Mark("{"), Kind::Word(name)) if *self.peek_at(2) == Kind::Mark("}") => {
                        self.subscript();
                        Node::name(&format!("{sigil}{name}"))
                    }
                    (Kind::Mark("{"), _) => self.perl_block(),
                    _ => self.expression(UNARY),
                };
                match sigil {
                    "@" => Node::List(vec![inner.spread()]),
                    "&" => inner.call(self.parenthesised(), line),
                    _ => inner,
                }
            }
            Kind::Mark("-") if matches!(self.peek(), Kind::Word(test) if test.len() == 1) => {
                self.advance();
                Node::Builtin(Meaning::FileTest).call(vec![self.expression(NAMED_UNARY)], line)
            }
            Kind::Mark("++" | "--") => self.expression(UNARY).assign(Node::Unknown, Binding::Existing),
            _ => Node::Unknown,
        }
    }

    fn perl_variable(&mut self, name: &str, line: usize) -> Node {
        let (sigil, bare) = name.split_at(1);
        match (sigil, self.spelt()) {
            ("&", _) => Node::name(bare).call(self.parenthesised(), line),
            ("$", "[") if !self.follows_space(0) => Node::name(&format!("@{bare}")).member(self.subscript()),
            ("$", "{") if !self.follows_space(0) => Node::name(&format!("%{bare}")).member(self.subscript()),
            _ => Node::name(name),
        }
    }

    fn subscript(&mut self) -> Node {
        let closer = if self.advance() == Kind::Mark("[") { "]" } else { "}" };
        let key = match (self.peek().clone(), self.peek_at(1)) {
            (Kind::Word(name), Kind::Mark("}")) => {
                self.advance();
                Node::text(name)
            }
            _ => self.expression(ASSIGNMENT),
        };
        self.take(closer);
        key
    }

    fn perl_word(&mut self, word: &str, line: usize) -> Node {
        let word = word.strip_prefix("CORE::").unwrap_or(word);
        match (word, self.spelt()) {
            ("my" | "our" | "local" | "state", _) => {
                let target =
                    if self.take("(") { Node::List(self.perl_enclosed(")")) } else { self.expression(UNARY) };
                let binding = if word == "my" { Binding::Block } else { Binding::Existing };
                if self.take("=") { self.assignment(target, binding) } else { declaration(target, binding) }
            }
            ("sub", _) => self.subroutine(),
            ("do", "{") => self.perl_block(),
            ("eval", "{") => self.perl_block().catching_jumps(),
            ("return", _) => Node::jump(Jump::Return, self.expression(ASSIGNMENT)),
            ("next", _) => Node::jump(Jump::Continue, Node::Nothing),
            ("last", _) => Node::jump(Jump::Break, Node::Nothing),
            ("undef", _) => Node::Nothing,
            ("map" | "grep", _) => self.mapping(word, line),
            (_, "->") => Node::name(word),
            ("__FILE__", _) => Node::name(word),
            _ => self.perl_call(word, line),
        }
    }

    fn mapping(&mut self, word: &str, line: usize) -> Node {
        let is_enclosed = self.take("(");
        let body = if self.spelt() == "{" { self.perl_block() } else { self.expression(ASSIGNMENT) };
        self.take(",");
        let items = Node::List(if is_enclosed { self.perl_enclosed(")") } else { self.perl_list() });
        let method = items.field(if word == "map" { "flat_map" } else { "grep" });
        Node::List(vec![method.call(vec![Node::function(vec![Node::name("$_")], body)], line).spread()])
    }

    fn perl_call(&mut self, name: &str, line: usize) -> Node {
        let is_enclosed = self.take("(");
        let is_print = matches!(name, "print" | "say" | "printf");
        let handle = match (self.peek().clone(), self.peek_at(1)) {
            (Kind::Word(own), _)
                if (is_print || name == "open") && own.bytes().all(|byte| byte.is_ascii_uppercase()) =>
            {
                Some(own)
            }
            (Kind::Variable(own), Kind::Quoted(_) | Kind::Variable(_)) if is_print => Some(own),
            _ => None,
        };
        if handle.is_some() {
            self.advance();
            self.take(",");
        }
        let mut arguments = match is_enclosed {
            true => self.perl_enclosed(")"),
            false if UNARY_FUNCTIONS.contains(&name) => {
                Vec::from_iter(self.starts_item().then(|| self.expression(NAMED_UNARY)))
            }
            false => self.perl_list(),
        };
        if arguments.is_empty() {
            match name {
                "shift" | "pop" => {
                    arguments.push(Node::name(if self.is_in_function { "@_" } else { "@ARGV" }))
                }
                "unlink" | "rmdir" | "eval" | "glob" => arguments.push(Node::name("$_")),
                _ => {}
            }
        }
        let mut first =
            || if arguments.is_empty() { Node::Unknown } else { without_spread(arguments.remove(0)) };
        match (name, handle.map(Node::name)) {
            ("open", handle) => {
                let target = match handle.unwrap_or_else(first) {
                    Node::Assign(declared, _) => declared.into_iter().next().unwrap_or_default(),
                    other => other,
                };
                Node::unknown_after(vec![
                    target.assign(Node::Builtin(Meaning::OpenPerl).call(arguments, line), Binding::Existing),
                ])
            }
            (_, Some(handle)) => handle.field(name).call(arguments, line),
            ("join", _) => {
                let separator = first();
                Node::List(arguments).field("join").call(vec![separator], line)
            }
            ("split", _) => {
                let separator = first();
                first().field("split").call(vec![separator], line)
            }
            ("sort" | "reverse", _) => Node::List(arguments),
            _ if ARRAY_FUNCTIONS.contains(&name) => first().field(name).call(arguments, line),
            _ => Node::name(name).call(arguments, line),
        }
    }

    fn starts_item(&self) -> bool {
        match self.peek() {
            Kind::Word(word) => !ENDING_WORDS.contains(word),
            Kind::Mark(mark) => ["\\", "[", "(", "$", "@", "%", "!", "-"].contains(mark),
            other => *other != Kind::End,
        }
    }

    fn parenthesised(&mut self) -> Vec<Node> {
        if self.take("(") { self.perl_enclosed(")") } else { Vec::new() }
    }

    fn perl_enclosed(&mut self, closer: &str) -> Vec<Node> {
        let items = self.until(&[closer], |parser| {
            let item = as_items(parser.expression(ASSIGNMENT));
            parser.take("=>");
            item
        });
        self.take(closer);
        items
    }

    /// A list without parentheses.
    pub fn perl_list(&mut self) -> Vec<Node> {
        let mut items = Vec::new();
        while self.starts_item() || (!items.is_empty() && self.spelt() == "{") {
            let is_label = matches!(self.peek(), Kind::Label(_));
            items.push(if is_label {
                self.literal().unwrap_or_default()
            } else {
                as_items(self.expression(ASSIGNMENT))
            });
            if !is_label && !self.take(",") && !self.take("=>") {
                break;
            }
        }
        items
    }

    /// An array or a hash takes a whole list, and so does a list of variables.
    pub fn perl_assignment(target: Node, value: Node, binding: Binding) -> Node {
        let value = match (&target, value) {
            (Node::Name(name), Node::List(items)) if name.starts_with('%') => pairs(items),
            (Node::Name(name), value) if !name.starts_with('@') => value,
            (Node::Name(_) | Node::List(_), value) => Node::List(vec![as_items(value)]),
            (_, value) => value,
        };
        target.assign(value, binding)
    }
}

fn declaration(target: Node, binding: Binding) -> Node {
    let value = match &target {
        Node::Name(name) if name.starts_with('@') => Node::List(Vec::new()),
        Node::Name(name) if name.starts_with('%') => Node::Map(Vec::new()),
        _ => Node::Unknown,
    };
    target.assign(value, binding)
}

/// In a list, an array stands for its items.
fn as_items(node: Node) -> Node {
    let is_list = match &node {
        Node::Name(name) => name.starts_with('@'),
        Node::Call(call) => {
            matches!(&call.callee, Node::Builtin(Meaning::Glob))
                || matches!(&call.callee, Node::Name(name) if &**name == "glob")
                || matches!(&call.callee, Node::Member(parts) if matches!(&parts[1], Node::Text(name) if ["split", "keys", "values"].contains(&&**name)))
        }
        other => matches!(other, Node::List(_)),
    };
    if is_list { node.spread() } else { node }
}

fn without_spread(node: Node) -> Node {
    if let Node::Spread(inner) = node { *inner } else { node }
}

fn pairs(items: Vec<Node>) -> Node {
    let mut items = items.into_iter();
    Node::Map(std::iter::from_fn(|| Some((items.next()?, items.next().unwrap_or_default()))).collect())
}
