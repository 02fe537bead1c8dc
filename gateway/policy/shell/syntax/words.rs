//! Words and their quotes.

use super::parser::{DOES_NOT_PARSE, Error, NOT_FOLLOWED, Parsed, Parser, is_metacharacter};
use super::tree::{Part, Word};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Quoting {
    None,
    Double,
    /// As in double quotes, but a `"` is plain text.
    Heredoc,
}

impl<'a> Parser<'a> {
    pub fn word(&mut self) -> Parsed<Word> {
        if self.at_word_end() { Err(Error::Syntax) } else { self.rest_of_word(Vec::new()) }
    }

    pub fn rest_of_word(&mut self, word: Word) -> Parsed<Word> {
        self.word_with_groups(word, false)
    }

    /// What follows `=~`, in which `|` and parentheses are text.
    pub fn regular_expression(&mut self) -> Parsed<Word> {
        if self.keyword() == Some("]]") {
            return Err(Error::Syntax);
        }
        Some(self.word_with_groups(Vec::new(), true)?).filter(|word| !word.is_empty()).ok_or(Error::Syntax)
    }

    /// A word goes on through the parentheses of a pattern such as `@(a|b)`.
    fn word_with_groups(&mut self, mut word: Word, is_regex: bool) -> Parsed<Word> {
        let mut groups = 0_usize;
        while let Some(next) = self.peek() {
            let start = self.at;
            match next {
                b'\\' | b'\'' | b'"' => self.quotation(&mut word)?,
                b'$' | b'`' => {
                    self.expansion(Quoting::None, &mut word)?;
                    // Bash finds the end of a group by counting parentheses, those of expansions too.
                    if groups > 0 && !has_paired_parentheses(self.raw_since(start)) {
                        self.push(&mut word, Part::Unreadable(NOT_FOLLOWED))?;
                    }
                }
                b'<' | b'>' if self.at_process_substitution() => self.process_substitution(&mut word)?,
                _ if !is_metacharacter(next) => {
                    let text = self.raw_until(|byte| is_metacharacter(byte) || is_quote_or_expansion(byte));
                    self.push_text(&mut word, text, false)?;
                }
                _ => {
                    match next {
                        b'(' if groups > 0 || is_regex || self.starts_pattern_group(&word) => groups += 1,
                        b')' if groups > 0 => groups -= 1,
                        b'|' if is_regex => {}
                        _ if groups == 0 || (next == b'\n' && !is_regex) => break,
                        _ => {}
                    }
                    let text = self.raw_letter();
                    self.push_text(&mut word, text, false)?;
                }
            }
        }
        if groups == 0 { Ok(word) } else { Err(Error::Syntax) }
    }

    /// `name+()` defines a function.
    fn starts_pattern_group(&mut self, word: &[Part]) -> bool {
        matches!(word.last(), Some(Part::Bare(text)) if text.ends_with(['?', '*', '+', '@', '!']))
            && !self.ahead(Self::eat_empty_parentheses)
    }

    /// An escaped character, or text in single or double quotes.
    pub fn quotation(&mut self, word: &mut Word) -> Parsed {
        match self.raw_letter() {
            "\\" => {
                let letter = self.raw_letter();
                self.push_text(word, if letter.is_empty() { "\\" } else { letter }, true)
            }
            "'" => {
                let text = self.single_quoted()?;
                self.push_text(word, text, true)
            }
            // Empty quotes still make a word.
            _ if self.eat("\"") => self.push_text(word, "", true),
            _ => {
                self.quoted_text(Quoting::Double, word)?;
                self.expect("\"")
            }
        }
    }

    /// What follows `'`.
    pub fn single_quoted(&mut self) -> Parsed<&'a str> {
        let text = self.raw_until(|byte| byte == b'\'');
        if self.raw_letter().is_empty() { Err(Error::Syntax) } else { Ok(text) }
    }

    /// The value of what follows `$'`.
    pub fn ansi_c_quoted(&mut self) -> Parsed<String> {
        let start = self.at;
        loop {
            self.raw_until(|byte| matches!(byte, b'\'' | b'\\'));
            match self.raw_letter() {
                "'" => break,
                "\\" => drop(self.raw_letter()),
                _ => return Err(Error::Syntax),
            }
        }
        let spelt = self.raw_since(start);
        Ok(crate::policy::escapes::decode(&spelt[..spelt.len() - 1]))
    }

    /// Stops before the closing quote.
    fn quoted_text(&mut self, quoting: Quoting, word: &mut Word) -> Parsed {
        let is_special =
            |byte| matches!(byte, b'$' | b'`' | b'\\') || (byte == b'"' && quoting == Quoting::Double);
        loop {
            let text = match self.peek() {
                None => return Ok(()),
                Some(b'"') if quoting == Quoting::Double => return Ok(()),
                Some(b'$' | b'`') => {
                    self.expansion(quoting, word)?;
                    continue;
                }
                Some(b'\\') => {
                    let (start, _, letter) = (self.at, self.raw_letter(), self.raw_letter());
                    if letter.bytes().any(is_special) { letter } else { self.raw_since(start) }
                }
                Some(_) => self.raw_until(is_special),
            };
            self.push_text(word, text, true)?;
        }
    }

    /// Adds `text` as the body of an unquoted heredoc. Bash finds a syntax error there only when it
    /// runs the command, and then goes on with the script.
    pub fn expanded_text(&mut self, text: &str, word: &mut Word) -> Parsed {
        let mut inner = self.inner_parser(text)?;
        let parsed = inner.quoted_text(Quoting::Heredoc, word);
        inner.charge(0)?;
        match parsed {
            Err(Error::Syntax) => self.push(word, Part::Unreadable(DOES_NOT_PARSE)),
            other => other,
        }
    }

    /// Adds the commands in text that looks quoted, at a place where bash may expand it all the same.
    pub fn substitutions_in(&mut self, text: &str, effects: &mut Word) -> Parsed {
        if !text.contains(['(', '`']) {
            return Ok(());
        }
        let mut inner = Vec::new();
        self.expanded_text(text, &mut inner)?;
        self.push(effects, Part::Effects(inner))
    }
}

pub fn is_quote_or_expansion(byte: u8) -> bool {
    matches!(byte, b'\\' | b'\'' | b'"' | b'$' | b'`')
}

pub fn has_paired_parentheses(text: &str) -> bool {
    let depth = |depth: usize, byte| match byte {
        b'(' => Some(depth + 1),
        _ => depth.checked_sub(usize::from(byte == b')')),
    };
    text.bytes().try_fold(0, depth) == Some(0)
}
