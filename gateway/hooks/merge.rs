//! What several hooks say together. No I/O.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::event::EventKind;
use super::hook::{Hook, OnError};
use super::reply::{Reply, Run};
use crate::policy::Effect;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct MergedReply {
    pub effect: Option<Effect>,
    /// The reasons of the hooks that gave `effect`.
    pub reasons: Vec<String>,
    pub context: Vec<String>,
    /// The input, if it has changed.
    pub input: Option<Map<String, Value>>,
    pub output: Option<String>,
    pub has_failure: bool,
    /// The layers of the hooks that gave `effect`.
    pub layers: BTreeSet<usize>,
}

impl MergedReply {
    /// `runs` are in configured order, and are about a part with this `input`, if about any.
    pub fn new(runs: &[Run], input: &Value) -> Self {
        let mut merged = Self::default();
        let original = input.as_object();
        for Run { job, reply, .. } in runs {
            let hook = &job.hook;
            let reply = match reply {
                Ok(reply) => reply,
                Err(_) if hook.on_error == OnError::Ignore => continue,
                Err(failure) => {
                    merged.has_failure = true;
                    merged.decide(on_failure(hook), Some(format!("a {} hook failed: {failure}", hook.event)));
                    continue;
                }
            };
            let Reply { effect, reason, context, replacement, patch, output, .. } = reply;
            merged.decide(*effect, reason.clone());
            merged.context.extend_from_slice(context);
            merged.output = output.clone().or(merged.output);
            let rewrites = [(replacement, true), (patch, false)].into_iter().filter(|_| original.is_some());
            for (fields, replaces) in
                rewrites.filter_map(|(fields, replaces)| Some((fields.clone()?, replaces)))
            {
                match job.reverse_mapping.apply(fields) {
                    Some(fields) if replaces => merged.input = Some(fields),
                    Some(fields) => merged
                        .input
                        .get_or_insert_with(|| original.cloned().unwrap_or_default())
                        .extend(fields),
                    None => merged.decide(
                        Some(Effect::Deny),
                        Some("a hook rewrote it to an input that this tool cannot take".to_owned()),
                    ),
                }
            }
        }
        let agreeing =
            runs.iter().filter(|run| run.reply.as_ref().is_ok_and(|reply| reply.effect == merged.effect));
        merged.layers = agreeing.map(|run| run.job.hook.layer).collect();
        merged.input.take_if(|rewritten| original == Some(rewritten));
        merged
    }

    /// Its effect on an ask that these layers have raised. An allow needs a hook in each.
    pub fn effect_on(&self, asking: &BTreeSet<usize>) -> Option<Effect> {
        self.effect.filter(|effect| *effect > Effect::Allow || asking.is_subset(&self.layers))
    }

    pub fn reason(&self) -> Option<String> {
        (!self.reasons.is_empty()).then(|| self.reasons.join("\n"))
    }

    fn decide(&mut self, effect: Option<Effect>, reason: Option<String>) {
        if effect > self.effect {
            self.effect = effect;
            self.reasons.clear();
        }
        self.reasons.extend(reason.filter(|_| effect.is_some() && effect == self.effect));
    }
}

fn on_failure(hook: &Hook) -> Option<Effect> {
    match hook.event {
        EventKind::PreToolUse
        | EventKind::PostToolUse
        | EventKind::PostToolUseFailure
        | EventKind::UserPromptSubmit => Some(Effect::Deny),
        EventKind::PermissionRequest if hook.on_error == OnError::Block => Some(Effect::Deny),
        EventKind::PermissionRequest => Some(Effect::Ask),
        _ => None,
    }
}
