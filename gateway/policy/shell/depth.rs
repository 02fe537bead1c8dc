//! A quick bound on nesting, for the constructs in which the parser recurses without one.

/// Far above the stated limit, because brackets in mere text are counted too.
const MAX_OPEN_BRACKETS: usize = 512;
const MAX_OPEN_EXPANSIONS: usize = 4096;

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
    unclosed_braces(bytes) <= MAX_OPEN_EXPANSIONS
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
