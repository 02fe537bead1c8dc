//! A query's text as words, strings and signs, without its comments.

use crate::policy::word::{COMPUTED, SPLITS};

/// The text of an end that also ends a routine's definition.
pub(super) const END_OF_BATCH: &str = "go";
const MAX_DELIMITER_BYTES: usize = 8;

/// Where databases differ on what is a string or a comment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// PostgreSQL, SQLite and SQL Server.
    Standard,
    /// A backslash escapes, `#` starts a comment, and what is in `/*! */` runs.
    Mysql,
    JavaScript,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Word,
    QuotedName,
    Text,
    Sign,
    /// `;`, or a client's command that sends what has been typed.
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'t> {
    pub kind: Kind,
    /// Without its quotes.
    pub text: &'t str,
    /// How many tokens it takes up: 1, or for `(` all up to its `)`.
    pub width: usize,
}

pub(super) struct Tokens<'t> {
    rest: &'t str,
    dialect: Dialect,
    is_line_start: bool,
    /// Inside `/*! */`.
    in_live_comment: bool,
    /// What MySQL's client has been told to take for `;`.
    delimiter: Option<&'t str>,
    has_broken_string: bool,
}

impl Token<'_> {
    pub fn is(&self, wanted: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Sign) && self.text.eq_ignore_ascii_case(wanted)
    }

    pub fn is_any(&self, wanted: &[&str]) -> bool {
        wanted.iter().any(|wanted| self.is(wanted))
    }
}

impl<'t> Tokens<'t> {
    pub fn new(text: &'t str, dialect: Dialect) -> Self {
        Self {
            rest: text,
            dialect,
            is_line_start: true,
            in_live_comment: false,
            delimiter: None,
            has_broken_string: false,
        }
    }

    pub fn has_whole_strings(mut self) -> bool {
        self.by_ref().for_each(drop);
        !self.has_broken_string
    }

    fn take(&mut self, length: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'t str {
        self.take(self.rest.find(|letter| !wanted(letter)).unwrap_or(self.rest.len()))
    }

    fn take_line(&mut self) -> &'t str {
        self.take_while(|letter| !matches!(letter, '\n' | '\r'))
    }

    /// What stands before `end`, which is passed too.
    fn take_through(&mut self, end: &str) -> &'t str {
        let (taken, rest) = self.rest.split_once(end).unwrap_or((self.rest, ""));
        self.rest = rest;
        taken
    }

    fn skip_comments(&mut self) {
        let (is_mysql, is_script) = (self.dialect == Dialect::Mysql, self.dialect == Dialect::JavaScript);
        loop {
            self.is_line_start |=
                self.take_while(|own| own.is_whitespace() || own == '\u{feff}').contains('\n');
            match self.rest.as_bytes() {
                [b'-', b'-', next, ..] if is_mysql && !next.is_ascii_whitespace() && !self.is_line_start => {
                    return;
                }
                [b'-', b'-', ..] if !is_script => drop(self.take_line()),
                [b'/', b'/', ..] if is_script => drop(self.take_line()),
                // PostgreSQL's operators for JSON.
                [b'#', b'>' | b'-', ..] if !self.is_line_start => return,
                [b'#', ..] if is_mysql => drop(self.take_line()),
                [b'/', b'*', b'!', ..] | [b'/', b'*', b'M', b'!', ..] if is_mysql => {
                    self.take_through("!");
                    self.take_while(|letter| letter.is_ascii_digit());
                    self.in_live_comment = true;
                }
                [b'*', b'/', ..] if self.in_live_comment => {
                    self.take(2);
                    self.in_live_comment = false;
                }
                // PostgreSQL nests comments and SQLite does not. What either would run is read.
                [b'/', b'*', ..] => {
                    self.take(2);
                    self.take_through("*/");
                }
                _ => return,
            }
        }
    }

    /// From the opening quote on. A doubled quote stands for one.
    fn quoted(&mut self, has_escapes: bool) -> &'t str {
        let quote = self.take(1).as_bytes()[0];
        let (bytes, mut at) = (self.rest.as_bytes(), 0);
        while at < bytes.len() && (bytes[at] != quote || bytes.get(at + 1) == Some(&quote)) {
            at += if bytes[at] == quote || (has_escapes && bytes[at] == b'\\') { 2 } else { 1 };
        }
        self.has_broken_string |= at >= bytes.len();
        let text = self.take(at.min(bytes.len()));
        self.take(self.rest.len().min(1));
        text
    }

    /// The length of the opening mark, the name after it and the closing mark, if they are there.
    fn enclosed(&self, end: char, is_inside: impl Fn(char) -> bool) -> Option<usize> {
        let inner = self.rest[1..].find(|letter| !is_inside(letter))?;
        self.rest[1 + inner..].starts_with(end).then_some(inner + 2)
    }

    fn sql_form(&mut self, is_line_start: bool) -> Option<(Kind, &'t str)> {
        let is_standard = self.dialect == Dialect::Standard;
        let is_letter = |letter: char| letter.is_alphanumeric() || letter == '_';
        if let Some(delimiter) = self.delimiter.filter(|own| self.rest.starts_with(own)) {
            self.take(delimiter.len());
            return Some((Kind::End, END_OF_BATCH));
        }
        let starts_with =
            |word: &str| self.rest.get(..word.len()).is_some_and(|own| own.eq_ignore_ascii_case(word));
        if is_line_start && starts_with("delimiter ") {
            let delimiter = self.take_line()["delimiter ".len()..].trim();
            self.delimiter =
                Some(delimiter).filter(|own| *own != ";" && (1..=MAX_DELIMITER_BYTES).contains(&own.len()));
            return Some((Kind::End, END_OF_BATCH));
        }
        Some(match self.rest.as_bytes() {
            [b'e' | b'E', b'\'', ..] => {
                self.take(1);
                (Kind::Text, self.quoted(true))
            }
            [b'n' | b'N', b'\'', ..] => {
                self.take(1);
                (Kind::Text, self.quoted(!is_standard))
            }
            [b'$', ..] => {
                let tag = self.take(self.enclosed('$', is_letter)?);
                (Kind::Text, self.take_through(tag))
            }
            [b'[', ..] => {
                let name = self.take(self.enclosed(']', |own| is_letter(own) || matches!(own, ' ' | '#'))?);
                (Kind::QuotedName, &name[1..name.len() - 1])
            }
            // psql's commands end at the next backslash or with the line.
            [b'\\', ..] => {
                self.take(1);
                self.has_broken_string |= self.rest.starts_with('\'');
                (Kind::End, self.take_while(|letter| !matches!(letter, '\n' | '\\' | ';')).trim_end())
            }
            [b'.', b'a'..=b'z', ..] if is_line_start && is_standard => {
                (Kind::End, self.take_while(|letter| !matches!(letter, '\n' | ';')))
            }
            [b'g' | b'G', b'o' | b'O'] | [b'g' | b'G', b'o' | b'O', b'\n' | b'\r', ..] if is_line_start => {
                self.take(2);
                (Kind::End, END_OF_BATCH)
            }
            _ => return None,
        })
    }
}

