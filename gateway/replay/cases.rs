//! Holding a whole configuration against cases: calls, each with the verdict that it has to get.

use anyhow::{Result, ensure};

use super::examples::{EXAMPLE_FOLDER, TestResults};
use super::sample::Sample;
use crate::config::{Case, Cases, Config};
use crate::engine::{Disk, Verdict, config_in};
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::policy::path::Place;

pub fn test_cases(config: &Config, files: &[Cases]) -> TestResults {
    let mut results = TestResults::default();
    for (file, case) in files.iter().flat_map(|file| file.all.iter().map(move |case| (file, case))) {
        let (message, label) = match judge(config, case) {
            Ok(verdict)
                if verdict.effect == case.effect && (case.rule.is_none() || case.rule == verdict.rule) =>
            {
                results.passed += 1;
                continue;
            }
            Ok(verdict) => {
                let wanted = in_words(case.effect, case.rule.as_deref());
                (format!("the call must get {wanted}"), describe(&verdict))
            }
            Err(error) => ("the case is not valid".to_owned(), format!("{error:#}")),
        };
        results.failures.push(file.complain(case, &message, &label));
    }
    results
}

fn judge(config: &Config, case: &Case) -> Result<Verdict> {
    let mut sample = Sample::from_value(case.call.get_ref())?;
    sample.identity.principal = case.principal.clone().unwrap_or(sample.identity.principal);
    sample.identity.groups = case.groups.clone().unwrap_or(sample.identity.groups);
    sample.agent = case.agent.clone().or(sample.agent);
    sample.model = case.model.clone().or(sample.model);
    sample.recall(case.prompt.as_deref(), case.outside.as_deref());
    sample.ensure_known_agent(config)?;
    let given = case.cwd.as_deref().or(sample.cwd.as_deref()).unwrap_or(EXAMPLE_FOLDER);
    ensure!(Place::default().file(given).is_absolute(), "its `cwd` is relative; start it with / or ~");
    // Home is that of the example's folder, and not that of whoever runs the test.
    let in_home =
        given.starts_with('~').then(|| Place::new(None, Some(EXAMPLE_FOLDER), None).file(given).into_text());
    let place = Place::new(None, Some(in_home.as_deref().unwrap_or(given)), None);
    let config = config_in(config, &sample.identity, &place);
    Ok(sample.engine(&config, &place).verdict(sample.call(), &mut Disk::default(), &Budget::full()))
}

fn describe(verdict: &Verdict) -> String {
    let lifted = verdict.exceptions.iter().map(|used| {
        format!("; the exception at {} lifts {}", used.source.as_deref().unwrap_or_default(), used.rule)
    });
    let reason = verdict.reason.iter().filter(|_| verdict.rule.is_none()).map(|reason| format!(": {reason}"));
    let got = format!("it gets {}", in_words(verdict.effect, verdict.rule.as_deref()));
    [got].into_iter().chain(reason).chain(lifted).collect()
}

fn in_words(effect: Effect, rule: Option<&str>) -> String {
    rule.map_or_else(|| effect.to_string(), |rule| format!("{effect} by the rule {rule}"))
}
