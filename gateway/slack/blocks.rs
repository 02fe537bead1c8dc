//! Text as Block Kit's rich text, within the size that Slack takes. No I/O.
//!
//! Slack shows a `text` element of rich text as it is. In its other kinds of text it would find mentions, links,
//! emoji and markup, which cannot all be escaped.

use serde_json::{Value, json};

use crate::approvals::CallPreview;
use crate::event::shown;

/// Slack refuses blocks of about 13,000 characters of JSON. The rest is for the buttons or the ending.
const MAX_SIZE: usize = 9_000;
/// So that a long trail leaves room for the call.
const MAX_LINE_SIZE: usize = 1_000;
const MAX_CODE_SIZE: usize = 4_000;
/// How much is shown of a text that does not fit.
const EXCERPT_SIZE: usize = 500;
/// The JSON around a text and its label.
const ELEMENT_SIZE: usize = 150;
/// A longer text is cut before it is looked at.
const MAX_SOURCE_BYTES: usize = 64 << 10;

/// One `rich_text` block in the making.
#[derive(Clone)]
pub(super) struct RichText {
    elements: Vec<Value>,
    room: usize,
    is_cut: bool,
}

impl RichText {
    pub fn new() -> Self {
        Self { elements: Vec::new(), room: MAX_SIZE, is_cut: false }
    }

    /// Whether something has been left out.
    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    pub fn heading(&mut self, text: &str) {
        if let Some(text) = self.fit(&shown(start_of(text)), MAX_LINE_SIZE) {
            self.add_line(vec![bold(&text)]);
        }
    }

    /// The text stays on its line, so it cannot pass for another fact.
    pub fn fact(&mut self, label: &'static str, text: &str) {
        if let Some(text) = self.fit(&shown(start_of(text)), MAX_LINE_SIZE) {
            self.add_line(vec![bold(label), plain(&format!(": {text}"))]);
        }
    }

    pub fn quote(&mut self, text: &str) {
        self.add_box("rich_text_quote", &shown(start_of(text)), MAX_LINE_SIZE);
    }

    /// With its lines, and with long runs of blanks counted, so that nothing is pushed out of view.
    pub fn code(&mut self, text: &str) {
        self.is_cut |= text.len() > MAX_SOURCE_BYTES;
        let passages = CallPreview::plain(start_of(text)).passages();
        let visible: String = passages.into_iter().flat_map(|own| own.spans).map(|span| span.text).collect();
        self.add_box("rich_text_preformatted", &visible, MAX_CODE_SIZE);
    }

    pub fn into_block(self) -> Value {
        json!({"type": "rich_text", "elements": self.elements})
    }

    fn add_line(&mut self, line: Vec<Value>) {
        let section = self.elements.last_mut().filter(|last| last["type"] == "rich_text_section");
        match section.and_then(|section| section["elements"].as_array_mut()) {
            Some(earlier) => earlier.extend([plain("\n")].into_iter().chain(line)),
            None => self.elements.push(section_of(line)),
        }
    }

    fn add_box(&mut self, kind: &str, text: &str, limit: usize) {
        if let Some(text) = self.fit(text, limit) {
            self.elements.push(json!({"type": kind, "elements": [plain(&text)]}));
        }
    }

    /// The text, or its start, or nothing once the block is full. Slack refuses an empty one.
    fn fit(&mut self, text: &str, limit: usize) -> Option<String> {
        let Some(room) = self.room.checked_sub(ELEMENT_SIZE) else {
            self.is_cut = true;
            return None;
        };
        let text = match text {
            "" => "(empty)".to_owned(),
            _ if size_of(text) <= room.min(limit) => text.to_owned(),
            _ => {
                self.is_cut = true;
                excerpt(text, room.min(EXCERPT_SIZE))
            }
        };
        self.room = room.saturating_sub(size_of(&text));
        Some(text)
    }
}

/// A block of one paragraph.
pub(super) fn paragraph(elements: Vec<Value>) -> Value {
    json!({"type": "rich_text", "elements": [section_of(elements)]})
}

pub(super) fn plain(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

pub(super) fn bold(text: &str) -> Value {
    json!({"type": "text", "text": text, "style": {"bold": true}})
}

/// `text`, or as much of its start as has that size and an ellipsis.
pub(super) fn excerpt(text: &str, size: usize) -> String {
    let mut used = 0;
    let end = text.find(|letter| {
        used += size_of_letter(letter);
        used > size
    });
    end.map_or_else(|| text.to_owned(), |end| format!("{}…", &text[..end]))
}

fn section_of(elements: Vec<Value>) -> Value {
    json!({"type": "rich_text_section", "elements": elements})
}

fn start_of(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_SOURCE_BYTES)]
}

fn size_of(text: &str) -> usize {
    text.chars().map(size_of_letter).sum()
}

/// Slack does not say how it counts, so this is the longest way to write it in JSON.
fn size_of_letter(letter: char) -> usize {
    match letter {
        '"' | '\\' | '/' | '\n' | '\t' => 2,
        ' '..='~' => 1,
        _ => 6 * letter.len_utf16(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::event::is_hidden;

    proptest! {
        #![proptest_config(crate::seeded_cases(64))]

        #[test]
        fn a_block_is_bounded_and_shows_every_letter_unless_it_says_that_it_is_cut(
            texts in prop::collection::vec("(Z{1,300}|é{1,90}|\u{202e}|\n{1,9}| {1,90}|\"{1,50}|🙂{1,9}){0,6}", 0..24)
        ) {
            let mut block = RichText::new();
            for (number, text) in texts.iter().enumerate() {
                match number % 3 {
                    0 => block.fact("For the session", text),
                    1 => block.quote(text),
                    _ => block.code(text),
                }
            }
            let (is_cut, json) = (block.is_cut(), block.into_block().to_string());
            let size: usize = json.chars().map(|own| if own.is_ascii() { 1 } else { size_of_letter(own) }).sum();
            prop_assert!(size <= MAX_SIZE + ELEMENT_SIZE);
            let has_empty_text = json.contains(r#""text":"""#);
            prop_assert!(!json.contains(is_hidden) && !has_empty_text);
            prop_assert!(is_cut || json.matches('Z').count() == texts.concat().matches('Z').count());
        }
    }
}
