//! What some requests to providers add up to. No I/O.

use serde::{Deserialize, Serialize};

use crate::json::Json;

/// Declares the fields once for the JSON, the CSV and the columns of the table `spending`.
macro_rules! amounts {
    ($($(#[$about:meta])* $count:ident),*; $($(#[$about_cost:meta])* $cost:ident),*) => {
        #[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
        pub struct Amounts {
            $($(#[$about])* pub $count: u64,)*
            $($(#[$about_cost])* pub $cost: f64,)*
        }

        impl Amounts {
            pub const COUNTS: &[&str] = &[$(stringify!($count)),*];
            pub const COSTS: &[&str] = &[$(stringify!($cost)),*];

            pub fn counts(&self) -> impl Iterator<Item = u64> + use<> {
                [$(self.$count),*].into_iter()
            }

            pub fn costs(&self) -> impl Iterator<Item = f64> + use<> {
                [$(self.$cost),*].into_iter()
            }

            pub fn add(&mut self, other: &Self) {
                $(self.$count += other.$count;)*
                $(self.$cost += other.$cost;)*
            }

            /// One of so many equal `parts`. The first ones get what is left over of each count, so that none is lost.
            pub fn share(&self, part: u64, parts: u64) -> Self {
                Self {
                    $($count: self.$count / parts + u64::from(part < self.$count % parts),)*
                    $($cost: self.$cost / parts as f64,)*
                }
            }

            pub(super) fn read(row: &mut crate::store::sql::Row) -> anyhow::Result<Self> {
                Ok(Self { $($count: row.take()?,)* $($cost: row.take()?,)* })
            }
        }
    };
}

amounts! {
    requests,
    input_tokens,
    output_tokens,
    /// The gateway has sent them itself, as after a denied call.
    hidden_requests,
    /// Titles, summaries and token counts.
    side_requests,
    /// Their replies broke off, so a part of their cost is an estimate.
    estimated_requests,
    /// Their model is charged as the dearest of its family.
    family_priced_requests,
    /// They have used tokens of a model whose price is unknown.
    unpriced_requests,
    /// The provider has answered them without any usage.
    unreported_requests;
    cost_usd,
    /// What budgets were charged for replies without usage. It is no part of `cost_usd`.
    budget_estimate_usd
}

impl Amounts {
    /// Of one `request` event.
    pub fn of(request: Json<'_>) -> Self {
        let [usage, cost, estimate, hidden, side, priced_as, error_type, operation] = request.fields([
            "usage",
            "cost_usd",
            "estimate",
            "hidden",
            "side",
            "priced_as",
            "error_type",
            "operation",
        ]);
        let [input_tokens, output_tokens] = usage
            .fields(["input_tokens", "output_tokens"])
            .map(|count| count.raw().parse::<u32>().map_or(0, u64::from));
        let dollars = |value: Json<'_>| value.raw().parse::<f64>().ok().filter(|own| own.is_finite());
        let (cost, has_tokens) = (dollars(cost), input_tokens + output_tokens > 0);
        let is_billed = !error_type.exists() && operation.text() != "count_tokens";
        Self {
            requests: 1,
            input_tokens,
            output_tokens,
            hidden_requests: hidden.is_true().into(),
            side_requests: side.is_true().into(),
            estimated_requests: (estimate.exists() && cost.is_some()).into(),
            family_priced_requests: priced_as.exists().into(),
            unpriced_requests: (cost.is_none() && has_tokens).into(),
            unreported_requests: (is_billed && !has_tokens).into(),
            cost_usd: cost.unwrap_or_default(),
            budget_estimate_usd: dollars(estimate.get("cost_usd")).unwrap_or_default(),
        }
    }

    /// `None` if all that has used tokens is without a price.
    pub fn known_cost(&self) -> Option<f64> {
        (self.cost_usd > 0.0 || self.unpriced_requests == 0).then_some(self.cost_usd)
    }
}
