//! Policy files, and adding several up to one policy.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::source::{Invalid, Source, Time, suggest};
use crate::hooks::{Event, Hook, Hooks, Matcher, OnError};
use crate::policy::pattern::Pattern;
use crate::policy::{Effect, Policy, Rule};

pub(super) const PACKS: [(&str, &str); 1] =
    [("builtin:baseline", include_str!("../../policies/baseline.toml"))];
const HOOK_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    default: Option<Fallback>,
    unreadable: Option<Effect>,
    refuse_provider_tools: Vec<String>,
    rules: Vec<RuleEntry>,
    hooks: Vec<HookEntry>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Fallback {
    Allow,
    Ask,
    Deny,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleEntry {
    id: Option<Spanned<String>>,
    #[serde(rename = "match")]
    patterns: Spanned<Vec<Spanned<String>>>,
    #[serde(default)]
    except: Vec<Spanned<String>>,
    effect: Effect,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct HookEntry {
    event: Event,
    #[serde(default)]
    matcher: Matcher,
    command: Spanned<String>,
    timeout: Option<Time>,
    #[serde(default)]
    on_error: OnError,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Override {
    Off,
    Observe,
    Allow,
    Ask,
    Deny,
    Halt,
}

/// The sum of the files so far.
#[derive(Default)]
pub(super) struct Policies {
    default: Option<Effect>,
    unreadable: Option<Effect>,
    refused_provider_tools: Vec<String>,
    rules: Vec<Rule>,
    hooks: Hooks,
}

impl Policies {
    /// `folder` is where the file's hooks run.
    pub fn add(&mut self, source: &Source, folder: &Path) -> Result<(), Invalid> {
        let file: File = source.parse()?;
        self.default = self.default.max(file.default.map(Effect::from));
        self.unreadable = self.unreadable.max(file.unreadable);
        self.refused_provider_tools
            .extend(file.refuse_provider_tools.iter().map(|kind| kind.trim().to_lowercase()));
        let mut ids = HashSet::new();
        for entry in file.rules {
            if let Some(id) = entry.id.as_ref().filter(|id| !ids.insert(id.get_ref().clone())) {
                return Err(source.error_with(
                    id.span(),
                    &format!("duplicate rule id `{id}`"),
                    "give each rule an id of its own",
                ));
            }
            self.rules.push(entry.into_rule(source)?);
        }
        for HookEntry { event, matcher, command, timeout, on_error } in file.hooks {
            if command.get_ref().trim().is_empty() {
                return Err(source.error(command.span(), "the hook's command is empty"));
            }
            let timeout = timeout.map_or(HOOK_TIMEOUT, |time| time.0);
            self.hooks.0.push(Arc::new(Hook {
                event,
                matcher,
                command: command.into_inner(),
                folder: folder.to_owned(),
                timeout,
                on_error,
            }));
        }
        Ok(())
    }

    /// `source` is the configuration that holds the `overrides`.
    pub fn finish(
        mut self,
        overrides: &BTreeMap<Spanned<String>, Override>,
        source: &Source,
    ) -> Result<(Policy, Hooks), Invalid> {
        if let Some(id) = overrides.keys().find(|id| self.rules.iter().all(|rule| rule.id != *id.get_ref())) {
            let remedy = suggest(id.get_ref(), self.rules.iter().map(|rule| rule.id.as_str()));
            return Err(source.error_with(
                id.span(),
                &format!("no rule in `policies` has the id `{id}`"),
                &remedy.unwrap_or_default(),
            ));
        }
        self.rules.retain_mut(|rule| {
            match overrides.get(rule.id.as_str()) {
                None => {}
                Some(Override::Off) => return false,
                Some(Override::Observe) => rule.observed = true,
                Some(Override::Allow) => rule.effect = Effect::Allow,
                Some(Override::Ask) => rule.effect = Effect::Ask,
                Some(Override::Deny) => rule.effect = Effect::Deny,
                Some(Override::Halt) => rule.effect = Effect::Halt,
            }
            true
        });
        let rules = self.rules.into_iter().map(Arc::new).collect();
        Ok((
            Policy {
                rules,
                refused_provider_tools: self.refused_provider_tools,
                default: self.default.unwrap_or(Effect::Allow),
                unreadable: self.unreadable.unwrap_or(Effect::Deny),
            },
            self.hooks,
        ))
    }
}

impl RuleEntry {
    fn into_rule(self, source: &Source) -> Result<Rule, Invalid> {
        let Some(first) = self.patterns.get_ref().first() else {
            return Err(source.error_with(
                self.patterns.span(),
                "the rule has no pattern",
                r#"add one, such as "Bash(git push *)""#,
            ));
        };
        let parse = |text: &Spanned<String>| {
            text.get_ref().parse::<Pattern>().map_err(|error| source.error(text.span(), &error.to_string()))
        };
        Ok(Rule {
            id: self.id.as_ref().unwrap_or(first).get_ref().clone(),
            effect: self.effect,
            reason: self.reason,
            patterns: self.patterns.get_ref().iter().map(parse).collect::<Result<_, _>>()?,
            exceptions: self.except.iter().map(parse).collect::<Result<_, _>>()?,
            observed: false,
        })
    }
}

impl From<Fallback> for Effect {
    fn from(fallback: Fallback) -> Self {
        match fallback {
            Fallback::Allow => Self::Allow,
            Fallback::Ask => Self::Ask,
            Fallback::Deny => Self::Deny,
        }
    }
}
