//! A question as a terminal shows it.

use std::io::{self, IsTerminal};

use crate::approvals::{CallPreview, PreviewKind, Question, Style};
use crate::audit::Origin;
use crate::event::shown;

/// The call comes last, so that its end is on the screen.
pub fn describe_question(question: &Question, is_whole: bool) -> String {
    let fact = |label: &str, text: &str| format!("  {label:<12}{}\n", shown(text));
    let left = question.time_left().as_secs();
    let mut text =
        format!("{}  {}\n", question.id, shown(&format!("{} wants to {}", question.agent, question.verb())));
    text += &fact("who", &format!("{}, in session {}", question.principal, question.session));
    text.extend(question.folder().map(|cwd| fact("in", cwd)));
    text.extend(question.reasons().map(|reason| fact("why", reason)));
    text.extend(trail_facts(&question.trail).map(|(label, text)| fact(label, &text)));
    text.extend((!question.said.is_empty()).then(|| fact("model said", &question.said)));
    text += &fact("time left", &format!("{}:{:02}", left / 60, left % 60));
    text.extend(
        question
            .remembers
            .iter()
            .map(|scope| fact("for session", &format!("{} {}", scope.coverage(), scope.subject()))),
    );
    text.extend(question.always.as_ref().map(|offer| fact("always", offer.sentence())));
    text.extend(question.is_rewritten.then(|| fact("rewritten", "by a hook; this is what will run")));
    for preview in &question.exhibits {
        text += "\n";
        text.extend(preview.warnings.iter().map(|warning| fact("warning", warning)));
        for (field, value) in &preview.fields {
            text += &quoted(&CallPreview::plain(&format!("{field}: {value}")), is_whole, "  ");
        }
        if preview.kind == PreviewKind::Diff || question.exhibits.len() > 1 {
            text += &format!("  {}\n", shown(&preview.title));
        }
        text += &quoted(preview, is_whole, "  │ ");
    }
    text
}

/// Each sentence and each passage, with its label. A passage is one line, so its margin marks all of it.
pub fn trail_facts(trail: &[Origin]) -> impl Iterator<Item = (&'static str, String)> {
    trail.iter().flat_map(|origin| {
        let passage = origin.entry.passage.as_ref().map(|text| ("passage", format!("> {text}")));
        [("trail", origin.sentence.clone())].into_iter().chain(passage)
    })
}

/// Every line has the margin, so that none can pass for the program's own.
fn quoted(preview: &CallPreview, is_whole: bool, margin: &str) -> String {
    let has_colour =
        io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let paint = |code: &str, text: &str| {
        if has_colour && !code.is_empty() { format!("\x1b[{code}m{text}\x1b[0m") } else { text.to_owned() }
    };
    let mut text = String::new();
    for passage in preview.passages() {
        if let Some(label) = passage.folded.filter(|_| !is_whole) {
            text += &format!("\n{}\n", paint("7", &format!("[{label}; v shows them]")));
            continue;
        }
        for span in passage.spans {
            let code = match span.style {
                _ if span.is_escape => "35;4",
                Style::Plain => "",
                Style::Marked => "1;33;7",
                Style::Added => "32",
                Style::Removed => "31",
            };
            let lines = span.text.split('\n').map(|line| paint(code, &shown(&line.replace('\t', "    "))));
            text += &lines.collect::<Vec<_>>().join("\n");
        }
    }
    text.lines().map(|line| format!("{margin}{line}\n")).collect()
}
