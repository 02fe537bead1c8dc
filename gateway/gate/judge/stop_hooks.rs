//! Stop and SubagentStop hooks, which can send the model back to work.

use serde_json::Value;

use crate::event::SentBack;
use crate::gate::hooks::RequestHooks;
use crate::gate::outcome::Outcome;
use crate::gate::plan::Plan;
use crate::hooks::{EventKind, HookEvent, MergedReply};
use crate::policy::Effect;
use crate::templates::template;

const MAX_IN_A_ROW: usize = 8;

/// What the hooks need to know of the turn that would end.
pub(super) struct Turn<'a> {
    pub prompt: &'a (dyn Fn() -> String + Sync),
    /// How often the model has been sent back since that prompt.
    pub sent_back: usize,
    /// The reply has room for another response.
    pub can_go_on: bool,
}

pub(super) async fn consult(plan: &Plan, hooks: &RequestHooks, turn: Turn<'_>, outcomes: &mut [Outcome]) {
    let has_hooks = plan.config.hooks.has_any(&[EventKind::Stop, EventKind::SubagentStop]);
    let is_the_end = |outcome: &Outcome| outcome.verdicts.is_empty() && outcome.choice.is_finished;
    if !has_hooks || plan.caller.is_side_request() || !outcomes.iter().all(is_the_end) {
        return;
    }
    let can_go_on = turn.can_go_on && outcomes.len() == 1 && turn.sent_back < MAX_IN_A_ROW;
    let Some(outcome) = outcomes.first_mut() else { return };
    let last_message = &outcome.said(plan.api);
    let runs = hooks
        .run(HookEvent::Stop { prompt: &(turn.prompt)(), last_message, sent_back: turn.sent_back })
        .await;
    outcome.events.extend(hooks.audit_events(&runs));
    let merged = MergedReply::new(&runs, &Value::Null);
    // A halt asks for just what is about to happen.
    if merged.effect == Some(Effect::Deny) {
        let reason = [merged.reasons, merged.context].concat().join("\n");
        let reason = if reason.is_empty() { template!("hook") } else { reason };
        let event = plan.event(SentBack { reason: reason.clone(), applied: can_go_on });
        outcome.events.push(event.in_round(outcome.reference));
        outcome.sent_back = can_go_on.then_some(reason);
    }
}
