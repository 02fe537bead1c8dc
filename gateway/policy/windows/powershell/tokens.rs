//! Blanks, comments, keywords, variables, numbers and strings.

use super::tree::Expression;
use crate::policy::windows::cursor::{Cursor, Error, Parsed};

/// The longest keyword.
const MAX_KEYWORD_BYTES: usize = 13;

pub fn is_dash(letter: char) -> bool {
    matches!(letter, '-' | '–' | '—' | '―')
}

pub fn is_single_quote(letter: char) -> bool {
    matches!(letter, '\'' | '‘' | '’' | '‚' | '‛')
}

pub fn is_double_quote(letter: char) -> bool {
    matches!(letter, '"' | '“' | '”' | '„')
}

pub fn is_quote(letter: char) -> bool {
    is_single_quote(letter) || is_double_quote(letter)
}

pub fn is_line_end(letter: char) -> bool {
    matches!(letter, '\n' | '\r')
}

pub fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

pub fn ends_word(letter: char) -> bool {
    letter.is_whitespace() || matches!(letter, '{' | '}' | '(' | ')' | ';' | ',' | '|' | '&')
}

/// The text and the variables of a string, while it is read.
#[derive(Default)]
struct Pieces {
    done: Vec<Expression>,
    text: String,
}

impl Pieces {
    fn push(&mut self, piece: Expression) {
        self.done.extend([Expression::Text(std::mem::take(&mut self.text)), piece]);
    }

    fn finish(mut self) -> Expression {
        if self.done.is_empty() {
            return Expression::Text(self.text);
        }
        self.done.push(Expression::Text(self.text));
        Expression::Joined(self.done)
    }
}

