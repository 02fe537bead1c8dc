//! Notices: the gateway's own lines in a reply, and finding them again in a history.

use crate::event::{Id, is_layout_control, shortened, shown};
use crate::json::{Json, JsonBuf, ToJson};
use crate::wire::Api;
use crate::wire::history::{Kind, Piece, joined_text, texts};

const OPENING: &str = "[toolgate ";
const MAX_LINE_CHARS: usize = 1000;
const MAX_FENCE: usize = 8;

/// One line, whatever `line` holds, with a blank line on each side.
pub fn write(reference: Id, line: &str) -> String {
    let is_layout = |letter: char| letter.is_whitespace() || is_layout_control(letter);
    let words: Vec<_> = line.split(is_layout).filter(|word| !word.is_empty()).collect();
    format!("\n\n{OPENING}{reference}] {}\n\n", shortened(&words.join(" "), MAX_LINE_CHARS))
}

/// `start`, and then `quoted` as a span of code, of about `max_chars`. Even where Markdown is read loosely or not at all,
/// the quote holds no link, tag or notice.
pub fn with_quote(start: &str, quoted: &str, max_chars: usize) -> String {
    let (mut quote, mut last) = (String::new(), ' ');
    let one_line = shortened(quoted.trim(), 8 * max_chars).replace(['\t'], " ");
    for letter in shown(&one_line).chars() {
        // A space takes the meaning from markup, and leaves a command readable.
        let is_markup = match last {
            ']' => matches!(letter, '(' | '[' | ':'),
            '<' => !matches!(letter, ' ' | '<' | '(' | '&' | '='),
            _ => false,
        };
        quote.extend(is_markup.then_some(' '));
        match letter {
            ' ' if last == ' ' => {}
            '`' => quote.extend(letter.escape_unicode()),
            _ => quote.push(letter),
        }
        last = letter;
    }
    let quote = shortened(&quote.replace(OPENING.trim_end(), "[ toolgate"), max_chars);
    // No backtick of `start` can pair with a longer run.
    let longest = start.split(|letter| letter != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.min(MAX_FENCE) + 1);
    format!("{start}{fence}{quote}{fence}")
}

/// The references of the notices in a piece of the model's side, in order.
pub fn references(api: Api, piece: &Piece<'_>) -> Vec<Id> {
    if piece.kind != Kind::Text {
        return Vec::new();
    }
    if piece.json.view().raw().contains(OPENING) {
        return joined_text([piece]).lines().filter_map(reference_of).collect();
    }
    api.notice_id(piece.json.view()).and_then(|id| id.get(..Id::LENGTH)?.parse().ok()).into_iter().collect()
}

/// What follows the first notice with this reference, and those that come straight after it.
pub fn text_after(text: &str, reference: Id) -> &str {
    let before = text.split_inclusive('\n').take_while(|line| reference_of(line) != Some(reference));
    let mut rest = &text[before.map(str::len).sum()..];
    while starts_with(rest, reference) {
        let (_, after_line) = rest.trim_start().split_once('\n').unwrap_or_default();
        rest = after_line.strip_prefix('\n').unwrap_or(after_line);
    }
    rest
}

pub fn starts_with(text: &str, reference: Id) -> bool {
    reference_of(text) == Some(reference)
}

/// The piece, with `text` in place of its own.
pub(super) fn with_text(api: Api, piece: Json<'_>, text: &str) -> JsonBuf {
    match texts(piece).as_slice() {
        [only] if api.notice_id(piece).is_none() => piece.splice([(*only, text.to_json())]),
        _ => api.text(text),
    }
}

pub(super) fn reference_of(line: &str) -> Option<Id> {
    let (id, rest) = line.trim_start().strip_prefix(OPENING)?.split_at_checked(Id::LENGTH)?;
    rest.starts_with(']').then(|| id.parse().ok())?
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn a_quote_is_one_inert_span(quoted in "(a|`|!|\\[|\\]|\\(|<|/| |\n|\u{1b}|\u{202e}|\\[toolgate )*") {
            let line = with_quote("`a`: ", &quoted, 40);
            let quote = line.strip_prefix("`a`: ``").and_then(|rest| rest.strip_suffix("``")).unwrap();
            prop_assert!(quote.chars().count() <= 41 && !quote.contains(is_layout_control));
            prop_assert!(["`", "](", "][", "<a", "</", "<!", OPENING].iter().all(|markup| !quote.contains(markup)));
        }

        #[test]
        fn the_text_after_notices_comes_back_exactly(before in "[a\n é]{0,6}", line in "(a|\n|\r|\u{2028}|\\[toolgate )*", after in "[b\n é]{0,6}") {
            let reference = Id::random();
            let notice = write(reference, &line);
            prop_assert_eq!(notice.trim().lines().count(), 1);
            let text = format!("{before}{notice}{notice}{after}");
            prop_assert_eq!(text_after(&text, reference), after);
        }
    }
}
