//! One model's entry in a price table.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::wire::usage::Usage;

/// What Anthropic charges for a cache write that lasts an hour, as a multiple of the input price.
const LONG_CACHE_WRITE: f64 = 2.0;

/// The rates are for a million tokens.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Price {
    input: Option<Dollars>,
    output: Option<Dollars>,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    long_cache_write: Option<Dollars>,
    /// For one search.
    web_search: Option<Dollars>,
    long_context: Option<LongContext>,
    pub tiers: BTreeMap<String, Factor>,
    regional: Option<Factor>,
    later: Option<Box<Later>>,
    /// How many tokens the model takes.
    pub window: Option<std::num::NonZeroU32>,
}

/// The rates for all of a request that has more input tokens than `above`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct LongContext {
    above: u32,
    input: Dollars,
    output: Dollars,
    cache_read: Option<Dollars>,
    cache_write: Option<Dollars>,
    long_cache_write: Option<Dollars>,
}

/// A change of price that has been announced.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Later {
    from: Day,
    price: Price,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Dollars(pub f64);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub(super) struct Factor(pub f64);

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Day(std::time::SystemTime);

impl Price {
    pub fn has_rates(&self) -> bool {
        self.input.and(self.output).is_some()
    }

    pub fn current(&self) -> &Self {
        let later = self.later.as_ref().filter(|later| later.from.0 <= std::time::SystemTime::now());
        later.map_or(self, |later| later.price.current())
    }

    /// `tier` is the factor for the usage's tier.
    pub fn cost(&self, usage: &Usage, tier: f64, is_regional: bool) -> Option<f64> {
        let all_input = usage.input_tokens?;
        let (input, output, [read, write, long_write]) = match &self.long_context {
            Some(own) if all_input > own.above => {
                (own.input, own.output, [own.cache_read, own.cache_write, own.long_cache_write])
            }
            _ => (self.input?, self.output?, [self.cache_read, self.cache_write, self.long_cache_write]),
        };
        let (read, write) = (read.unwrap_or(input).0, write.unwrap_or(input).0);
        let long_write = long_write.map_or(write.max(input.0 * LONG_CACHE_WRITE), |own| own.0);
        let [read_tokens, written, long_written, searches] = [
            usage.cache_read_tokens,
            usage.cache_write_tokens,
            usage.long_cache_write_tokens,
            usage.web_searches,
        ]
        .map(Option::unwrap_or_default);
        let parts = [
            (all_input.saturating_sub(read_tokens).saturating_sub(written), input.0),
            (read_tokens, read),
            (written.saturating_sub(long_written), write),
            (long_written, long_write),
            (usage.output_tokens?, output.0),
        ];
        let tokens = parts.into_iter().map(|(count, rate)| f64::from(count) * rate).sum::<f64>() / 1e6;
        let region = self.regional.filter(|_| is_regional).map_or(1.0, |own| own.0);
        Some(tokens * tier * region + f64::from(searches) * self.web_search.map_or(0.0, |own| own.0))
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

impl TryFrom<f64> for Factor {
    type Error = &'static str;

    fn try_from(value: f64) -> Result<Self, Self::Error> {
        (value.is_finite() && value > 0.0)
            .then_some(Self(value))
            .ok_or("this is a number above zero, by which the usual price is multiplied")
    }
}

impl TryFrom<String> for Day {
    type Error = &'static str;

    fn try_from(day: String) -> Result<Self, Self::Error> {
        let start = humantime::parse_rfc3339(&format!("{day}T00:00:00Z"));
        start.map(Self).map_err(|_| r#"a day is written in quotes, such as "2027-01-31""#)
    }
}
