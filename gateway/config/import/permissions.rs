//! The `permissions` of a Claude Code `settings.json`, as rules for every agent.

use std::sync::Arc;

use super::agent_file::AgentFile;
use super::precedence::leave_out;
use crate::config::declarations::{Declarations, RuleSource};
use crate::config::source::Invalid;
use crate::policy::pattern::Pattern;
use crate::policy::{Effect, Rule};

pub fn add(declared: &mut Declarations, file: &AgentFile<'_>) -> Result<(), Invalid> {
    let (permissions, source, anchor) = (file.section("permissions"), file.source, file.anchor());
    if permissions.exists() && !permissions.is_object() {
        return Err(file.error(
            permissions,
            "`permissions` is an object with the lists allow, ask and deny",
            "",
        ));
    }
    let mut rules = Vec::new();
    for (name, list) in permissions.entries().filter(|(_, list)| list.exists()) {
        let effects = [Effect::Deny, Effect::Ask, Effect::Allow];
        let Some(effect) =
            effects.into_iter().find(|effect| effect.to_string().eq_ignore_ascii_case(&name.text()))
        else {
            continue;
        };
        rules.extend(file.list(list)?.into_iter().map(|rule| (effect, rule)));
    }
    for (effect, json) in rules {
        if !json.is_string() {
            return Err(file.error(json, "a rule is a string", r#"such as "Bash(git push *)""#));
        }
        let (id, span) = (json.text().into_owned(), file.span(json));
        match translate(&id, effect)
            .iter()
            .map(|text| Pattern::parse(text, &anchor))
            .collect::<Result<Vec<_>, _>>()
        {
            Ok(patterns) => {
                let rule_source = RuleSource {
                    source: Arc::clone(source),
                    spans: vec![span.clone()],
                    examples: Vec::new(),
                };
                declared
                    .rules
                    .push((Rule::plain(id, effect, patterns, source.place(span.start)), rule_source));
            }
            // Claude Code saves approvals that it cannot read back.
            Err(error) => leave_out(declared, source, (effect, span), &error.to_string(), &error.remedy())?,
        }
    }
    Ok(())
}

/// The patterns that say here what the rule says in Claude Code.
fn translate(rule: &str, effect: Effect) -> Vec<String> {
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
