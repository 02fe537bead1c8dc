//! A quick bound on nesting, for the constructs in which the parser recurses without one.

/// Far above the stated limit, because brackets in mere text are counted too.
const MAX_OPEN_BRACKETS: usize = 512;
const MAX_OPEN_EXPANSIONS: usize = 4096;
const MAX_UNCLOSED: usize = 32;
const MAX_UNCLOSED_AFTER_ARRAY: usize = 8;

/// Only the parser knows which brackets are quoted. So an expansion that has any quoting in it
/// counts as open to the end, and no quoted bracket can make a script look shallow.
pub(super) fn is_safe_to_parse(script: &str) -> bool {
    let unbroken = script.replace("\\\n", "");
    // These keywords nest without brackets.
    let mut perhaps_open = unbroken
        .split_whitespace()
        .filter(|word| matches!(word.trim_start_matches('!'), "time" | "coproc"))
        .count();
    let (mut open, mut last_quoting) = (Vec::new(), 0);
    let bytes = unbroken.as_bytes();
    for (at, byte) in bytes.iter().enumerate() {
        match byte {
            b'(' | b'{' | b'[' => open.push(at),
            b')' | b'}' | b']' => {
                let closed = open.pop_if(|start| {
                    matches!([bytes[*start], *byte], [b'(', b')'] | [b'{', b'}'] | [b'[', b']'])
                });
                let is_expansion = |start: usize| bytes[..start].ends_with(b"$");
                perhaps_open +=
                    usize::from(closed.is_some_and(|start| is_expansion(start) && start < last_quoting));
                // Text has brackets that never close, which would add up.
                if closed.is_none() {
                    open.pop_if(|start| !is_expansion(*start));
                }
            }
            b'\'' | b'"' | b'\\' | b'`' | b'#' | b'<' => last_quoting = at,
            _ => {}
        }
        if open.len() > MAX_OPEN_BRACKETS || perhaps_open > MAX_OPEN_EXPANSIONS {
            return false;
        }
    }
    let from_array = unbroken.find("=(").map_or(&[][..], |at| &bytes[at..]);
    unclosed_braces(bytes) <= MAX_OPEN_EXPANSIONS
        && unclosed_expansions(bytes) <= MAX_UNCLOSED
        && unclosed_expansions(from_array) <= MAX_UNCLOSED_AFTER_ARRAY
}

/// The parser backtracks over each of these, and in an array each doubles its work. A quoted or
/// escaped bracket closes none.
fn unclosed_expansions(script: &[u8]) -> usize {
    // For each open bracket: its closer, whether it starts an expansion, and the quote open inside it.
    let mut open: Vec<(u8, bool, Option<u8>)> = Vec::new();
    let mut is_escaped = false;
    for (at, &byte) in script.iter().enumerate() {
        let is_expansion = script[..at].ends_with(b"$");
        let closer = if byte == b'(' { b')' } else { b'}' };
        match (byte, open.last_mut()) {
            _ if is_escaped => {}
            (b'(' | b'{', _) if is_expansion => open.push((closer, true, None)),
            (b'(', Some((b')', _, None))) => open.push((closer, false, None)),
            (b')' | b'}', Some((own, _, None))) if *own == byte => drop(open.pop()),
            (b'"' | b'\'' | b'`', Some((_, _, quote))) if quote.is_none_or(|own| own == byte) => {
                *quote = quote.xor(Some(byte));
            }
            _ => {}
        }
        let is_literal = open.last().is_some_and(|(_, _, quote)| *quote == Some(b'\''));
        is_escaped = byte == b'\\' && !is_escaped && !is_literal;
    }
    open.iter().filter(|(_, is_expansion, _)| *is_expansion).count()
}

/// For each brace that only a quoted one closes, the parser reads to the end of the script.
fn unclosed_braces(script: &[u8]) -> usize {
    // The quote that was open at each brace, as quotes are counted afresh from there.
    let (mut open, mut quote, mut count) = (Vec::new(), None, 0);
    for (at, byte) in script.iter().enumerate() {
        let is_escaped = script[..at].ends_with(b"\\");
        match byte {
            b'{' => open.push(quote.take()),
            b'}' if let Some(outer) = open.pop() => {
                count += usize::from(std::mem::replace(&mut quote, outer).is_some() || is_escaped);
            }
            b'"' | b'\'' if !is_escaped && quote.is_none_or(|own| own == byte) => {
                quote = quote.xor(Some(byte))
            }
            _ => {}
        }
    }
    count + open.len()
}
