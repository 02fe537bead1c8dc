//! What the rules say to a described call, action by action.

use serde::Serialize;

use super::Sample;
use crate::audit::Origin;
use crate::config::repository::RepositoryPolicy;
use crate::config::{Config, exception_lines};
use crate::engine::{Disk, Engine, Verdict, config_in, exceptions_needed, narrowest_exceptions};
use crate::policy::action::Part;
use crate::policy::budget::Budget;
use crate::policy::roots::Roots;
use crate::policy::{Cause, Effect, Ruling};

const MAX_SHOWN_ACTIONS: usize = 200;

#[derive(Serialize)]
pub struct Trial {
    pub effect: Effect,
    pub rule: Option<String>,
    pub reason: Option<String>,
    /// Where the call was taken to be made.
    pub cwd: Option<String>,
    pub actions: Vec<Tried>,
    pub trail: Vec<Origin>,
    /// The narrowest exceptions that would let it through, as lines of TOML.
    pub exceptions: Vec<Vec<String>>,
    /// The file of the repository whose rule stops it. The configuration cannot lift that.
    #[serde(skip)]
    pub repository_file: Option<String>,
}

#[derive(Serialize)]
pub struct Tried {
    /// `None` for an action that needs no allow.
    pub effect: Option<Effect>,
    pub action: String,
    pub what: String,
    pub why: Option<String>,
}

pub fn try_call(config: &Config, sample: &Sample) -> Trial {
    let place = sample.place();
    let config = config_in(config, &sample.identity, &place);
    let engine = sample.engine(&config, &place);
    let (verdict, roots, parts) = match engine.judge(sample.call(), &mut Disk::default(), &Budget::full()) {
        Ok(judgement) => (judgement.verdict(), judgement.roots().clone(), judgement.reading.parts),
        Err(refused) => (Verdict::refused(&sample.tool, refused.to_string()), Roots::default(), Vec::new()),
    };
    // Explaining repeats only some of the work that a budget has just been enough for.
    let budget = Budget::full();
    let actions = parts
        .iter()
        .flat_map(|part| try_part(&engine, part, &roots, &budget))
        .take(MAX_SHOWN_ACTIONS)
        .collect();
    let needed = |config: &Config| exceptions_needed(&sample.engine(config, &place), sample.call());
    let is_stopped = verdict.effect > Effect::Allow;
    let exceptions = if is_stopped { narrowest_exceptions(&config, needed) } else { Vec::new() };
    let has_rule =
        |own: &&RepositoryPolicy| own.policy.rules.iter().any(|rule| Some(&rule.id) == verdict.rule.as_ref());
    Trial {
        repository_file: config
            .repositories()
            .iter()
            .filter(|_| is_stopped)
            .find(has_rule)
            .map(|own| own.path.clone()),
        exceptions: exceptions.iter().map(|terms| exception_lines(terms, "a false alarm")).collect(),
        trail: sample.trail(&config, &verdict),
        effect: verdict.effect,
        rule: verdict.rule,
        reason: verdict.reason,
        cwd: sample.cwd.clone(),
        actions,
    }
}

fn try_part(engine: &Engine<'_>, part: &Part, roots: &Roots, budget: &Budget) -> Vec<Tried> {
    let rulings = engine.explain(part, roots, budget).unwrap_or_default();
    let tried = part.actions.iter().zip(rulings).take(MAX_SHOWN_ACTIONS).map(|(action, ruling)| {
        let scope = action.describe(part);
        let what = if scope.action == "call" { scope.tool } else { scope.path };
        Tried {
            effect: ruling.as_ref().map(|ruling| ruling.effect),
            action: scope.action,
            what,
            why: ruling.and_then(why),
        }
    });
    tried.collect()
}

fn why(ruling: Ruling) -> Option<String> {
    let lifted = ruling.exceptions.iter().map(|used| {
        format!("the exception at {} lifts {}", used.source.as_deref().unwrap_or_default(), used.rule)
    });
    let lifted: Vec<_> = lifted.collect();
    lifted.into_iter().chain(cause_of(ruling)).reduce(|one, other| format!("{one}; {other}"))
}

fn cause_of(ruling: Ruling) -> Option<String> {
    match ruling.cause {
        Cause::Rule(found) => {
            let condition = if found.rule.when().is_some() { " and its condition" } else { "" };
            Some(format!("rule {} ({}), by {}{condition}", found.rule.id, found.rule.source, found.pattern()))
        }
        Cause::Unreadable(why) => Some(format!("unreadable, because {why}")),
        Cause::Default => {
            (ruling.effect > Effect::Allow).then(|| "no rule matches, so the default holds".to_owned())
        }
    }
}
