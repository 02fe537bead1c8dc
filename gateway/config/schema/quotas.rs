//! The `[[quotas]]` tables. Every one that covers a caller holds.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::config::identity::Identity;
use crate::config::prices::Dollars;
use crate::policy::wildcard::wildcard_matches;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Quota {
    /// With neither groups nor principals, it is for everyone.
    pub groups: Vec<String>,
    pub principals: Vec<String>,
    /// Each listed group has the amounts together, and not each of its members.
    pub shared: bool,
    /// The models that may be used, with wildcards.
    pub models: Option<Vec<String>>,
    pub requests_per_minute: Option<NonZeroU32>,
    pub open_requests: Option<NonZeroU32>,
    /// Input and output together. Days and months are in UTC.
    pub tokens_per_day: Option<u64>,
    pub tokens_per_month: Option<u64>,
    #[schemars(with = "Option<f64>")]
    pub usd_per_day: Option<Dollars>,
    #[schemars(with = "Option<f64>")]
    pub usd_per_month: Option<Dollars>,
}

/// Whose use counts against a quota.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Account {
    Principal(String),
    Group(String),
}

impl Quota {
    /// Empty if it does not cover the caller.
    pub fn accounts(&self, identity: &Identity) -> Vec<Account> {
        let groups = self.groups.iter().filter(|group| identity.groups.contains(group));
        let is_for_all = self.groups.is_empty() && self.principals.is_empty();
        let is_own = is_for_all
            || self.principals.contains(&identity.principal)
            || (!self.shared && identity.is_in(&self.groups));
        let pools = groups.filter(|_| self.shared).cloned().map(Account::Group);
        pools.chain(is_own.then(|| Account::Principal(identity.principal.clone()))).collect()
    }

    /// Whether it lists any of a model's spellings, which are in lower case.
    pub fn allows(&self, spellings: &[impl AsRef<str>]) -> bool {
        let matches = |pattern: &String| {
            let pattern = pattern.trim().to_lowercase();
            spellings.iter().any(|spelling| wildcard_matches(&pattern, spelling.as_ref()))
        };
        self.models.as_ref().is_none_or(|models| models.iter().any(matches))
    }

    pub fn has_cost_budget(&self) -> bool {
        self.usd_per_day.or(self.usd_per_month).is_some()
    }

    pub fn has_budget(&self) -> bool {
        self.has_cost_budget() || self.tokens_per_day.or(self.tokens_per_month).is_some()
    }
}