impl<'t> Iterator for Tokens<'t> {
    type Item = Token<'t>;

    fn next(&mut self) -> Option<Token<'t>> {
        self.skip_comments();
        let (first, is_line_start) = (self.rest.chars().next()?, std::mem::take(&mut self.is_line_start));
        let is_script = self.dialect == Dialect::JavaScript;
        let is_standard = self.dialect == Dialect::Standard;
        let has_dollars = self.delimiter.is_none();
        let is_word = |letter: char| {
            letter.is_alphanumeric()
                || matches!(letter, '_' | '@' | COMPUTED | SPLITS)
                || (letter == '$' && has_dollars)
                || (letter == '#' && is_standard)
        };
        let form = if is_script { None } else { self.sql_form(is_line_start) };
        let (kind, text) = form.unwrap_or_else(|| match first {
            '\'' => (Kind::Text, self.quoted(!is_standard)),
            '"' if is_standard => (Kind::QuotedName, self.quoted(false)),
            '"' => (Kind::Text, self.quoted(true)),
            '`' => (Kind::QuotedName, self.quoted(is_script)),
            ';' => (Kind::End, self.take(1)),
            '<' | '>' | '=' | '!' => (Kind::Sign, self.take_while(|letter| "<>=!".contains(letter))),
            _ if is_word(first) => (Kind::Word, self.take_while(is_word)),
            _ => (Kind::Sign, self.take(first.len_utf8())),
        });
        Some(Token { kind, text, width: 1 })
    }
}

/// Gives each `(` its width. One that is never closed takes up the rest.
pub(super) fn measure_groups(tokens: &mut [Token<'_>]) {
    let mut open = Vec::new();
    for at in 0..tokens.len() {
        if tokens[at].is("(") {
            tokens[at].width = tokens.len() - at;
            open.push(at);
        } else if tokens[at].is(")")
            && let Some(start) = open.pop()
        {
            tokens[start].width = at + 1 - start;
        }
    }
}

/// The tokens outside any parentheses, with their positions, up to a `)` that closes an outer group.
pub(super) fn outermost<'a, 't>(tokens: &'a [Token<'t>]) -> impl Iterator<Item = (usize, &'a Token<'t>)> {
    let at = |position: usize| Some((position, tokens.get(position)?));
    std::iter::successors(at(0), move |(position, token)| at(position + token.width))
        .take_while(|(_, token)| !token.is(")"))
}
