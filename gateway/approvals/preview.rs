//! A call as a person is shown it: nothing in it is invisible, and its end is always in view. No I/O.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::event::is_hidden;

/// Longer runs of blanks are counted instead.
const MAX_SPACES: usize = 40;
const MAX_BLANK_LINES: usize = 3;

/// One part of a call.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallPreview {
    pub kind: PreviewKind,
    /// The file of a diff, or else the tool.
    pub title: String,
    /// Where a command starts.
    pub folder: Option<String>,
    pub text: String,
    /// The bytes of the text that raised the question, in order.
    pub marks: Vec<Range<usize>>,
    /// The rest of the input, by field.
    pub fields: Vec<(String, String)>,
    /// Sentences about what the text does not show.
    #[serde(default)]
    pub warnings: Vec<String>,
    /// It is a command that would run outside the agent's own sandbox. One of the warnings says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub leaves_sandbox: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PreviewKind {
    Command,
    Program,
    Diff,
    Url,
    Path,
    Input,
}

pub struct Passage {
    /// What stands in its place, if it is shown only on demand.
    pub folded: Option<String>,
    pub spans: Vec<Span>,
}

#[derive(Debug)]
pub struct Span {
    pub style: Style,
    /// It stands for characters that cannot be seen.
    pub is_escape: bool,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    Plain,
    Marked,
    Added,
    Removed,
}

/// How much of a long text is in view.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// At each end.
    pub end: Extent,
    pub around_mark: Extent,
    pub marks: usize,
    /// A shorter stretch is not worth folding.
    pub least_folded: Extent,
}

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub bytes: usize,
    pub lines: usize,
}

impl Window {
    pub const PAGE: Self = Self {
        end: Extent { bytes: 700, lines: 10 },
        around_mark: Extent { bytes: 160, lines: 2 },
        marks: 8,
        least_folded: Extent { bytes: 600, lines: 10 },
    };
}

impl CallPreview {
    pub fn plain(text: &str) -> Self {
        Self {
            kind: PreviewKind::Input,
            title: String::new(),
            folder: None,
            text: text.to_owned(),
            marks: Vec::new(),
            fields: Vec::new(),
            warnings: Vec::new(),
            leaves_sandbox: false,
        }
    }

    pub fn passages(&self) -> Vec<Passage> {
        self.passages_in(Window::PAGE)
    }

    pub(super) fn passages_in(
        &self,
        Window { end, around_mark, marks, least_folded }: Window,
    ) -> Vec<Passage> {
        let text = &self.text;
        let around = |mark: &Range<usize>| {
            let start = text.floor_char_boundary(mark.start);
            around_mark.before(text, start)
                ..end.after(text, start).min(around_mark.after(text, text.floor_char_boundary(mark.end)))
        };
        // Blanks at the end must not stand in for it.
        let tail = end.before(
            text,
            text.trim_end_matches(|letter: char| letter.is_whitespace() || is_hidden(letter)).len(),
        );
        let mut in_view: Vec<_> = self.marks.iter().take(marks).map(around).collect();
        in_view.extend([0..end.after(text, text.len() - text.trim_start().len()), tail..text.len()]);
        in_view.sort_by_key(|range| range.start);
        let (mut passages, mut open) = (Vec::new(), 0..0);
        for next in in_view {
            if next.start > least_folded.after(text, open.end) {
                let gap = open.end..next.start;
                passages.push(Passage { folded: None, spans: self.spans(open.clone()) });
                let matches = match self.marks.iter().filter(|mark| gap.contains(&mark.start)).count() {
                    0 => String::new(),
                    count => format!(", WITH {count} MORE THAT MATCHED"),
                };
                let label = format!("{} more characters{matches}", text[gap.clone()].chars().count());
                passages.push(Passage { folded: Some(label), spans: self.spans(gap) });
                open.start = next.start;
            }
            open.end = open.end.max(next.end);
        }
        passages.push(Passage { folded: None, spans: self.spans(open) });
        passages
    }

