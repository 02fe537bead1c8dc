//! A question as an agent's own screen shows it. No I/O.
//!
//! Agents cut a long question, or let it push its options out of view, so it has to fit a few rows.

use super::preview::{CallPreview, Extent, PreviewKind, Window};
use super::{Answer, Question};
use crate::event::{Stamp, shortened, shown};

const COLUMNS: usize = 80;
const MAX_ROWS: usize = 20;
const MAX_FACT_CHARS: usize = 320;
const MAX_COVERAGE_CHARS: usize = 300;
/// What lasts is never cut, so a longer offer is left out.
const MAX_ALWAYS_CHARS: usize = 600;
/// A longer line may be wrapped, and then goes on without its margin.
const NARROW_COLUMNS: usize = 60;
const UNTIL_CONFIRMED: &str = " It lasts for this session until you confirm it in the console.";
/// Every line of the call has it, so that none can pass for the gateway's own.
const MARGIN: &str = "│ ";

/// The ways to fold a call, from the one that shows all of it.
const WINDOWS: [Option<Window>; 3] = [None, Some(window(240, 4, 2)), Some(window(100, 2, 1))];

const DENY: &str = "Deny";
const ALLOW_ONCE: &str = "Allow once";
const ALLOW_FOR_SESSION: &str = "Allow for this session";
const ALWAYS_ALLOW: &str = "Always allow";

/// What is around a question.
pub struct Screen<'a> {
    /// Its first line.
    pub title: &'a str,
    pub is_markdown: bool,
    /// Where the whole call is shown.
    pub link: &'a str,
    /// An answer from this screen proves no person to the gateway.
    pub needs_confirmation: bool,
    pub stamp: &'a Stamp,
}

pub struct Drawn {
    pub text: String,
    /// Each label with its description.
    pub options: Vec<(&'static str, String)>,
    /// Nothing of the call is folded away.
    pub is_whole: bool,
}

impl Screen<'_> {
    /// `None` if even the shortest form would not fit, or if masking would hide more than a word.
    pub fn draw(&self, question: &Question) -> Option<Drawn> {
        let previews: Vec<_> = question.exhibits.iter().map(|own| self.masked(own)).collect::<Option<_>>()?;
        let forms = [true, false].into_iter().flat_map(|quotes| WINDOWS.map(|window| (quotes, window)));
        let (mut lines, is_whole) = forms
            .map(|(quotes, window)| self.lines(question, &previews, quotes, window))
            .find(|(lines, _)| lines.iter().map(|line| rows(line)).sum::<usize>() <= MAX_ROWS)?;
        let mut options = self.options(question);
        if !self.is_markdown {
            return Some(Drawn {
                text: format!("{}\n\n{}", self.title, lines.join("\n")),
                options,
                is_whole,
            });
        }
        // Only a fence keeps the model's text from being drawn as Markdown, and a description cannot have one.
        for (label, description) in options.iter_mut().skip(2) {
            lines
                .push(format!("{label}: {}", std::mem::replace(description, "As it says above.".to_owned())));
        }
        Some(Drawn { text: format!("{}\n```\n{}\n```", self.title, lines.join("\n")), options, is_whole })
    }

    /// Deny is first, because a stray Enter chooses that.
    fn options(&self, question: &Question) -> Vec<(&'static str, String)> {
        // The question has named its folder already, and every row counts.
        let in_folder = question.folder().map(|folder| format!(" (in {folder})"));
        let brief =
            |text: String| in_folder.as_ref().map_or_else(|| text.clone(), |own| text.replace(own, " here"));
        let scopes: Vec<_> =
            question.remembers.iter().map(|own| format!("{} {}", own.coverage(), own.subject())).collect();
        let session = (!scopes.is_empty())
            .then(|| (ALLOW_FOR_SESSION, self.line(&brief(scopes.join("; ")), MAX_COVERAGE_CHARS)));
        let until = if self.needs_confirmation { UNTIL_CONFIRMED } else { "" };
        let always =
            question.always.as_ref().map(|offer| self.line(&brief(offer.own_sentence()), usize::MAX));
        let always = always
            .filter(|own| own.chars().count() <= MAX_ALWAYS_CHARS)
            .map(|own| (ALWAYS_ALLOW, own + until));
        let first =
            [(DENY, "To tell the model why, type an answer of your own."), (ALLOW_ONCE, "Only this call.")];
        first.into_iter().map(|(label, text)| (label, text.to_owned())).chain(session).chain(always).collect()
    }

