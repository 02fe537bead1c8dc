//! The tokens of Perl and Ruby.

use super::quotes::{Piece, delimited, interpolated, is_name_letter, perl_name_length, plain};
use crate::policy::budget::OverBudget;
use crate::policy::code::meaning::Language;
use crate::policy::code::tree::Input;

/// The longer ones first.
const MARKS: [&str; 32] = [
    "<=>", "===", "||=", "&&=", "//=", "...", "**", "=>", "->", "==", "!=", "<=", ">=", "=~", "!~", "&&",
    "||", "//", "..", "::", "<<", ">>", "+=", "-=", "*=", "/=", ".=", "|=", "++", "--", "&.", "%=",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Kind<'a> {
    Word(&'a str),
    /// With its sigil.
    Variable(&'a str),
    /// A key, as in `chdir: folder` and `cwd => $folder`.
    Label(&'a str),
    Number(i64),
    Quoted(Vec<Piece<'a>>),
    /// In backticks.
    Command(Vec<Piece<'a>>),
    Words(&'a str),
    /// Perl's `<*.txt>`.
    Glob(Vec<Piece<'a>>),
    /// A value that is not followed, such as a regular expression.
    Opaque,
    /// Punctuation. In Ruby the end of a line is `;`.
    Mark(&'a str),
    End,
}

#[derive(Clone, Debug)]
pub struct Token<'a> {
    pub kind: Kind<'a>,
    /// From the start of the text that it was read from.
    pub offset: usize,
    pub follows_space: bool,
}

struct Lexer<'a> {
    rest: &'a str,
    language: Language,
    /// What follows the current line's heredocs.
    after_heredocs: Option<&'a str>,
    tokens: Vec<Token<'a>>,
    follows_space: bool,
}

pub fn tokens_of<'a>(
    text: &'a str,
    language: Language,
    input: Input<'_>,
) -> Result<Vec<Token<'a>>, OverBudget> {
    let mut lexer =
        Lexer { rest: text, language, after_heredocs: None, tokens: Vec::new(), follows_space: true };
    while !lexer.rest.is_empty() {
        let offset = text.len() - lexer.rest.len();
        let kind = lexer.next(offset == 0 || text[..offset].ends_with('\n'));
        let follows_space =
            std::mem::replace(&mut lexer.follows_space, matches!(kind, None | Some(Kind::Mark(";"))));
        if let Some(kind) = kind {
            input.charge(match &kind {
                Kind::Quoted(pieces) | Kind::Command(pieces) | Kind::Glob(pieces) => pieces.len(),
                Kind::Words(words) => 1 + words.split_whitespace().count(),
                _ => 1,
            })?;
            lexer.tokens.push(Token { kind, offset, follows_space });
        }
    }
    Ok(lexer.tokens)
}

impl<'a> Lexer<'a> {
    /// `None` for space and comments. It takes at least one letter.
    fn next(&mut self, is_line_start: bool) -> Option<Kind<'a>> {
        let (text, is_ruby) = (self.rest, self.language == Language::Ruby);
        let letter = text.chars().next()?;
        let after = &text[letter.len_utf8()..];
        match letter {
            '\n' => {
                // A string may have run past the heredocs.
                self.rest = self.after_heredocs.take().filter(|own| own.len() < after.len()).unwrap_or(after);
                let next = self.rest.trim_start_matches([' ', '\t']);
                (is_ruby && !next.starts_with('.') && !next.starts_with("&.")).then_some(Kind::Mark(";"))
            }
            '\\' if after.starts_with('\n') => self.skip(2),
            '#' => self.skip(text.find('\n').unwrap_or(text.len())),
            '=' if is_line_start && after.starts_with(char::is_alphabetic) => self
                .skip(text.find(if is_ruby { "\n=end" } else { "\n=cut" }).map_or(text.len(), |at| at + 5)),
            _ if letter.is_whitespace() => self.skip(letter.len_utf8()),
            '\'' => Some(Kind::Quoted(plain(self.quoted(text, false)))),
            '"' => Some(Kind::Quoted(self.pieces(text))),
            '`' => Some(Kind::Command(self.pieces(text))),
            '0'..='9' => {
                let digits = self.take(text.len() - text.trim_start_matches(is_name_letter).len());
                Some(digits.parse().map_or(Kind::Opaque, Kind::Number))
            }
            _ if is_name_letter(letter) => self.word(),
            '$' | '@' => Some(self.variable()),
            '%' | '&' if !is_ruby && self.expects_value() && after.starts_with(char::is_alphabetic) => {
                Some(self.variable())
            }
            '%' if is_ruby && self.expects_value() => {
                Some(self.percent_literal().unwrap_or_else(|| self.mark()))
            }
            ':' if is_ruby && after.starts_with(|own: char| own.is_alphabetic() || own == '_') => {
                self.rest = after;
                Some(Kind::Quoted(plain(self.take(ruby_name_length(after)))))
            }
            '/' if self.expects_value() => {
                self.quoted(text, is_ruby);
                Some(self.flags())
            }
            '<' => Some(self.heredoc().or_else(|| self.angles()).unwrap_or_else(|| self.mark())),
            _ => Some(self.mark()),
        }
    }

    fn skip(&mut self, length: usize) -> Option<Kind<'a>> {
        self.take(length);
        None
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn mark(&mut self) -> Kind<'a> {
        let long = MARKS.iter().find(|mark| self.rest.starts_with(**mark)).map(|mark| mark.len());
        Kind::Mark(self.take(long.unwrap_or(self.rest.chars().next().map_or(0, char::len_utf8))))
    }

    fn quoted(&mut self, text: &'a str, has_ruby_code: bool) -> &'a str {
        let inner;
        (inner, self.rest) = delimited(text, has_ruby_code);
        inner
    }

    fn pieces(&mut self, text: &'a str) -> Vec<Piece<'a>> {
        interpolated(self.quoted(text, self.language == Language::Ruby), self.language)
    }

    fn flags(&mut self) -> Kind<'a> {
        self.rest = self.rest.trim_start_matches(|letter: char| letter.is_ascii_lowercase());
        Kind::Opaque
    }

    /// Whether `/`, `%` or `<` starts a value here, and is no operator.
    fn expects_value(&self) -> bool {
        match self.tokens.last().map(|token| &token.kind) {
            None | Some(Kind::Label(_)) => true,
            Some(Kind::Mark(mark)) => !matches!(*mark, ")" | "]" | "}"),
            Some(Kind::Word("shift" | "pop" | "time")) if self.language == Language::Perl => false,
            Some(Kind::Word(_)) => {
                self.language == Language::Perl
                    || (self.follows_space && !self.rest[1..].starts_with([' ', '=']))
            }
            Some(_) => false,
        }
    }

    fn word(&mut self) -> Option<Kind<'a>> {
        let is_ruby = self.language == Language::Ruby;
        let word = self.take(if is_ruby { ruby_name_length(self.rest) } else { perl_name_length(self.rest) });
        let (next, last) = (self.rest.trim_start_matches(' '), self.tokens.last().map(|token| &token.kind));
        if matches!(word, "__END__" | "__DATA__") {
            return self.skip(self.rest.len());
        }
        if is_ruby {
            let is_label =
                self.rest.starts_with(':') && !self.rest.starts_with("::") && last != Some(&Kind::Mark("?"));
            self.take(usize::from(is_label));
            return Some(if is_label { Kind::Label(word) } else { Kind::Word(word) });
        }
        if let Some(rest) = next.strip_prefix("=>") {
            self.rest = rest;
            return Some(Kind::Label(word));
        }
        let is_name = matches!(last, Some(Kind::Mark("->") | Kind::Word("sub")))
            || (last == Some(&Kind::Mark("-")) && !self.follows_space);
        let is_quote =
            !is_name && next.starts_with(|own: char| own.is_ascii_punctuation() && !",;)}=$_".contains(own));
        Some(match word {
            "q" if is_quote => Kind::Quoted(plain(self.quoted(next, false))),
            "qq" if is_quote => Kind::Quoted(self.pieces(next)),
            "qx" if is_quote => Kind::Command(self.pieces(next)),
            "qw" if is_quote => Kind::Words(self.quoted(next, false)),
            "m" | "qr" if is_quote => {
                self.quoted(next, false);
                self.flags()
            }
            "s" | "tr" | "y" if is_quote => self.substitution(next),
            _ => Kind::Word(word),
        })
    }

    /// With the flag `e`, its replacement is code.
    fn substitution(&mut self, text: &'a str) -> Kind<'a> {
        let pattern = self.quoted(text, false);
        // Unless they are brackets, the delimiter in the middle serves both parts.
        let second = if text.starts_with(['(', '[', '{', '<']) {
            self.rest.trim_start()
        } else {
            &text[1 + pattern.len()..]
        };
        let replacement = self.quoted(second, false);
        let is_code = self.rest.chars().take_while(char::is_ascii_lowercase).any(|flag| flag == 'e');
        let opaque = self.flags();
        if is_code {
            Kind::Quoted(vec![Piece::Code(replacement), Piece::Literal("\0".to_owned())])
        } else {
            opaque
        }
    }

    fn variable(&mut self) -> Kind<'a> {
        let name = &self.rest[1..];
        let length = match (perl_name_length(name), name.chars().next()) {
            (0, Some('$')) if name[1..].starts_with(is_name_letter) => return Kind::Mark(self.take(1)),
            (0, Some('#')) if name[1..].starts_with(['{', '$']) => return Kind::Mark(&self.take(2)[..1]),
            (0, Some('#')) => 1 + perl_name_length(&name[1..]),
            (0, Some(own))
                if self.rest.starts_with('$') && own.is_ascii_punctuation() && !matches!(own, '{' | ')') =>
            {
                1
            }
            (0, _) => return Kind::Mark(self.take(1)),
            (length, _) => length,
        };
        Kind::Variable(self.take(1 + length))
    }

    fn percent_literal(&mut self) -> Option<Kind<'a>> {
        let after = &self.rest[1..];
        let (letter, text) =
            after.split_at(usize::from(after.starts_with(['w', 'W', 'i', 'I', 'q', 'Q', 'x', 'r'])));
        text.starts_with(['(', '[', '{', '<', '|', '!', '/', '"', '\'']).then(|| match letter {
            "w" | "W" | "i" | "I" => Kind::Words(self.quoted(text, false)),
            "q" => Kind::Quoted(plain(self.quoted(text, false))),
            "x" => Kind::Command(self.pieces(text)),
            "r" => {
                self.quoted(text, true);
                self.flags()
            }
            _ => Kind::Quoted(self.pieces(text)),
        })
    }

    /// Perl's `<$file>` and `<*.txt>`.
    fn angles(&mut self) -> Option<Kind<'a>> {
        if self.language != Language::Perl || !self.expects_value() {
            return None;
        }
        let end = self.rest.bytes().take(256).position(|byte| byte == b'>')?;
        let inner = &self.take(end + 1)[1..end];
        Some(if inner.contains(['*', '~']) {
            Kind::Glob(interpolated(inner, self.language))
        } else {
            Kind::Opaque
        })
    }

    fn heredoc(&mut self) -> Option<Kind<'a>> {
        let marked = self.rest.strip_prefix("<<")?;
        let start = marked.strip_prefix(['~', '-']).unwrap_or(marked);
        let is_tag = start.starts_with(|own: char| own.is_ascii_uppercase() || "\"'`".contains(own));
        if !is_tag || (start.len() == marked.len() && !self.follows_space && !self.expects_value()) {
            return None;
        }
        let (tag, rest) = match start.starts_with(is_name_letter) {
            true => start.split_at(start.len() - start.trim_start_matches(is_name_letter).len()),
            false => delimited(start, false),
        };
        let body = self.after_heredocs.unwrap_or_else(|| rest.split_once('\n').unwrap_or_default().1);
        let length: usize =
            body.split_inclusive('\n').take_while(|line| line.trim() != tag).map(str::len).sum();
        (self.rest, self.after_heredocs) =
            (rest, Some(body[length..].split_once('\n').unwrap_or_default().1));
        Some(match &start[..1] {
            "'" => Kind::Quoted(vec![Piece::Literal(body[..length].to_owned())]),
            "`" => Kind::Command(interpolated(&body[..length], self.language)),
            _ => Kind::Quoted(interpolated(&body[..length], self.language)),
        })
    }
}

fn ruby_name_length(text: &str) -> usize {
    let rest = text.trim_start_matches(is_name_letter);
    text.len() - rest.len() + usize::from(rest.starts_with(['?', '!']) && !rest[1..].starts_with('='))
}
