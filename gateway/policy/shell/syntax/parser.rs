//! The parser's place in the text, its limits and its charges.

use std::cell::OnceCell;
use std::rc::Rc;

use super::tree::{Part, Script, Word};
use crate::policy::action::Location;
use crate::policy::budget::{Budget, OverBudget, STEP};
use crate::policy::shell::{MAX_NESTING, MAX_UNCLOSED, PastLimit};

pub const DOES_NOT_PARSE: &str = "the script does not parse as bash";
pub const NOT_FOLLOWED: &str = "it has a substitution that cannot be followed";

const KEYWORDS: [&str; 22] = [
    "!", "{", "}", "[[", "]]", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "time", "until", "while",
];
const BASH_KEYWORDS: [&str; 5] = ["[[", "]]", "coproc", "function", "select"];
/// The work of one look at a byte.
pub const BYTE_WORK: usize = 3;

pub fn parse(text: &str, budget: &Budget) -> Result<Script, PastLimit> {
    // Scanning is charged afterwards, so a small budget has to stop a long text here.
    budget.spend(STEP + BYTE_WORK * text.len())?;
    let mut parser = Parser::new(text, budget, 0);
    let script = parser.script()?;
    if parser.open_expansions > MAX_UNCLOSED && parser.peek().is_none() {
        return Err(PastLimit::Unclosed);
    }
    Ok(script)
}

/// For a text that starts at `location`. Its commands know their lines.
pub fn parse_file(text: &str, location: &Location, budget: &Budget) -> Result<Script, PastLimit> {
    budget.spend(STEP + BYTE_WORK * text.len())?;
    let line_ends: Vec<_> = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    budget.keep(size_of_val(&*line_ends))?;
    Parser { file: Some((location.clone(), line_ends)), ..Parser::new(text, budget, 0) }.script()
}

/// Whether a variable can have this name.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit()) && text.bytes().all(is_name_byte)
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Whether the byte ends a word, unless it is quoted.
pub fn is_metacharacter(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n' | b';' | b'&' | b'|' | b'(' | b')' | b'<' | b'>')
}

pub type Parsed<T = ()> = Result<T, Error>;

pub enum Error {
    Syntax,
    Limit(PastLimit),
}

impl From<OverBudget> for Error {
    fn from(overrun: OverBudget) -> Self {
        Self::Limit(overrun.into())
    }
}

impl From<PastLimit> for Error {
    fn from(limit: PastLimit) -> Self {
        Self::Limit(limit)
    }
}

/// A heredoc whose body starts after the current line.
pub struct PendingHeredoc {
    pub delimiter: String,
    pub is_quoted: bool,
    pub strips_tabs: bool,
    pub body: Rc<OnceCell<Word>>,
}

