//! The `[compaction]` table, which the configuration, an upstream and a profile can each have. The comments on its keys go
//! into the JSON Schema.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

const USUAL_THRESHOLD: f64 = 0.8;
const LEAST_WINDOW: u32 = 100;

/// Has the model summarise the older steps of a history that outgrows it. An empty table switches that on.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(rename = "Compaction")]
pub struct CompactionTable {
    /// With false, it is off for the requests that this table covers.
    enabled: Option<bool>,
    /// It covers only the requests to these upstreams, and those of `profiles`.
    pub upstreams: Option<Vec<String>>,
    /// It covers only the requests of these agents, and those to `upstreams`. An agent without a profile is "unknown".
    pub profiles: Option<Vec<String>>,
    /// How many tokens the model takes. The default is the model's `window` in the price table.
    #[serde(alias = "context_window")]
    #[schemars(with = "Option<NonZeroU32>")]
    window: Option<Window>,
    /// The share of the window at which a history is compacted. The default is 0.8.
    #[schemars(with = "Option<f64>")]
    threshold: Option<Threshold>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
struct Threshold(f64);

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "NonZeroU32")]
struct Window(u32);

/// What holds for one request.
#[derive(Clone, Copy, Debug)]
pub struct CompactionSettings {
    pub window: Option<u32>,
    threshold: f64,
}

impl CompactionTable {
    fn covers(&self, upstream: &str, profile: &str) -> bool {
        let lists = |names: &Option<Vec<String>>, name: &str| {
            names.iter().flatten().any(|own| own.trim().eq_ignore_ascii_case(name))
        };
        (self.upstreams.is_none() && self.profiles.is_none())
            || lists(&self.upstreams, upstream)
            || lists(&self.profiles, profile)
    }
}

impl CompactionSettings {
    /// `None` if compaction is off. Of the `tables` that cover the request, the first to have a key decides it.
    pub fn of(tables: [Option<&CompactionTable>; 3], upstream: &str, profile: &str) -> Option<Self> {
        let covering = || tables.into_iter().flatten().filter(|table| table.covers(upstream, profile));
        covering().next()?.enabled.unwrap_or(true).then(|| Self {
            window: covering().find_map(|table| table.window).map(|own| own.0),
            threshold: covering().find_map(|table| table.threshold).map_or(USUAL_THRESHOLD, |own| own.0),
        })
    }

    /// The size, in tokens, from which a history is compacted. Many providers count the room that a request keeps for its
    /// `output` against the window.
    pub fn limit(&self, window: u32, output: usize) -> usize {
        let (share, window) = ((f64::from(window) * self.threshold) as usize, window as usize);
        share.min((window - window / 20).saturating_sub(output).max(window / 2))
    }
}

impl TryFrom<NonZeroU32> for Window {
    type Error = &'static str;

    fn try_from(tokens: NonZeroU32) -> Result<Self, Self::Error> {
        (tokens.get() >= LEAST_WINDOW)
            .then_some(Self(tokens.get()))
            .ok_or("no model's window is this small; give it in tokens, such as 32768")
    }
}

impl TryFrom<f64> for Threshold {
    type Error = &'static str;

    fn try_from(share: f64) -> Result<Self, Self::Error> {
        (0.1..=0.95)
            .contains(&share)
            .then_some(Self(share))
            .ok_or("this is a share of the window from 0.1 to 0.95, such as 0.8")
    }
}
