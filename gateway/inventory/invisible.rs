//! Characters that a model reads and a person does not see.

use std::collections::BTreeSet;

use crate::event::{is_hidden, is_layout_control, shown};

/// So many different ones are named.
const MAX_NAMED: usize = 8;

#[derive(Default)]
pub(super) struct Invisible(BTreeSet<char>);

impl Invisible {
    pub fn add(&mut self, text: &str) {
        let (mut letters, mut before) = (text.chars().peekable(), ' ');
        while let Some(letter) = letters.next().filter(|_| self.0.len() < MAX_NAMED) {
            if is_invisible(before, letter, letters.peek().copied().unwrap_or(' ')) {
                self.0.insert(letter);
            }
            before = letter;
        }
    }

    /// Such as `U+200B`.
    pub fn code_points(&self) -> Vec<String> {
        self.0.iter().map(|letter| format!("U+{:04X}", u32::from(*letter))).collect()
    }
}

/// The same lines, with an escape for each character that a terminal or a page would hide or act on.
pub(super) fn escaped(text: &str) -> String {
    let escaped_line = |line: &str| line.split('\t').map(shown).collect::<Vec<_>>().join("\t");
    text.lines().map(escaped_line).collect::<Vec<_>>().join("\n")
}

fn is_invisible(before: char, letter: char, after: char) -> bool {
    match letter {
        ' '..='~' | '\n' | '\t' => false,
        '\r' => after != '\n',
        // One selector chooses how a symbol is drawn, and a joiner makes one emoji of two.
        '\u{fe0e}' | '\u{fe0f}' => !is_symbol(before),
        '\u{200d}' => !((is_symbol(before) || before == '\u{fe0f}') && is_symbol(after)),
        // A wide or unbreakable space shows as a space.
        _ => is_layout_control(letter) || (is_hidden(letter) && !letter.is_whitespace()),
    }
}

fn is_symbol(letter: char) -> bool {
    matches!(letter, '©' | '®' | '‼' | '⁉' | '\u{2100}'..='\u{27bf}' | '\u{2900}'..='\u{2bff}' | '\u{1f000}'..='\u{1faff}')
}