/// Bash drops a backslash and the line break after it before it looks for tokens, even inside an
/// operator. So do all methods here but those whose names start with `raw`.
pub struct Parser<'a> {
    text: &'a str,
    /// A byte offset. It may be set back to read some text again, which is charged again.
    pub at: usize,
    budget: &'a Budget,
    /// The bytes looked at since the last charge.
    scanned: usize,
    depth: usize,
    /// After a syntax error, how many expansions were open there.
    open_expansions: usize,
    pub heredocs: Vec<PendingHeredoc>,
    /// Inside `$(…)`, a `)` can end a heredoc.
    pub in_substitution: bool,
    /// Whether the text is read as dash would read it.
    pub is_posix: bool,
    /// Where the text starts in its file, and the offset of each line's end.
    file: Option<(Location, Vec<usize>)>,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str, budget: &'a Budget, depth: usize) -> Self {
        let heredocs = Vec::new();
        Self {
            text,
            at: 0,
            budget,
            scanned: 0,
            depth,
            open_expansions: 0,
            heredocs,
            in_substitution: false,
            is_posix: false,
            file: None,
        }
    }

    pub fn location(&self) -> Option<Location> {
        let (start, line_ends) = self.file.as_ref()?;
        let line = start.line.map(|first| first + line_ends.partition_point(|end| *end < self.at));
        Some(Location { line, ..start.clone() })
    }

    /// For text that bash parses only when it expands it, such as that in backticks.
    pub fn inner_parser<'t>(&self, text: &'t str) -> Parsed<Parser<'t>>
    where
        'a: 't,
    {
        self.budget.keep(text.len())?;
        Ok(Parser { is_posix: self.is_posix, ..Parser::new(text, self.budget, self.depth) })
    }

    pub fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        loop {
            self.scanned += 1;
            match bytes.get(self.at) {
                Some(b'\\') if bytes.get(self.at + 1) == Some(&b'\n') => self.at += 2,
                next => return next.copied(),
            }
        }
    }

    /// Passes the token if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        self.peek();
        let start = self.at;
        for byte in token.bytes() {
            if self.peek() != Some(byte) {
                self.at = start;
                return false;
            }
            self.at += 1;
        }
        true
    }

    pub fn eat_any(&mut self, tokens: &[&'static str]) -> Option<&'static str> {
        let next = self.peek();
        tokens.iter().copied().find(|token| token.bytes().next() == next && self.eat(token))
    }

    pub fn expect(&mut self, token: &str) -> Parsed {
        if self.eat(token) { Ok(()) } else { Err(Error::Syntax) }
    }

    /// Looks ahead, and stays in place.
    pub fn ahead<T>(&mut self, look: impl FnOnce(&mut Self) -> T) -> T {
        let start = self.at;
        let found = look(self);
        self.at = start;
        found
    }

    /// Passes the ASCII bytes that are wanted, and returns them.
    pub fn take_while(&mut self, is_wanted: impl Fn(u8) -> bool) -> String {
        let mut taken = String::new();
        while let Some(byte) = self.peek().filter(|byte| is_wanted(*byte)) {
            taken.push(char::from(byte));
            self.at += 1;
        }
        taken
    }

    /// Passes the text before the first byte that ends it, which has to be ASCII.
    pub fn raw_until(&mut self, ends: impl Fn(u8) -> bool) -> &'a str {
        let rest = &self.text[self.at..];
        let length = rest.bytes().position(ends).unwrap_or(rest.len());
        self.at += length;
        self.scanned += length;
        &rest[..length]
    }

    /// Empty at the end of the text.
    pub fn raw_letter(&mut self) -> &'a str {
        let rest = &self.text[self.at..];
        let length = rest.chars().next().map_or(0, char::len_utf8);
        self.at += length;
        &rest[..length]
    }

    /// The text from `start` to here, charged for a few more passes over it.
    pub fn raw_since(&mut self, start: usize) -> &'a str {
        self.scanned += 2 * (self.at - start);
        &self.text[start..self.at]
    }

    /// Passes spaces, tabs and a comment.
    pub fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'#') => drop(self.raw_until(|byte| byte == b'\n')),
                _ => return,
            }
        }
    }

    pub fn at_process_substitution(&mut self) -> bool {
        self.ahead(|parser| parser.eat_any(&["<(", ">("]).is_some())
    }

    pub fn at_word_end(&mut self) -> bool {
        self.peek().is_none_or(is_metacharacter) && !self.at_process_substitution()
    }

    /// The reserved word that comes next. It is one only where a command could start.
    pub fn keyword(&mut self) -> Option<&'static str> {
        let next = self.peek();
        KEYWORDS
            .into_iter()
            .find(|word| word.bytes().next() == next && self.ahead(|own| own.eat_word(word)))
            .filter(|word| !self.is_posix || !BASH_KEYWORDS.contains(word))
    }

    /// Passes the word if it comes next, whole and without quotes.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let start = self.at;
        let is_next = self.eat(word) && self.at_word_end();
        if !is_next {
            self.at = start;
        }
        is_next
    }

    pub fn expect_word(&mut self, word: &str) -> Parsed {
        if self.eat_word(word) { Ok(()) } else { Err(Error::Syntax) }
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(PastLimit::Nesting.into());
        }
        self.charge(0)?;
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    pub fn in_expansion<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.open_expansions += 1;
        let parsed = self.nested(parse)?;
        self.open_expansions -= 1;
        Ok(parsed)
    }

    /// Charges for the bytes that have been looked at, and for memory that the tree takes.
    pub fn charge(&mut self, memory: usize) -> Result<(), OverBudget> {
        self.budget.spend(STEP / 4 + BYTE_WORK * std::mem::take(&mut self.scanned))?;
        self.budget.keep(memory)
    }

    /// Adds a node to the tree.
    pub fn push<T>(&mut self, nodes: &mut Vec<T>, node: T) -> Parsed {
        // Most lists have one node. The others double, and so take twice their size.
        if nodes.is_empty() {
            nodes.reserve_exact(1);
        }
        self.charge(32 + size_of::<T>() * if nodes.is_empty() { 1 } else { 2 })?;
        nodes.push(node);
        Ok(())
    }

    pub fn push_text(&mut self, word: &mut Word, text: &str, quoted: bool) -> Parsed {
        self.charge(2 * text.len())?;
        match (word.last_mut(), quoted) {
            (Some(Part::Quoted(last)), true) | (Some(Part::Bare(last)), false) => {
                last.push_str(text);
                Ok(())
            }
            (_, true) => self.push(word, Part::Quoted(text.to_owned())),
            (_, false) => self.push(word, Part::Bare(text.to_owned())),
        }
    }
}
