//! The provider's review of each call, which a request asks for with `safeguards`.
//!
//! Claude Code's auto mode runs a call on the strength of its review, so a review has to be about the very call
//! that the agent gets.

use std::collections::HashSet;

use crate::json::{Json, JsonBuf, Object, ToJson, object};
use crate::wire::round::{Call, HeldCalls, Seed};

pub(super) const RESULTS: &str = "safeguard_results";

/// For a reply that the gateway ends by itself. Without results, Claude Code gives up on the reviews for good.
pub(super) fn without_response(seed: &Seed, released: &[Call]) -> JsonBuf {
    if let Some(HeldCalls { calls, reviews: Some(reviews) }) = seed.held.as_deref() {
        let holder = Object::default().set(RESULTS, reviews).to_json();
        return keeping(holder.view(), &unchanged(calls, released)).to_json().view().get(RESULTS).owned();
    }
    let status = object! {"type": "available", "tool_uses": Json::EMPTY_OBJECT};
    [object! {"type": "dangerous_tool_use", "status": status}].to_json()
}

/// The ids of the calls that are released just as the provider wrote them.
pub(super) fn unchanged(written: &[Call], released: &[Call]) -> HashSet<String> {
    let is_as_written = |call: &&Call| {
        written.iter().any(|own| {
            (&own.id, &own.name, own.input.as_str().trim()) == (&call.id, &call.name, call.input.as_str())
        })
    };
    let (kept, changed): (Vec<_>, Vec<_>) = released.iter().partition(is_as_written);
    let ids = kept.into_iter().map(|call| call.id.clone());
    ids.filter(|id| changed.iter().all(|call| call.id != *id)).collect()
}

/// `holder` with the reviews of these calls alone.
pub(super) fn keeping<'a>(holder: Json<'a>, ids: &HashSet<String>) -> Object<'a> {
    let filter = |result: Json<'_>| {
        let status = result.get("status");
        let reviews = status.get("tool_uses");
        if !reviews.exists() {
            return result.owned();
        }
        let kept = reviews.entries().filter(|(id, _)| ids.contains(&*id.text())).take(ids.len());
        let kept = kept.fold(Object::default(), |kept, (id, review)| kept.set(&id.text(), review));
        result.edit().set("status", status.edit().set("tool_uses", kept)).to_json()
    };
    match holder.get(RESULTS) {
        results if results.is_array() => {
            holder.edit().set(RESULTS, results.items().map(filter).collect::<Vec<_>>())
        }
        _ => holder.edit().remove(RESULTS),
    }
}
