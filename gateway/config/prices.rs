//! The price table, which is also the list of the models that metrics name.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use crate::wire::usage::Usage;

pub(super) const BUILT_IN: &str = include_str!("../../policies/prices.toml");
static VERSION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"([-@][0-9]{4}-?[0-9]{2}-?[0-9]{2}|-latest|\[1m\])+$").expect("the expression is valid")
});

#[derive(Debug, Deserialize)]
#[serde(from = "BTreeMap<String, Price>")]
pub struct Prices(BTreeMap<String, Price>);

/// For a million tokens.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Price {
    input: Option<Dollars>,
    output: Option<Dollars>,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

impl Prices {
    /// The table's name for a model, which may come with a provider's prefix or a date.
    pub fn name_of(&self, model: &str) -> Option<&str> {
        self.find(model).map(|(name, _)| name.as_str())
    }

    pub fn has_price(&self, model: &str) -> bool {
        self.find(model).is_some_and(|(_, price)| price.input.and(price.output).is_some())
    }

    pub fn cost(&self, model: &str, usage: Usage) -> Option<f64> {
        let (_, price) = self.find(model)?;
        let [read, written] =
            [usage.cache_read_tokens, usage.cache_write_tokens].map(Option::unwrap_or_default);
        let parts = [
            (usage.input_tokens?.saturating_sub(read).saturating_sub(written), price.input),
            (read, price.cache_read.or(price.input)),
            (written, price.cache_write.or(price.input)),
            (usage.output_tokens?, price.output),
        ];
        parts
            .into_iter()
            .map(|(tokens, price)| Some(f64::from(tokens) * price?.0))
            .sum::<Option<f64>>()
            .map(|sum| sum / 1e6)
    }

    fn find(&self, model: &str) -> Option<(&String, &Price)> {
        let model = model.to_lowercase();
        let bare = model.rsplit('/').next().unwrap_or_default();
        let exact = [model.as_str(), bare].into_iter().find_map(|name| self.0.get_key_value(name));
        exact.or_else(|| self.0.get_key_value(&*VERSION.replace(bare, "")))
    }
}

impl From<BTreeMap<String, Price>> for Prices {
    fn from(table: BTreeMap<String, Price>) -> Self {
        Self(table.into_iter().map(|(name, price)| (name.to_lowercase(), price)).collect())
    }
}

impl TryFrom<f64> for Dollars {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (value.is_finite() && value >= 0.0)
            .then_some(Self(value))
            .ok_or("this is a number of dollars, zero or more")
    }
}
