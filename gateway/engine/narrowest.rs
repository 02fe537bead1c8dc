//! The narrowest exceptions that would let a call through.

use std::sync::Arc;

use super::disk::Disk;
use super::judge::Engine;
use crate::agents::NativeCall;
use crate::config::Config;
use crate::policy::budget::Budget;
use crate::policy::exception::{DEFAULT_RULE, Exception, Lifts, Terms, narrowest_terms};
use crate::policy::{Cause, Effect};

/// Lifting a rule may uncover another, or the default.
const MAX_ROUNDS: usize = 6;
const MAX_ACTIONS: usize = 32;

/// They have been tried: with them, the rules allow the call. Empty if it is allowed already, or if no exceptions can do that.
///
/// `still_needed` gives [`exceptions_needed`] for the call under a configuration.
pub fn narrowest_exceptions(
    config: &Config,
    still_needed: impl Fn(&Config) -> Option<Vec<Terms>>,
) -> Vec<Terms> {
    let mut all = Vec::new();
    for _ in 0..MAX_ROUNDS {
        let before = all.clone();
        match with_exceptions(config, &all).and_then(|config| still_needed(&config)) {
            Some(needed) if needed.is_empty() => return all,
            needed => needed.into_iter().flatten().for_each(|terms| terms.add_to(&mut all)),
        }
        if all == before {
            break;
        }
    }
    Vec::new()
}

fn with_exceptions(config: &Config, all: &[Terms]) -> Option<Config> {
    let (mut config, layers) = (config.clone(), &config.scoping.layers);
    for terms in all {
        // A file that names another rule would not load.
        (terms.rule == DEFAULT_RULE || layers.iter().any(|own| own.rule_ids.contains(&terms.rule)))
            .then_some(())?;
        config
            .exceptions
            .push(Arc::new(Exception::plain(terms.clone(), Lifts::AnyEffect { layers: layers.len() })?));
    }
    Some(config)
}

/// One for each action that is stopped. `None` if the call is stopped by something that no exception lifts.
pub fn exceptions_needed(engine: &Engine<'_>, call: NativeCall<'_>) -> Option<Vec<Terms>> {
    let judgement = engine.judge(call, &mut Disk::default(), &Budget::full()).ok()?;
    let (mut all, budget) = (Vec::new(), Budget::full());
    for part in &judgement.reading.parts {
        let rulings = engine.explain(part, judgement.roots(), &budget).ok()?;
        for (action, ruling) in part.actions.iter().zip(rulings) {
            let Some(ruling) = ruling.filter(|own| own.effect > Effect::Allow) else { continue };
            let rule = match &ruling.cause {
                Cause::Rule(found) => Some(&*found.rule),
                Cause::Default => None,
                Cause::Unreadable(_) => return None,
            };
            let terms =
                narrowest_terms(rule, (part, action), engine.place, engine.follow_links(), &budget).ok()?;
            let principals = Vec::from_iter((!engine.is_local()).then(|| engine.principal.to_owned()));
            all.push(Terms { principals, ..terms });
            (all.len() <= MAX_ACTIONS).then_some(())?;
        }
    }
    (all.is_empty() == (judgement.verdict().effect == Effect::Allow)).then_some(all)
}