    /// With whether they show all of the call. Without `quotes`, only the trail's first entry has its passage.
    fn lines(
        &self,
        question: &Question,
        previews: &[CallPreview],
        quotes: bool,
        window: Option<Window>,
    ) -> (Vec<String>, bool) {
        let (mut lines, mut is_whole) = (Vec::new(), true);
        let fact = |label: &str, text: &str| format!("{label}: {}", self.line(text, MAX_FACT_CHARS));
        for preview in previews {
            if preview.kind != PreviewKind::Command && preview.kind != PreviewKind::Url || previews.len() > 1
            {
                lines.push(format!("{}:", self.line(&preview.title, MAX_FACT_CHARS)));
            }
            is_whole &= quote(preview, window, &mut lines);
            for (field, value) in &preview.fields {
                let text = format!("({field}: {value})");
                is_whole &= quote(&CallPreview::plain(&self.stamp.masked(text)), window, &mut lines);
            }
            lines.extend(preview.warnings.iter().map(|warning| fact("Warning", warning)));
        }
        // The model cannot know the id, so no wrapped line can pass for this one.
        let may_wrap = lines
            .iter()
            .any(|line| line.chars().count() > NARROW_COLUMNS || !line.trim_start_matches(MARGIN).is_ascii());
        lines.extend(may_wrap.then(|| format!("└ end of the call ({})", question.reference)));
        lines.extend(
            (!is_whole).then(|| format!("The call does not fit here. See all of it at {}", self.link)),
        );
        lines.extend(
            question.is_rewritten.then(|| "A hook has rewritten the call. This is what will run.".to_owned()),
        );
        lines.extend(question.folder().map(|folder| fact("In", folder)));
        lines.extend(question.reasons().map(|reason| fact("Why", reason)));
        for (at, origin) in question.trail.iter().enumerate() {
            lines.push(fact("Trail", &origin.sentence));
            let passage = origin.entry.passage.as_ref().filter(|_| quotes || at == 0);
            lines.extend(passage.map(|text| fact("A stranger wrote", &format!("> {text}"))));
        }
        (lines, is_whole)
    }

    /// A secret that has been cut is not recognised, so masking comes first.
    fn line(&self, text: &str, max_chars: usize) -> String {
        shortened(&shown(self.stamp.mask(text).as_deref().unwrap_or(text)), max_chars)
    }

    /// What looks like a secret may be a command, as between the first and the last line of a private key.
    fn masked(&self, preview: &CallPreview) -> Option<CallPreview> {
        let Some(text) = self.stamp.mask(&preview.text) else { return Some(preview.clone()) };
        let syntax = |text: &str| {
            text.matches(|letter: char| letter.is_whitespace() || "$`;&|<>(){}".contains(letter)).count()
        };
        (syntax(&text) >= syntax(&preview.text)).then(|| CallPreview {
            text,
            marks: Vec::new(),
            ..preview.clone()
        })
    }
}

/// What choosing the option with this label means.
pub fn answer_of(label: &str) -> Option<Answer> {
    match label {
        DENY => Some(Answer::Deny { reason: None }),
        ALLOW_ONCE => Some(Answer::ALLOW_ONCE),
        ALLOW_FOR_SESSION => Some(Answer::ALLOW_FOR_SESSION),
        ALWAYS_ALLOW => Some(Answer::ALLOW_ALWAYS),
        _ => None,
    }
}

/// Adds the preview's text to `lines`. Returns whether that is all of it.
fn quote(preview: &CallPreview, window: Option<Window>, lines: &mut Vec<String>) -> bool {
    // A text that could never fit is not gone over.
    let is_short = preview.text.len() <= 4 * MAX_ROWS * COLUMNS;
    let (passages, mut is_whole) = (preview.passages_in(window.unwrap_or(Window::PAGE)), true);
    let mut text = String::new();
    let flush = |text: &mut String, lines: &mut Vec<String>| {
        lines.extend(
            std::mem::take(text)
                .lines()
                .map(|line| format!("{MARGIN}{}", shown(&line.replace('\t', "    ")))),
        );
    };
    for passage in passages {
        match passage.folded.filter(|_| window.is_some() || !is_short) {
            Some(label) => {
                flush(&mut text, lines);
                lines.push(format!("[{label}]"));
                is_whole = false;
            }
            None => text.extend(passage.spans.into_iter().map(|span| span.text)),
        }
    }
    flush(&mut text, lines);
    is_whole
}

/// A character outside ASCII may be twice as wide.
fn rows(line: &str) -> usize {
    line.chars()
        .map(|letter| if letter.len_utf8() > 2 { 2 } else { 1 })
        .sum::<usize>()
        .div_ceil(COLUMNS)
        .max(1)
}

const fn window(bytes: usize, lines: usize, marks: usize) -> Window {
    Window {
        end: Extent { bytes, lines },
        around_mark: Extent { bytes: 40, lines: 1 },
        marks,
        least_folded: Extent { bytes: 40, lines: 2 },
    }
}
