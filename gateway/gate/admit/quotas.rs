//! The quotas that cover a caller, and the models that they allow. They hold in every mode.

use std::collections::BTreeSet;

use crate::config::{Account, Config, Identity, ModelNames, Quota};
use crate::event::shortened;
use crate::gate::failure::Failure;
use crate::wire::named::Named;

pub struct Quotas<'c> {
    config: &'c Config,
    pub(super) covering: Vec<Covering<'c>>,
}

/// A quota, and one of the accounts that it counts the caller under.
pub(super) struct Covering<'c> {
    /// Its place in the configuration.
    pub number: usize,
    pub quota: &'c Quota,
    pub account: Account,
}

impl<'c> Quotas<'c> {
    pub fn of(config: &'c Config, identity: &Identity) -> Self {
        let covering = config.quotas.iter().enumerate().flat_map(|(number, quota)| {
            quota.accounts(identity).into_iter().map(move |account| Covering { number, quota, account })
        });
        Self { config, covering: covering.collect() }
    }

    /// Whether the caller has a list of models, or a budget.
    pub fn is_metered(&self) -> bool {
        self.all().any(|quota| quota.models.is_some() || quota.has_budget())
    }

    pub(super) fn has_budget(&self) -> bool {
        self.all().any(Quota::has_budget)
    }

    /// The groups whose shared budgets the caller's requests count against.
    pub(super) fn pools(&self) -> Vec<String> {
        let pool = |own: &Covering<'_>| match &own.account {
            Account::Group(group) if own.quota.has_budget() => Some(group.clone()),
            _ => None,
        };
        self.covering.iter().filter_map(pool).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Checks every model that a request names, and not just the `main` one.
    pub(super) fn check_models(&self, names: &ModelNames, main: &str, named: &Named) -> Result<(), Failure> {
        let rivals = named.main_models.iter().filter(|_| named.main_models.len() > 1);
        let mut models = [main].into_iter().chain(rivals.chain(&named.other_models).map(String::as_str));
        models.try_for_each(|model| self.check_model(names, model))?;
        if named.has_open_model && self.all().any(|quota| !quota.allows(&["*"])) {
            let why = "the request lets the provider choose a model, which may not be among yours";
            return Err(Failure::Forbidden(format!("{why}; name each model, as in the list of `fallbacks`")));
        }
        Ok(())
    }

    /// `names` are the upstream's.
    pub(super) fn check_model(&self, names: &ModelNames, model: &str) -> Result<(), Failure> {
        let (name, spellings) = (shortened(model, 120), names.spellings(model));
        if let Some(quota) = self.all().find(|quota| !quota.allows(&spellings)) {
            let allowed = quota.models.as_deref().unwrap_or_default().join(", ");
            return Err(Failure::Forbidden(format!(
                "the model `{name}` is not among yours, which are: {allowed}"
            )));
        }
        if self.all().any(Quota::has_cost_budget)
            && !self.config.prices.has_price(names.model_of(model).unwrap_or(model))
        {
            let remedy = "an admin can add it to `prices` under [telemetry], or say which model it is in the upstream's `model_names`";
            return Err(Failure::Forbidden(format!(
                "the model `{name}` has no price to count against your budget; {remedy}"
            )));
        }
        Ok(())
    }

    fn all(&self) -> impl Iterator<Item = &'c Quota> {
        self.covering.iter().map(|own| own.quota)
    }
}
