//! Holding each rule, alone, against its examples.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

use super::sample::Sample;
use crate::agents::read_call;
use crate::config::{Audience, Config, Identity, Invalid, RuleSource, is_pack};
use crate::policy::budget::Budget;
use crate::policy::exception::{Exception, Exceptions};
use crate::policy::path::Place;
use crate::policy::provenance::assess;
use crate::policy::roots::Roots;
use crate::policy::{Cause, Effect, Fallbacks, Policy, Query, Rule};

/// Where examples are taken to be made, so that they mean the same on every machine.
pub(super) const EXAMPLE_FOLDER: &str = "/home/dev/project";

#[derive(Default)]
pub struct TestResults {
    pub passed: usize,
    pub failures: Vec<Invalid>,
}

#[derive(Default)]
pub struct TestedExamples {
    pub results: TestResults,
    /// A sentence for each change that the configuration makes to a rule.
    pub notes: Vec<String>,
    pub untested_rules: usize,
}

/// A rule as it is written, and what the configuration makes of it.
struct TestedRule<'a> {
    written: &'a Arc<Rule>,
    /// `None` if it is turned off.
    in_force: Option<&'a Arc<Rule>>,
    /// Those that name it, whoever they are for.
    exceptions: Vec<Arc<Exception>>,
    /// The number of its layer, and whom that is for.
    layer: (usize, Audience),
    folder: &'a str,
}

/// Whether a rule gives a call its effect, and what there is to say of that.
type Outcome = (bool, String);

/// `written` has no overrides. Without `in_force`, exceptions do not count either.
pub fn test_examples(written: &Config, in_force: Option<&Config>) -> TestedExamples {
    let mut tested = TestedExamples::default();
    for (number, layer) in written.scoping.layers.iter().enumerate() {
        for (rule, source) in layer.policy.rules.iter().zip(&layer.sources.of_rules) {
            let mut own = TestedRule::unchanged(rule, EXAMPLE_FOLDER);
            if let Some(config) = in_force {
                let mut rules =
                    config.scoping.layers.get(number).into_iter().flat_map(|own| &own.policy.rules);
                own.in_force = rules.find(|own| own.id == rule.id && own.source == rule.source);
                own.exceptions = config
                    .scoping
                    .exceptions
                    .iter()
                    .filter(|own| own.terms.rule == rule.id)
                    .cloned()
                    .collect();
                own.layer = (number, layer.audience.clone());
            }
            tested.add(written, &own, source);
        }
    }
    // A repository's paths start at its root. Its exceptions wait for trust, which differs from machine to machine.
    for repository in written.repositories() {
        for (rule, source) in repository.written_rules() {
            tested.add(written, &TestedRule::unchanged(rule, &repository.root.start), source);
        }
    }
    tested
}

impl TestedExamples {
    fn add(&mut self, config: &Config, rule: &TestedRule<'_>, source: &RuleSource) {
        let (id, mut changed) = (&rule.written.id, 0);
        self.untested_rules += usize::from(source.examples.is_empty());
        for example in &source.examples {
            let holds_as_written = || {
                let written = TestedRule::unchanged(rule.written, rule.folder);
                written
                    .try_example(config, &example.call)
                    .is_ok_and(|(matches, _)| matches == example.must_match)
            };
            let (message, label) = match rule.try_example(config, &example.call) {
                Ok((matches, _)) if matches == example.must_match => {
                    self.results.passed += 1;
                    continue;
                }
                // Nobody can edit a pack's examples, so what the configuration changes of them is meant.
                Ok(_) if is_pack(&rule.written.source) && holds_as_written() => {
                    changed += 1;
                    continue;
                }
                Ok((true, why)) => (format!("the rule {id} matches an example that it must not"), why),
                Ok((false, why)) => (format!("the rule {id} misses an example that it must match"), why),
                Err(error) => ("the example is no call".to_owned(), format!("{error:#}")),
            };
            self.results.failures.push(source.complain(example, &message, &label));
        }
        let left_out = (changed > 0).then(|| format!(" Examples left out: {changed}."));
        let change = rule.change().or_else(|| (changed > 0).then(|| "has an exception".to_owned()));
        self.notes
            .extend(change.map(|change| format!("The rule {id} {change}.{}", left_out.unwrap_or_default())));
    }
}

