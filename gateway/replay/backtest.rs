//! Judging recorded calls by other rules.

use std::collections::BTreeMap;

use crate::agents::NativeCall;
use crate::audit::Record;
use crate::config::{Config, Identity};
use crate::conversation::{logged_files, logged_input};
use crate::engine::{Disk, Engine, Verdict};
use crate::json::{JsonBuf, Object, ToJson};
use crate::policy::Effect;
use crate::policy::budget::Budget;
use crate::policy::path::Place;
use crate::policy::provenance::Provenance;
use crate::policy::roots::Roots;

/// What is known of the disk is dropped after this many calls, so that memory stays constant.
const CALLS_PER_DISK: u64 = 1000;

pub struct Backtest<'a> {
    candidate: &'a Config,
    /// The configuration as it is, if it loads.
    current: Option<&'a Config>,
    home: Option<String>,
    disk: Disk,
    pub calls: u64,
    /// By the rule that makes the difference, the effect then, and the effect now.
    pub changes: BTreeMap<(String, Effect, Effect), Tally>,
}

pub struct Tally {
    pub count: u64,
    /// The id and the call of the latest one.
    pub example: (String, String),
}

impl<'a> Backtest<'a> {
    pub fn new(candidate: &'a Config, current: Option<&'a Config>, home: Option<String>) -> Self {
        Self { candidate, current, home, disk: Disk::default(), calls: 0, changes: BTreeMap::new() }
    }

    /// The change, if the event is a verdict on which the rules now differ.
    pub fn replay(&mut self, record: Record<'_>) -> Option<JsonBuf> {
        // A call that no rule got to see has none.
        let was: Effect = serde_json::from_str(record.0.get("rule_effect").raw()).ok()?;
        self.calls += 1;
        if self.calls.is_multiple_of(CALLS_PER_DISK) {
            self.disk = Disk::default();
        }
        let now = Some(self.judge(self.candidate, record)).filter(|now| now.effect != was)?;
        // If the same rules now say something else too, the cause is in the record: a masked secret, say.
        let unchanged = self.current.filter(|current| *current.stamp.policy == record.text("policy"));
        if unchanged.is_some_and(|current| self.judge(current, record).effect == now.effect) {
            return None;
        }
        let earlier_rule = record.0.get("rule_copy").get("id");
        let cause = now
            .rule
            .clone()
            .or_else(|| earlier_rule.exists().then(|| format!("{} (no longer)", earlier_rule.text())));
        let tally = self.changes.entry((cause.unwrap_or_else(|| "(no rule)".to_owned()), was, now.effect));
        let tally = tally.or_insert(Tally { count: 0, example: Default::default() });
        (tally.count, tally.example) = (tally.count + 1, (record.text("id").into_owned(), record.call()));
        let kept = ["id", "ref", "time", "principal", "agent", "session", "cwd", "tool", "input"];
        let change =
            kept.into_iter().fold(Object::default(), |change, field| change.set(field, record.0.get(field)));
        let change = change
            .set("was", was.to_string())
            .set("was_rule", earlier_rule)
            .set("now", now.effect.to_string());
        Some(
            change
                .set("rule", serde_json::Value::from(now.rule))
                .set("reason", serde_json::Value::from(now.reason))
                .to_json(),
        )
    }

    fn judge(&mut self, config: &Config, record: Record<'_>) -> Verdict {
        let [tool, namespace, input, agent, principal, model, cwd, project] =
            record.0.fields(["tool", "namespace", "input", "agent", "principal", "model", "cwd", "project"]);
        let input = logged_input(input);
        let groups = record.0.get("groups").items().map(|group| group.text().into_owned()).collect();
        let identity = Identity { principal: principal.text().into_owned(), groups };
        let (config, home) =
            (&*config.for_caller(&identity), self.home.as_deref().filter(|_| identity.is_local()));
        let place = Place::new(Some(&project.text()), Some(&cwd.text()), home);
        let roots: Option<Roots> = serde_json::from_str(record.0.get("roots").raw()).ok();
        let assessments: Vec<_> = serde_json::from_str(record.0.get("assessments").raw()).unwrap_or_default();
        let is_outside = record.0.get("outside").is_true();
        let engine = Engine {
            config,
            profile: config.profiles.named(&agent.text()).unwrap_or(config.profiles.unknown()),
            principal: &principal.text(),
            model: &model.text(),
            place: &place,
            history: Engine::NO_HISTORY,
            written: &logged_files(record.0),
            worktree_calls: Engine::NO_WORKTREE_CALLS,
            logged_roots: roots.as_ref(),
            provenance: Provenance { is_outside, logged: Some(&assessments), ..Provenance::default() },
        };
        let call = NativeCall { name: &tool.text(), namespace: &namespace.text(), input: &input };
        engine.verdict(call, &mut self.disk, &Budget::full())
    }
}
