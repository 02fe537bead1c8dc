//! Text from a model or a user, made safe for a terminal or a line reader.

use std::borrow::Borrow;

use crate::json::room::{copy_of, text_with_room};

/// The same JSON on one line, with escapes for whatever a terminal or a line reader would act on.
pub fn printable_line(json: &str) -> String {
    if json.bytes().fold(true, |is_plain, byte| is_plain & matches!(byte, b' '..=b'~')) {
        return copy_of(json);
    }
    let mut line = text_with_room(json.len());
    for letter in json.chars() {
        match letter {
            // In JSON these are only ever spacing.
            '\n' | '\r' | '\t' => {}
            _ if is_layout_control(letter) => {
                line.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")))
            }
            _ => line.push(letter),
        }
    }
    line
}

/// Whether a character can move, hide or reorder the text around it.
pub fn is_layout_control(letter: char) -> bool {
    letter.is_control()
        || matches!(
            letter,
            '\u{ad}'
                | '\u{34f}'
                | '\u{61c}'
                | '\u{115f}'
                | '\u{1160}'
                | '\u{180e}'
                | '\u{3164}'
                | '\u{feff}'
                | '\u{ffa0}'
        )
        || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{206f}' | '\u{e0000}'..='\u{e007f}')
}

/// Whether a character is a layout control, shows as nothing, or passes for a space.
pub fn is_hidden(letter: char) -> bool {
    is_layout_control(letter)
        || (letter.is_whitespace() && letter != ' ')
        || matches!(letter, '\u{17b4}' | '\u{17b5}' | '\u{180b}'..='\u{180f}' | '\u{2800}' | '\u{fe00}'..='\u{fe0f}')
        || matches!(letter, '\u{fff0}'..='\u{fffc}' | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}')
        || matches!(letter, '\u{e0080}'..='\u{e0fff}')
}

/// One line that a terminal or a page only shows.
pub fn shown(text: &str) -> String {
    let mut line = String::with_capacity(text.len());
    text.chars().for_each(|letter| {
        if is_hidden(letter) { line.extend(letter.escape_default()) } else { line.push(letter) }
    });
    line
}

/// `text`, or its start and an ellipsis.
pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((cut, _)) => format!("{}…", &text[..cut]),
        None => text.to_owned(),
    }
}

/// A cell that a spreadsheet does not take for a formula.
pub fn as_cell(text: &str) -> String {
    let text = shown(text);
    if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
        format!("'{text}")
    } else {
        text
    }
}

pub fn dollars(cost: impl Borrow<Option<f64>>) -> String {
    match *cost.borrow() {
        None => "–".to_owned(),
        Some(cost) if cost > 0.0 && cost < 0.01 => format!("${cost:.4}"),
        Some(cost) => format!("${cost:.2}"),
    }
}