    fn spans(&self, Range { start, end }: Range<usize>) -> Vec<Span> {
        let (mut spans, mut at) = (Vec::<Span>::new(), start);
        let mut line_start = self.text[..start].rfind('\n').map_or(0, |at| at + 1);
        let mut marks = self.marks.iter().peekable();
        while at < end {
            while marks.next_if(|mark| mark.end <= at).is_some() {}
            let style = match (self.kind, self.text.as_bytes()[line_start]) {
                _ if marks.peek().is_some_and(|mark| mark.start <= at) => Style::Marked,
                (PreviewKind::Diff, b'+') => Style::Added,
                (PreviewKind::Diff, b'-') => Style::Removed,
                _ => Style::Plain,
            };
            let (length, escape) = next_piece(&self.text[at..end]);
            let (own, is_escape) = (&self.text[at..at + length], escape.is_some());
            let text = escape.as_deref().unwrap_or(own);
            match spans.last_mut() {
                Some(last) if (last.style, last.is_escape) == (style, is_escape) => last.text += text,
                _ => spans.push(Span { style, is_escape, text: text.to_owned() }),
            }
            line_start = own.rfind('\n').map_or(line_start, |within| at + within + 1);
            at += length;
        }
        spans
    }
}

/// The length of what starts `text`, and what to show in its place.
fn next_piece(text: &str) -> (usize, Option<String>) {
    let Some(first) = text.chars().next() else { return (0, None) };
    let blanks = &text[..text.len() - text.trim_start_matches([' ', '\t', '\n']).len()];
    let (lines, width) = (blanks.matches('\n').count(), blanks.len() + 3 * blanks.matches('\t').count());
    match first {
        _ if lines > MAX_BLANK_LINES => {
            (blanks.rfind('\n').map_or(1, |last| last + 1), Some(format!("[{lines} line breaks]\n")))
        }
        '\n' => (1, None),
        _ if width > MAX_SPACES => {
            let within = blanks.find('\n').unwrap_or(blanks.len());
            (within, Some(format!("[{within} blanks]")))
        }
        ' ' | '\t' => (1, None),
        _ if is_hidden(first) => match text.chars().take_while(|letter| *letter == first).count() {
            count @ 4.. => {
                (count * first.len_utf8(), Some(format!("[{count} times {}]", first.escape_default())))
            }
            _ => (first.len_utf8(), Some(first.escape_default().to_string())),
        },
        _ => (first.len_utf8(), None),
    }
}

impl Extent {
    fn after(self, text: &str, from: usize) -> usize {
        let limit = text.floor_char_boundary(from + self.bytes);
        text[from..limit].match_indices('\n').nth(self.lines - 1).map_or(limit, |(at, _)| from + at + 1)
    }

    fn before(self, text: &str, to: usize) -> usize {
        let limit = text.floor_char_boundary(to.saturating_sub(self.bytes));
        text[limit..to].rmatch_indices('\n').nth(self.lines - 1).map_or(limit, |(at, _)| limit + at + 1)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded_cases(256))]

        #[test]
        fn every_letter_is_shown_once_and_the_last_is_in_view(
            text in "(é{1,400}|\n{1,9}| {1,900}|\u{202e}{1,300}|\t|(é\n){1,20}){0,12}", mark in 0..5000_usize
        ) {
            let text = format!("{text}Z{}", "\n\u{200b}".repeat(mark % 500));
            let passages = CallPreview { marks: std::iter::once(mark..mark + 9).collect(), ..CallPreview::plain(&text) }.passages();
            let shown = |folded: bool| -> String {
                let own = passages.iter().filter(|passage| folded || passage.folded.is_none());
                own.flat_map(|passage| &passage.spans).map(|span| span.text.as_str()).collect()
            };
            prop_assert_eq!(shown(true).matches('é').count(), text.matches('é').count());
            prop_assert!(shown(false).contains('Z'));
            let is_seen = |letter| !is_hidden(letter) || matches!(letter, '\n' | '\t');
            prop_assert!(shown(true).chars().all(is_seen));
        }
    }
}