impl<'a> TestedRule<'a> {
    fn unchanged(written: &'a Arc<Rule>, folder: &'a str) -> Self {
        Self { written, in_force: Some(written), exceptions: Vec::new(), layer: Default::default(), folder }
    }

    /// What an override has done to it.
    fn change(&self) -> Option<String> {
        let change = match self.in_force {
            None => "is turned off".to_owned(),
            Some(rule) if rule.observed => "is only observed".to_owned(),
            Some(rule) if rule.effect != self.written.effect => {
                format!("says {} in place of {}", rule.effect, self.written.effect)
            }
            Some(_) => return None,
        };
        Some(format!("{change} by an override"))
    }

    /// An example that names no caller stands for all whom its file is for, so an exception has to be for them all.
    fn exceptions_for(&self, caller: &Identity) -> Vec<Arc<Exception>> {
        let (audience, is_named) = (&self.layer.1, !caller.is_local() || !caller.groups.is_empty());
        let holds = |own: &&Arc<Exception>| {
            if is_named || audience.is_empty() {
                return own.terms.is_for(&caller.principal, &caller.groups);
            }
            audience.principals.iter().all(|name| own.terms.is_for(name, &[]))
                && audience.groups.chunks(1).all(|group| own.terms.is_for("", group))
        };
        self.exceptions.iter().filter(holds).cloned().collect()
    }

    fn try_example(&self, config: &Config, call: &Value) -> Result<Outcome> {
        let mut sample = Sample::from_value(call)?;
        let Some(rule) = self.in_force else {
            return Ok((false, "it is turned off under [overrides]".to_owned()));
        };
        // An observed rule decides nothing, and still has to match what it is to record.
        let rule = if rule.observed { self.written } else { rule };
        sample.recall(None, rule.after_outside.then_some(""));
        let place = Place::new(None, Some(sample.cwd.as_deref().unwrap_or(self.folder)), None);
        let all = self.exceptions_for(&sample.identity);
        let exceptions = Exceptions { all: &all, layer: self.layer.0, follow_links: None };
        judge_alone(config, rule, exceptions, &sample, &place)
    }
}

fn judge_alone(
    config: &Config,
    rule: &Arc<Rule>,
    exceptions: Exceptions<'_>,
    sample: &Sample,
    place: &Place,
) -> Result<Outcome> {
    let (engine, budget) = (sample.engine(config, place), Budget::full());
    let otherwise = if rule.effect == Effect::Allow { Effect::Deny } else { Effect::Allow };
    let policy = Policy::new(
        vec![Arc::clone(rule)],
        Fallbacks { default: otherwise, unreadable: otherwise },
        Vec::new(),
    );
    let mut parts = read_call(engine.profile, sample.call(), place, &budget)?.parts;
    engine.add_secrets(sample.call(), &mut parts, &budget)?;
    engine.mark_gateway(&mut parts, &budget)?;
    assess(&mut parts, engine.provenance, &config.sources, place, &budget)?;
    let mut roots = Roots::unseen(place);
    roots.add_worktrees(&parts, place, &budget)?;
    let query = |part| Query {
        part,
        requester: engine.requester(),
        place,
        roots: &roots,
        provenance: engine.provenance,
        declared: None,
        is_hooked: false,
        exceptions,
    };
    let rulings: Vec<_> =
        parts.iter().map(|part| policy.judge(query(part), &budget)).collect::<Result<_, _>>()?;
    let found = rulings
        .iter()
        .find_map(|ruling| if let Cause::Rule(found) = &ruling.cause { Some(found) } else { None });
    if let Some(found) =
        found.filter(|_| rulings.iter().map(|ruling| ruling.effect).max() == Some(rule.effect))
    {
        let fault = found
            .fault
            .as_ref()
            .map(|fault| format!(", since its condition fails: {fault}"))
            .unwrap_or_default();
        return Ok((true, format!("by {}{fault}", found.pattern())));
    }
    if let Some(used) = rulings.iter().flat_map(|ruling| &ruling.exceptions).next() {
        return Ok((
            false,
            format!("the exception at {} lifts it", used.source.as_deref().unwrap_or_default()),
        ));
    }
    let actions = parts.iter().flat_map(|part| part.actions.iter().map(move |action| action.describe(part)));
    let actions: Vec<_> = actions.take(8).map(|scope| format!("{} {}", scope.action, scope.path)).collect();
    Ok((false, format!("it would {}", actions.join(", "))))
}
