//! What a question shows of its call: the command with what matched, the diff, or the address.

mod diff;
mod marks;
mod overwrite;
mod part;

use super::disk::Disk;
use super::judge::Engine;
use super::judgement::Judgement;
use crate::agents::{NativeCall, Refused};
use crate::approvals::{CallPreview, PreviewKind};
use crate::policy::Effect;
use crate::policy::action::Part;
use crate::policy::budget::{Budget, OverBudget};
use diff::Differ;
use marks::{MAX_MARKED_ACTIONS, marks};
use part::{pretty, preview, unreadable};

/// A call with more is shown as one text.
const MAX_PARTS: usize = 8;
const MAX_INNER_PARTS: usize = 4;

/// The call is judged again, so this belongs on a worker thread. If the budget does not last, its input is shown as it is.
pub fn previews(engine: &Engine<'_>, call: NativeCall<'_>, budget: &Budget) -> Vec<CallPreview> {
    let judgement = engine.judge(call, &mut Disk::default(), budget);
    let shown = judgement.and_then(|judgement| Ok(of_judged(engine, &judgement, budget)?));
    shown.unwrap_or_else(|_: Refused| {
        let warnings =
            vec!["This call is too large to be shown part by part, so nothing in it is marked.".to_owned()];
        vec![CallPreview { warnings, ..CallPreview::plain(call.input.as_str()) }]
    })
}

/// A program is shown as it is written, since which of its calls will run cannot be told.
fn of_judged(
    engine: &Engine<'_>,
    judgement: &Judgement,
    budget: &Budget,
) -> Result<Vec<CallPreview>, OverBudget> {
    let (reading, parts) = (&judgement.reading, &judgement.reading.parts);
    let differ = Differ::new(budget);
    if !reading.is_program() && parts.len() <= MAX_PARTS {
        return parts.iter().map(|part| preview(engine, part, judgement.roots(), differ, budget)).collect();
    }
    let asking = parts
        .iter()
        .zip(&judgement.parts)
        .filter(|(_, verdict)| verdict.effect == Effect::Ask)
        .map(|(part, _)| part);
    let text =
        reading.input.as_str().map_or_else(|| pretty(&reading.input, budget), |text| Ok(text.to_owned()))?;
    let mut found = Vec::new();
    for part in asking.clone().take(MAX_MARKED_ACTIONS) {
        found.extend(marks(engine, part, judgement.roots(), &text, budget)?);
    }
    found.sort_by_key(|mark| mark.start);
    let (kind, title) = if reading.is_program() {
        (PreviewKind::Program, "The program")
    } else {
        (PreviewKind::Input, "The whole input")
    };
    let is_known =
        |part: &&Part| !part.is_partial && part.actions.iter().all(|action| action.unreadable.is_none());
    let inner: Vec<_> = asking.clone().filter(is_known).take(MAX_INNER_PARTS).collect();
    let mut warnings = unreadable(parts);
    let count = asking.filter(|part| part.actions.iter().all(|action| action.unreadable.is_none())).count();
    warnings.extend(
        (inner.len() < count)
            .then(|| "Not every part that the question is about is repeated below.".to_owned()),
    );
    let whole =
        CallPreview { kind, title: title.to_owned(), marks: found, warnings, ..CallPreview::plain(&text) };
    let inner = inner.into_iter().map(|part| {
        let own = preview(engine, part, judgement.roots(), differ, budget)?;
        // In a program, a NUL stands for what only running it would tell.
        let text = if reading.is_program() { own.text.replace('\0', "?") } else { own.text };
        Ok(CallPreview { title: format!("Asked about: {}", own.title), text, ..own })
    });
    [Ok(whole)].into_iter().chain(inner).collect()
}