impl Cursor<'_> {
    /// Skips blanks and comments up to the end of the line.
    pub(super) fn skip_blanks(&mut self) -> Parsed {
        loop {
            self.take_while(|letter| letter.is_whitespace() && !is_line_end(letter));
            match self.peek() {
                Some('#') => drop(self.take_while(|letter| !is_line_end(letter))),
                Some('<') if self.eat("<#") => self.at += self.rest().find("#>").ok_or(Error::Syntax)? + 2,
                Some('`') if self.eat("`\r\n") => {}
                Some('`') if self.second().is_some_and(char::is_whitespace) => {
                    self.at += 1 + self.second().map_or(0, char::len_utf8)
                }
                _ => return Ok(()),
            }
        }
    }

    pub(super) fn skip_lines(&mut self) -> Parsed {
        self.skip_blanks()?;
        while !self.take_while(is_line_end).is_empty() {
            self.skip_blanks()?;
        }
        Ok(())
    }

    /// Takes what `eat` takes on this line or a later one, or else stays.
    pub(super) fn eat_ahead(&mut self, eat: impl FnOnce(&mut Self) -> bool) -> Parsed<bool> {
        let start = self.at;
        self.skip_lines()?;
        if eat(self) { Ok(true) } else { self.go_back(start).map(|()| false) }
    }

    pub(super) fn expect_ahead(&mut self, wanted: &str) -> Parsed {
        self.skip_lines()?;
        self.expect(wanted)
    }

    /// The next word in lower case, if it could be a keyword.
    pub(super) fn keyword(&self) -> String {
        let rest = self.rest();
        let length = rest.bytes().take(MAX_KEYWORD_BYTES).take_while(u8::is_ascii_alphabetic).count();
        let is_whole = rest[length..].chars().next().is_none_or(|next| ends_word(next) || next == '[');
        if is_whole { rest[..length].to_ascii_lowercase() } else { String::new() }
    }

    pub(super) fn eat_keyword(&mut self, wanted: &str) -> bool {
        self.keyword() == wanted && self.eat(wanted)
    }

    pub(super) fn sees_variable(&self) -> bool {
        self.sees("$")
            && self.second().is_some_and(|next| is_name_letter(next) || matches!(next, '{' | '?' | '$' | '^'))
    }

    /// After its `$` or `@`.
    pub(super) fn variable_name(&mut self) -> Parsed<String> {
        self.charge_node()?;
        let mut name = String::new();
        if self.eat("{") {
            while !self.eat("}") {
                self.eat("`");
                name.push(self.take().ok_or(Error::Syntax)?);
            }
        } else if let Some(special) = self.take_if(|letter| matches!(letter, '?' | '$' | '^')) {
            name.push(special);
        } else {
            name.push_str(self.take_while(|letter| is_name_letter(letter) || letter == '?'));
            while self.second().is_some_and(is_name_letter) && self.eat(":") {
                name.extend([":", self.take_while(is_name_letter)]);
            }
        }
        Ok(name.to_lowercase())
    }

    /// Takes a number, unless it is only the start of a word such as `7z`.
    pub(super) fn number(&mut self) -> Parsed<Option<Expression>> {
        let start = self.at;
        let digits = |this: &mut Self| !this.take_while(|letter| letter.is_ascii_digit()).is_empty();
        let has_digits = if self.eat("0x") || self.eat("0b") {
            !self.take_while(|letter| letter.is_ascii_hexdigit()).is_empty()
        } else {
            let has_whole = digits(self);
            let has_fraction = !self.sees("..") && self.eat(".") && digits(self);
            if self.eat("e") {
                self.take_if(|letter| matches!(letter, '+' | '-'));
                digits(self);
            }
            has_whole || has_fraction
        };
        for suffixes in
            [&["ul", "us", "uy", "u", "l", "d", "n", "s", "y"][..], &["kb", "mb", "gb", "tb", "pb"]]
        {
            self.at += suffixes.iter().find(|suffix| self.sees(suffix)).map_or(0, |suffix| suffix.len());
        }
        let ends = |next: char| ends_word(next) || is_dash(next) || "!#%*+./<=>]?:".contains(next);
        if has_digits && self.peek().is_none_or(ends) {
            return Ok(Some(Expression::Text(self.since(start).to_owned())));
        }
        self.go_back(start).map(|()| None)
    }

    pub(super) fn sees_string(&self) -> bool {
        self.peek().is_some_and(is_quote) || (self.sees("@") && self.second().is_some_and(is_quote))
    }

    pub(super) fn string(&mut self) -> Parsed<Expression> {
        let mut pieces = Pieces::default();
        if self.eat("@") {
            self.here_string(&mut pieces)?
        } else {
            self.quoted(&mut pieces)?
        }
        Ok(pieces.finish())
    }

    /// An argument without quotes around all of it.
    pub(super) fn bare_word(&mut self) -> Parsed<Expression> {
        let (start, mut pieces) = (self.at, Pieces::default());
        while let Some(letter) = self.peek().filter(|letter| !ends_word(*letter)) {
            if is_quote(letter) { self.quoted(&mut pieces)? } else { self.expanding(&mut pieces)? }
        }
        if self.at == start { Err(Error::Syntax) } else { Ok(pieces.finish()) }
    }

    fn quoted(&mut self, pieces: &mut Pieces) -> Parsed {
        let expands = self.take().is_some_and(is_double_quote);
        let is_end = if expands { is_double_quote } else { is_single_quote };
        loop {
            if self.take_if(is_end).is_some() {
                let Some(doubled) = self.take_if(is_end) else { return Ok(()) };
                pieces.text.push(doubled);
            } else {
                self.inside_string(pieces, expands)?;
            }
        }
    }

    fn here_string(&mut self, pieces: &mut Pieces) -> Parsed {
        let expands = self.take().is_some_and(is_double_quote);
        let is_end = if expands { is_double_quote } else { is_single_quote };
        self.take_while(|letter| letter.is_whitespace() && !is_line_end(letter));
        let mut is_first = true;
        loop {
            if self.eat("\r\n") || self.take_if(is_line_end).is_some() {
                if self.second() == Some('@') && self.take_if(is_end).is_some() {
                    return self.expect("@");
                }
                pieces.text.extend((!std::mem::take(&mut is_first)).then_some('\n'));
            } else if is_first {
                return Err(Error::Syntax);
            } else if self.sees("`") && self.second().is_some_and(is_line_end) {
                // It does not hide the string's end on the next line.
                pieces.text.extend(self.take().filter(|_| !expands));
            } else {
                self.inside_string(pieces, expands)?;
            }
        }
    }

    fn inside_string(&mut self, pieces: &mut Pieces, expands: bool) -> Parsed {
        if expands {
            return self.expanding(pieces);
        }
        pieces.text.push(self.take().ok_or(Error::Syntax)?);
        Ok(())
    }

    /// Takes a letter, an escape, a variable or a subexpression.
    fn expanding(&mut self, pieces: &mut Pieces) -> Parsed {
        match self.peek().ok_or(Error::Syntax)? {
            '$' if self.eat("$(") => {
                let statements = self.nested(|this| this.statements_until(")"))?;
                pieces.push(Expression::Statements { statements, is_list: false });
            }
            '$' if self.sees_variable() => {
                self.take();
                pieces.push(Expression::Variable(self.variable_name()?));
            }
            '`' if self.eat("`u{") => {
                let code = u32::from_str_radix(self.take_while(|letter| letter.is_ascii_hexdigit()), 16);
                pieces.text.push(code.ok().and_then(char::from_u32).ok_or(Error::Syntax)?);
                self.expect("}")?;
            }
            '`' => {
                self.take();
                pieces.text.push(self.take().map_or('`', escaped));
            }
            _ => pieces.text.extend(self.take()),
        }
        Ok(())
    }
}

/// PowerShell 5 has no `` `e ``, and takes it for the letter.
fn escaped(letter: char) -> char {
    match letter {
        '0' => '\0',
        'a' => '\u{7}',
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\u{b}',
        other => other,
    }
}
