//! The preview of one part of a call.

use std::collections::BTreeSet;

use serde_json::Value;

use super::diff::Differ;
use super::marks::marks;
use super::overwrite;
use crate::approvals::{CallPreview, PreviewKind};
use crate::engine::judge::Engine;
use crate::event::shortened;
use crate::policy::action::{Part, Target};
use crate::policy::budget::{Budget, OverBudget, json_bytes};
use crate::policy::roots::Roots;
use crate::policy::word;

const MAX_WARNING_CHARS: usize = 500;

/// A warning, if the parts do more than their actions tell.
pub(super) fn unreadable(parts: &[Part]) -> Vec<String> {
    let causes: BTreeSet<_> = parts
        .iter()
        .flat_map(|part| &part.actions)
        .filter_map(|action| action.unreadable.as_deref())
        .collect();
    if causes.is_empty() {
        return Vec::new();
    }
    let causes = shortened(&Vec::from_iter(causes).join(", and "), MAX_WARNING_CHARS);
    vec![format!("Not all that this would do can be read, because {causes}. Rules cannot check that part.")]
}

pub(super) fn preview(
    engine: &Engine<'_>,
    part: &Part,
    roots: &Roots,
    differ: Differ<'_>,
    budget: &Budget,
) -> Result<CallPreview, OverBudget> {
    budget.keep(json_bytes(&part.input))?;
    let mut warnings = unreadable(std::slice::from_ref(part));
    let text_of = |field: &str| part.input[field].as_str().map(str::to_owned);
    let (kind, text, shown): (_, _, &[&str]) = match part.actions.first().map(|action| &action.target) {
        _ if matches!(part.tool.as_str(), "Bash" | "PowerShell") => (
            PreviewKind::Command,
            text_of("command").map(|keys| format!("{}{keys}", part.typed_before)),
            &["command"],
        ),
        Some(Target::Write(path)) => {
            let text = differ
                .of_part(part)
                .map(|own| overwrite::diff(engine, part, path, differ, &mut warnings).unwrap_or(own));
            budget.check()?;
            (PreviewKind::Diff, text, &["file_path", "content", "old_string", "new_string", "edits"])
        }
        Some(Target::Fetch(_)) => (PreviewKind::Url, text_of("url"), &["url"]),
        Some(Target::Read(_)) => (PreviewKind::Path, text_of("file_path"), &["file_path"]),
        _ => (PreviewKind::Input, None, &[]),
    };
    let Some(text) = text else {
        let text = pretty(&part.input, budget)?;
        return Ok(CallPreview { title: part.tool.clone(), warnings, ..CallPreview::plain(&text) });
    };
    let rest =
        part.input.as_object().into_iter().flatten().filter(|(field, _)| !shown.contains(&field.as_str()));
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let leaves_sandbox = kind == PreviewKind::Command && engine.profile.leaves_sandbox(&part.input);
    warnings.extend(leaves_sandbox.then(|| "It would run outside the agent's own sandbox.".to_owned()));
    Ok(CallPreview {
        kind,
        leaves_sandbox,
        folder: part
            .actions
            .iter()
            .find_map(|action| action.command()?.directory.as_deref())
            .map(word::shown),
        title: text_of("file_path")
            .filter(|_| kind == PreviewKind::Diff)
            .unwrap_or_else(|| part.tool.clone()),
        marks: if kind == PreviewKind::Diff {
            Vec::new()
        } else {
            marks(engine, part, roots, &text, budget)?
        },
        fields: rest.map(|(field, value)| (field.clone(), as_text(value))).collect(),
        text,
        warnings,
    })
}

/// JSON with indents, which can make a deep value many times as long.
pub(super) fn pretty(value: &Value, budget: &Budget) -> Result<String, OverBudget> {
    fn indents(value: &Value, depth: usize) -> usize {
        let items = value.as_array().into_iter().flatten();
        let inner = items.chain(value.as_object().into_iter().flat_map(|fields| fields.values()));
        4 * depth + inner.map(|inner| indents(inner, depth + 1)).sum::<usize>()
    }
    budget.keep(2 * (json_bytes(value) + indents(value, 0)))?;
    Ok(format!("{value:#}"))
}
