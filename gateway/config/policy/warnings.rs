//! What there is to say of how a layer's files are written.

use std::sync::Arc;

use super::packs::is_pack;
use crate::config::declarations::{FileWarning, RuleSource};
use crate::config::source::Source;
use crate::policy::budget::Budget;
use crate::policy::condition::Requester;
use crate::policy::exception::{Exception, Exceptions};
use crate::policy::path::Place;
use crate::policy::pattern::{Pattern, Warning};
use crate::policy::provenance::Provenance;
use crate::policy::roots::Roots;
use crate::policy::{Cause, Effect, Policy, Query, Rule};

const MAX_PATTERN_WARNINGS: usize = 20;

/// What is known of a layer's files beyond its rules.
#[derive(Debug)]
pub struct Sources {
    /// In the order of the rules.
    pub of_rules: Vec<RuleSource>,
    /// They name what a file's reader has left out, so all of them are shown.
    pub(super) of_readers: Vec<FileWarning>,
    /// An allow in an agent's own file is there for the agent too, so only those in these files have to have an effect.
    pub(super) own_files: Vec<Arc<Source>>,
    /// Whoever has written `default = "allow"` knows what it does to an allow.
    pub(super) sets_default: bool,
}

impl Sources {
    /// For one file that is a layer by itself.
    pub(in crate::config) fn of_file(of_rules: Vec<RuleSource>, mut of_readers: Vec<FileWarning>) -> Self {
        of_readers.truncate(MAX_PATTERN_WARNINGS);
        Self { of_rules, of_readers, own_files: Vec::new(), sets_default: false }
    }

    /// Ready to print. To look for shadowed patterns is to judge a call for every pattern.
    pub fn warnings(
        &self,
        policy: &Policy,
        exceptions: &[Arc<Exception>],
        with_shadows: bool,
    ) -> Vec<String> {
        let mut of_patterns = Vec::new();
        let rules = policy.rules.iter().zip(&self.of_rules).filter(|(rule, _)| !is_pack(&rule.source));
        for (rule, RuleSource { source, spans, .. }) in rules {
            let is_own_allow =
                rule.effect == Effect::Allow && self.own_files.iter().any(|own| Arc::ptr_eq(own, source));
            for (at, (pattern, span)) in rule.patterns.iter().zip(spans).enumerate() {
                let shadow = || {
                    let is_in_force = |other: &&Rule| exceptions.iter().all(|own| own.terms.rule != other.id);
                    with_shadows.then_some(())?;
                    if let Some(other) = policy.shadow_of(rule, pattern).filter(is_in_force) {
                        return Some(shadowed(rule, other));
                    }
                    is_own_allow.then_some(())?;
                    let stopping = pack_rule_against(policy, pattern);
                    (stopping.as_deref().filter(is_in_force).map(not_lifted))
                        .or_else(|| (at == 0 && !self.sets_default).then(without_default))
                };
                if let Some(Warning { message, remedy }) = pattern.lint(rule.effect).or_else(shadow) {
                    of_patterns.push(FileWarning {
                        source: Arc::clone(source),
                        span: span.clone(),
                        message,
                        remedy,
                    });
                }
            }
        }
        let shown = self.of_readers.iter().chain(of_patterns.iter().take(MAX_PATTERN_WARNINGS));
        let mut warnings: Vec<_> = shown.map(FileWarning::render).collect();
        if of_patterns.len() > MAX_PATTERN_WARNINGS {
            warnings.push(format!("warning: and {} more", of_patterns.len() - MAX_PATTERN_WARNINGS));
        }
        warnings
    }
}

fn shadowed(rule: &Rule, other: &Rule) -> Warning {
    Warning {
        message: format!(
            "the pattern never decides, since the rule {} says {} to all that it matches",
            other.id, other.effect
        ),
        remedy: match rule.effect {
            Effect::Allow if is_pack(&other.source) => not_lifted(other).remedy,
            _ => format!("the strictest rule wins; give the one at {} an `except`", other.source),
        },
    }
}

fn not_lifted(other: &Rule) -> Warning {
    Warning {
        message: format!("the allow has no effect where the rule {} says {}", other.id, other.effect),
        remedy: format!(
            r#"the strictest rule wins; write it under [[exceptions]], with rule = "{}""#,
            other.id
        ),
    }
}

fn without_default() -> Warning {
    Warning {
        message: "the allow rule has no effect, since all that no rule stops is allowed anyway".to_owned(),
        remedy: r#"an allow lifts only `default`; set default = "ask", or lift a rule under [[exceptions]]"#
            .to_owned(),
    }
}

/// A built-in rule that stops the plainest call that the pattern matches. Most of those have conditions.
fn pack_rule_against(policy: &Policy, pattern: &Pattern) -> Option<Arc<Rule>> {
    let place = Place::new(None, Some("/home/user/project"), None);
    let query = Query {
        part: &pattern.sample(&place)?,
        requester: Requester { agent: "", principal: "", model: "" },
        place: &place,
        roots: Roots::NONE,
        provenance: Provenance::default(),
        declared: None,
        is_hooked: false,
        exceptions: Exceptions::default(),
    };
    let Cause::Rule(found) = policy.judge(query, &Budget::full()).ok()?.cause else { return None };
    (found.rule.effect > Effect::Allow && found.fault.is_none() && is_pack(&found.rule.source))
        .then_some(found.rule)
}
