//! Holding a call's actions against the rules. The strictest result stands.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::action::{Part, Scope};
use super::path::Place;
use super::pattern::{Pattern, Reading, Subject, wildcard_matches};

/// In order of strictness.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    #[default]
    Allow,
    Ask,
    Deny,
    Halt,
}

impl fmt::Display for Effect {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug)]
pub struct Rule {
    pub id: String,
    pub effect: Effect,
    pub reason: Option<String>,
    pub patterns: Vec<Pattern>,
    pub exceptions: Vec<Pattern>,
    /// Its matches are recorded, and decide nothing.
    pub observed: bool,
}

#[derive(Debug)]
pub struct Policy {
    pub rules: Vec<Arc<Rule>>,
    pub default: Effect,
    pub unreadable: Effect,
    /// Kinds of tool that the provider would run itself, in lower case and with wildcards.
    pub refused_provider_tools: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Ruling {
    pub effect: Effect,
    pub cause: Cause,
    /// What grants would have to cover to answer an ask. `None` is for an action that no grant
    /// can cover.
    pub asked: Vec<Option<Scope>>,
    /// The ids of the observed rules that matched.
    pub observed: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub enum Cause {
    /// No rule matched.
    #[default]
    Default,
    Rule(Arc<Rule>),
    Unreadable(String),
}

impl Policy {
    /// `is_hooked` tells whether a PreToolUse hook would look at a part.
    pub fn judge(&self, parts: &[Part], place: &Place, is_hooked: impl Fn(&Part) -> bool) -> Ruling {
        let mut ruling: Option<Ruling> = None;
        let (mut asked, mut observed) = (Vec::new(), Vec::new());
        for part in parts {
            for action in &part.actions {
                let subject = Subject::new(part, action, place);
                observed.extend(
                    self.rules
                        .iter()
                        .filter(|rule| rule.observed && rule.matches(&subject))
                        .map(|rule| rule.id.clone()),
                );
                let Some((effect, cause)) = self.judge_action(&subject, || is_hooked(part)) else { continue };
                asked.extend((effect == Effect::Ask).then(|| action.scope(part)));
                let candidate = Ruling { effect, cause, ..Ruling::default() };
                if ruling.as_ref().is_none_or(|so_far| candidate.outranks(so_far)) {
                    ruling = Some(candidate);
                }
            }
        }
        observed.sort();
        observed.dedup();
        Ruling { asked, observed, ..ruling.unwrap_or_default() }
    }

    pub fn refuses_provider_tool(&self, kind: &str) -> bool {
        self.refused_provider_tools.iter().any(|pattern| wildcard_matches(pattern, &kind.to_lowercase()))
    }

    fn judge_action(&self, subject: &Subject<'_>, is_hooked: impl Fn() -> bool) -> Option<(Effect, Cause)> {
        let in_force = || self.rules.iter().filter(|rule| !rule.observed);
        let stopping = || in_force().filter(|rule| rule.effect > Effect::Allow);
        // Reversed, so that the first of equally strict rules is the one named.
        if let Some(rule) =
            stopping().rev().filter(|rule| rule.matches(subject)).max_by_key(|rule| rule.effect)
        {
            return Some((rule.effect, Cause::Rule(Arc::clone(rule))));
        }
        if let Some(why) = &subject.action.unreadable {
            let could_be_stopped =
                stopping().flat_map(|rule| &rule.patterns).any(|pattern| pattern.could_match(subject))
                    || is_hooked();
            return Some(if could_be_stopped {
                (self.unreadable, Cause::Unreadable(why.clone()))
            } else {
                (self.default, Cause::Default)
            });
        }
        if subject.action.inferred {
            return None;
        }
        Some(match in_force().find(|rule| rule.effect == Effect::Allow && rule.matches(subject)) {
            Some(rule) => (Effect::Allow, Cause::Rule(Arc::clone(rule))),
            None => (self.default, Cause::Default),
        })
    }
}

impl Rule {
    fn matches(&self, subject: &Subject<'_>) -> bool {
        // An exception loosens a deny and tightens an allow, so it is read the other way.
        let (reading, opposite) = if self.effect == Effect::Allow {
            (Reading::AsWritten, Reading::Any)
        } else {
            (Reading::Any, Reading::AsWritten)
        };
        self.patterns.iter().any(|pattern| pattern.matches(subject, reading))
            && !self.exceptions.iter().any(|pattern| pattern.matches(subject, opposite))
    }
}

impl Ruling {
    pub fn rule(&self) -> Option<&Rule> {
        if let Cause::Rule(rule) = &self.cause { Some(rule) } else { None }
    }

    /// Among equal effects a rule is named first, and the default, which a hook can lift, last.
    pub fn outranks(&self, other: &Self) -> bool {
        let rank =
            |ruling: &Self| (ruling.effect, ruling.rule().is_some(), !matches!(ruling.cause, Cause::Default));
        rank(self) > rank(other)
    }
}
