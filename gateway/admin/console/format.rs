//! Text, numbers and links as the pages write them.

use std::borrow::Borrow;
use std::fmt::{self, Write};

use askama::filters::Html;
use url::form_urlencoded::Serializer;

pub(super) use crate::event::dollars;
use crate::event::is_hidden;

/// Every value in a template passes through this, so none can be markup or hide a character.
#[derive(Clone, Copy)]
pub struct Escaper;

impl askama::filters::Escaper for Escaper {
    fn write_escaped_str<W: Write>(&self, mut out: W, mut text: &str) -> fmt::Result {
        while let Some((at, letter)) =
            text.char_indices().find(|(_, own)| is_hidden(*own) && !"\n\t".contains(*own))
        {
            Html.write_escaped_str(&mut out, &text[..at])?;
            write!(out, "{}", letter.escape_default())?;
            text = &text[at + letter.len_utf8()..];
        }
        Html.write_escaped_str(out, text)
    }
}

/// To three figures, such as 1.25M.
pub(super) fn count(number: impl Borrow<u64>) -> String {
    let number = *number.borrow();
    let units = [(999_500_000, 1e9, "B"), (999_500, 1e6, "M"), (10_000, 1e3, "k")];
    match units.into_iter().find(|(least, ..)| number >= *least) {
        Some((_, unit, name)) => {
            let value = number as f64 / unit;
            let digits = format!("{value:.*}", if value < 10.0 { 2 } else { usize::from(value < 100.0) });
            let digits = if digits.contains('.') {
                digits.trim_end_matches('0').trim_end_matches('.')
            } else {
                &digits
            };
            format!("{digits}{name}")
        }
        None if number >= 1000 => format!("{},{:03}", number / 1000, number % 1000),
        None => number.to_string(),
    }
}

/// Empty values are left out.
pub(super) fn link<'a>(path: &str, query: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let query = Serializer::new(String::new())
        .extend_pairs(query.into_iter().filter(|(_, value)| !value.is_empty()))
        .finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

pub(super) fn session_link(session: &str, principal: &str) -> String {
    link("/session", [("session", session), ("principal", principal)])
}

pub(super) fn rule_link(id: &str) -> String {
    link("/activity", [("rule", id)])
}

#[cfg(test)]
mod tests {
    #[test]
    fn counts_have_three_figures() {
        let written = [0, 999, 1005, 10_000, 12_345, 100_000, 999_700, 1_250_000].map(super::count);
        assert_eq!(written, ["0", "999", "1,005", "10k", "12.3k", "100k", "1M", "1.25M"]);
    }
}
