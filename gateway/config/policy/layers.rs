//! The layers of policy: one for everyone, and one for each file that is for some callers only.

use std::collections::BTreeMap;
use std::sync::Arc;

use toml::Spanned;

use super::files;
use super::packs::SECRETS;
use super::warnings::Sources;
use crate::config::declarations::{Declarations, ListedFile, ReadOptions};
use crate::config::identity::Audience;
use crate::config::schema::Override;
use crate::config::source::{Invalid, Source, suggest};
use crate::hooks::{Hook, Hooks};
use crate::policy::secrets::Handling;
use crate::policy::{Effect, Fallbacks, Policy};

pub type Overrides = BTreeMap<Spanned<String>, Override>;

/// The override for all that is done about secrets. It is no rule's id.
pub const REDACTION: &str = "redact-secrets";

#[derive(Debug)]
pub struct Layer {
    /// Empty for the first layer, which is for everyone.
    pub audience: Audience,
    pub policy: Arc<Policy>,
    pub hooks: Hooks,
    pub sources: Sources,
    pub has_secrets_pack: bool,
    /// Also of the rules that an override has turned off.
    pub rule_ids: Vec<String>,
}

impl Layer {
    pub(super) fn new(
        number: usize,
        audience: Audience,
        mut declared: Declarations,
        overrides: &Overrides,
    ) -> Self {
        let rule_ids = declared.rules.iter().map(|(rule, _)| rule.id.clone()).collect();
        declared.rules.retain_mut(|(rule, _)| {
            match overrides.get(REDACTION).filter(|_| rule.with_secret) {
                Some(Override::Off) => return false,
                own => rule.observed = own.is_some(),
            }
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
        let (rules, of_rules) =
            declared.rules.into_iter().map(|(rule, source)| (Arc::new(rule), source)).unzip();
        let fallbacks = Fallbacks {
            default: declared.default.unwrap_or(Effect::Allow),
            unreadable: declared.unreadable.unwrap_or(Effect::Deny),
        };
        Self {
            audience,
            rule_ids,
            policy: Policy::new(rules, fallbacks, declared.refused_provider_tools)
                .with_tools(declared.tools)
                .into(),
            has_secrets_pack: declared.has_secrets_pack,
            hooks: declared.hooks.into_iter().map(|hook| Arc::new(Hook { layer: number, ..hook })).collect(),
            sources: Sources {
                of_rules,
                of_readers: declared.warnings,
                own_files: declared.own_files,
                sets_default: declared.default.is_some(),
            },
        }
    }
}

pub fn handling_of_secrets(overrides: &Overrides, config: &Source) -> Result<Handling, Invalid> {
    match overrides.get_key_value(REDACTION) {
        None => Ok(Handling::Redact),
        Some((_, Override::Off)) => Ok(Handling::Off),
        Some((_, Override::Observe)) => Ok(Handling::Observe),
        Some((id, _)) => Err(config.error_with(
            id.span(),
            "redaction has no effect to change",
            r#"use "off" or "observe""#,
        )),
    }
}

/// `shared` is the sum of the files for everyone.
pub fn build<'f>(
    shared: Declarations,
    scoped: impl Iterator<Item = &'f ListedFile>,
    options: &ReadOptions,
    overrides: &Overrides,
    config: &Source,
) -> Result<Vec<Layer>, Invalid> {
    let shared_unreadable = shared.unreadable;
    let mut layers = vec![(Audience::default(), shared)];
    for file in scoped {
        let mut own = files::read([file], options)?;
        if !(own.loop_exemptions.is_empty()
            && own.sources.is_empty()
            && file.source.name() != SECRETS
            && own.secret_shapes.is_empty()
            && own.secret_exceptions.is_empty())
        {
            return Err(config.error_with(
                file.span.clone(),
                "sources, secrets and loop exemptions hold for everyone, and this file is for some",
                "move them to a file without `groups` or `principals`",
            ));
        }
        if let Some(first) = own.exceptions.first() {
            return Err(first.source.error_with(
                first.rule_span.clone(),
                "a file that is for some callers can only tighten, so it has no exceptions",
                "move it to toolgate.toml or a file for everyone, and give it `groups` or `principals`",
            ));
        }
        own.unreadable = own.unreadable.or(shared_unreadable);
        layers.push((file.listing.audience(), own));
    }
    let ids = || {
        layers
            .iter()
            .flat_map(|(_, declared)| &declared.rules)
            .map(|(rule, _)| rule.id.as_str())
            .chain([REDACTION])
    };
    if let Some(id) = overrides.keys().find(|id| ids().all(|own| own != id.get_ref())) {
        let remedy = suggest(id.get_ref(), ids())
            .unwrap_or_else(|| "`toolgate check COMMAND` prints the id".to_owned());
        return Err(config.error_with(
            id.span(),
            &format!("no rule in `policies` has the id `{id}`"),
            &remedy,
        ));
    }
    let numbered = layers.into_iter().enumerate();
    Ok(numbered
        .map(|(number, (audience, declared))| Layer::new(number, audience, declared, overrides))
        .collect())
}
