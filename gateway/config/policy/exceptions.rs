//! Holding exceptions, and the limits on "Always allow", against the rules that there are.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use toml::Spanned;

use super::layers::Layer;
use crate::config::declarations::DeclaredException;
use crate::config::schema::Lifetime;
use crate::config::source::{Invalid, Source, suggest};
use crate::policy::exception::{DEFAULT_RULE, Exception, Lifts};

/// In `[always_allow]`, for the rules that it does not name.
const OTHER_RULES: &str = "*";

/// How long a person's "Always allow" may last, by rule.
#[derive(Debug, Default)]
pub struct AlwaysAllow(BTreeMap<String, Lifetime>);

impl AlwaysAllow {
    pub fn lifetime(&self, rule: &str) -> Lifetime {
        self.0.get(rule).or_else(|| self.0.get(OTHER_RULES)).copied().unwrap_or(Lifetime::Forever)
    }
}

/// The ids that a file may name.
pub struct RuleIds<'a> {
    pub all: Vec<&'a str>,
    /// Only some of the policy is loaded, so other rules may exist.
    pub is_partial: bool,
}

impl<'a> RuleIds<'a> {
    pub fn of(layers: &'a [Layer], is_partial: bool) -> Self {
        Self {
            all: layers.iter().flat_map(|layer| &layer.rule_ids).map(String::as_str).collect(),
            is_partial,
        }
    }

    fn check(&self, id: &str, span: Range<usize>, source: &Source) -> Result<(), Invalid> {
        if self.is_partial || id == DEFAULT_RULE || self.all.contains(&id) {
            return Ok(());
        }
        let remedy = suggest(id, self.all.iter().copied())
            .unwrap_or_else(|| "`toolgate check COMMAND` prints the id".to_owned());
        Err(source.error_with(span, &format!("no rule in `policies` has the id `{id}`"), &remedy))
    }

    /// The exceptions of files whose authors are trusted as far as `lifts`.
    pub fn accept(
        &self,
        declared: Vec<DeclaredException>,
        lifts: Lifts,
    ) -> Result<Vec<Arc<Exception>>, Invalid> {
        let accept = |DeclaredException { exception, source, rule_span }| {
            self.check(&exception.terms.rule, rule_span, &source)?;
            Ok(Arc::new(Exception { lifts, ..exception }))
        };
        declared.into_iter().map(accept).collect()
    }

    pub fn always_allow(
        &self,
        table: &BTreeMap<Spanned<String>, Lifetime>,
        config: &Source,
    ) -> Result<AlwaysAllow, Invalid> {
        for id in table.keys().filter(|id| id.get_ref() != OTHER_RULES) {
            self.check(id.get_ref(), id.span(), config)?;
        }
        Ok(AlwaysAllow(table.iter().map(|(id, lifetime)| (id.get_ref().clone(), *lifetime)).collect()))
    }
}
