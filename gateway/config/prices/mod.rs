//! The price table, which is also the list of the models that metrics name.

mod names;
mod price;

use std::collections::{BTreeMap, HashSet};
use std::sync::{LazyLock, Mutex, PoisonError};

use serde::Deserialize;

use crate::wire::usage::Usage;
use names::{Name, Spelling};
use price::Price;

pub use price::Dollars;

const MAX_WARNINGS: usize = 100;

static BUILT_IN: LazyLock<Prices> = LazyLock::new(|| {
    toml::from_str(include_str!("../../../policies/prices.toml")).expect("the built-in table is valid")
});

/// The user's own entries, which come before the built-in ones.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "BTreeMap<String, Price>")]
pub struct Prices {
    entries: BTreeMap<Name, Entry>,
    /// The models of which the log has said that they have no price.
    warned: Mutex<HashSet<String>>,
}

#[derive(Debug)]
struct Entry {
    name: String,
    price: Price,
}

pub struct Cost<'p> {
    pub dollars: f64,
    /// For a model without a price, the one of its family that stood in.
    pub priced_as: Option<&'p str>,
}

impl Prices {
    /// The table's name for a model, however it is spelt.
    pub fn name_of(&self, model: &str) -> Option<&str> {
        let names = Spelling::new(model).names;
        names.iter().find_map(|name| self.entries_for(name).next()).map(|entry| entry.name.as_str())
    }

    /// How many tokens a model takes, if a table says.
    pub fn window(&self, model: &str) -> Option<u32> {
        let names = Spelling::new(model).names;
        names
            .iter()
            .flat_map(|name| self.entries_for(name))
            .find_map(|entry| entry.price.window)
            .map(Into::into)
    }

    /// Its own, or that of its family.
    pub fn has_price(&self, model: &str) -> bool {
        let spelling = Spelling::new(model);
        self.find(&spelling).is_some() || !self.family(&spelling).is_empty()
    }

    /// `answering` is the model that the response names, which is another after a fallback or behind a router.
    pub fn cost(&self, requested: &str, answering: &str, usage: &Usage) -> Option<Cost<'_>> {
        let (requested, answering) = (Spelling::new(requested), Spelling::new(answering));
        if usage.iterations.is_empty() {
            return self.cost_of_one(&[&requested, &answering], usage, requested.is_regional);
        }
        let costs = usage.iterations.iter().map(|(model, usage)| {
            let own = self.cost_of_one(&[&Spelling::new(model)], usage, requested.is_regional);
            own.or_else(|| self.cost_of_one(&[&requested, &answering], usage, requested.is_regional))
        });
        costs.flatten().reduce(|sum, cost| Cost {
            dollars: sum.dollars + cost.dollars,
            priced_as: sum.priced_as.or(cost.priced_as),
        })
    }

    /// Whether the log has yet to say that this model has no price.
    pub fn should_warn_of(&self, model: &str) -> bool {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        warned.len() < MAX_WARNINGS && warned.insert(model.to_owned())
    }

    fn cost_of_one(&self, models: &[&Spelling], usage: &Usage, is_regional: bool) -> Option<Cost<'_>> {
        let mut known: Vec<_> = models.iter().filter_map(|model| self.find(model)).collect();
        // What the user has written for a name holds, whichever name the provider answers with.
        if let Some(own) = known.iter().find(|(name, entry)| self.is_own(name, entry)) {
            known = vec![*own];
        }
        let has_own_price = !known.is_empty();
        if !has_own_price {
            known = models.iter().flat_map(|model| self.family(model)).collect();
        }
        let costs = known.into_iter().filter_map(|(name, entry)| {
            let price = entry.price.current();
            let tier = usage.tier.as_ref().map_or(1.0, |tier| tier_factor(name, price, tier));
            let dollars = price.cost(usage, tier, is_regional || usage.is_regional)?;
            Some(Cost { dollars, priced_as: (!has_own_price).then_some(entry.name.as_str()) })
        });
        costs.max_by(|one, other| one.dollars.total_cmp(&other.dollars))
    }

    fn is_own(&self, name: &Name, entry: &Entry) -> bool {
        self.entries.get(name).is_some_and(|own| std::ptr::eq(own, entry))
    }

    fn entries_for<'p>(&'p self, name: &Name) -> impl Iterator<Item = &'p Entry> {
        [self, &*BUILT_IN].map(|table| table.entries.get(name)).into_iter().flatten()
    }

    fn priced(&self, name: &Name) -> Option<(&Name, &Entry)> {
        let mut found = [self, &*BUILT_IN].into_iter().filter_map(|table| table.entries.get_key_value(name));
        found.find(|(_, entry)| entry.price.has_rates())
    }

    fn find(&self, model: &Spelling) -> Option<(&Name, &Entry)> {
        model.names.iter().find_map(|name| self.priced(name))
    }

    fn family(&self, model: &Spelling) -> Vec<(&Name, &Entry)> {
        let all = self.entries.iter().chain(&BUILT_IN.entries);
        let known: Vec<_> = all.filter(|(_, entry)| entry.price.has_rates()).map(|(name, _)| name).collect();
        let family = model
            .names
            .last()
            .filter(|_| !model.is_opaque)
            .map(|barest| barest.family(&known))
            .unwrap_or_default();
        family.into_iter().filter_map(|name| self.priced(name)).collect()
    }
}

/// Where a model has none for the tier, the highest surcharge among its maker's models.
fn tier_factor(name: &Name, price: &Price, tier: &str) -> f64 {
    let highest = || {
        let related = BUILT_IN.entries.iter().filter(|(other, _)| name.has_maker_of(other));
        related.filter_map(|(_, other)| other.price.tiers.get(tier)).fold(1.0, |most, own| own.0.max(most))
    };
    price.tiers.get(tier).map_or_else(highest, |own| own.0)
}

impl From<BTreeMap<String, Price>> for Prices {
    fn from(table: BTreeMap<String, Price>) -> Self {
        let entry =
            |(name, price): (String, _)| (Name::new(&name), Entry { name: name.to_lowercase(), price });
        Self { entries: table.into_iter().map(entry).collect(), warned: Mutex::default() }
    }
}
