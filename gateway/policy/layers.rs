//! Policies that are judged alone. The strictest result stands, so adding one never loosens another.

use std::sync::Arc;

use super::budget::{Budget, OverBudget};
use super::{Cause, Effect, Policy, Query, Ruling};

/// The layers for one caller, each with its number. The first is the one for everyone.
#[derive(Clone, Debug)]
pub struct Layers(pub Vec<(usize, Arc<Policy>)>);

impl Layers {
    pub fn iter(&self) -> impl Iterator<Item = &Policy> {
        self.0.iter().map(|(_, policy)| &**policy)
    }

    pub fn judge(&self, query: Query<'_>, budget: &Budget) -> Result<Ruling, OverBudget> {
        let mut strictest = None;
        for (number, policy) in &self.0 {
            let mut ruling = policy.judge(query.in_layer(*number), budget)?;
            ruling.raised.layers.extend((ruling.effect == Effect::Ask).then_some(*number));
            strictest = strictest.into_iter().chain([ruling]).reduce(stricter);
        }
        Ok(strictest.unwrap_or_else(|| Ruling::new(Effect::Deny, Cause::Default)))
    }

    /// The ruling on each of the part's actions. An action that needs no allow may have none.
    pub fn explain(&self, query: Query<'_>, budget: &Budget) -> Result<Vec<Option<Ruling>>, OverBudget> {
        let join =
            |(one, other): (Option<Ruling>, Option<Ruling>)| one.into_iter().chain(other).reduce(stricter);
        let each: Vec<_> = self
            .0
            .iter()
            .map(|(number, policy)| policy.explain(query.in_layer(*number), budget))
            .collect::<Result<_, _>>()?;
        Ok(each
            .into_iter()
            .reduce(|one, other| one.into_iter().zip(other).map(join).collect())
            .unwrap_or_default())
    }
}

fn stricter(one: Ruling, other: Ruling) -> Ruling {
    let (mut kept, other) = if other.rank() > one.rank() { (other, one) } else { (one, other) };
    kept.raised.add(&other.raised);
    kept.asked.extend(other.asked);
    kept.asked_by_rule.extend(other.asked_by_rule);
    kept.exceptions.extend(other.exceptions);
    kept.asking.extend(other.asking);
    kept.observed.extend(other.observed);
    kept
}
