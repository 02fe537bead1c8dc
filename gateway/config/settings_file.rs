//! The `permissions` of a Claude Code `settings.json`, as rules for every agent.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::policies::{Policies, Writing};
use super::source::{Invalid, Source};
use crate::policy::path::normalise;
use crate::policy::pattern::{Anchor, Pattern};
use crate::policy::{Effect, Rule};

#[derive(Default, Deserialize)]
#[serde(default)]
struct File<'a> {
    #[serde(borrow)]
    permissions: Permissions<'a>,
    hooks: Option<&'a RawValue>,
}

/// Raw, so that each entry's place in the file is known.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions<'a> {
    #[serde(borrow)]
    allow: Vec<&'a RawValue>,
    ask: Vec<&'a RawValue>,
    deny: Vec<&'a RawValue>,
}

pub(super) fn add(policies: &mut Policies, source: &Arc<Source>, path: &Path) -> Result<(), Invalid> {
    let File { permissions, hooks } = serde_json::from_str(&source.text).map_err(|error| {
        let offset = source.offset(error.line(), error.column());
        let cause = error.to_string();
        source.error(
            offset..offset + 1,
            &format!("the settings are not valid: {}", cause.split(" at line ").next().unwrap_or_default()),
        )
    })?;
    let span_of = |raw: &RawValue| {
        let start = raw.get().as_ptr().addr() - source.text.as_ptr().addr();
        start..start + raw.get().len()
    };
    if let Some(hooks) = hooks {
        let start = span_of(hooks).start;
        policies.warn(
            source,
            start..start + 1,
            "the hooks of this file are not run",
            "copy them into a policy file",
        );
    }
    let slash = anchor_of(path);
    let lists = [
        (Effect::Deny, permissions.deny),
        (Effect::Ask, permissions.ask),
        (Effect::Allow, permissions.allow),
    ];
    for (effect, raw) in
        lists.into_iter().flat_map(|(effect, list)| list.into_iter().map(move |raw| (effect, raw)))
    {
        let span = span_of(raw);
        let id: String = serde_json::from_str(raw.get()).map_err(|_| {
            source.error_with(span.clone(), "a rule is a string", r#"such as "Bash(git push *)""#)
        })?;
        match meanings(&id, effect)
            .iter()
            .map(|text| Pattern::parse(text, &slash))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(patterns) => {
                let writing =
                    Writing { source: Arc::clone(source), spans: vec![span.clone()], examples: Vec::new() };
                let (reason, exceptions, condition, source) =
                    (None, Vec::new(), None, source.place(span.start));
                policies.rules.push((
                    Rule { id, effect, reason, patterns, exceptions, condition, observed: false, source },
                    writing,
                ));
            }
            // Claude Code saves approvals that it cannot read back. To leave one out loosens nothing.
            Err(error) if effect == Effect::Allow => {
                policies.warn(source, span, &format!("the rule is left out: {error}"), &error.remedy())
            }
            Err(error) => return Err(source.error_with(span, &error.to_string(), &error.remedy())),
        }
    }
    Ok(())
}

/// Where `/x` starts: at the project of a project's file, and else beside the file.
fn anchor_of(path: &Path) -> Anchor {
    let folder = path.parent().unwrap_or(path);
    let project = folder
        .parent()
        .filter(|parent| folder.ends_with(".claude") && Some(*parent) != dirs::home_dir().as_deref());
    let text = normalise(&project.unwrap_or(folder).to_string_lossy());
    if project.is_none() && folder.ends_with(".claude") { Anchor::Fixed(text) } else { Anchor::Folder(text) }
}

/// The patterns that say here what the rule says in Claude Code.
fn meanings(rule: &str, effect: Effect) -> Vec<String> {
    let split = rule.trim().strip_suffix(')').and_then(|rule| rule.split_once('('));
    let Some((tool @ ("Read" | "Edit" | "Write"), path)) = split.filter(|_| effect > Effect::Allow) else {
        // It escapes the parentheses inside a command.
        return vec![if rule.starts_with("Bash(") {
            rule.replace("\\(", "(").replace("\\)", ")")
        } else {
            rule.to_owned()
        }];
    };
    // `src/**` stops at any depth there, and to deny reading a file is to deny changing it.
    let is_one_folder = path
        .strip_suffix("/**")
        .is_some_and(|folder| !matches!(folder, "" | "~" | ".") && !folder.contains('/'));
    let path = if is_one_folder { format!("**/{path}") } else { path.to_owned() };
    let also = (tool == "Read" && effect == Effect::Deny).then_some("Edit");
    [tool].into_iter().chain(also).map(|tool| format!("{tool}({path})")).collect()
}
