//! Finding the calls of a conversation that may have made a worktree, for where no disk shows it.

use std::sync::OnceLock;

use bytes::Bytes;
use memchr::memmem;

use crate::gate::plan::Plan;
use crate::policy::budget::{Budget, OverBudget};
use crate::wire::history::Kind;
use crate::wire::reply::Call;

/// The latest count.
const MAX_CALLS: usize = 32;
const MAX_CALL_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct WorktreeCalls {
    of_history: OnceLock<Vec<Call>>,
}

impl WorktreeCalls {
    /// Those of the response, and of the request if it is given. Each caller pays the same.
    pub fn among<'a>(
        &'a self,
        response: &'a [Call],
        request: Option<(&Plan, &Bytes)>,
        budget: &Budget,
    ) -> Result<Vec<&'a Call>, OverBudget> {
        let mut calls = Vec::new();
        if let Some((plan, body)) = request {
            budget.spend(body.len() / 4)?;
            calls.extend(self.of_history.get_or_init(|| of_history(plan, body)));
        }
        budget.spend(
            response.iter().map(|call| 64 + call.input.as_str().len().min(MAX_CALL_BYTES) / 8).sum(),
        )?;
        calls.extend(response.iter().filter(|call| may_make_worktree(call.input.as_str())).take(MAX_CALLS));
        Ok(calls)
    }
}

fn of_history(plan: &Plan, body: &Bytes) -> Vec<Call> {
    if !mentions_worktree(body) {
        return Vec::new();
    }
    let Ok(request) = plan.read_again(body) else {
        return Vec::new();
    };
    let pieces =
        request.messages.iter().filter(|message| message.has(Kind::Call)).flat_map(|own| own.pieces());
    let calls = pieces.filter(|piece| piece.kind == Kind::Call).map(|piece| piece.json.view());
    let latest = calls.rev().filter(|call| may_make_worktree(call.raw())).take(MAX_CALLS);
    let mut found: Vec<_> = latest.map(|call| plan.api.call(call)).collect();
    found.reverse();
    found
}

fn may_make_worktree(call: &str) -> bool {
    call.len() <= MAX_CALL_BYTES && mentions_worktree(call.as_bytes())
}

/// The words may be those of a script, or the items of a list in JSON.
fn mentions_worktree(text: &[u8]) -> bool {
    memmem::find_iter(text, "worktree").any(|at| {
        let after = &text[at + "worktree".len()..];
        let verb = after.iter().take(16).position(u8::is_ascii_alphabetic).map(|start| &after[start..]);
        verb.is_some_and(|verb| verb.starts_with(b"add") || verb.starts_with(b"move"))
    })
}
