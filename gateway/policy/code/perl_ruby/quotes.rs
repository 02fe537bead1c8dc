//! Quoted text, with its escapes and the code inside it.

use crate::policy::code::meaning::Language;

#[derive(Clone, Debug, PartialEq)]
pub enum Piece<'a> {
    Literal(String),
    Code(&'a str),
}

/// The text up to the closing delimiter, and what follows. `text` starts with the opening one.
pub fn delimited(text: &str, has_ruby_code: bool) -> (&str, &str) {
    let Some(opener) = text.chars().next() else { return ("", "") };
    let closer = ["()", "[]", "{}", "<>"]
        .iter()
        .find_map(|pair| pair.strip_prefix(opener)?.chars().next())
        .unwrap_or(opener);
    let inner = &text[opener.len_utf8()..];
    let (mut letters, mut depth) = (inner.chars(), 0_usize);
    while let Some(letter) = letters.next() {
        let rest = letters.as_str();
        match letter {
            '\\' => drop(letters.next()),
            '#' if has_ruby_code && rest.starts_with('{') => letters = delimited(rest, false).1.chars(),
            _ if letter == closer && depth == 0 => {
                return (&inner[..inner.len() - rest.len() - closer.len_utf8()], rest);
            }
            _ if letter == closer => depth -= 1,
            _ if letter == opener => depth += 1,
            _ => {}
        }
    }
    (inner, "")
}

/// As in single quotes.
pub fn plain(text: &str) -> Vec<Piece<'static>> {
    vec![Piece::Literal(text.replace("\\'", "'").replace("\\\\", "\\"))]
}

/// As in double quotes.
pub fn interpolated(text: &str, language: Language) -> Vec<Piece<'_>> {
    let (mut pieces, mut literal, mut rest) = (Vec::new(), String::new(), text);
    while let Some(letter) = rest.chars().next() {
        let after = &rest[letter.len_utf8()..];
        let code = match (language, letter) {
            (Language::Ruby, '#') if after.starts_with('{') => Some(delimited(after, false)),
            (Language::Perl, '$' | '@') => perl_variable(rest),
            _ => None,
        };
        rest = match code {
            Some((code, after)) => {
                pieces.extend([Piece::Literal(std::mem::take(&mut literal)), Piece::Code(code)]);
                after
            }
            None if letter == '\\' => {
                let (letter, after) = escape(after);
                literal.extend(letter);
                after
            }
            None => {
                literal.push(letter);
                after
            }
        };
    }
    pieces.push(Piece::Literal(literal));
    pieces
}

pub fn is_name_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The length of a name such as `File::Path`.
pub fn perl_name_length(text: &str) -> usize {
    let mut rest = text.trim_start_matches(is_name_letter);
    while let Some(inner) = rest.strip_prefix("::").filter(|inner| inner.starts_with(is_name_letter)) {
        rest = inner.trim_start_matches(is_name_letter);
    }
    text.len() - rest.len()
}

/// A variable with its subscripts, and what follows it.
fn perl_variable(text: &str) -> Option<(&str, &str)> {
    let name = &text[1..];
    if name.starts_with('{') {
        let rest = delimited(name, false).1;
        return Some(text.split_at(text.len() - rest.len()));
    }
    let mut rest = name.get(perl_name_length(name)..).filter(|rest| rest.len() < name.len())?;
    loop {
        let subscript = rest.strip_prefix("->").unwrap_or(rest);
        if !subscript.starts_with(['{', '[']) {
            return Some(text.split_at(text.len() - rest.len()));
        }
        rest = delimited(subscript, false).1;
    }
}

/// Decodes what follows a backslash.
fn escape(text: &str) -> (Option<char>, &str) {
    let number = |digits: &str, most: usize, radix: u32| {
        let count = digits.chars().take(most).take_while(|digit| digit.is_digit(radix)).count();
        (u32::from_str_radix(&digits[..count], radix).ok().and_then(char::from_u32), count)
    };
    let mut letters = text.chars();
    let ((letter, digits), start) = match letters.next() {
        Some('0'..='7') => (number(text, 3, 8), 0),
        Some('x') => (number(&text[1..], 2, 16), 1),
        Some('n') => return (Some('\n'), letters.as_str()),
        Some('t') => return (Some('\t'), letters.as_str()),
        Some('r') => return (Some('\r'), letters.as_str()),
        other => return (other.filter(|letter| *letter != '\n'), letters.as_str()),
    };
    (letter, &text[start + digits..])
}
