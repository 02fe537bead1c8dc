//! The layers of policy: one for everyone, and one for each file that is for some callers only.

use std::collections::BTreeMap;
use std::sync::Arc;

use toml::Spanned;

use super::files;
use super::warnings::Sources;
use crate::config::declarations::{Declarations, ListedFile, ReadOptions};
use crate::config::identity::Audience;
use crate::config::schema::Override;
use crate::config::source::{Invalid, Source, suggest};
use crate::hooks::{Hook, Hooks};
use crate::policy::{Effect, Fallbacks, Policy};

pub type Overrides = BTreeMap<Spanned<String>, Override>;

#[derive(Debug)]
pub struct Layer {
    /// Empty for the first layer, which is for everyone.
    pub audience: Audience,
    pub policy: Arc<Policy>,
    pub hooks: Hooks,
    pub sources: Sources,
}

impl Layer {
    pub(super) fn new(
        number: usize,
        audience: Audience,
        mut declared: Declarations,
        overrides: &Overrides,
    ) -> Self {
        declared.rules.retain_mut(|(rule, _)| {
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
            policy: Policy::new(rules, fallbacks, declared.refused_provider_tools)
                .with_tools(declared.tools)
                .into(),
            hooks: declared.hooks.into_iter().map(|hook| Arc::new(Hook { layer: number, ..hook })).collect(),
            sources: Sources { of_rules, of_readers: declared.warnings },
        }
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
            && own.secret_shapes.is_empty()
            && own.secret_exceptions.is_empty())
        {
            return Err(config.error_with(
                file.span.clone(),
                "sources, secrets and loop exemptions hold for everyone, and this file is for some",
                "move them to a file without `groups` or `principals`",
            ));
        }
        own.unreadable = own.unreadable.or(shared_unreadable);
        layers.push((file.listing.audience(), own));
    }
    let ids = || layers.iter().flat_map(|(_, declared)| &declared.rules).map(|(rule, _)| rule.id.as_str());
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
