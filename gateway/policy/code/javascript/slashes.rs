//! Taking the slashes out of source text.
//!
//! Only a parser knows whether a `/` starts a regular expression, so after one the bounds on the parser's
//! work have to assume the worst. This guesses from the token before it, and leaves no doubt: a regular
//! expression becomes an unknown name, and a division another operator. A wrong guess is no danger.

/// After these, a `/` starts a regular expression.
const KEYWORDS: [&[u8]; 8] = [b"return", b"typeof", b"case", b"in", b"of", b"else", b"yield", b"await"];

/// The result has the same length and the same lines.
pub fn without_slashes(source: &str) -> String {
    let (mut bytes, mut at, mut open) = (source.as_bytes().to_vec(), 0, Vec::new());
    // Where the last token ends.
    let mut last = 0;
    while let Some(&byte) = bytes.get(at) {
        let rest = &bytes[at + 1..];
        let line = || rest.iter().position(|own| *own == b'\n').unwrap_or(rest.len());
        let mut length = 0;
        match byte {
            b'\\' => length = 1,
            b'`' if open.last() == Some(&b'`') => drop(open.pop()),
            b'$' if rest.starts_with(b"{") => {
                open.push(b'{');
                length = 1;
            }
            _ if open.last() == Some(&b'`') => {}
            b'`' | b'{' => open.push(byte),
            b'}' => drop(open.pop()),
            b'"' | b'\'' => length = literal_length(rest, byte),
            b'/' | b'#' if rest.starts_with(if byte == b'/' { b"/" } else { b"!" }) => {
                let end = at + 1 + line();
                at = blank(&mut bytes, at..end);
                continue;
            }
            b'/' if rest.starts_with(b"*") => {
                let end = at + 1 + memchr::memmem::find(&rest[1..], b"*/").map_or(rest.len(), |end| end + 3);
                at = blank(&mut bytes, at..end);
                continue;
            }
            b'/' if starts_value(&bytes[..last]) => {
                length = literal_length(rest, byte);
                length += rest[length..].iter().take_while(|flag| flag.is_ascii_lowercase()).count();
                bytes[at..=at + length].iter_mut().filter(|own| **own != b'\n').for_each(|own| *own = b'_');
            }
            b'/' => bytes[at] = b'%',
            b'#' => bytes[at] = b'_',
            _ => {}
        }
        at = (at + 1 + length).min(bytes.len());
        last = if byte.is_ascii_whitespace() { last } else { at };
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Returns the end.
fn blank(bytes: &mut [u8], range: std::ops::Range<usize>) -> usize {
    bytes[range.clone()].iter_mut().filter(|own| **own != b'\n').for_each(|own| *own = b' ');
    range.end
}

fn starts_value(before: &[u8]) -> bool {
    let word = before.iter().rev().take(8).take_while(|own| own.is_ascii_alphanumeric()).count();
    before.last().is_none_or(|last| b"(,=:[!&|?{};+-*%<>~^".contains(last))
        || KEYWORDS.contains(&&before[before.len() - word..])
}

/// Of a string or a regular expression, with its closing delimiter. It ends with its line at the latest.
fn literal_length(text: &[u8], delimiter: u8) -> usize {
    let (mut at, mut is_in_class) = (0, false);
    while let Some(&byte) = text.get(at).filter(|own| **own != b'\n') {
        at += 1 + usize::from(byte == b'\\');
        match byte {
            b'[' | b']' if delimiter == b'/' => is_in_class = byte == b'[',
            _ if byte == delimiter && !is_in_class => break,
            _ => {}
        }
    }
    at.min(text.len())
}
