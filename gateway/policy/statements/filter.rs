//! Whether a `WHERE` lets every row through.

use super::tokens::{Kind, Token, outermost};
use crate::policy::word::is_computed;

/// Parentheses inside parentheses.
const MAX_DEPTH: usize = 16;

pub(super) fn takes_every_row(filter: &[Token<'_>]) -> bool {
    is_true(filter, 0)
}

fn is_true(tokens: &[Token<'_>], depth: usize) -> bool {
    let holds = |term: &[Token<'_>]| split(term, "and").into_iter().all(|own| is_true_factor(own, depth));
    split(tokens, "or").into_iter().any(holds)
}

fn split<'a, 't>(tokens: &'a [Token<'t>], word: &str) -> Vec<&'a [Token<'t>]> {
    let ends = outermost(tokens).filter(|(_, token)| token.is(word)).map(|(at, _)| at).chain([tokens.len()]);
    ends.scan(0, |start, end| Some(&tokens[std::mem::replace(start, end + 1)..end])).collect()
}

fn is_true_factor(tokens: &[Token<'_>], depth: usize) -> bool {
    let spells = |words: &[&str], tokens: &[Token<'_>]| {
        words.len() == tokens.len() && words.iter().zip(tokens).all(|(word, token)| token.is(word))
    };
    // No row is without its key, and none has one below 1. So models get round a server that demands a WHERE.
    let is_key = |token: &Token<'_>| {
        token.kind != Kind::Text
            && ["id", "rowid", "ctid"].iter().any(|key| token.text.eq_ignore_ascii_case(key))
    };
    let tokens = match tokens {
        [_table, dot, column @ ..] if dot.is(".") => column,
        _ => tokens,
    };
    match tokens {
        [open, inner @ .., _] if open.is("(") && open.width == tokens.len() => {
            depth == MAX_DEPTH || is_true(inner, depth + 1)
        }
        [only] => only.is("true") || number(only).is_some_and(|value| value != 0),
        [not, only] => not.is("not") && (only.is("false") || number(only) == Some(0)),
        [_, like, pattern] if like.is_any(&["like", "ilike"]) => {
            pattern.kind == Kind::Text && pattern.text == "%"
        }
        [one, sign, other] if sign.kind == Kind::Sign => match (number(one), number(other)) {
            (Some(one), Some(other)) => compares(sign.text, one.cmp(&other)),
            (None, Some(0)) if is_key(one) => sign.is_any(&[">", ">=", "<>", "!="]),
            (None, Some(1)) if is_key(one) => sign.is(">="),
            _ if is_computed(one.text) || is_computed(other.text) || one.kind != other.kind => false,
            _ => {
                (one.kind == Kind::Text || one.text == other.text)
                    && compares(sign.text, one.text.cmp(other.text))
            }
        },
        [key, sign, minus, _] if is_key(key) && minus.is("-") => sign.is_any(&[">", ">=", "<>", "!="]),
        [key, rest @ ..] if spells(&["is", "not", "null"], rest) => is_key(key) || number(key).is_some(),
        _ => false,
    }
}

fn number(token: &Token<'_>) -> Option<u64> {
    token.text.parse().ok().filter(|_| token.kind == Kind::Word)
}

fn compares(sign: &str, order: std::cmp::Ordering) -> bool {
    match sign {
        "=" | "==" | "<=>" => order.is_eq(),
        "<>" | "!=" => order.is_ne(),
        "<" => order.is_lt(),
        "<=" => order.is_le(),
        ">" => order.is_gt(),
        ">=" => order.is_ge(),
        _ => false,
    }
}
